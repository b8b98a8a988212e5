#include "core/runtime/staged.h"

#include "core/base/error.h"
#include "core/runtime/execute.h"
#include "core/runtime/outputs.h"

#include <string.h>

static bool is_true(const slot_table *table, const miai_node *condition) {
    const void *value = slot_of(table, condition)->tensor.data;
    return condition->dtype == MIAI_BOOL ? *(const uint8_t *)value != 0 : *(const int64_t *)value > 0;
}

/* A test is read only if those before it pass, and so its condition has been computed. */
static bool passes(const slot_table *table, const number_set *guard) {
    for (size_t i = 0; i < guard->count; i++) {
        const miai_node *condition = table->cut->source->nodes[test_condition(guard->items[i])];
        if (is_true(table, condition) != test_holds(guard->items[i])) {
            return false;
        }
    }
    return true;
}

static void choose_branch(const slot_table *table, const miai_node *choice) {
    const miai_node *taken = choice->inputs[is_true(table, choice->inputs[0]) ? 1 : 2];
    slot_of(table, choice)->tensor = slot_of(table, taken)->tensor;
}

/* ---- Stages ---- */

miai_status staged_choose_plan(miai_context *context, size_t number, miai_error *error) {
    const slot_table *table = context->slots;
    const graph_stage *part = &table->cut->stages[number];
    stage_state *state = &table->stages[number];
    for (size_t i = 0; i < part->graph->input_count; i++) {
        const tensor_slot *from = &table->slots[part->reads[i]];
        state->inputs[i] = from->tensor;
        state->inputs[i].name = part->graph->inputs[i]->name;
    }
    context->running = (running_graph){part->graph, state->inputs, state->shapes, number};
    return context_choose_plan(context, &state->held, part->decides_shape, state->wanted, error);
}

/* A result of the model goes straight to the caller's memory, if there is any for it. */
static miai_status place_write(miai_context *context, size_t position, const miai_node *planned, miai_error *error) {
    tensor_slot *target = &context->slots->slots[position];
    size_t result = context->staging->slots[position].result;
    target->tensor = tensor_of_node(planned);
    target->tensor.data = NULL;
    miai_status status = MIAI_OK;
    bool is_result = result != NO_RESULT && context->wanted[result];
    if (is_result) {
        status = outputs_place(context, result, &target->tensor, error);
        target->tensor.data = context->results[result].data;
    }
    if (status == MIAI_OK && !target->tensor.data &&
        (status = slot_reserve(context->slots, target, error)) == MIAI_OK) {
        target->own->stays_on_host = is_result || may_steer_a_run(&target->tensor);
    }
    /* For the test harness, kernels write between the arena's guard bytes. */
    if (status == MIAI_OK && miai_node_count(planned) > 0 && !context->session->planner.guards) {
        context->redirected[planned->index] = (void *)target->tensor.data;
    }
    return status;
}

/* Copies what the plan did not write in its place, as when planning has made one node of several results. */
static miai_status gather_writes(const miai_context *context, const graph_stage *part, const bool *wanted,
                                 miai_error *error) {
    const graph_output *planned = context->current->plan->graph->outputs;
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < part->graph->result_count; i++) {
        const miai_node *node = wanted[i] ? planned++->node : NULL;
        void *data = (void *)context->slots->slots[part->writes[i]].tensor.data;
        status =
            node ? context_copy(context, data, outputs_address(context, node), miai_node_bytes(node), error) : MIAI_OK;
    }
    return status;
}

static miai_status run_stage(miai_context *context, size_t number, miai_error *error) {
    const graph_stage *part = &context->staging->stages[number];
    const bool *wanted = context->slots->stages[number].wanted;
    miai_status status = staged_choose_plan(context, number, error);
    if (status != MIAI_OK) {
        error_prefix(error, "%s", context->session->source);
        return status;
    }
    const graph *g = context->current->plan->graph;
    const graph_output *planned = g->outputs;
    memset(context->redirected, 0, g->node_count * sizeof *context->redirected);
    for (size_t i = 0; status == MIAI_OK && i < part->graph->result_count; i++) {
        status = wanted[i] ? place_write(context, part->writes[i], planned++->node, error) : MIAI_OK;
    }
    status = status == MIAI_OK ? execute_start(context, error) : status;
    status = status == MIAI_OK ? execute_finish(context, error) : status;
    return status == MIAI_OK ? gather_writes(context, part, wanted, error) : status;
}

/* ---- Loops ---- */

static void set_number(tensor_slot *target, int64_t number) {
    target->number = number;
    target->tensor = (miai_tensor){.dtype = MIAI_I64, .data = &target->number};
}

static int64_t trip_count(const slot_table *table, const miai_node *loop) {
    return *(const int64_t *)slot_of(table, loop->inputs[0]->inputs[0])->tensor.data;
}

/* Whether only its trip count can stop a loop that has started. */
static bool runs_all_trips(const slot_table *table, const miai_node *loop) {
    const miai_node *go_on = loop->inputs[1];
    return (go_on->data || go_on == loop->inputs[0]->inputs[1]) && is_true(table, go_on);
}

static miai_status refuse_iterations(miai_error *error) {
    return error_set(error, MIAI_ERROR_LIMIT, "the run's loops pass the limit of %lld iterations",
                     (long long)LIMIT_LOOP_ITERATIONS);
}

/* What a scanned result is if no iteration runs. */
static miai_status start_scan(slot_table *table, tensor_slot *joined, const miai_node *part, miai_error *error) {
    joined->tensor = (miai_tensor){.dtype = part->dtype, .rank = part->rank == RANK_UNKNOWN ? 1 : part->rank};
    for (int axis = 1; axis < part->rank; axis++) {
        joined->tensor.shape[axis] = dim_is_number(part->shape[axis]) ? part->shape[axis] : 0;
    }
    return slot_reserve(table, joined, error);
}

/* Refuses at once a loop that is sure to pass a limit. */
static miai_status check_all_trips(const miai_context *context, const miai_node *loop, miai_error *error) {
    int64_t trips = trip_count(context->slots, loop);
    miai_status status = trips > LIMIT_LOOP_ITERATIONS - context->iteration_count ? refuse_iterations(error) : MIAI_OK;
    for (size_t i = (size_t)loop->attrs->carried; status == MIAI_OK && i < loop_result_count(loop); i++) {
        miai_node whole = *loop_next(loop, i);
        if (node_is_sized(&whole) && slot_of_result(context->slots, loop, i)->is_needed) {
            whole.shape[0] *= trips;
            status = shape_check(whole.dtype, whole.rank, whole.shape, NULL, error);
        }
    }
    return status;
}

static miai_status start_loop(miai_context *context, const miai_node *loop, bool *enters, miai_error *error) {
    slot_table *table = context->slots;
    const miai_node *index = loop->inputs[0];
    set_number(slot_of(table, index), 0);
    set_number(slot_of(table, loop), 0);
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < loop_result_count(loop); i++) {
        tensor_slot *result = slot_of_result(table, loop, i);
        if (loop_carries(loop, i)) {
            result->tensor = slot_of(table, loop_value(loop, i)->inputs[1])->tensor;
        } else if (result->is_needed) {
            status = start_scan(table, result, loop_next(loop, i), error);
        }
    }
    *enters = is_true(table, index->inputs[0]) && is_true(table, index->inputs[1]);
    return status == MIAI_OK && *enters && runs_all_trips(table, loop) ? check_all_trips(context, loop, error) : status;
}

static miai_status refuse_change(const miai_node *node, const miai_tensor *before, const miai_tensor *after,
                                 miai_error *error) {
    return error_set(error, MIAI_ERROR_INPUT, "an iteration makes '%s' %s, which does not fit the %s before it",
                     node->name, shape_describe(after->dtype, after->rank, after->shape).text,
                     shape_describe(before->dtype, before->rank, before->shape).text);
}

static miai_status check_carried(const slot_table *table, const miai_node *loop, size_t position, miai_error *error) {
    const miai_node *value = loop_value(loop, position);
    const miai_tensor *before = &slot_of(table, value)->tensor;
    const miai_tensor *after = &slot_of(table, loop_next(loop, position))->tensor;
    int64_t varies = value->attrs->varies;
    bool fits = varies == LOOP_VARIES_RANK ||
                tensor_sizes_agree(before, after, varies == LOOP_VARIES_SIZES ? MIAI_MAX_RANK : 0);
    return fits ? MIAI_OK : refuse_change(loop_next(loop, position), before, after, error);
}

static miai_status append_scanned(slot_table *table, const miai_node *loop, size_t position, miai_error *error) {
    tensor_slot *joined = slot_of_result(table, loop, position);
    const tensor_slot *part = slot_of(table, loop_next(loop, position));
    if (slot_of(table, loop)->number == 0 && part->tensor.rank > 0) {
        joined->tensor = part->tensor;
        joined->tensor.shape[0] = 0;
    }
    return tensor_sizes_agree(&joined->tensor, &part->tensor, 1)
               ? slot_append(table, joined, part, error)
               : refuse_change(loop_next(loop, position), &joined->tensor, &part->tensor, error);
}

/* A carried value that only changes hands stays where it is. The others are copied on the host. */
static miai_status fetch_copied(const miai_context *context, const miai_node *loop, miai_error *error) {
    const slot_table *table = context->slots;
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && context->keeps_tensors && i < loop_result_count(loop); i++) {
        if (loop_carries(loop, i) ? slots_carry_copies(table, loop, i) : slot_of_result(table, loop, i)->is_needed) {
            status = context_fetch(context, slot_of(table, loop_next(loop, i))->tensor.data, error);
        }
    }
    return status;
}

static miai_status end_iteration(miai_context *context, const miai_node *loop, bool *repeats, miai_error *error) {
    slot_table *table = context->slots;
    miai_status status = ++context->iteration_count > LIMIT_LOOP_ITERATIONS ? refuse_iterations(error)
                                                                            : fetch_copied(context, loop, error);
    for (size_t i = 0; status == MIAI_OK && i < loop_result_count(loop); i++) {
        if (loop_carries(loop, i)) {
            status = check_carried(table, loop, i, error);
        } else if (slot_of_result(table, loop, i)->is_needed) {
            status = append_scanned(table, loop, i, error);
        }
    }
    int64_t done = slot_of(table, loop)->number + 1;
    *repeats = done < trip_count(table, loop) && is_true(table, loop->inputs[1]);
    status = status == MIAI_OK ? slots_carry(table, loop, error) : status;
    set_number(slot_of(table, loop), done);
    set_number(slot_of(table, loop->inputs[0]), done);
    return status;
}

/* Sets `position` to the last action that is done with. */
static miai_status steer_loop(miai_context *context, size_t *position, miai_error *error) {
    const run_action *next = &context->staging->actions[*position];
    bool starts = next->kind == ACTION_LOOP_START;
    bool runs_body = false;
    miai_status status = starts ? start_loop(context, next->node, &runs_body, error)
                                : end_iteration(context, next->node, &runs_body, error);
    if (status != MIAI_OK) {
        error_prefix(error, "%s: loop '%s'", context->session->source, node_title(next->node));
        return status;
    }
    slot_of(context->slots, next->node)->iteration_start = ++context->slots->time;
    *position = starts != runs_body ? next->partner : *position;
    return execute_check_cancelled(context, error);
}

/* ---- A whole run ---- */

/* Whether an action is due, in which case it counts as done. It is not, if an earlier iteration has done the same. */
static bool claim_action(slot_table *table, size_t position) {
    const run_action *next = &table->cut->actions[position];
    const miai_node *loop = next->place.changes_with;
    uint64_t last_change = loop ? slot_of(table, loop)->iteration_start : table->run_start;
    if (!table->is_action_needed[position] || table->action_times[position] >= last_change ||
        !passes(table, next->place.guard)) {
        return false;
    }
    table->action_times[position] = table->time;
    return true;
}

static miai_status run_actions(miai_context *context, miai_error *error) {
    slot_table *table = context->slots;
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < table->cut->action_count; i++) {
        const run_action *next = &table->cut->actions[i];
        if (next->kind != ACTION_LOOP_END && !claim_action(table, i)) {
            i = next->kind == ACTION_LOOP_START ? next->partner : i;
        } else if (next->kind == ACTION_STAGE) {
            status = run_stage(context, next->stage, error);
        } else if (next->kind == ACTION_IF) {
            choose_branch(table, next->node);
        } else {
            status = steer_loop(context, &i, error);
        }
    }
    return status;
}

static miai_status check_requirements(const miai_context *context, miai_error *error) {
    const graph *g = context->graph;
    for (size_t i = g->result_count; i < g->output_count; i++) {
        const miai_tensor *met = &slot_of(context->slots, g->outputs[i].node)->tensor;
        miai_status status = context_fetch(context, met->data, error);
        if (status != MIAI_OK) {
            return status;
        }
        if (tensor_count(met) > 0 && memchr(met->data, 0, tensor_count(met))) {
            return error_set(error, MIAI_ERROR_INPUT, "%s: %s", context->session->source, g->outputs[i].unmet_message);
        }
    }
    return MIAI_OK;
}

/* A result that is an input or a constant is copied, as in a plan. */
static miai_status gather_result(miai_context *context, size_t position, miai_error *error) {
    tensor_slot *source = slot_of(context->slots, context->graph->outputs[position].node);
    miai_tensor *result = &context->results[position];
    miai_status status = outputs_place(context, position, &source->tensor, error);
    if (status == MIAI_OK && context->destinations[position].is_direct) {
        return context_copy(context, (void *)result->data, source->tensor.data, tensor_bytes(result), error);
    }
    status = status == MIAI_OK ? context_fetch(context, source->tensor.data, error) : status;
    status = status == MIAI_OK ? slot_keep(context->slots, source, error) : status;
    result->data = source->tensor.data;
    return status;
}

miai_status staged_run(miai_context *context, miai_error *error) {
    const graph *g = context->graph;
    context->iteration_count = 0;
    context->slots->run_start = ++context->slots->time;
    outputs_forget(context);
    miai_status status = run_actions(context, error);
    status = status == MIAI_OK ? check_requirements(context, error) : status;
    for (size_t i = 0; status == MIAI_OK && i < g->result_count; i++) {
        status = context->wanted[i] ? gather_result(context, i, error) : MIAI_OK;
    }
    return status;
}
