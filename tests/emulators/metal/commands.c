/* Queues, command buffers and encoders. Nothing runs before the wait, so a host that reads early reads stale data. */
#include "metal.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MTLCommandBufferStatusNotEnqueued = 0,
    MTLCommandBufferStatusCommitted = 2,
    MTLCommandBufferStatusCompleted = 4,
    MTLCommandBufferStatusError = 5,
};

#define MAX_INLINE_BYTES 4096
#define OFFSET_ALIGNMENT 256
#define COPY_ALIGNMENT 4
#define MAX_UNFINISHED 64

/* A buffer, or else a copy of inline bytes. */
typedef struct argument {
    buffer *source;
    void *address;
    size_t bytes;
} argument;

/* Without a kernel, it is a copy of argument 0 to argument 1. */
typedef struct dispatch {
    const kernel_info *kernel;
    argument arguments[MAX_BINDINGS];
    MTLSize groups;
    MTLSize threads;
    struct dispatch *next;
} dispatch;

typedef struct queue {
    object base;
    uint64_t made;
    uint64_t committed;
    uint64_t completed;
} queue;

typedef struct commands {
    object base;
    queue *owner;
    uint64_t turn;
    uint64_t status;
    bool is_encoding;
    bool is_doomed;
    dispatch *first;
    dispatch **end;
    double start_time;
    double end_time;
} commands;

/* Unlike Metal's, this encoder forgets its arguments at each dispatch, so a stale one cannot hide a missing one. */
typedef struct encoder {
    object base;
    commands *owner; /* NULL after endEncoding */
    dispatch pending;
} encoder;

static pthread_mutex_t gpu_lock = PTHREAD_MUTEX_INITIALIZER;

static void drop_arguments(dispatch *work) {
    for (argument *each = work->arguments; each < work->arguments + MAX_BINDINGS; each++) {
        if (each->source) {
            release(each->source);
        } else {
            free(each->address);
        }
    }
}

static dispatch *pending_in(encoder *self, selector sent) {
    REQUIRE(self->owner, "%s comes after endEncoding", sent);
    return &self->pending;
}

static void set_pipeline(encoder *self, selector sent, object *pipeline) {
    pending_in(self, sent)->kernel = ((compiled *)expect(pipeline, &pipeline_class))->kernel;
}

static argument *free_slot(encoder *self, selector sent, uint64_t index) {
    REQUIRE(index < MAX_BINDINGS, "%s goes beyond 31 buffers", sent);
    argument *slot = &pending_in(self, sent)->arguments[index];
    REQUIRE(!slot->address, "argument %zu is set twice", (size_t)index);
    return slot;
}

static void set_buffer(encoder *self, selector sent, object *given, uint64_t offset, uint64_t index) {
    buffer *source = expect(given, &buffer_class);
    REQUIRE(offset < source->length && offset % OFFSET_ALIGNMENT == 0, "%s has a bad offset", sent);
    REQUIRE(source->is_private || !played()->is_discrete, "a kernel would reach a shared buffer over the bus");
    *free_slot(self, sent, index) = (argument){retain(source), source->contents + offset, source->length - offset};
}

static void set_bytes(encoder *self, selector sent, const void *bytes, uint64_t length, uint64_t index) {
    REQUIRE(length > 0 && length <= MAX_INLINE_BYTES, "%s takes from 1 byte to 4 KiB", sent);
    argument *slot = free_slot(self, sent, index);
    *slot = (argument){NULL, memcpy(allocate(length), bytes, length), length};
}

static void check_arguments(const dispatch *work) {
    const char *name = work->kernel->code.name;
    for (int i = 0; i < MAX_BINDINGS; i++) {
        const kernel_binding *wanted = &work->kernel->bindings[i];
        const argument *given = &work->arguments[i];
        REQUIRE(given->address || !wanted->is_declared, "argument %d of kernel %s is unbound", i, name);
        REQUIRE(!given->address || wanted->is_declared, "kernel %s has no argument %d", name, i);
        REQUIRE(given->source || !wanted->is_written, "argument %d of kernel %s is written, but is no buffer", i, name);
        REQUIRE(!wanted->bytes || wanted->bytes == given->bytes, "argument %d of kernel %s has %zu bytes, not %lu", i,
                name, given->bytes, wanted->bytes);
    }
}

static void append(commands *owner, const dispatch *work) {
    dispatch *copy = memcpy(allocate(sizeof *copy), work, sizeof *copy);
    *owner->end = copy;
    owner->end = &copy->next;
}

static void dispatch_groups(encoder *self, selector sent, MTLSize groups, MTLSize threads) {
    dispatch *work = pending_in(self, sent);
    REQUIRE(work->kernel, "%s comes before any pipeline", sent);
    uint64_t count = threads.width * threads.height * threads.depth;
    REQUIRE(count > 0 && groups.width && groups.height && groups.depth, "kernel %s has no threads",
            work->kernel->code.name);
    REQUIRE(count <= pipeline_thread_limit(work->kernel),
            "kernel %s is given groups of %zu threads, above its pipeline's limit", work->kernel->code.name,
            (size_t)count);
    REQUIRE(!work->kernel->uses_matrices || count % SIMD_WIDTH == 0,
            "kernel %s uses matrices in a SIMD group that is not full", work->kernel->code.name);
    check_arguments(work);
    work->groups = groups;
    work->threads = threads;
    append(self->owner, work);
    *work = (dispatch){.kernel = work->kernel};
}

static argument copied_range(selector sent, object *given, uint64_t offset, uint64_t size) {
    buffer *source = expect(given, &buffer_class);
    REQUIRE(size > 0 && size % COPY_ALIGNMENT == 0 && offset % COPY_ALIGNMENT == 0, "%s needs multiples of 4", sent);
    REQUIRE(offset + size <= source->length, "%s goes beyond a buffer", sent);
    return (argument){retain(source), source->contents + offset, size};
}

static void copy_buffer(encoder *self, selector sent, object *from, uint64_t from_offset, object *to,
                        uint64_t to_offset, uint64_t size) {
    dispatch work = *pending_in(self, sent);
    work.arguments[0] = copied_range(sent, from, from_offset, size);
    work.arguments[1] = copied_range(sent, to, to_offset, size);
    append(self->owner, &work);
}

static void end_encoding(encoder *self, selector sent) {
    drop_arguments(pending_in(self, sent));
    self->owner->is_encoding = false;
    release(self->owner);
    self->owner = NULL;
}

static void encoder_destroy(object *self) {
    REQUIRE(!((encoder *)self)->owner, "an encoder is released without endEncoding");
}

static const class_info encoder_class = {
    .name = "MTLComputeCommandEncoder",
    .methods = (const method[]){METHOD("setComputePipelineState:", set_pipeline),
                                METHOD("setBuffer:offset:atIndex:", set_buffer),
                                METHOD("setBytes:length:atIndex:", set_bytes),
                                METHOD("dispatchThreadgroups:threadsPerThreadgroup:", dispatch_groups),
                                METHOD("endEncoding", end_encoding),
                                {0}},
    .destroy = encoder_destroy,
};

static const class_info blit_encoder_class = {
    .name = "MTLBlitCommandEncoder",
    .methods = (const method[]){METHOD("copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:", copy_buffer),
                                METHOD("endEncoding", end_encoding),
                                {0}},
    .destroy = encoder_destroy,
};

static void require_idle(const commands *self, selector sent) {
    REQUIRE(!self->is_encoding, "%s comes before endEncoding", sent);
    REQUIRE(self->status == MTLCommandBufferStatusNotEnqueued, "%s comes after commit", sent);
}

static object *new_encoder(commands *self, selector sent) {
    require_idle(self, sent);
    encoder *made =
        object_new(strcmp(sent, "blitCommandEncoder") == 0 ? &blit_encoder_class : &encoder_class, sizeof *made);
    made->owner = retain(self);
    self->is_encoding = true;
    return autorelease(made);
}

/* Logs a line for each command buffer, with the kernel name of each dispatch, or "copy". */
static void log_commit(const commands *self) {
    const char *path = getenv("METAL_EMULATOR_LOG");
    if (path) {
        FILE *log = fopen(path, "a");
        REQUIRE(log, "cannot write %s", path);
        for (const dispatch *work = self->first; work; work = work->next) {
            const kernel_info *kernel = work->kernel;
            fprintf(log, "%s%s ", kernel ? kernel->code.name : "copy",
                    kernel && kernel->uses_matrices ? "+matrices" : "");
        }
        fputs("\n", log);
        fclose(log);
    }
}

static void commit(commands *self, selector sent) {
    static atomic_long commit_count;
    const char *doomed = getenv("METAL_EMULATOR_KILL");
    require_idle(self, sent);
    self->is_doomed = doomed && ++commit_count == strtol(doomed, NULL, 10);
    self->status = MTLCommandBufferStatusCommitted;
    self->turn = self->owner->committed++;
    log_commit(self);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void run_dispatch(const dispatch *work) {
    void *addresses[MAX_BINDINGS];
    for (int i = 0; i < MAX_BINDINGS; i++) {
        addresses[i] = work->arguments[i].address;
    }
    run_grid(&(grid_run){.kernel = &work->kernel->code,
                         .arguments = addresses,
                         .groups = {work->groups.width, work->groups.height, work->groups.depth},
                         .threads = {work->threads.width, work->threads.height, work->threads.depth}});
    for (int i = 0; i < MAX_BINDINGS; i++) {
        const buffer *source = work->arguments[i].source;
        REQUIRE(!source || !guarded_was_overrun(source->contents, source->length), "kernel %s wrote outside buffer %d",
                work->kernel->code.name, i);
    }
}

static void run_copy(const dispatch *work) {
    memcpy(work->arguments[1].address, work->arguments[0].address, work->arguments[0].bytes);
}

static void wait_until_completed(commands *self, selector sent) {
    REQUIRE(self->status != MTLCommandBufferStatusNotEnqueued, "%s comes before commit", sent);
    if (self->status == MTLCommandBufferStatusCommitted) {
        REQUIRE(self->turn == self->owner->completed++, "an earlier command buffer was never waited for");
        pthread_mutex_lock(&gpu_lock);
        self->start_time = now();
        for (const dispatch *work = self->first; work && !self->is_doomed; work = work->next) {
            (work->kernel ? run_dispatch : run_copy)(work);
        }
        self->end_time = now();
        pthread_mutex_unlock(&gpu_lock);
        self->status = self->is_doomed ? MTLCommandBufferStatusError : MTLCommandBufferStatusCompleted;
    }
}

static uint64_t commands_status(commands *self) {
    return self->status;
}

static object *commands_error(commands *self) {
    return self->status == MTLCommandBufferStatusError ? error_of("the watchdog ended it") : NULL;
}

static const commands *completed(const commands *self, selector sent) {
    REQUIRE(self->status == MTLCommandBufferStatusCompleted, "%s comes before the wait", sent);
    return self;
}

static double start_time(commands *self, selector sent) {
    return completed(self, sent)->start_time;
}

static double end_time(commands *self, selector sent) {
    return completed(self, sent)->end_time;
}

static void commands_destroy(object *base) {
    commands *self = (commands *)base;
    REQUIRE(self->status != MTLCommandBufferStatusCommitted, "a committed command buffer was never waited for");
    for (dispatch *work = self->first, *next = NULL; work; work = next) {
        next = work->next;
        drop_arguments(work);
        free(work);
    }
    release(self->owner);
}

static const class_info commands_class = {
    .name = "MTLCommandBuffer",
    .methods = (const method[]){METHOD("computeCommandEncoder", new_encoder),
                                METHOD("blitCommandEncoder", new_encoder),
                                METHOD("commit", commit),
                                METHOD("waitUntilCompleted", wait_until_completed),
                                METHOD("status", commands_status),
                                METHOD("error", commands_error),
                                METHOD("GPUStartTime", start_time),
                                METHOD("GPUEndTime", end_time),
                                {0}},
    .destroy = commands_destroy,
};

/* Metal would block here, until the GPU has caught up. */
static object *new_commands(queue *self) {
    REQUIRE(self->made++ - self->completed < MAX_UNFINISHED, "a queue has over 64 unfinished command buffers");
    commands *made = object_new(&commands_class, sizeof *made);
    made->owner = retain(self);
    made->end = &made->first;
    return autorelease(made);
}

static const class_info queue_class = {
    .name = "MTLCommandQueue",
    .methods = (const method[]){METHOD("commandBuffer", new_commands), {0}},
};

object *device_new_queue(void) {
    return object_new(&queue_class, sizeof(queue));
}
