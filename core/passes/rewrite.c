#include "core/passes/rewrite.h"

#include "core/base/error.h"

static bool output_is_wanted(const graph *from, const rewrite *how, size_t index) {
    return index >= from->result_count || !how->wanted_results || how->wanted_results[index];
}

/* Marks the nodes to visit, and returns the most inputs that one has. */
static size_t mark_needed(const graph *from, const rewrite *how, bool *needed) {
    for (size_t i = 0; i < from->output_count; i++) {
        needed[from->outputs[i].node->index] |= output_is_wanted(from, how, i);
    }
    size_t widest = 0;
    for (size_t i = from->node_count; i-- > 0;) {
        const miai_node *node = from->nodes[i];
        needed[i] |= node->op == MIAI_OP_INPUT;
        for (size_t k = 0; needed[i] && k < node->input_count; k++) {
            needed[node->inputs[k]->index] = true;
        }
        widest = node->input_count > widest ? node->input_count : widest;
    }
    return widest;
}

static void copy_outputs(graph *g, const graph *from, const rewrite *how, const miai_node *const *mapped) {
    for (size_t i = 0; i < from->output_count; i++) {
        const graph_output *output = &from->outputs[i];
        if (output->unmet_message) {
            graph_add_requirement(g, mapped[output->node->index], output->unmet_message);
        } else if (output_is_wanted(from, how, i)) {
            graph_add_result(g, output->name, mapped[output->node->index]);
        }
    }
}

static miai_status visit_all(graph *g, const graph *from, const rewrite *how, region *scratch, miai_error *error) {
    bool *needed = region_alloc(scratch, from->node_count, sizeof *needed);
    const miai_node **mapped = region_alloc(scratch, from->node_count, sizeof(miai_node *));
    const miai_node **inputs = needed ? region_alloc(scratch, mark_needed(from, how, needed), sizeof(void *)) : NULL;
    if (!mapped || !inputs) {
        return error_no_memory(error);
    }
    dim_table_copy(&g->dims, &from->dims);
    for (size_t i = 0; i < from->node_count; i++) {
        const miai_node *old = from->nodes[i];
        if (!needed[i]) {
            continue;
        }
        for (size_t k = 0; k < old->input_count; k++) {
            inputs[k] = mapped[old->inputs[k]->index];
        }
        g->scope = node_title(old);
        g->origin = notes_of(old)->origin;
        g->origin_op = notes_of(old)->origin_op;
        mapped[i] = how->visit ? how->visit(g, old, inputs, how->user) : graph_add_like(g, old, inputs);
        miai_status status = graph_status(g, error);
        if (status != MIAI_OK) {
            error_prefix(error, "node '%s'", node_title(old));
            return status;
        }
    }
    g->scope = g->origin = NULL;
    copy_outputs(g, from, how, mapped);
    return graph_status(g, error);
}

static graph *rewrite_once(const graph *from, const rewrite *how, miai_error *error) {
    graph *g = graph_new(error);
    region scratch = {0};
    if (g && visit_all(g, from, how, &scratch, error) != MIAI_OK) {
        graph_free(g);
        g = NULL;
    }
    region_free(&scratch);
    return g;
}

static bool has_unused_nodes(const graph *g) {
    for (size_t i = 0; i < g->node_count; i++) {
        if (g->nodes[i]->use_count == 0 && g->nodes[i]->op != MIAI_OP_INPUT) {
            return true;
        }
    }
    return false;
}

graph *graph_rewrite(const graph *from, const rewrite *how, miai_error *error) {
    graph *g = rewrite_once(from, how, error);
    /* A visit may leave behind what it replaced, and a copy may turn constant inputs into attributes. */
    while (g && has_unused_nodes(g)) {
        graph *pruned = rewrite_once(g, &(rewrite){0}, error);
        graph_free(g);
        g = pruned;
    }
    return g;
}

const miai_node *rewrite_keep_names(graph *g, const miai_node *fresh, const miai_node *old) {
    return graph_name(g, fresh, old->name, notes_of(old)->label);
}
