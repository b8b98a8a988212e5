#include "core/check/localise/groups.h"

#include "core/base/error.h"

#include <stdlib.h>

typedef struct placement {
    const miai_node *node;
    size_t step; /* from 1; 0 if no step names the node */
    const char *kernel;
    bool alone; /* its backend reports no steps */
} placement;

/* A lowered node belongs to the step that completes it; any other to the first that names it. */
static void place_step(const graph *g, const program *compiled, size_t index, size_t number, placement *places) {
    miai_step step = program_step(compiled, index);
    for (size_t i = 0; i < step.node_count; i++) {
        size_t tag = step.nodes[i]->input_count > 0 ? fragment_tag_of(step.nodes[i]) : SIZE_MAX;
        if (tag < g->node_count && (places[tag].step == 0 || notes_of(step.nodes[i])->origin)) {
            bool reported = compiled->reports_steps;
            places[tag] = (placement){NULL, number, reported ? step.kernel : NULL, !reported};
        }
    }
}

/* A view costs no step, so a backend may name it late or never. It goes with its first reader. */
static void pull_forward(const graph *g, placement *places) {
    for (size_t i = g->node_count; i-- > 0;) {
        for (size_t k = 0; places[i].step > 0 && k < g->nodes[i]->input_count; k++) {
            const miai_node *input = g->nodes[i]->inputs[k];
            placement *place = &places[input->index];
            if (input->input_count > 0 && (place->step == 0 || place->step > places[i].step)) {
                *place = places[i];
            }
        }
    }
}

static void place_nodes(const graph *g, const plan *tagged, placement *places) {
    for (size_t part = 0, number = 1; tagged && part < tagged->parts.count; part++) {
        const program *compiled = &tagged->segments[part].program;
        for (size_t i = 0; i < compiled->step_count; i++) {
            place_step(g, compiled, i, number++, places);
        }
    }
    pull_forward(g, places);
    /* A node that no step has claimed joins the step of its last input. */
    for (size_t i = 0; i < g->node_count; i++) {
        const miai_node *node = places[i].node = g->nodes[i];
        places[i].alone |= !tagged;
        for (size_t k = 0; k < node->input_count; k++) {
            size_t ready = places[node->inputs[k]->index].step;
            places[i].step = ready > places[i].step ? ready : places[i].step;
        }
    }
}

static int by_step(const void *left_item, const void *right_item) {
    const placement *left = left_item;
    const placement *right = right_item;
    if (left->step != right->step) {
        return left->step < right->step ? -1 : 1;
    }
    return (left->node->index > right->node->index) - (left->node->index < right->node->index);
}

miai_status group_nodes(const graph *g, const plan *tagged, arena *memory, grouping *result, miai_error *error) {
    placement *places = arena_alloc(memory, g->node_count, sizeof *places);
    *result = (grouping){.order.nodes = arena_alloc(memory, g->node_count, sizeof(miai_node *)),
                         .groups = arena_alloc(memory, g->node_count, sizeof *result->groups)};
    if (!places || !result->order.nodes || !result->groups) {
        return error_no_memory(error);
    }
    place_nodes(g, tagged, places);
    qsort(places, g->node_count, sizeof *places, by_step);
    const placement *previous = NULL;
    for (const placement *place = places; place < places + g->node_count; place++) {
        if (place->node->input_count == 0) {
            continue;
        }
        if (!previous || previous->step != place->step || previous->alone || place->alone) {
            result->groups[result->count++] =
                (node_group){.members.nodes = result->order.nodes + result->order.count, .kernel = place->kernel};
        }
        result->groups[result->count - 1].members.count++;
        result->order.nodes[result->order.count++] = place->node;
        previous = place;
    }
    return MIAI_OK;
}
