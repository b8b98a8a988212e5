#include "core/batcher/lane.h"

#include "core/base/error.h"
#include "core/base/os/system.h"
#include "core/passes/rows.h"
#include "core/runtime/inputs.h"

#include <stdlib.h>
#include <string.h>

static miai_status check_batchable(const miai_context *context, miai_error *error) {
    const graph *g = context->session->graph;
    miai_status status = g->input_count ? MIAI_OK : error_set(error, MIAI_ERROR_USAGE, "there is no input to batch");
    if (status == MIAI_OK && context->session->staging) {
        return error_set(error, MIAI_ERROR_USAGE,
                         "the model's data decides a shape, a branch or a loop, so requests cannot share a batch. Run "
                         "each on a context instead");
    }
    for (size_t i = 0; status == MIAI_OK && i < g->input_count; i++) {
        status = context->session->decides_shape[i]
                     ? error_set(error, MIAI_ERROR_USAGE, "input '%s' decides a shape, so it cannot be batched",
                                 g->inputs[i]->name)
                     : inputs_check_rows(g, "input", g->inputs[i]->name, g->inputs[i], error);
    }
    for (size_t i = 0; status == MIAI_OK && i < g->result_count; i++) {
        /* If shape inference could not tell the first axis, check_rows tests it later. */
        const miai_node *result = g->outputs[i].node;
        bool is_known = result->rank == 0 || (result->rank != RANK_UNKNOWN && result->shape[0] != DIM_UNKNOWN);
        status = context->wanted[i] && is_known ? inputs_check_rows(g, "output", g->outputs[i].name, result, error)
                                                : MIAI_OK;
    }
    return status;
}

/* `inputs` may be NULL, as for rows_check. */
static miai_status check_rows(lane *self, const miai_tensor *inputs, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    const miai_context *context = self->context;
    bool is_decided = false;
    miai_status status = rows_check(context->session->graph, context->wanted, inputs, &is_decided, error);
    self->needs_row_check = status != MIAI_OK || (!is_decided && !inputs);
    if (status == MIAI_ERROR_USAGE) {
        error_append(error, ", so requests cannot share a batch. Run each on a context instead");
    }
    return status;
}

/* The deferred row check. Call this once a run or a plan has shown that the model accepts the lane's sizes. */
static miai_status check_rows_late(lane *self, miai_error *error) {
    miai_status status = self->needs_row_check ? check_rows(self, self->inputs, error) : MIAI_OK;
    if (status != MIAI_OK) {
        error_prefix(error, "%s", self->context->session->source);
    }
    return status;
}

static bool same_type(const graph *left, const miai_node *left_node, const graph *right, const miai_node *right_node) {
    return strcmp(node_describe(left, left_node).text, node_describe(right, right_node).text) == 0;
}

static bool same_interface(const graph *left, const graph *right) {
    bool same = left->input_count == right->input_count && left->result_count == right->result_count;
    for (size_t i = 0; same && i < left->input_count; i++) {
        same = strcmp(left->inputs[i]->name, right->inputs[i]->name) == 0 &&
               same_type(left, left->inputs[i], right, right->inputs[i]);
    }
    for (size_t i = 0; same && i < left->result_count; i++) {
        same = strcmp(left->outputs[i].name, right->outputs[i].name) == 0 &&
               same_type(left, left->outputs[i].node, right, right->outputs[i].node);
    }
    return same;
}

static miai_status choose_outputs(lane *self, const miai_batcher_options *options, miai_error *error) {
    miai_context *context = self->context;
    const miai_session *first = self->queue->session;
    miai_status status =
        same_interface(context->session->graph, first->graph)
            ? miai_context_select_outputs(context, options->outputs, options->output_count, error)
            : error_set(error, MIAI_ERROR_USAGE, "its inputs and outputs differ from those of the first session, %s",
                        first->source);
    status = status == MIAI_OK ? check_batchable(context, error) : status;
    status = status == MIAI_OK ? check_rows(self, NULL, error) : status;
    if (status != MIAI_OK) {
        error_prefix(error, "%s", context->session->source);
    }
    return status;
}

miai_status lane_init(lane *self, request_queue *queue, miai_session *session, const miai_batcher_options *options,
                      miai_error *error) {
    miai_error cause = {0};
    *self = (lane){.queue = queue, .context = miai_context_new(session, &cause)};
    system_mutex_init(&self->lock);
    miai_status status = self->context ? choose_outputs(self, options, error) : error_copy(error, &cause);
    if (status != MIAI_OK) {
        return status;
    }
    self->inputs = calloc(session->graph->input_count, sizeof *self->inputs);
    return self->inputs ? MIAI_OK : error_no_memory(error);
}

void lane_free(lane *self) {
    if (!system_mutex_try_lock(&self->lock)) {
        return; /* the process forked in the middle of a batch, so the lane's memory may be inconsistent */
    }
    system_mutex_unlock(&self->lock);
    miai_context_free(self->context);
    miai_buffer_free(self->staging);
    free(self->inputs);
    system_mutex_destroy(&self->lock);
}

/* The room for a tensor among others in one block. */
static size_t room_for(size_t bytes) {
    return (bytes + MIAI_ALIGNMENT - 1) / MIAI_ALIGNMENT * MIAI_ALIGNMENT;
}

static size_t row_bytes(const miai_tensor *tensor) {
    return miai_shape_count(tensor->rank - 1, tensor->shape + 1) * miai_dtype_size(tensor->dtype);
}

/* Gives the lane's inputs this many rows, and a place in its staging memory. */
static miai_status lay_out_inputs(lane *self, int64_t rows, miai_error *error) {
    miai_session *session = self->context->session;
    size_t bytes = 0;
    for (size_t i = 0; i < session->graph->input_count; i++) {
        self->inputs[i].shape[0] = rows;
        bytes += room_for(tensor_bytes(&self->inputs[i]));
    }
    if (!self->staging || bytes > self->staging_bytes) {
        miai_buffer_free(self->staging);
        self->staging_bytes = bytes;
        self->staging = miai_buffer_new(session, bytes, error);
        if (!self->staging) {
            return MIAI_ERROR_MEMORY;
        }
    }
    for (size_t i = 0, offset = 0; i < session->graph->input_count; i++) {
        self->inputs[i].data = self->staging + offset;
        offset += room_for(tensor_bytes(&self->inputs[i]));
    }
    return MIAI_OK;
}

miai_status lane_prepare(lane *self, const miai_dim *dims, size_t dim_count, miai_error *error) {
    int64_t rows = self->queue->largest_batch;
    const graph *g = self->context->session->graph;
    system_mutex_lock(&self->lock);
    miai_status status = miai_context_prepare(self->context, rows, dims, dim_count, error);
    status = status == MIAI_OK ? inputs_from_dims(g, dims, dim_count, self->inputs, error) : status;
    status = status == MIAI_OK ? check_rows_late(self, error) : status;
    status = status == MIAI_OK ? lay_out_inputs(self, rows, error) : status;
    system_mutex_unlock(&self->lock);
    return status;
}

static miai_request *request_at(miai_request *list, size_t index) {
    for (; index > 0; index--) {
        list = list->next;
    }
    return list;
}

/* check_rows tries only a few batch sizes, so each run's results are checked too. */
static miai_status check_result_rows(const miai_context *context, int64_t rows, miai_error *error) {
    for (size_t i = 0; i < context->session->graph->result_count; i++) {
        const miai_tensor *result = &context->results[i];
        if (context->wanted[i] && (result->rank == 0 || result->shape[0] != rows)) {
            return error_set(error, MIAI_ERROR_USAGE, "%s: output '%s' is %s for a batch of %lld",
                             context->session->source, result->name,
                             shape_describe(result->dtype, result->rank, result->shape).text, (long long)rows);
        }
    }
    return MIAI_OK;
}

static miai_status run_together(lane *self, miai_request *batch, size_t count, miai_error *error) {
    size_t input_count = self->context->session->graph->input_count;
    const miai_request *end = request_at(batch, count);
    int64_t rows = 0;
    for (const miai_request *request = batch; request != end; request = request->next) {
        rows += request_rows(request);
    }
    memcpy(self->inputs, batch->inputs, input_count * sizeof *self->inputs);
    miai_status status = lay_out_inputs(self, rows, error);
    for (size_t i = 0; status == MIAI_OK && i < input_count; i++) {
        uint8_t *place = (uint8_t *)self->inputs[i].data;
        for (const miai_request *request = batch; request != end; request = request->next) {
            size_t bytes = tensor_bytes(&request->inputs[i]);
            if (bytes > 0) {
                memcpy(place, request->inputs[i].data, bytes);
            }
            place += bytes;
        }
    }
    status = status == MIAI_OK ? miai_run(self->context, self->inputs, input_count, error) : status;
    status = status == MIAI_OK ? check_result_rows(self->context, rows, error) : status;
    return status == MIAI_OK ? check_rows_late(self, error) : status;
}

static miai_status copy_results(miai_request *request, const miai_context *context, size_t first_row) {
    size_t result_count = context->session->graph->result_count;
    size_t rows = (size_t)request_rows(request);
    size_t bytes = MIAI_ALIGNMENT; /* so that an empty result has an address too */
    for (size_t i = 0; i < result_count; i++) {
        bytes += context->wanted[i] ? room_for(rows * row_bytes(&context->results[i])) : 0;
    }
    if (!request->storage || bytes > request->storage_bytes) {
        system_deallocate(request->storage);
        request->storage_bytes = bytes;
        request->storage = system_allocate(bytes);
        if (!request->storage) {
            return error_no_memory(&request->outcome);
        }
    }
    for (size_t i = 0, offset = 0; i < result_count; i++) {
        const miai_tensor *whole = &context->results[i];
        miai_tensor *own = &request->results[i];
        if (context->wanted[i]) {
            *own = *whole;
            own->name = request->queue->session->graph->outputs[i].name; /* the lane's session may be freed first */
            own->shape[0] = (int64_t)rows;
            own->data = memcpy(request->storage + offset, (const uint8_t *)whole->data + first_row * row_bytes(whole),
                               tensor_bytes(own));
            offset += room_for(tensor_bytes(own));
        }
    }
    return MIAI_OK;
}

/* Gives an outcome, and any results, to the first `count` requests of a list. A batch that fails is halved until each
 * failure belongs to one request. A device's failure is not a request's fault, so it is not retried. */
static void run_batch(lane *self, miai_request *batch, size_t count) {
    miai_error *error = &batch->outcome;
    miai_status status = run_together(self, batch, count, error);
    if (status != MIAI_OK && status != MIAI_ERROR_BACKEND && count > 1) {
        run_batch(self, batch, count / 2);
        run_batch(self, request_at(batch, count / 2), count - count / 2);
        return;
    }
    for (size_t row = 0; count > 0; count--, batch = batch->next) {
        batch->outcome.status =
            status == MIAI_OK ? copy_results(batch, self->context, row) : error_copy(&batch->outcome, error);
        row += (size_t)request_rows(batch);
    }
}

void lane_serve(lane *self) {
    request_queue *queue = self->queue;
    system_mutex_lock(&queue->lock);
    while (queue->oldest || !queue->closed) {
        if (!queue->oldest) {
            system_condition_wait(&queue->has_work, &queue->lock);
            continue;
        }
        size_t count = 0;
        miai_request *batch = requests_take_batch(queue, &count);
        queue->busy_lanes++;
        system_mutex_unlock(&queue->lock);

        system_mutex_lock(&self->lock);
        run_batch(self, batch, count);
        system_mutex_unlock(&self->lock);
        requests_answer(queue, batch);

        system_mutex_lock(&queue->lock);
        queue->busy_lanes--;
    }
    system_condition_broadcast(&queue->drained);
    system_mutex_unlock(&queue->lock);
}
