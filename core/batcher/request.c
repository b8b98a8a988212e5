/* A request's life: submitted, answered, waited for. */
#include "core/batcher/batcher.h"

#include "core/base/error.h"
#include "core/base/os/system.h"
#include "core/runtime/inputs.h"

#include <stdlib.h>

static void destroy(miai_request *request) {
    if (!request->batcher->is_inherited) { /* or this would wait for a thread that the child does not have */
        pthread_cond_destroy(&request->settled);
    }
    batcher_release(request->batcher);
    system_deallocate(request->storage);
    arena_free(&request->memory);
    free(request);
}

miai_request *miai_request_new(miai_batcher *batcher, miai_error *error) {
    if (!batcher) {
        error_null_argument(error, "batcher");
        return NULL;
    }
    miai_request *request = malloc(sizeof *request);
    if (!request) {
        error_no_memory(error);
        return NULL;
    }
    atomic_fetch_add(&batcher->references, 1);
    *request = (miai_request){.batcher = batcher, .settled = PTHREAD_COND_INITIALIZER};
    const graph *g = batcher->session->graph;
    request->inputs = arena_alloc(&request->memory, g->input_count, sizeof *request->inputs);
    request->results = arena_alloc(&request->memory, g->result_count, sizeof *request->results);
    request->symbol_sizes = arena_alloc(&request->memory, g->dims.count, sizeof *request->symbol_sizes);
    if (!request->inputs || !request->results || !request->symbol_sizes) {
        destroy(request);
        error_no_memory(error);
        return NULL;
    }
    error_set(&request->outcome, MIAI_ERROR_USAGE, "the request has not been submitted");
    return request;
}

/* Needs the lock. */
static void await_visits(miai_request *request) {
    if (request->batcher->is_inherited) {
        if (request->pending) {
            batcher_refuse(request->batcher, &request->outcome);
        }
        request->pending = false;
        request->visits = 0;
    }
    while (request->visits > 0) {
        pthread_cond_wait(&request->settled, &request->batcher->lock);
    }
}

void miai_request_free(miai_request *request) {
    if (!request) {
        return;
    }
    miai_batcher *batcher = request->batcher;
    pthread_mutex_lock(&batcher->lock);
    request->refused = true;
    if (!batcher_owns_thread(batcher)) {
        await_visits(request);
    }
    bool orphaned = request->orphaned = request->visits > 0;
    pthread_mutex_unlock(&batcher->lock);
    if (!orphaned) {
        destroy(request);
    }
}

static miai_status take_inputs(miai_request *request, const miai_tensor *inputs, size_t count, miai_error *error) {
    const miai_session *session = request->batcher->session;
    for (size_t i = 0, position = 0; inputs && i < count; i++) {
        if (optional_inputs_find(session->optional, inputs[i].name, &position)) {
            return error_set(error, MIAI_ERROR_INPUT,
                             "%s: input '%s' is optional, but all requests of a batch give the same inputs; open the "
                             "sessions on a model from miai_model_require_inputs",
                             session->source, inputs[i].name);
        }
    }
    miai_status status = inputs_match(session->graph, &session->input_positions, inputs, count, request->inputs,
                                      request->symbol_sizes, error);
    if (status != MIAI_OK) {
        error_prefix(error, "%s", session->source);
        return status;
    }
    if (request_rows(request) < 1 || request_rows(request) > request->batcher->largest_batch) {
        return error_set(error, MIAI_ERROR_INPUT,
                         "the request has %lld rows, not between 1 and the largest batch, %lld",
                         (long long)request_rows(request), (long long)request->batcher->largest_batch);
    }
    for (size_t i = 0; i < count; i++) {
        if (!request->inputs[i].data && tensor_count(&request->inputs[i]) > 0) {
            return error_set(error, MIAI_ERROR_USAGE, "input '%s' has no data", request->inputs[i].name);
        }
    }
    return MIAI_OK;
}

/* Needs the lock, and a request that is not pending. A refusal becomes its outcome. */
static miai_status enqueue(miai_request *request, const miai_tensor *inputs, size_t count) {
    miai_batcher *batcher = request->batcher;
    if (batcher->closed) {
        return batcher_refuse(batcher, &request->outcome);
    }
    if (request->refused) {
        return error_set(&request->outcome, MIAI_ERROR_USAGE, "the request is being freed");
    }
    miai_status status = take_inputs(request, inputs, count, &request->outcome);
    if (status == MIAI_OK) {
        request->pending = true;
        request->visits++;
        request->next = NULL;
        *batcher->queue_end = request;
        batcher->queue_end = &request->next;
        pthread_cond_signal(&batcher->has_work);
    }
    return status;
}

miai_status miai_request_submit(miai_request *request, const miai_tensor *inputs, size_t input_count,
                                miai_answer_fn answer, void *user, miai_error *error) {
    if (!request) {
        return error_null_argument(error, "request");
    }
    miai_batcher *batcher = request->batcher;
    miai_status status = MIAI_OK;
    pthread_mutex_lock(&batcher->lock);
    if (request->pending && !batcher->is_inherited) {
        status = error_set(error, MIAI_ERROR_USAGE, "the request is already submitted; wait for its answer first");
    } else if (enqueue(request, inputs, input_count) == MIAI_OK) {
        request->answer = answer;
        request->user = user;
    } else {
        status = error_copy(error, &request->outcome);
    }
    pthread_mutex_unlock(&batcher->lock);
    return status;
}

static miai_status check_may_wait(const miai_request *request, miai_error *error) {
    if (!request) {
        return error_null_argument(error, "request");
    }
    if (batcher_owns_thread(request->batcher)) {
        return error_set(error, MIAI_ERROR_USAGE, "a callback cannot wait for its own batcher; submit with a callback");
    }
    return MIAI_OK;
}

miai_status miai_request_wait(miai_request *request, miai_error *error) {
    miai_status status = check_may_wait(request, error);
    if (status != MIAI_OK) {
        return status;
    }
    pthread_mutex_lock(&request->batcher->lock);
    await_visits(request);
    pthread_mutex_unlock(&request->batcher->lock);
    return request->outcome.status == MIAI_OK ? MIAI_OK : error_copy(error, &request->outcome);
}

miai_status miai_request_run(miai_request *request, const miai_tensor *inputs, size_t input_count, miai_error *error) {
    miai_status status = check_may_wait(request, error);
    status = status == MIAI_OK ? miai_request_submit(request, inputs, input_count, NULL, NULL, error) : status;
    return status == MIAI_OK ? miai_request_wait(request, error) : status;
}

const miai_tensor *miai_request_output(const miai_request *request, const char *name) {
    if (!request || !name) {
        return NULL;
    }
    pthread_mutex_lock(&request->batcher->lock);
    bool has_results = !request->pending && request->outcome.status == MIAI_OK;
    pthread_mutex_unlock(&request->batcher->lock);
    const miai_session *session = request->batcher->session;
    const graph_output *output = has_results ? map_get_text(&session->result_positions, name) : NULL;
    const miai_tensor *result = output ? &request->results[output - session->graph->outputs] : NULL;
    return result && result->data ? result : NULL;
}

static void answer_request(miai_batcher *batcher, miai_request *request) {
    miai_answer_fn answer = request->answer;
    void *user = request->user;
    const miai_error *failure = request->outcome.status == MIAI_OK ? NULL : &request->outcome;
    pthread_mutex_lock(&batcher->lock);
    request->pending = false;
    if (answer) {
        pthread_mutex_unlock(&batcher->lock);
        answer(user, request, failure);
        pthread_mutex_lock(&batcher->lock);
    }
    bool frees = --request->visits == 0 && request->orphaned;
    pthread_cond_broadcast(&request->settled);
    pthread_mutex_unlock(&batcher->lock);
    if (frees) {
        destroy(request);
    }
}

void requests_answer(miai_batcher *batcher, miai_request *batch) {
    while (batch) {
        miai_request *next = batch->next; /* an answered request may be back in the queue at once */
        answer_request(batcher, batch);
        batch = next;
    }
}
