#include "core/passes/stages/stages.h"

#include "core/base/error.h"
#include "core/passes/stages/outline.h"

#include <stdlib.h>
#include <string.h>

/* After this many schedules, the run tests every condition. */
#define MOST_ATTEMPTS 4

typedef struct cutter {
    staging *cut;
    node_schedule order;
    outline parts;
    bool *is_tested;               /* by node index */
    const number_set **all_guards; /* by node index */
    const miai_node **copies;      /* by member key: the node in the stage that is being built */
    arena scratch;
} cutter;

/*
 * Planning resolves an If whose condition comes from sizes, and drops the other branch. It cannot drop a node that has
 * a slot, so the run must test the condition of such a branch. Returns whether a new one was found.
 */
static bool test_split_branches(cutter *job, bool tests_all) {
    const graph *g = job->order.g;
    bool is_new = false;
    for (size_t i = 0; i < g->node_count; i++) {
        const miai_node *node = g->nodes[i];
        const number_set *guard = job->all_guards[is_shape_in_stage(&job->order, node) ? node->inputs[0]->index : i];
        for (size_t k = 0; (tests_all || job->parts.has_slot[i]) && k < guard->count; k++) {
            size_t condition = test_condition(guard->items[k]);
            is_new |= job->order.origins[condition] == FROM_SIZES && !job->is_tested[condition];
            job->is_tested[condition] = true;
        }
    }
    return is_new;
}

static miai_status find_outline(cutter *job, miai_error *error) {
    find_all_guards(job->order.g, job->order.sets, job->all_guards);
    for (size_t attempt = 1;; attempt++) {
        arena_free(&job->parts.memory);
        outline parts = {0};
        miai_status status = schedule_nodes(&job->order, error);
        status = status == MIAI_OK ? outline_stages(&job->order, &parts, error) : status;
        job->parts = parts;
        if (status != MIAI_OK || !test_split_branches(job, attempt >= MOST_ATTEMPTS)) {
            return status;
        }
    }
}

/* ---- Slots ---- */

static size_t number_slots(const cutter *job, size_t *slot_of) {
    const graph *g = job->order.g;
    size_t count = 0;
    for (size_t i = 0; i < g->node_count; i++) {
        const miai_node *node = g->nodes[i];
        slot_of[i] = NO_SLOT;
        if (node->op == MIAI_OP_LOOP_RESULT) {
            slot_of[i] = slot_of[node->inputs[0]->index] + 1 + (size_t)node->attrs->position;
        } else if (job->parts.has_slot[i] && node->op != MIAI_OP_LOOP_VALUE) {
            slot_of[i] = count++;
        }
        for (size_t k = 0; node->op == MIAI_OP_LOOP && k < loop_result_count(node); k++, count++) {
            if (loop_carries(node, k)) {
                slot_of[loop_value(node, k)->index] = count;
            }
        }
    }
    return count;
}

static slot_info *info_of(const staging *cut, const miai_node *node) {
    return &cut->slots[cut->slot_of[node->index]];
}

/* A branch's value is the If's result if nothing else can cause it to be computed. */
static void pass_result_to_branches(const cutter *job, const miai_node *choice) {
    const node_place *places = job->order.places;
    for (size_t k = 1; k <= 2; k++) {
        const number_set *guard = places[choice->inputs[k]->index].guard;
        slot_info *branch = info_of(job->cut, choice->inputs[k]);
        if (branch->result == NO_RESULT && set_has(guard, test_of(choice->inputs[0], k == 1)) &&
            set_includes(guard, places[choice->index].guard)) {
            branch->result = info_of(job->cut, choice)->result;
        }
    }
}

static void find_moves(const cutter *job, const miai_node *loop) {
    for (size_t k = 0; loop_carries(loop, k); k++) {
        const miai_node *next = loop_next(loop, k);
        if (job->order.places[next->index].changes_with == loop && !is_outside_stages(&job->order, next)) {
            info_of(job->cut, next)->moves_to = job->cut->slot_of[loop_value(loop, k)->index];
        }
    }
}

static void describe_slots(const cutter *job) {
    const staging *cut = job->cut;
    for (size_t i = 0; i < cut->slot_count; i++) {
        cut->slots[i] = (slot_info){NO_RESULT, NO_SLOT};
    }
    for (size_t i = 0; i < cut->source->result_count; i++) {
        info_of(cut, cut->source->outputs[i].node)->result = i;
    }
    for (size_t i = cut->action_count; i-- > 0;) {
        if (cut->actions[i].kind == ACTION_IF) {
            pass_result_to_branches(job, cut->actions[i].node);
        } else if (cut->actions[i].kind == ACTION_LOOP_END) {
            find_moves(job, cut->actions[i].node);
        }
    }
}

/* ---- The stages' graphs ---- */

/* Symbols are not kept, since planning gives every size a number. Inputs are matched by name, so no two share one. */
static const miai_node *add_input(graph *g, map *names, const miai_node *like) {
    int64_t shape[MIAI_MAX_RANK] = {0};
    for (int axis = 0; axis < like->rank; axis++) {
        shape[axis] = dim_is_number(like->shape[axis]) ? like->shape[axis] : DIM_UNKNOWN;
    }
    const char *name = like->name;
    while (name && map_get_text(names, name)) {
        name = arena_format(&g->memory, "%s#%zu", name, g->input_count);
    }
    bool is_noted = name && map_put_text(names, name, like);
    return is_noted ? graph_input(g, name, like->dtype, like->rank, shape) : graph_no_memory(g);
}

static const miai_node *copy_member(cutter *job, graph *g, const stage_outline *part, member copied) {
    const miai_node **inputs = arena_alloc(&job->scratch, copied.node->input_count, sizeof(miai_node *));
    for (size_t k = 0; inputs && k < copied.node->input_count; k++) {
        inputs[k] = job->copies[member_key(member_operand(&job->order, &part->place, copied, k))];
    }
    return inputs ? graph_add_like(g, copied.node, inputs) : graph_no_memory(g);
}

static miai_status build_stage(cutter *job, const stage_outline *part, graph_stage *built, miai_error *error) {
    staging *cut = job->cut;
    size_t input_count = 0;
    for (size_t i = 0; i < part->member_count; i++) {
        input_count += part->members[i].is_input;
    }
    size_t *reads = arena_alloc(&cut->memory, input_count, sizeof *reads);
    bool *decides_shape = arena_alloc(&cut->memory, input_count, sizeof *decides_shape);
    size_t *writes = arena_alloc(&cut->memory, part->write_count, sizeof *writes);
    graph *g = graph_new(error);
    *built = (graph_stage){g, part->place.loop, reads, decides_shape, writes};
    if (!g || !reads || !decides_shape || !writes) {
        return error_no_memory(error);
    }
    graph_inherit_folding(g, cut->source);
    map names = {0};
    for (size_t i = 0; i < part->member_count; i++) {
        member next = part->members[i];
        if (next.is_input) {
            reads[g->input_count] = cut->slot_of[next.node->index];
            decides_shape[g->input_count] = next.is_size;
        }
        job->copies[member_key(next)] = next.is_input ? graph_note_size(add_input(g, &names, next.node), next.is_size)
                                                      : copy_member(job, g, part, next);
    }
    map_free(&names);
    for (size_t i = 0; i < part->write_count; i++) {
        const miai_node *node = part->writes[i];
        member written = {node, job->order.origins[node->index] == FROM_SIZES, false};
        writes[i] = cut->slot_of[node->index];
        graph_add_result(g, node->name, job->copies[member_key(written)]);
    }
    return graph_status(g, error);
}

static miai_status fill_staging(cutter *job, miai_error *error) {
    staging *cut = job->cut;
    size_t *slot_of = arena_alloc(&cut->memory, cut->source->node_count, sizeof *slot_of);
    cut->slot_of = slot_of;
    cut->slot_count = slot_of ? number_slots(job, slot_of) : 0;
    cut->slots = arena_alloc(&cut->memory, cut->slot_count, sizeof *cut->slots);
    cut->stages = arena_alloc(&cut->memory, job->parts.stage_count, sizeof *cut->stages);
    cut->actions = arena_copy(&cut->memory, job->parts.actions, job->parts.action_count * sizeof *cut->actions);
    if (cut->memory.ran_out) {
        return error_no_memory(error);
    }
    cut->action_count = job->parts.action_count;
    cut->stage_count = job->parts.stage_count;
    describe_slots(job);
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < cut->stage_count; i++) {
        status = build_stage(job, &job->parts.stages[i], &cut->stages[i], error);
    }
    return status;
}

static miai_status cut_graph(staging *cut, miai_error *error) {
    size_t count = cut->source->node_count;
    set_store sets = {.memory = &cut->memory};
    cutter job = {.cut = cut, .order = {.g = cut->source, .sets = &sets}};
    job.order.is_tested = job.is_tested = arena_alloc(&job.scratch, count, sizeof(bool));
    job.order.origins = arena_alloc(&job.scratch, count, sizeof(value_origin));
    job.order.places = arena_alloc(&job.scratch, count, sizeof(node_place));
    job.all_guards = arena_alloc(&job.scratch, count, sizeof(number_set *));
    job.copies = arena_alloc(&job.scratch, 2 * count, sizeof(miai_node *));
    miai_status status = job.scratch.ran_out ? error_no_memory(error) : find_outline(&job, error);
    status = status == MIAI_OK ? fill_staging(&job, error) : status;
    map_free(&sets.by_items);
    arena_free(&job.parts.memory);
    arena_free(&job.scratch);
    return status;
}

miai_status pass_stage(const graph *g, staging **result, miai_error *error) {
    bool is_needed = false;
    miai_status status = needs_stages(g, &is_needed, error);
    *result = NULL;
    if (!is_needed) {
        return status;
    }
    staging *cut = calloc(1, sizeof *cut);
    if (!cut) {
        return error_no_memory(error);
    }
    cut->source = g;
    status = cut_graph(cut, error);
    if (status == MIAI_OK) {
        *result = cut;
    } else {
        staging_free(cut);
    }
    return status;
}

void staging_free(staging *cut) {
    if (!cut) {
        return;
    }
    for (size_t i = 0; i < cut->stage_count; i++) {
        graph_free(cut->stages[i].graph);
    }
    arena_free(&cut->memory);
    free(cut);
}

bool stage_has_fixed_sizes(const graph_stage *part) {
    bool is_fixed = true;
    for (size_t i = 0; i < part->graph->input_count; i++) {
        is_fixed = is_fixed && node_is_sized(part->graph->inputs[i]) && !part->decides_shape[i];
    }
    return is_fixed;
}
