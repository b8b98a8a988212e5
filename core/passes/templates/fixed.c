#include "core/passes/templates/fixed.h"

#include "core/base/error.h"

#include <stdlib.h>

fixed_part *fixed_part_retain(fixed_part *fixed) {
    if (fixed) {
        fixed->references++;
    }
    return fixed;
}

void fixed_part_release(fixed_part *fixed) {
    if (fixed && --fixed->references == 0) {
        partition_free(&fixed->parts);
        free(fixed);
    }
}

/* ---- Cutting ---- */

/* Partitioning sees the fixed part as the first of two backends. */
static bool takes_node(void *is_fixed, size_t side, const miai_node *node) {
    return side == 1 || ((const bool *)is_fixed)[node->index];
}

static void keep_fixed_segments(fixed_part *fixed) {
    partition *parts = &fixed->parts;
    size_t kept = 0;
    for (size_t i = 0; i < parts->count; i++) {
        segment part = parts->segments[i];
        if (part.backend == 0) {
            parts->segments[kept++] = part;
            fixed->read_count += part.view.input_count;
            fixed->write_count += part.view.output_count;
        } else {
            graph_free(part.graph);
        }
    }
    parts->count = kept;
}

static void add_inputs(graph *rest, const graph *whole, const partition *parts, const miai_node **copies) {
    for (size_t i = 0; i < whole->input_count; i++) {
        copies[whole->inputs[i]->index] = graph_add_copy(rest, whole->inputs[i], NULL);
    }
    for (const segment *part = parts->segments; part < parts->segments + parts->count; part++) {
        for (size_t i = 0; i < part->view.output_count; i++) {
            copies[part->writes[i]->index] = graph_input_like(rest, part->writes[i]);
        }
    }
}

static void add_nodes(graph *rest, const graph *whole, const bool *is_fixed, const miai_node **copies, arena *scratch) {
    for (size_t i = 0; i < whole->node_count && graph_status(rest, NULL) == MIAI_OK; i++) {
        const miai_node *node = whole->nodes[i];
        if (is_fixed[i] || node->op == MIAI_OP_INPUT) {
            continue;
        }
        const miai_node **inputs = arena_alloc(scratch, node->input_count, sizeof(miai_node *));
        for (size_t k = 0; inputs && k < node->input_count; k++) {
            inputs[k] = copies[node->inputs[k]->index];
        }
        copies[i] = inputs ? graph_add_copy(rest, node, inputs) : graph_no_memory(rest);
    }
}

static void add_outputs(graph *rest, const graph *whole, const partition *parts, const miai_node *const *copies) {
    for (const graph_output *output = whole->outputs; output < whole->outputs + whole->output_count; output++) {
        if (output->unmet_message) {
            graph_add_requirement(rest, copies[output->node->index], output->unmet_message);
        } else {
            graph_add_result(rest, output->name, copies[output->node->index]);
        }
    }
    for (const segment *part = parts->segments; part < parts->segments + parts->count; part++) {
        for (size_t i = 0; i < part->view.input_count; i++) {
            graph_add_result(rest, NULL, copies[part->reads[i]->index]);
        }
    }
}

static miai_status copy_rest(graph *rest, graph *whole, const bool *is_fixed, const partition *parts,
                             miai_error *error) {
    graph_borrow_from(rest, whole);
    graph_inherit_folding(rest, whole);
    arena scratch = {0};
    const miai_node **copies = arena_alloc(&scratch, whole->node_count, sizeof(miai_node *));
    if (!copies) {
        return error_no_memory(error);
    }
    add_inputs(rest, whole, parts, copies);
    add_nodes(rest, whole, is_fixed, copies, &scratch);
    add_outputs(rest, whole, parts, copies);
    arena_free(&scratch);
    graph_prune(rest);
    return graph_status(rest, error);
}

graph *fixed_part_cut(graph *whole, const bool *is_fixed, fixed_part **fixed, miai_error *error) {
    fixed_part *made = *fixed = fixed_part_retain(calloc(1, sizeof *made));
    if (!made) {
        error_no_memory(error);
        return NULL;
    }
    backend_list sides = {.count = 2, .supports = takes_node, .user = (void *)is_fixed};
    if (pass_partition_in_turns(whole, &sides, NULL, &made->parts, error) != MIAI_OK) {
        return NULL;
    }
    keep_fixed_segments(made);
    graph *rest = graph_new(error);
    if (rest && copy_rest(rest, whole, is_fixed, &made->parts, error) != MIAI_OK) {
        graph_free(rest);
        return NULL;
    }
    return rest;
}

/* ---- Joining ---- */

/* A segment of the rest whose turn is N runs after the first N fixed segments. */
static miai_status partition_rest(const fixed_part *fixed, graph *rest, const backend_list *backends, partition *result,
                                  miai_error *error) {
    size_t *turns = arena_alloc(&result->memory, rest->input_count, sizeof *turns);
    if (!turns) {
        return error_no_memory(error);
    }
    size_t *next = turns + rest->input_count - fixed->write_count;
    for (size_t i = 0; i < fixed->parts.count; i++) {
        for (size_t k = 0; k < fixed->parts.segments[i].view.output_count; k++) {
            *next++ = i + 1;
        }
    }
    return pass_partition_in_turns(rest, backends, turns, result, error);
}

static miai_status list_reads(const fixed_part *fixed, const graph *rest, const miai_node **reads, miai_error *error) {
    for (size_t i = 0; i < fixed->read_count; i++) {
        reads[i] = rest->outputs[rest->result_count - fixed->read_count + i].node;
        if (reads[i]->data) {
            return error_set(error, MIAI_ERROR_UNSUPPORTED, "a shared segment reads what this plan has folded");
        }
    }
    return MIAI_OK;
}

static void interleave(const fixed_part *fixed, const miai_node **reads, const miai_node **writes, segment *all,
                       partition *result) {
    size_t count = 0;
    for (size_t turn = 0, own = 0; turn <= fixed->parts.count; turn++) {
        if (own < result->count && result->segments[own].turn == turn) {
            all[count++] = result->segments[own++];
        }
        if (turn < fixed->parts.count) {
            miai_graph view = fixed->parts.segments[turn].view;
            all[count++] = (segment){.turn = turn, .view = view, .reads = reads, .writes = writes};
            reads += view.input_count;
            writes += view.output_count;
        }
    }
    result->segments = all;
    result->count = count;
}

miai_status fixed_part_join(const fixed_part *fixed, graph *rest, const backend_list *backends, partition *result,
                            miai_error *error) {
    miai_status status = partition_rest(fixed, rest, backends, result, error);
    if (status != MIAI_OK) {
        return status;
    }
    segment *all = arena_alloc(&result->memory, result->count + fixed->parts.count, sizeof *all);
    const miai_node **reads = arena_alloc(&result->memory, fixed->read_count, sizeof(miai_node *));
    status = all && reads ? list_reads(fixed, rest, reads, error) : error_no_memory(error);
    if (!all || status != MIAI_OK) {
        return status;
    }
    interleave(fixed, reads, rest->inputs + rest->input_count - fixed->write_count, all, result);
    graph_drop_last_results(rest, fixed->read_count);
    for (size_t i = fixed->parts.count; i-- > 0;) {
        const miai_graph *view = &fixed->parts.segments[i].view;
        for (size_t k = view->output_count; k-- > 0;) {
            graph_connect_last_input(rest, &view->outputs[k]);
        }
    }
    return MIAI_OK;
}
