#include "core/runtime/run.h"

#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/runtime/bound_values.h"
#include "core/runtime/execute.h"
#include "core/runtime/finite.h"
#include "core/runtime/inputs.h"
#include "core/runtime/outputs.h"
#include "core/runtime/staged.h"

#include <string.h>

miai_status context_check_data(const miai_context *context, const miai_tensor *inputs, size_t count,
                               miai_error *error) {
    if (!inputs && count > 0) {
        return error_null_data(error, "list of inputs");
    }
    for (size_t i = 0; i < count; i++) {
        uintptr_t address = (uintptr_t)inputs[i].data;
        const char *fault = NULL;
        if (shape_check(inputs[i].dtype, inputs[i].rank, inputs[i].shape, NULL, NULL) != MIAI_OK ||
            tensor_count(&inputs[i]) == 0) {
            continue;
        }
        if (address == 0) {
            fault = "has no data";
        } else if (address % miai_dtype_size(inputs[i].dtype) != 0) {
            fault = "is not aligned to its element size";
        } else if (context_owns(context, inputs[i].data)) {
            fault = "is a result of this context, which the run would overwrite; copy it first";
        }
        if (fault) {
            return error_set(error, MIAI_ERROR_USAGE, "input %zu ('%s') %s", i, inputs[i].name ? inputs[i].name : "",
                             fault);
        }
    }
    return MIAI_OK;
}

static miai_status start_plan(miai_context *context, miai_error *error) {
    outputs_redirect(context);
    return execute_start(context, error);
}

static miai_status start_whole(miai_context *context, const miai_tensor *inputs, size_t count, miai_error *error) {
    miai_status status = context_bind(context, inputs, count, error);
    if (status == MIAI_OK && context->staging) {
        return staged_run(context, error);
    }
    status = status == MIAI_OK ? outputs_choose_memory(context, error) : status;
    return status == MIAI_OK ? start_plan(context, error) : status;
}

static miai_status check_requirements(const miai_context *context, const plan *current, miai_error *error) {
    const graph *g = current->graph;
    for (size_t i = g->result_count; i < g->output_count; i++) {
        const void *met = outputs_address(context, g->outputs[i].node);
        miai_status status = context_fetch(context, met, error);
        if (status != MIAI_OK) {
            return status;
        }
        if (memchr(met, 0, miai_node_count(g->outputs[i].node))) {
            return error_set(error, MIAI_ERROR_INPUT, "%s: %s", context->session->source, g->outputs[i].unmet_message);
        }
    }
    return MIAI_OK;
}

static miai_status check_finite_results(const miai_context *context, miai_error *error) {
    const miai_session *session = context->session;
    for (size_t i = 0; session->finite && i < session->graph->result_count; i++) {
        miai_error cause;
        if (session->finite[i] && context->wanted[i] && finite_check(&context->results[i], &cause) != MIAI_OK) {
            bool is_half = session->config->precision == MIAI_PRECISION_HALF;
            return error_set(
                error, MIAI_ERROR_NOT_FINITE,
                "%s: %s%s. To find the node where that starts and save a case that replays it, give the same "
                "inputs to `miai check --reproducer DIR`; a program writes them with miai_tensor_save",
                session->source, cause.message, is_half ? ", which precision full may avoid" : "");
        }
    }
    return MIAI_OK;
}

static miai_status end_plan(miai_context *context, miai_error *error) {
    const plan *current = context->current->plan;
    miai_status status = execute_finish(context, error);
    status = status == MIAI_OK ? check_requirements(context, current, error) : status;
    return status == MIAI_OK ? outputs_gather(context, error) : status;
}

/* ---- Batches that run in slices ---- */

/* Also fills `whole`. Inputs that do not match are left for context_bind to refuse. A profiled run is never sliced. */
static bool needs_slices(miai_context *context, const miai_tensor *inputs, size_t input_count) {
    const miai_session *session = context->session;
    miai_error unused;
    return session->slice_rows > 0 && !context->step_seconds &&
           inputs_match(session->graph, &session->input_positions, inputs, input_count, context->whole,
                        context->symbol_sizes, &unused) == MIAI_OK &&
           context->whole[0].shape[0] > session->slice_rows &&
           inputs_check_same_rows(session->graph, context->whole, NULL) == MIAI_OK;
}

/* Fills `sliced` from `first_row` on, and returns its row count. Slices are nearly equal, with the larger ones first.
 */
static int64_t cut_slice(miai_context *context, int64_t first_row) {
    int64_t batch = context->whole[0].shape[0];
    int64_t most = context->session->slice_rows;
    int64_t slices_left = (batch - first_row + most - 1) / most;
    int64_t rows = (batch - first_row + slices_left - 1) / slices_left;
    for (size_t i = 0; i < context->session->graph->input_count; i++) {
        miai_tensor *part = &context->sliced[i];
        *part = context->whole[i];
        size_t skipped = tensor_bytes(part) / (size_t)batch * (size_t)first_row;
        part->data = skipped ? (const uint8_t *)part->data + skipped : part->data;
        part->shape[0] = rows;
    }
    return rows;
}

/* A model may declare its rows independent and still give them a size that depends on the batch. */
static miai_status check_row_shapes(const miai_context *context, bool is_first, uint64_t *first_hash,
                                    miai_error *error) {
    const graph *g = context->current->plan->graph;
    uint64_t hash = 0;
    bool has_rows = true;
    for (size_t i = 0; i < g->result_count; i++) {
        const miai_node *result = g->outputs[i].node;
        has_rows = has_rows && result->shape[0] == context->sliced[0].shape[0];
        hash = hash_bytes(result->shape + 1, sizeof result->shape - sizeof *result->shape, hash);
    }
    *first_hash = is_first ? hash : *first_hash;
    if (has_rows && hash == *first_hash) {
        return MIAI_OK;
    }
    return error_set(
        error, MIAI_ERROR_MODEL,
        "%s: metadata.miai.independent_rows is true, but the size of an output's rows depends on the batch",
        context->session->source);
}

static miai_status run_slice(miai_context *context, uint64_t *row_shapes, miai_error *error) {
    bool is_first = context->first_row == 0;
    miai_status status = context_bind(context, context->sliced, context->session->graph->input_count, error);
    status = status == MIAI_OK ? check_row_shapes(context, is_first, row_shapes, error) : status;
    status = status == MIAI_OK && is_first ? outputs_choose_memory(context, error) : status;
    status = status == MIAI_OK ? start_plan(context, error) : status;
    return status == MIAI_OK ? end_plan(context, error) : status;
}

static miai_status run_slices(miai_context *context, miai_error *error) {
    miai_status status = bound_values_fetch_inputs(context, error);
    uint64_t row_shapes = 0;
    while (status == MIAI_OK && context->first_row < context->whole[0].shape[0]) {
        int64_t rows = cut_slice(context, context->first_row);
        status = run_slice(context, &row_shapes, error);
        context->first_row += rows;
    }
    return status;
}

miai_status context_bind_first_slice(miai_context *context, const miai_tensor *inputs, size_t count,
                                     miai_error *error) {
    if (!needs_slices(context, inputs, count)) {
        return context_bind(context, inputs, count, error);
    }
    (void)cut_slice(context, 0);
    return context_bind(context, context->sliced, count, error);
}

int64_t context_find_slice(miai_context *context, int64_t row) {
    int64_t first_row = 0;
    for (int64_t rows = cut_slice(context, 0); first_row + rows <= row; rows = cut_slice(context, first_row)) {
        first_row += rows;
    }
    return first_row;
}

/* ---- The API ---- */

/* Runs count in the high half of the seed, and carry into the low one. */
static void take_next_seed(miai_context *context) {
    if (!context->keeps_seed) {
        uint64_t run = atomic_fetch_add_explicit(&context->session->run_count, 1, memory_order_relaxed);
        context->run_seed = context->session->seed + (run << 32 | run >> 32);
    }
}

uint64_t miai_context_run_seed(const miai_context *context) {
    return context ? context->run_seed : 0;
}

miai_status miai_submit(miai_context *context, const miai_tensor *inputs, size_t input_count, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    miai_status status = context_check_idle(context, error);
    if (status != MIAI_OK) {
        return status;
    }
    context->state = CONTEXT_IDLE;
    status = outputs_check_bindings(context, error);
    for (size_t i = 0; status == MIAI_OK && inputs && i < input_count; i++) {
        context_set_aside(context, inputs[i].data);
    }
    status = status == MIAI_OK ? context_check_data(context, inputs, input_count, error) : status;
    status = status == MIAI_OK ? bound_values_begin(context, &inputs, &input_count, error) : status;
    status = status == MIAI_OK ? execute_check_cancelled(context, error) : status;
    if (status != MIAI_OK) {
        return status;
    }
    take_next_seed(context);
    context->first_row = 0;
    context->is_sliced = needs_slices(context, inputs, input_count);
    status = context->is_sliced ? run_slices(context, error) : start_whole(context, inputs, input_count, error);
    context->state = status == MIAI_OK ? CONTEXT_IN_FLIGHT : CONTEXT_IDLE;
    return status;
}

miai_status miai_wait(miai_context *context, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!context) {
        return error_null_argument(error, "context");
    }
    if (context->state != CONTEXT_IN_FLIGHT) {
        return error_set(error, MIAI_ERROR_USAGE, "the context has no run in flight");
    }
    context->state = CONTEXT_IDLE;
    miai_status status = context->is_sliced || context->staging ? MIAI_OK : end_plan(context, error);
    status = status == MIAI_OK ? check_finite_results(context, error) : status;
    if (status == MIAI_OK) {
        if (context->session->config->reproducible) {
            outputs_make_canonical(context);
        }
        outputs_deliver(context);
        bound_values_commit(context);
        context->state = CONTEXT_HAS_RESULTS;
    }
    return status;
}

miai_status miai_run(miai_context *context, const miai_tensor *inputs, size_t input_count, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    miai_status status = miai_submit(context, inputs, input_count, error);
    return status == MIAI_OK ? miai_wait(context, error) : status;
}

const miai_tensor *miai_output(const miai_context *context, const char *name) {
    if (!context || !name || context->state != CONTEXT_HAS_RESULTS) {
        return NULL;
    }
    const graph_output *output = map_get_text(&context->session->result_positions, name);
    const miai_tensor *result = output ? &context->results[output - context->session->graph->outputs] : NULL;
    return result && result->data ? result : NULL;
}
