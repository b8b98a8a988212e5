/* A batcher's life, its queue and its threads. */
#include "core/batcher/batcher.h"

#include "core/base/error.h"

#include <stdlib.h>
#include <string.h>

#define DEFAULT_LARGEST_BATCH 16
#define SMALLEST_OPTIONS_SIZE (offsetof(miai_batcher_options, output_count) + sizeof(size_t))

static _Thread_local lane *own_lane;

bool batcher_owns_thread(const miai_batcher *batcher) {
    return own_lane && own_lane->batcher == batcher;
}

miai_status batcher_refuse(const miai_batcher *batcher, miai_error *error) {
    return error_set(error, MIAI_ERROR_CLOSED, "the batcher is closed%s",
                     batcher->is_inherited ? ", as its threads stayed behind when this process was forked; make a new "
                                             "one on the same sessions"
                                           : "");
}

static void close_in_child(void *user) {
    miai_batcher *batcher = user;
    batcher->is_inherited = true;
    batcher->closed = true;
    batcher->thread_count = 0;
    batcher->oldest = NULL;
    batcher->has_work = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    batcher->drained = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

static bool same_row_sizes(const miai_request *left, const miai_request *right) {
    bool same = true;
    for (size_t i = 0; same && i < left->batcher->session->graph->input_count; i++) {
        size_t bytes = (size_t)(left->inputs[i].rank - 1) * sizeof(int64_t);
        same = memcmp(left->inputs[i].shape + 1, right->inputs[i].shape + 1, bytes) == 0;
    }
    return same;
}

/* The oldest request always goes, so none can starve. Needs the lock, and a queue that is not empty. */
static miai_request *take_batch(miai_batcher *batcher, size_t *count) {
    miai_request *batch = NULL;
    miai_request **batch_end = &batch;
    miai_request **link = &batcher->oldest;
    int64_t rows = 0;
    while (*link && rows < batcher->largest_batch) {
        miai_request *request = *link;
        if (batch && (rows + request_rows(request) > batcher->largest_batch || !same_row_sizes(batch, request))) {
            link = &request->next;
            continue;
        }
        *link = request->next;
        request->next = NULL;
        *batch_end = request;
        batch_end = &request->next;
        rows += request_rows(request);
        ++*count;
    }
    if (!*link) {
        batcher->queue_end = link;
    }
    batcher->batch_count++;
    batcher->row_count += (uint64_t)rows;
    return batch;
}

/* Returns once the batcher is closed and its queue is empty. */
static void serve(lane *self) {
    miai_batcher *batcher = self->batcher;
    pthread_mutex_lock(&batcher->lock);
    while (batcher->oldest || !batcher->closed) {
        if (!batcher->oldest) {
            pthread_cond_wait(&batcher->has_work, &batcher->lock);
            continue;
        }
        size_t count = 0;
        miai_request *batch = take_batch(batcher, &count);
        batcher->busy_lanes++;
        pthread_mutex_unlock(&batcher->lock);

        pthread_mutex_lock(&self->lock);
        lane_run(self, batch, count);
        pthread_mutex_unlock(&self->lock);
        requests_answer(batcher, batch);

        pthread_mutex_lock(&batcher->lock);
        batcher->busy_lanes--;
    }
    pthread_cond_broadcast(&batcher->drained);
    pthread_mutex_unlock(&batcher->lock);
}

void batcher_release(miai_batcher *batcher) {
    if (atomic_fetch_sub(&batcher->references, 1) == 1) {
        system_unwatch_forks(&batcher->forks);
        pthread_cond_destroy(&batcher->drained);
        pthread_cond_destroy(&batcher->has_work);
        pthread_mutex_destroy(&batcher->lock);
        miai_session_free(batcher->session);
        free(batcher);
    }
}

/* Ends the threads of a closed batcher, and drops the user's reference. */
static void dismantle(miai_batcher *batcher) {
    for (size_t i = 0; i < batcher->thread_count; i++) {
        if (own_lane && own_lane == &batcher->lanes[i]) {
            own_lane = NULL;
            pthread_detach(pthread_self());
        } else {
            pthread_join(batcher->lanes[i].thread, NULL);
        }
    }
    for (size_t i = 0; i < batcher->lane_count; i++) {
        lane *each = &batcher->lanes[i];
        if (pthread_mutex_trylock(&each->lock) != 0) {
            continue; /* a fork came in the middle of its batch, so its memory may be half changed */
        }
        pthread_mutex_unlock(&each->lock);
        miai_context_free(each->context);
        miai_buffer_free(each->staging);
        free(each->inputs);
        pthread_mutex_destroy(&each->lock);
    }
    free(batcher->lanes);
    batcher_release(batcher);
}

static void *lane_main(void *user) {
    lane *self = own_lane = user;
    serve(self);
    if (self->frees_batcher) {
        dismantle(self->batcher);
    }
    return NULL;
}

void miai_batcher_close(miai_batcher *batcher) {
    if (!batcher) {
        return;
    }
    pthread_mutex_lock(&batcher->lock);
    batcher->closed = true;
    pthread_cond_broadcast(&batcher->has_work);
    while (!batcher_owns_thread(batcher) && !batcher->is_inherited && (batcher->oldest || batcher->busy_lanes > 0)) {
        pthread_cond_wait(&batcher->drained, &batcher->lock);
    }
    pthread_mutex_unlock(&batcher->lock);
}

void miai_batcher_free(miai_batcher *batcher) {
    miai_batcher_close(batcher);
    if (batcher_owns_thread(batcher)) {
        own_lane->frees_batcher = true;
    } else if (batcher) {
        dismantle(batcher);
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

/* Gives 0 on failure. */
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
    lane *added = &batcher->lanes[batcher->lane_count++];
    *added = (lane){.batcher = batcher, .lock = PTHREAD_MUTEX_INITIALIZER, .context = miai_context_new(session, error)};
    if (!added->context || lane_choose_outputs(added, options, error) != MIAI_OK) {
        return false;
    }
    added->inputs = calloc(session->graph->input_count, sizeof *added->inputs);
    if (!added->inputs || pthread_create(&added->thread, NULL, lane_main, added) != 0) {
        error_set(error, MIAI_ERROR_MEMORY, "out of memory or threads for a batcher");
        return false;
    }
    batcher->thread_count++;
    return true;
}

static miai_batcher *empty_batcher(miai_session *first, int64_t largest_batch, size_t lane_count, miai_error *error) {
    miai_batcher *batcher = malloc(sizeof *batcher);
    lane *lanes = calloc(lane_count, sizeof *lanes);
    if (!batcher || !lanes) {
        free(batcher);
        free(lanes);
        error_no_memory(error);
        return NULL;
    }
    *batcher = (miai_batcher){
        .session = session_retain(first),
        .largest_batch = largest_batch,
        .lanes = lanes,
        .references = 1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .drained = PTHREAD_COND_INITIALIZER,
        .queue_end = &batcher->oldest,
        .forks = {.lock = &batcher->lock, .in_child = close_in_child, .user = batcher},
    };
    system_watch_forks(&batcher->forks);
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
    miai_status status = batcher->is_inherited ? batcher_refuse(batcher, error) : MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < batcher->lane_count; i++) {
        pthread_mutex_lock(&batcher->lanes[i].lock);
        status = lane_prepare(&batcher->lanes[i], dims, dim_count, error);
        pthread_mutex_unlock(&batcher->lanes[i].lock);
    }
    return status;
}

void miai_batcher_counts(miai_batcher *batcher, uint64_t *batches, uint64_t *rows) {
    uint64_t counts[2] = {0};
    if (batcher) {
        pthread_mutex_lock(&batcher->lock);
        counts[0] = batcher->batch_count;
        counts[1] = batcher->row_count;
        pthread_mutex_unlock(&batcher->lock);
    }
    if (batches) {
        *batches = counts[0];
    }
    if (rows) {
        *rows = counts[1];
    }
}
