/* Streams and events. Nothing runs before its own stream is waited for, so whoever reads early reads stale data. */
#include "driver.h"

#include <stdlib.h>
#include <time.h>

struct CUstream_st {
    object base;
    work *first;
    work **end;
};

struct CUevent_st {
    resource held;
    bool was_recorded;
    double milliseconds;
};

typedef struct recording {
    work base;
    CUevent event;
} recording;

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
    ENTER_HEALTHY();
    REQUIRE(Flags == CU_STREAM_NON_BLOCKING, "a blocking stream would wait for the program's own default stream");
    CUstream self = emulator_object_new("stream", sizeof *self, context);
    self->end = &self->first;
    *phStream = self;
    return CUDA_SUCCESS;
}

void hold(work *item, resource *used) {
    used->uses++;
    item->held[item->held_count++] = used;
}

void enqueue(CUstream stream, work *item, const char *function) {
    emulator_expect(stream, "stream", function);
    *stream->end = item;
    stream->end = &item->next;
}

/* After a kernel has failed, the rest is dropped. */
static void drain(CUstream stream, CUcontext context) {
    while (stream->first) {
        work *item = stream->first;
        if (!context->sticky_error) {
            item->run(item, context);
        }
        for (size_t i = 0; i < item->held_count; i++) {
            item->held[i]->uses--;
        }
        stream->first = item->next;
        free(item);
    }
    stream->end = &stream->first;
}

CUresult cuStreamSynchronize(CUstream hStream) {
    ENTER();
    EXPECT(hStream, "stream");
    drain(hStream, context);
    emulator_log("wait");
    return context->sticky_error;
}

CUresult cuStreamDestroy(CUstream hStream) {
    ENTER();
    DESTROY(hStream, "stream");
    REQUIRE(!hStream->first, "a stream is destroyed with work that was never waited for");
    return context->sticky_error;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
    ENTER_HEALTHY();
    REQUIRE(Flags == CU_EVENT_DEFAULT, "%s has only events for timing here", __func__);
    *phEvent = emulator_object_new("CUDA event", sizeof **phEvent, context);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
    ENTER();
    EXPECT(hEvent, "CUDA event");
    hEvent->held.base.is_alive = false;
    return context->sticky_error;
}

static void run_recording(work *item, CUcontext context) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    ((recording *)item)->event->milliseconds = 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    ENTER_HEALTHY();
    EXPECT(hEvent, "CUDA event");
    recording *self = allocate(sizeof *self);
    *self = (recording){.base.run = run_recording, .event = hEvent};
    hEvent->was_recorded = true;
    hold(&self->base, &hEvent->held);
    enqueue(hStream, &self->base, __func__);
    return CUDA_SUCCESS;
}

/* cuda.h now gives this name to a later version, which older drivers lack. */
#undef cuEventElapsedTime
EXPORT CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd);

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
    ENTER_HEALTHY();
    EXPECT(hStart, "CUDA event");
    EXPECT(hEnd, "CUDA event");
    REQUIRE(hStart->was_recorded && hEnd->was_recorded, "%s is given an event that was never recorded", __func__);
    REQUIRE(!hStart->held.uses && !hEnd->held.uses, "%s comes before the wait", __func__);
    *pMilliseconds = (float)(hEnd->milliseconds - hStart->milliseconds);
    return CUDA_SUCCESS;
}
