/* Simulates an allocator over the steps: best fit among the gaps that freed buffers left, or else at the end. */
#include "core/passes/memory.h"

#include "core/base/error.h"
#include "core/base/limit.h"

#include <stdlib.h>
#include <string.h>

/* Gaps past this many are given up, which keeps the time linear on graphs that fragment badly. */
#define MAX_GAPS 256

typedef struct gap {
    size_t start;
    size_t end;
} gap;

typedef struct allocator {
    gap gaps[MAX_GAPS]; /* in order, never touching */
    size_t gap_count;
    size_t top;
} allocator;

typedef struct event {
    size_t step;
    bool ends;
    size_t bytes;
    size_t buffer;
} event;

/* Within a step: starts before ends, and large before small. */
static bool comes_before(const event *left, const event *right) {
    if (left->step != right->step || left->ends != right->ends) {
        return left->step != right->step ? left->step < right->step : right->ends;
    }
    return left->bytes != right->bytes ? left->bytes > right->bytes : left->buffer < right->buffer;
}

/* A merge sort that skips halves that are in order already, as most are. `spare` has room for half of the events. */
static void sort_events(event *events, size_t count, event *spare) {
    size_t half = count / 2;
    if (half == 0) {
        return;
    }
    sort_events(events, half, spare);
    sort_events(events + half, count - half, spare);
    size_t to = half;
    while (to > 0 && comes_before(&events[half], &events[to - 1])) {
        to--;
    }
    size_t moved = half - to;
    for (size_t i = 0; i < moved; i++) {
        spare[i] = events[to + i];
    }
    for (size_t left = 0, right = half; left < moved; to++) {
        events[to] = right < count && comes_before(&events[right], &spare[left]) ? events[right++] : spare[left++];
    }
}

static void remove_gap(allocator *heap, size_t at) {
    memmove(&heap->gaps[at], &heap->gaps[at + 1], (--heap->gap_count - at) * sizeof(gap));
}

static size_t take(allocator *heap, size_t bytes) {
    size_t best = SIZE_MAX;
    size_t best_size = SIZE_MAX;
    for (size_t i = 0; i < heap->gap_count; i++) {
        size_t size = heap->gaps[i].end - heap->gaps[i].start;
        if (size >= bytes && size < best_size) {
            best = i;
            best_size = size;
        }
    }
    if (best == SIZE_MAX) {
        bool top_is_free = heap->gap_count > 0 && heap->gaps[heap->gap_count - 1].end == heap->top;
        size_t start = top_is_free ? heap->gaps[--heap->gap_count].start : heap->top;
        heap->top = start + bytes;
        return start;
    }
    size_t start = heap->gaps[best].start;
    heap->gaps[best].start += bytes;
    if (best_size == bytes) {
        remove_gap(heap, best);
    }
    return start;
}

static void give_back(allocator *heap, gap freed) {
    size_t at = 0;
    while (at < heap->gap_count && heap->gaps[at].end < freed.start) {
        at++;
    }
    while (at < heap->gap_count && heap->gaps[at].start <= freed.end) {
        freed.start = heap->gaps[at].start < freed.start ? heap->gaps[at].start : freed.start;
        freed.end = heap->gaps[at].end > freed.end ? heap->gaps[at].end : freed.end;
        remove_gap(heap, at);
    }
    if (heap->gap_count < MAX_GAPS) {
        memmove(&heap->gaps[at + 1], &heap->gaps[at], (heap->gap_count++ - at) * sizeof(gap));
        heap->gaps[at] = freed;
    }
}

miai_status plan_memory(miai_lifetime *buffers, size_t count, size_t alignment, size_t *total_bytes,
                        miai_error *error) {
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        used += buffers[i].bytes > 0;
    }
    event *events = malloc((3 * used + 1) * sizeof *events);
    if (!events) {
        return error_no_memory(error);
    }
    size_t event_count = 0;
    for (size_t i = 0; i < count; i++) {
        size_t bytes = buffers[i].bytes > (size_t)LIMIT_PLAN_BYTES ? (size_t)LIMIT_PLAN_BYTES + 1 : buffers[i].bytes;
        bytes = (bytes + alignment - 1) / alignment * alignment;
        buffers[i].offset = 0;
        if (bytes > 0) {
            events[event_count++] = (event){buffers[i].first, false, bytes, i};
            events[event_count++] = (event){buffers[i].last, true, bytes, i};
        }
    }
    sort_events(events, event_count, events + event_count);
    allocator heap = {.top = 0};
    for (size_t i = 0; i < event_count && heap.top <= (size_t)LIMIT_PLAN_BYTES; i++) {
        size_t *offset = &buffers[events[i].buffer].offset;
        if (events[i].ends) {
            give_back(&heap, (gap){*offset, *offset + events[i].bytes});
        } else {
            *offset = take(&heap, events[i].bytes);
        }
    }
    free(events);
    *total_bytes = heap.top;
    if (heap.top > (size_t)LIMIT_PLAN_BYTES) {
        return error_set(error, MIAI_ERROR_LIMIT, "a run needs more than the limit of %lld GiB; use a smaller batch",
                         (long long)(LIMIT_PLAN_BYTES >> 30));
    }
    return MIAI_OK;
}
