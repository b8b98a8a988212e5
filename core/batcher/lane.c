/* Joining requests into one run, and splitting its results. */
#include "core/batcher/batcher.h"

#include "core/base/error.h"
#include "core/base/os/system.h"
#include "core/passes/rows.h"
#include "core/runtime/inputs.h"

#include <string.h>

static miai_status check_batchable(const miai_context *context, miai_error *error) {
    const graph *g = context->session->graph;
    miai_status status = g->input_count ? MIAI_OK : error_set(error, MIAI_ERROR_USAGE, "there is no input to batch");
    for (size_t i = 0; status == MIAI_OK && i < g->input_count; i++) {
        status = context->session->decides_shape[i]
                     ? error_set(error, MIAI_ERROR_USAGE, "input '%s' decides a shape, so it cannot be batched",
                                 g->inputs[i]->name)
                     : inputs_check_rows(g, "input", g->inputs[i]->name, g->inputs[i], error);
    }
    for (size_t i = 0; status == MIAI_OK && i < g->result_count; i++) {
        /* Where shape arithmetic has lost a size, check_rows finds it. */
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

/* After a run or a plan for the lane's inputs, which shows that the model takes their sizes. */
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

miai_status lane_choose_outputs(lane *self, const miai_batcher_options *options, miai_error *error) {
    miai_context *context = self->context;
    const miai_session *first = self->batcher->session;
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
    int64_t rows = self->batcher->largest_batch;
    const graph *g = self->context->session->graph;
    miai_status status = miai_context_prepare(self->context, rows, dims, dim_count, error);
    status = status == MIAI_OK ? inputs_from_dims(g, dims, dim_count, self->inputs, error) : status;
    status = status == MIAI_OK ? check_rows_late(self, error) : status;
    return status == MIAI_OK ? lay_out_inputs(self, rows, error) : status;
}

static miai_request *request_at(miai_request *list, size_t index) {
    for (; index > 0; index--) {
        list = list->next;
    }
    return list;
}

/* check_rows has seen only two batch sizes. */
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
            own->name = request->batcher->session->graph->outputs[i].name; /* the lane's session may be freed first */
            own->shape[0] = (int64_t)rows;
            own->data = memcpy(request->storage + offset, (const uint8_t *)whole->data + first_row * row_bytes(whole),
                               tensor_bytes(own));
            offset += room_for(tensor_bytes(own));
        }
    }
    return MIAI_OK;
}

/* A batch that fails is halved until each failure is one request's own, and so is the message. A device's failure is
 * nobody's in particular, and is not tried again. */
void lane_run(lane *self, miai_request *batch, size_t count) {
    miai_error *error = &batch->outcome;
    miai_status status = run_together(self, batch, count, error);
    if (status != MIAI_OK && status != MIAI_ERROR_BACKEND && count > 1) {
        lane_run(self, batch, count / 2);
        lane_run(self, request_at(batch, count / 2), count - count / 2);
        return;
    }
    for (size_t row = 0; count > 0; count--, batch = batch->next) {
        batch->outcome.status =
            status == MIAI_OK ? copy_results(batch, self->context, row) : error_copy(&batch->outcome, error);
        row += (size_t)request_rows(batch);
    }
}
