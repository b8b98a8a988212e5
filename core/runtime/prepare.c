/* miai_context_prepare: planning before the first run. */
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/runtime/inputs.h"
#include "core/runtime/staged.h"

#include <stdlib.h>
#include <string.h>

/* Stops holding a prepared plan, so that the session's cache may evict it. */
static void drop_prepared(miai_context *context, size_t position) {
    cached_plan **place = &context->prepared[position];
    plan_cache_drop(&context->session->plans, *place);
    memmove(place, place + 1, (--context->prepared_count - position) * sizeof(cached_plan *));
}

/* Makes the current plan the newest of those that the context holds. */
static miai_status keep_current(miai_context *context, miai_error *error) {
    const cached_plan *current = context->current;
    if (!array_make_room(&context->prepared, &context->prepared_capacity, context->prepared_count, sizeof(void *))) {
        return error_no_memory(error);
    }
    size_t position = 0;
    while (position < context->prepared_count && context->prepared[position] != current) {
        position++;
    }
    if (position < context->prepared_count) {
        drop_prepared(context, position);
    } else if (context->prepared_count == LIMIT_PREPARED_PLANS) {
        drop_prepared(context, 0);
    }
    context->prepared[context->prepared_count++] =
        plan_cache_hold(&context->session->plans, current->key, current->key_size, NULL, error);
    return MIAI_OK;
}

/* ---- Stages. Here a slot's rank is RANK_UNKNOWN if only a run would tell its shape, and its data NULL likewise. ----
 */

static bool has_known_reads(const slot_table *table, const graph_stage *part) {
    for (size_t i = 0; i < part->graph->input_count; i++) {
        const miai_tensor *read = &table->slots[part->reads[i]].tensor;
        if (read->rank == RANK_UNKNOWN || (part->decides_shape[i] && !read->data)) {
            return false;
        }
    }
    return true;
}

static miai_status prepare_writes(miai_context *context, size_t number, miai_error *error) {
    slot_table *table = context->slots;
    const graph_stage *part = &table->cut->stages[number];
    const graph_output *planned = context->current->plan->graph->outputs;
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < part->graph->result_count; i++) {
        if (table->stages[number].wanted[i]) {
            const miai_node *node = planned++->node;
            tensor_slot *target = &table->slots[part->writes[i]];
            target->tensor = tensor_of_node(node);
            status = slot_reserve(table, target, error);
            target->tensor.data = node->data;
        }
    }
    return status;
}

/* These sizes need not fit a stage that may never run. */
static miai_status prepare_stage(miai_context *context, const run_action *next, bool is_in_loop, miai_error *error) {
    const graph_stage *part = &context->staging->stages[next->stage];
    for (size_t i = 0; i < part->graph->result_count; i++) {
        context->slots->slots[part->writes[i]].tensor.rank = RANK_UNKNOWN;
    }
    if (!has_known_reads(context->slots, part)) {
        return MIAI_OK;
    }
    miai_error cause;
    miai_status status = staged_choose_plan(context, next->stage, &cause);
    if (status == MIAI_OK) {
        status = keep_current(context, error);
        return status == MIAI_OK ? prepare_writes(context, next->stage, error) : status;
    }
    error_prefix(&cause, "%s", context->session->source);
    return status == MIAI_ERROR_INPUT && (is_in_loop || next->place.guard->count > 0) ? MIAI_OK
                                                                                      : error_copy(error, &cause);
}

static void expect_choice(const slot_table *table, const miai_node *choice) {
    const miai_tensor *yes = &slot_of(table, choice->inputs[1])->tensor;
    const miai_tensor *no = &slot_of(table, choice->inputs[2])->tensor;
    miai_tensor *either = &slot_of(table, choice)->tensor;
    *either = *yes;
    either->data = NULL;
    either->rank = yes->rank != RANK_UNKNOWN && tensor_sizes_agree(yes, no, 0) ? yes->rank : RANK_UNKNOWN;
}

/* The body is planned for the first iteration. */
static void expect_loop(const slot_table *table, const miai_node *loop, bool has_ended) {
    slot_of(table, loop)->tensor = slot_of(table, loop->inputs[0])->tensor = (miai_tensor){.dtype = MIAI_I64};
    for (size_t i = 0; i < loop_result_count(loop); i++) {
        miai_tensor *result = &slot_of_result(table, loop, i)->tensor;
        *result = (miai_tensor){.rank = RANK_UNKNOWN};
        if (loop_carries(loop, i) && (!has_ended || loop_value(loop, i)->attrs->varies == LOOP_VARIES_NOTHING)) {
            *result = slot_of(table, loop_value(loop, i)->inputs[1])->tensor;
            result->data = NULL;
        }
    }
}

/* Plans the stages whose sizes follow from those of the inputs, on both sides of each branch. */
static miai_status prepare_stages(miai_context *context, miai_error *error) {
    const slot_table *table = context->slots;
    miai_status status = MIAI_OK;
    size_t loop_depth = 0;
    for (size_t i = 0; status == MIAI_OK && i < table->cut->action_count; i++) {
        const run_action *next = &table->cut->actions[i];
        if (!table->is_action_needed[i]) {
            continue;
        }
        if (next->kind == ACTION_STAGE) {
            status = prepare_stage(context, next, loop_depth > 0, error);
        } else if (next->kind == ACTION_IF) {
            expect_choice(table, next->node);
        } else {
            expect_loop(table, next->node, next->kind == ACTION_LOOP_END);
            loop_depth = next->kind == ACTION_LOOP_END ? loop_depth - 1 : loop_depth + 1;
        }
    }
    return status;
}

/* ---- Batch sizes ---- */

static miai_status prepare_batches(miai_context *context, int64_t largest_batch, miai_tensor *shapes,
                                   miai_error *error) {
    const graph *g = context->session->graph;
    int64_t batch_symbol = inputs_batch_symbol(g);
    int64_t slice_rows = context->session->slice_rows;
    int64_t largest_plan = slice_rows > 0 && slice_rows < largest_batch ? slice_rows : largest_batch;
    miai_status status = MIAI_OK;
    /* The largest goes first, so that memory is reserved once. */
    for (int64_t batch = batch_symbol == DIM_UNKNOWN ? 1 : largest_plan; status == MIAI_OK && batch > 0; batch--) {
        for (size_t i = 0; batch_symbol != DIM_UNKNOWN && i < g->input_count; i++) {
            for (int axis = 0; axis < g->inputs[i]->rank; axis++) {
                bool is_batch = dim_as_labelled(&g->dims, g->inputs[i]->shape[axis]) == batch_symbol;
                shapes[i].shape[axis] = is_batch ? batch : shapes[i].shape[axis];
            }
        }
        status = context_bind(context, shapes, g->input_count, error);
        if (status == MIAI_OK) {
            status = context->staging ? prepare_stages(context, error) : keep_current(context, error);
        }
    }
    return status == MIAI_OK && largest_plan < largest_batch ? context_reserve_joined(context, largest_batch, error)
                                                             : status;
}

miai_status miai_context_prepare(miai_context *context, int64_t largest_batch, const miai_dim *dims, size_t dim_count,
                                 miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    miai_status status = context_check_idle(context, error);
    if (status != MIAI_OK) {
        return status;
    }
    if (largest_batch < 1 || largest_batch > LIMIT_PREPARED_BATCH) {
        return error_set(error, MIAI_ERROR_USAGE, "the largest batch is %lld, not between 1 and the limit of %d",
                         (long long)largest_batch, LIMIT_PREPARED_BATCH);
    }
    miai_tensor *shapes = calloc(context->session->graph->input_count + 1, sizeof *shapes);
    if (!shapes) {
        return error_no_memory(error);
    }
    status = inputs_from_dims(context->session->graph, dims, dim_count, shapes, error);
    status = status == MIAI_OK ? prepare_batches(context, largest_batch, shapes, error) : status;
    free(shapes);
    return status;
}
