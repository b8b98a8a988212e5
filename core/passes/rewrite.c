#include "core/passes/rewrite.h"

#include "core/base/error.h"

#include <string.h>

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

/* The new node for an old one, or why there is none. A failure counts only if no If discards the node. */
typedef struct outcome {
    const miai_node *node;
    const char *fault;
} outcome;

typedef struct rewriter {
    graph *g;
    const graph *from;
    const rewrite *how;
    arena *scratch;
    outcome *outcomes;
    const miai_node **inputs;
} rewriter;

bool requirement_is_met(const miai_node *condition) {
    return condition && condition->data && !memchr(condition->data, 0, miai_node_count(condition));
}

static void copy_outputs(const rewriter *job) {
    for (size_t i = 0; i < job->from->output_count; i++) {
        const graph_output *output = &job->from->outputs[i];
        outcome made = job->outcomes[output->node->index];
        if (!output_is_wanted(job->from, job->how, i)) {
            continue;
        }
        if (made.fault) {
            graph_fail(job->g, MIAI_ERROR_MODEL, "%s", made.fault);
        } else if (output->unmet_message) {
            if (!job->how->drops_met_requirements || !requirement_is_met(made.node)) {
                graph_add_requirement(job->g, made.node, output->unmet_message);
            }
        } else {
            bool finishes = job->how->finish && made.node;
            graph_add_result(job->g, output->name,
                             finishes ? job->how->finish(job->g, output->node, made.node) : made.node);
        }
    }
}

static outcome visit_node(const rewriter *job, const miai_node *old) {
    graph *g = job->g;
    const miai_node *condition = old->op == MIAI_OP_IF ? job->outcomes[old->inputs[0]->index].node : NULL;
    if (condition && condition->data && condition->rank == 0) {
        return job->outcomes[old->inputs[element_get_bits(condition->data, MIAI_BOOL, 0) ? 1 : 2]->index];
    }
    for (size_t k = 0; k < old->input_count; k++) {
        outcome input = job->outcomes[old->inputs[k]->index];
        if (input.fault) {
            return input;
        }
        job->inputs[k] = input.node;
    }
    g->scope = node_title(old);
    g->origin = notes_of(old)->origin;
    g->origin_op = notes_of(old)->origin_op;
    const rewrite *how = job->how;
    const miai_node *node =
        how->visit ? how->visit(g, old, job->inputs, how->user) : graph_add_like(g, old, job->inputs);
    if (g->error.status != MIAI_OK) {
        error_prefix(&g->error, "node '%s'", node_title(old));
    }
    if (g->error.status != MIAI_ERROR_MODEL) {
        return (outcome){node, NULL};
    }
    const char *fault = arena_text(job->scratch, g->error.message);
    g->error.status = MIAI_OK;
    return fault ? (outcome){NULL, fault} : (outcome){graph_no_memory(g), NULL};
}

/* The dims up to the last that an input has. A rewrite infers all others anew. */
static size_t count_input_dims(const graph *g) {
    size_t count = 0;
    for (size_t i = 0; i < g->input_count; i++) {
        for (int axis = 0; axis < g->inputs[i]->rank; axis++) {
            int64_t dim = g->inputs[i]->shape[axis];
            bool is_later = !dim_is_number(dim) && dim != DIM_UNKNOWN && dim_position(dim) >= count;
            count = is_later ? dim_position(dim) + 1 : count;
        }
    }
    return count;
}

static miai_status visit_all(graph *g, const graph *from, const rewrite *how, arena *scratch, miai_error *error) {
    bool *needed = arena_alloc(scratch, from->node_count, sizeof *needed);
    rewriter job = {g, from, how, scratch, arena_alloc(scratch, from->node_count, sizeof(outcome)), NULL};
    job.inputs = needed ? arena_alloc(scratch, mark_needed(from, how, needed), sizeof(miai_node *)) : NULL;
    if (!job.outcomes || !job.inputs) {
        return error_no_memory(error);
    }
    dim_table_copy(&g->dims, &from->dims, count_input_dims(from));
    graph_inherit_folding(g, from);
    g->pages_out = from->pages_out;
    for (size_t i = 0; i < from->node_count && graph_status(g, NULL) == MIAI_OK; i++) {
        if (needed[i]) {
            job.outcomes[i] = visit_node(&job, from->nodes[i]);
        }
    }
    g->origin = NULL;
    copy_outputs(&job);
    g->scope = NULL;
    return graph_status(g, error);
}

graph *graph_rewrite(const graph *from, const rewrite *how, miai_error *error) {
    graph *g = graph_new(error);
    arena scratch = {0};
    if (g && how->lender) {
        graph_borrow_from(g, how->lender);
    }
    if (g && visit_all(g, from, how, &scratch, error) != MIAI_OK) {
        graph_free(g);
        g = NULL;
    }
    arena_free(&scratch);
    /* A visit may leave behind what it replaced, and a copy may turn constant inputs into attributes. */
    if (g && !how->keeps_unused) {
        graph_prune(g);
    }
    return g;
}

const miai_node *rewrite_keep_names(graph *g, const miai_node *fresh, const miai_node *old) {
    return graph_name(g, fresh, old->name, notes_of(old)->label);
}
