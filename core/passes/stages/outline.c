#include "core/passes/stages/outline.h"

#include "core/base/error.h"
#include "core/base/limit.h"

#include <stdlib.h>

typedef struct placed {
    node_place place;
    const miai_node *node;
    bool is_action;
} placed;

typedef struct outliner {
    const node_schedule *order;
    outline *result;
    placed *sorted; /* by body, and within each in the order in which they run */
    size_t sorted_count;
    size_t *body_starts;  /* by the index of a Loop: where its body starts in `sorted` */
    size_t *stage_starts; /* by stage: likewise */
    size_t *last_stage;   /* by member key: one more than the last stage that took it */
    member *found;
    size_t member_total;
} outliner;

static bool same_place(const node_place *left, const node_place *right) {
    return left->guard == right->guard && left->loop == right->loop && left->changes_with == right->changes_with &&
           left->lead == right->lead;
}

/* ---- The order of the actions ---- */

static int by_place(const void *left_item, const void *right_item) {
    const placed *items[] = {left_item, right_item};
    size_t keys[2][6];
    for (size_t i = 0; i < 2; i++) {
        const node_place *where = &items[i]->place;
        keys[i][0] = where->loop ? where->loop->index + 1 : 0;
        keys[i][1] = SIZE_MAX - where->lead;
        keys[i][2] = items[i]->is_action;
        keys[i][3] = where->guard->number;
        keys[i][4] = where->changes_with ? where->changes_with->index + 1 : 0;
        keys[i][5] = items[i]->node->index;
    }
    size_t k = 0;
    while (k < 5 && keys[0][k] == keys[1][k]) {
        k++;
    }
    return (keys[0][k] > keys[1][k]) - (keys[0][k] < keys[1][k]);
}

static void sort_nodes(outliner *job) {
    const graph *g = job->order->g;
    for (size_t i = 0; i < g->node_count; i++) {
        const miai_node *node = g->nodes[i];
        bool is_action = is_outside_stages(job->order, node);
        if (!is_action || node->op == MIAI_OP_IF || node->op == MIAI_OP_LOOP) {
            job->sorted[job->sorted_count++] = (placed){job->order->places[i], node, is_action};
        }
    }
    qsort(job->sorted, job->sorted_count, sizeof *job->sorted, by_place);
    for (size_t i = job->sorted_count; i-- > 0;) {
        if (job->sorted[i].place.loop) {
            job->body_starts[job->sorted[i].place.loop->index] = i;
        }
    }
}

static bool joins_stage(const outliner *job, size_t position, const node_place *where) {
    return position < job->sorted_count && !job->sorted[position].is_action &&
           same_place(&job->sorted[position].place, where);
}

static void add_action(outliner *job, action_kind kind, const placed *item) {
    outline *result = job->result;
    result->actions[result->action_count++] =
        (run_action){.kind = kind, .place = item->place, .node = item->node, .stage = result->stage_count};
}

/* NOLINTNEXTLINE(misc-no-recursion): loops nest at most LIMIT_NESTING deep */
static void list_body(outliner *job, const miai_node *loop) {
    outline *result = job->result;
    size_t start = loop ? job->body_starts[loop->index] : 0;
    for (size_t i = start; i < job->sorted_count && job->sorted[i].place.loop == loop; i++) {
        const placed *item = &job->sorted[i];
        if (item->node->op == MIAI_OP_LOOP) {
            add_action(job, ACTION_LOOP_START, item);
            list_body(job, item->node);
            add_action(job, ACTION_LOOP_END, item);
        } else if (item->is_action) {
            add_action(job, ACTION_IF, item);
        } else if (i == start || !joins_stage(job, i - 1, &item->place)) {
            add_action(job, ACTION_STAGE, item);
            job->stage_starts[result->stage_count] = i;
            result->stages[result->stage_count++].place = item->place;
        }
    }
}

/* ---- The members of the stages ---- */

/* What comes from sizes is repeated in each stage that needs it, so that planning can fold it there. */
static member member_for(const node_schedule *order, const node_place *where, const miai_node *node, bool as_size) {
    value_origin origin = order->origins[node->index];
    bool is_elsewhere = !same_place(&order->places[node->index], where);
    if (origin == FROM_SIZES) {
        return (member){node, true, node->op == MIAI_OP_INPUT || (is_elsewhere && is_shape_in_stage(order, node))};
    }
    if (as_size) {
        return (member){node, true, origin == FROM_DATA || node->op == MIAI_OP_INPUT};
    }
    return (member){node, false, is_elsewhere || is_outside_stages(order, node)};
}

member member_operand(const node_schedule *order, const node_place *where, member reader, size_t position) {
    miai_op op = reader.node->op;
    bool as_size = (reader.is_size && op != MIAI_OP_SHAPE) || op_input_decides_shape(op, position);
    return member_for(order, where, reader.node->inputs[position], as_size);
}

static int by_key(const void *left, const void *right) {
    return member_key(*(const member *)left) < member_key(*(const member *)right) ? -1 : 1;
}

static void take_member(outliner *job, size_t number, member candidate) {
    size_t *last = &job->last_stage[member_key(candidate)];
    if (*last != number + 1) {
        *last = number + 1;
        job->found[job->result->stages[number].member_count++] = candidate;
    }
}

/* Call this after all later actions have marked what they read. */
static miai_status find_members(outliner *job, size_t number, miai_error *error) {
    outline *result = job->result;
    stage_outline *part = &result->stages[number];
    for (size_t i = job->stage_starts[number]; joins_stage(job, i, &part->place); i++) {
        if (result->has_slot[job->sorted[i].node->index]) {
            take_member(job, number, member_for(job->order, &part->place, job->sorted[i].node, false));
        }
    }
    part->write_count = part->member_count;
    part->writes = arena_alloc(&result->memory, part->write_count, sizeof(miai_node *));
    for (size_t i = 0; part->writes && i < part->write_count; i++) {
        part->writes[i] = job->found[i].node;
    }
    for (size_t i = 0; i < part->member_count; i++) {
        member reader = job->found[i];
        result->has_slot[reader.node->index] |= reader.is_input;
        for (size_t k = 0; !reader.is_input && k < reader.node->input_count; k++) {
            take_member(job, number, member_operand(job->order, &part->place, reader, k));
        }
    }
    job->member_total += part->member_count;
    if (job->member_total > LIMIT_NODES) {
        return error_set(error, MIAI_ERROR_LIMIT, "its stages have more than the limit of %d nodes", LIMIT_NODES);
    }
    qsort(job->found, part->member_count, sizeof *job->found, by_key);
    part->members = arena_copy(&result->memory, job->found, part->member_count * sizeof *job->found);
    return result->memory.ran_out ? error_no_memory(error) : MIAI_OK;
}

static void mark_slots_of_actions(const outliner *job) {
    const graph *g = job->order->g;
    bool *has_slot = job->result->has_slot;
    for (size_t i = 0; i < g->output_count; i++) {
        has_slot[g->outputs[i].node->index] = true;
    }
    for (size_t i = 0; i < g->node_count; i++) {
        const miai_node *node = g->nodes[i];
        if (node->op != MIAI_OP_CONSTANT && is_outside_stages(job->order, node)) {
            has_slot[i] = true;
            for (size_t k = 0; k < node->input_count; k++) {
                has_slot[node->inputs[k]->index] = true;
            }
        }
    }
}

/* Also drops the stages that write nothing, and pairs the ends of loops. */
static void tidy_actions(outline *result) {
    size_t starts[LIMIT_NESTING + 1] = {0};
    size_t depth = 0;
    size_t count = 0;
    result->stage_count = 0;
    for (size_t i = 0; i < result->action_count; i++) {
        run_action kept = result->actions[i];
        if (kept.kind == ACTION_STAGE) {
            if (result->stages[kept.stage].write_count == 0) {
                continue;
            }
            result->stages[result->stage_count] = result->stages[kept.stage];
            kept.stage = result->stage_count++;
        } else if (kept.kind == ACTION_LOOP_START) {
            starts[depth++] = count;
        } else if (kept.kind == ACTION_LOOP_END) {
            kept.partner = starts[--depth];
            result->actions[kept.partner].partner = count;
        }
        result->actions[count++] = kept;
    }
    result->action_count = count;
}

static miai_status fill_outline(outliner *job, miai_error *error) {
    sort_nodes(job);
    list_body(job, NULL);
    mark_slots_of_actions(job);
    miai_status status = MIAI_OK;
    for (size_t i = job->result->stage_count; status == MIAI_OK && i-- > 0;) {
        status = find_members(job, i, error);
    }
    tidy_actions(job->result);
    if (status == MIAI_OK && job->result->stage_count > LIMIT_STAGES) {
        return error_set(error, MIAI_ERROR_LIMIT, "it has %zu stages, past the limit of %d", job->result->stage_count,
                         LIMIT_STAGES);
    }
    return status;
}

miai_status outline_stages(const node_schedule *order, outline *result, miai_error *error) {
    arena scratch = {0};
    size_t count = order->g->node_count;
    result->actions = arena_alloc(&result->memory, count, sizeof *result->actions);
    result->stages = arena_alloc(&result->memory, count, sizeof *result->stages);
    result->has_slot = arena_alloc(&result->memory, count, sizeof *result->has_slot);
    outliner job = {
        .order = order,
        .result = result,
        .sorted = arena_alloc(&scratch, count, sizeof(placed)),
        .body_starts = arena_alloc(&scratch, count, sizeof(size_t)),
        .stage_starts = arena_alloc(&scratch, count, sizeof(size_t)),
        .last_stage = arena_alloc(&scratch, 2 * count, sizeof(size_t)),
        .found = arena_alloc(&scratch, 2 * count, sizeof(member)),
    };
    miai_status status = scratch.ran_out || result->memory.ran_out ? error_no_memory(error) : fill_outline(&job, error);
    arena_free(&scratch);
    return status;
}
