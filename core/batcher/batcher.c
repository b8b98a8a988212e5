/* miai_batcher: a queue of requests, and a thread for each lane that serves it. */
#include "core/base/error.h"
#include "core/batcher/lane.h"

#include <stdlib.h>
#include <string.h>

#define DEFAULT_LARGEST_BATCH 16
#define SMALLEST_OPTIONS_SIZE (offsetof(miai_batcher_options, output_count) + sizeof(size_t))

typedef struct lane_thread {
    lane lane;
    system_thread thread;
} lane_thread;

struct miai_batcher {
    request_queue *queue;
    size_t lane_count;
    size_t thread_count; /* of the lanes that were started */
    lane_thread lanes[];
};

/* A callback cannot join its own thread, so miai_batcher_free leaves the batcher here for that thread to free. */
static _Thread_local miai_batcher *batcher_to_free;

/* Ends the threads of a closed batcher, and frees it. `own` is the calling thread's lane, or NULL. */
static void dismantle(miai_batcher *batcher, const lane_thread *own) {
    for (size_t i = 0; !batcher->queue->is_inherited && i < batcher->thread_count; i++) {
        if (&batcher->lanes[i] == own) {
            system_thread_detach_self();
        } else {
            system_thread_join(batcher->lanes[i].thread);
        }
    }
    for (size_t i = 0; i < batcher->lane_count; i++) {
        lane_free(&batcher->lanes[i].lane);
    }
    queue_release(batcher->queue);
    free(batcher);
}

static void *lane_main(void *user) {
    lane_thread *own = user;
    queue_set_served(own->lane.queue);
    lane_serve(&own->lane);
    queue_set_served(NULL);
    if (batcher_to_free) {
        dismantle(batcher_to_free, own);
    }
    return NULL;
}

void miai_batcher_close(miai_batcher *batcher) {
    if (batcher) {
        queue_close(batcher->queue);
    }
}

void miai_batcher_free(miai_batcher *batcher) {
    if (!batcher) {
        return;
    }
    queue_close(batcher->queue);
    if (queue_is_served_here(batcher->queue)) {
        batcher_to_free = batcher;
    } else {
        dismantle(batcher, NULL);
    }
}

static miai_status copy_options(miai_batcher_options *copy, const miai_batcher_options *options, miai_error *error) {
    if (options && options->size < SMALLEST_OPTIONS_SIZE) {
        return error_set(error, MIAI_ERROR_USAGE, "set the size of miai_batcher_options to MIAI_BATCHER_OPTIONS_SIZE");
    }
    if (options) {
        memcpy(copy, options, options->size < MIAI_BATCHER_OPTIONS_SIZE ? options->size : MIAI_BATCHER_OPTIONS_SIZE);
    }
    if (copy->largest_batch < 0 || copy->largest_batch > LIMIT_PREPARED_BATCH) {
        return error_set(error, MIAI_ERROR_USAGE, "the largest batch is %lld, not between 1 and the limit of %d",
                         (long long)copy->largest_batch, LIMIT_PREPARED_BATCH);
    }
    copy->largest_batch = copy->largest_batch ? copy->largest_batch : DEFAULT_LARGEST_BATCH;
    return MIAI_OK;
}

/* A GPU computes one batch while the next is copied. On the host, a second lane would only halve the batches. */
static size_t lanes_for(const miai_session *session, const miai_batcher_options *options) {
    miai_device_kind kind = session->backends[0]->device->kind;
    size_t usual = kind == MIAI_DEVICE_HOST || kind == MIAI_DEVICE_OTHER ? 1 : 2;
    return options->batches_in_flight ? options->batches_in_flight : usual;
}

/* Returns 0 on failure. */
static size_t count_lanes(miai_session *const *sessions, size_t session_count, const miai_batcher_options *options,
                          miai_error *error) {
    if (!sessions || session_count == 0) {
        error_set(error, MIAI_ERROR_USAGE, "a batcher needs at least one session");
        return 0;
    }
    size_t count = 0;
    for (size_t i = 0; i < session_count; i++) {
        if (!sessions[i]) {
            error_null_argument(error, "session");
            return 0;
        }
        if (lanes_for(sessions[i], options) > LIMIT_THREADS - count) {
            error_set(error, MIAI_ERROR_LIMIT, "the batches in flight are more than the limit of %d", LIMIT_THREADS);
            return 0;
        }
        count += lanes_for(sessions[i], options);
    }
    return count;
}

static bool add_lane(miai_batcher *batcher, miai_session *session, const miai_batcher_options *options,
                     miai_error *error) {
    lane_thread *added = &batcher->lanes[batcher->lane_count++];
    if (lane_init(&added->lane, batcher->queue, session, options, error) != MIAI_OK) {
        return false;
    }
    if (!system_thread_start(&added->thread, lane_main, added)) {
        error_set(error, MIAI_ERROR_MEMORY, "out of memory or threads for a batcher");
        return false;
    }
    batcher->thread_count++;
    return true;
}

static miai_batcher *empty_batcher(miai_session *first, int64_t largest_batch, size_t lane_count, miai_error *error) {
    miai_batcher *batcher = calloc(1, sizeof *batcher + lane_count * sizeof(lane_thread));
    if (!batcher) {
        error_no_memory(error);
        return NULL;
    }
    batcher->queue = queue_new(first, largest_batch, error);
    if (!batcher->queue) {
        free(batcher);
        return NULL;
    }
    return batcher;
}

miai_batcher *miai_batcher_new(miai_session *const *sessions, size_t session_count, const miai_batcher_options *options,
                               miai_error *error) {
    miai_batcher_options own = {0};
    size_t lanes =
        copy_options(&own, options, error) == MIAI_OK ? count_lanes(sessions, session_count, &own, error) : 0;
    miai_batcher *batcher = lanes > 0 ? empty_batcher(sessions[0], own.largest_batch, lanes, error) : NULL;
    for (size_t i = 0; batcher && i < session_count; i++) {
        for (size_t left = lanes_for(sessions[i], &own); left > 0; left--) {
            if (!add_lane(batcher, sessions[i], &own, error)) {
                miai_batcher_free(batcher);
                return NULL;
            }
        }
    }
    return batcher;
}

miai_status miai_batcher_prepare(miai_batcher *batcher, const miai_dim *dims, size_t dim_count, miai_error *error) {
    if (!batcher) {
        return error_null_argument(error, "batcher");
    }
    miai_status status = batcher->queue->is_inherited ? queue_refuse(batcher->queue, error) : MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < batcher->lane_count; i++) {
        status = lane_prepare(&batcher->lanes[i].lane, dims, dim_count, error);
    }
    return status;
}

void miai_batcher_counts(miai_batcher *batcher, uint64_t *batches, uint64_t *rows) {
    uint64_t counts[2] = {0};
    if (batcher) {
        system_mutex_lock(&batcher->queue->lock);
        counts[0] = batcher->queue->batch_count;
        counts[1] = batcher->queue->row_count;
        system_mutex_unlock(&batcher->queue->lock);
    }
    if (batches) {
        *batches = counts[0];
    }
    if (rows) {
        *rows = counts[1];
    }
}

miai_request *miai_request_new(miai_batcher *batcher, miai_error *error) {
    if (!batcher) {
        error_null_argument(error, "batcher");
        return NULL;
    }
    return request_new(batcher->queue, error);
}
