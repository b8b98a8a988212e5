#include "core/batcher/request.h"

#include "core/base/error.h"
#include "core/base/os/system.h"
#include "core/runtime/inputs.h"

#include <stdlib.h>
#include <string.h>

static void destroy(miai_request *request) {
    if (!request->queue->is_inherited) { /* in a forked child, this would wait for a thread that is gone */
        system_condition_destroy(&request->settled);
    }
    queue_release(request->queue);
    system_deallocate(request->storage);
    arena_free(&request->memory);
    free(request);
}

miai_request *request_new(request_queue *queue, miai_error *error) {
    miai_request *request = malloc(sizeof *request);
    if (!request) {
        error_no_memory(error);
        return NULL;
    }
    *request = (miai_request){.queue = queue_retain(queue)};
    system_condition_init(&request->settled);
    const graph *g = queue->session->graph;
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

/* Waits until no lane uses the request. Needs the lock. */
static void await_visits(miai_request *request) {
    if (request->queue->is_inherited) {
        if (request->pending) {
            queue_refuse(request->queue, &request->outcome);
        }
        request->pending = false;
        request->visits = 0;
    }
    while (request->visits > 0) {
        system_condition_wait(&request->settled, &request->queue->lock);
    }
}

void miai_request_free(miai_request *request) {
    if (!request) {
        return;
    }
    request_queue *queue = request->queue;
    system_mutex_lock(&queue->lock);
    request->refused = true;
    if (!queue_is_served_here(queue)) {
        await_visits(request);
    }
    bool orphaned = request->orphaned = request->visits > 0;
    system_mutex_unlock(&queue->lock);
    if (!orphaned) {
        destroy(request);
    }
}

static miai_status take_inputs(miai_request *request, const miai_tensor *inputs, size_t count, miai_error *error) {
    const miai_session *session = request->queue->session;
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
    status = status == MIAI_OK ? inputs_check_same_rows(session->graph, request->inputs, error) : status;
    if (status != MIAI_OK) {
        error_prefix(error, "%s", session->source);
        return status;
    }
    if (request_rows(request) < 1 || request_rows(request) > request->queue->largest_batch) {
        return error_set(error, MIAI_ERROR_INPUT,
                         "the request has %lld rows, not between 1 and the largest batch, %lld",
                         (long long)request_rows(request), (long long)request->queue->largest_batch);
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
    request_queue *queue = request->queue;
    if (queue->closed) {
        return queue_refuse(queue, &request->outcome);
    }
    if (request->refused) {
        return error_set(&request->outcome, MIAI_ERROR_USAGE, "the request is being freed");
    }
    miai_status status = take_inputs(request, inputs, count, &request->outcome);
    if (status == MIAI_OK) {
        request->pending = true;
        request->visits++;
        request->next = NULL;
        *queue->end = request;
        queue->end = &request->next;
        system_condition_signal(&queue->has_work);
    }
    return status;
}

miai_status miai_request_submit(miai_request *request, const miai_tensor *inputs, size_t input_count,
                                miai_answer_fn answer, void *user, miai_error *error) {
    if (!request) {
        return error_null_argument(error, "request");
    }
    request_queue *queue = request->queue;
    miai_status status = MIAI_OK;
    system_mutex_lock(&queue->lock);
    if (request->pending && !queue->is_inherited) {
        status = error_set(error, MIAI_ERROR_USAGE, "the request is already submitted; wait for its answer first");
    } else if (enqueue(request, inputs, input_count) == MIAI_OK) {
        request->answer = answer;
        request->user = user;
    } else {
        status = error_copy(error, &request->outcome);
    }
    system_mutex_unlock(&queue->lock);
    return status;
}

static miai_status check_may_wait(const miai_request *request, miai_error *error) {
    if (!request) {
        return error_null_argument(error, "request");
    }
    if (queue_is_served_here(request->queue)) {
        return error_set(error, MIAI_ERROR_USAGE, "a callback cannot wait for its own batcher; submit with a callback");
    }
    return MIAI_OK;
}

miai_status miai_request_wait(miai_request *request, miai_error *error) {
    miai_status status = check_may_wait(request, error);
    if (status != MIAI_OK) {
        return status;
    }
    system_mutex_lock(&request->queue->lock);
    await_visits(request);
    system_mutex_unlock(&request->queue->lock);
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
    system_mutex_lock(&request->queue->lock);
    bool has_results = !request->pending && request->outcome.status == MIAI_OK;
    system_mutex_unlock(&request->queue->lock);
    const miai_session *session = request->queue->session;
    const graph_output *output = has_results ? map_get_text(&session->result_positions, name) : NULL;
    const miai_tensor *result = output ? &request->results[output - session->graph->outputs] : NULL;
    return result && result->data ? result : NULL;
}

/* ---- The lanes' side ---- */

static bool same_row_sizes(const miai_request *left, const miai_request *right) {
    bool same = true;
    for (size_t i = 0; same && i < left->queue->session->graph->input_count; i++) {
        size_t bytes = (size_t)(left->inputs[i].rank - 1) * sizeof(int64_t);
        same = memcmp(left->inputs[i].shape + 1, right->inputs[i].shape + 1, bytes) == 0;
    }
    return same;
}

miai_request *requests_take_batch(request_queue *queue, size_t *count) {
    miai_request *batch = NULL;
    miai_request **batch_end = &batch;
    miai_request **link = &queue->oldest;
    int64_t rows = 0;
    while (*link && rows < queue->largest_batch) {
        miai_request *request = *link;
        if (batch && (rows + request_rows(request) > queue->largest_batch || !same_row_sizes(batch, request))) {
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
        queue->end = link;
    }
    queue->batch_count++;
    queue->row_count += (uint64_t)rows;
    return batch;
}

static void answer_request(request_queue *queue, miai_request *request) {
    miai_answer_fn answer = request->answer;
    void *user = request->user;
    const miai_error *failure = request->outcome.status == MIAI_OK ? NULL : &request->outcome;
    system_mutex_lock(&queue->lock);
    request->pending = false;
    if (answer) {
        system_mutex_unlock(&queue->lock);
        answer(user, request, failure);
        system_mutex_lock(&queue->lock);
    }
    bool frees = --request->visits == 0 && request->orphaned;
    system_condition_broadcast(&request->settled);
    system_mutex_unlock(&queue->lock);
    if (frees) {
        destroy(request);
    }
}

void requests_answer(request_queue *queue, miai_request *batch) {
    while (batch) {
        miai_request *next = batch->next; /* an answered request may be back in the queue at once */
        answer_request(queue, batch);
        batch = next;
    }
}
