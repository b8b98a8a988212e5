#include "core/passes/stages/origin.h"

#include "core/base/error.h"

#include <stdlib.h>

/* Enough for a table with a row and a column for each axis. */
#define MOST_SIZES ((size_t)MIAI_MAX_RANK * MIAI_MAX_RANK)

static bool could_hold_sizes(const miai_node *node) {
    return !miai_dtype_is_float(node->dtype) && node_is_sized(node) && miai_node_count(node) <= MOST_SIZES;
}

static value_origin origin_of(const miai_node *node, const bool *is_tested, const value_origin *origins) {
    if (node->op == MIAI_OP_CONSTANT || node->op == MIAI_OP_SHAPE || notes_of(node)->is_size) {
        return FROM_SIZES;
    }
    if (node->op == MIAI_OP_INPUT) {
        return node_is_short_integer_list(node) ? FROM_GIVEN_SIZES : FROM_DATA;
    }
    if (node->input_count == 0) {
        return FROM_DATA;
    }
    size_t first = node->inputs[0]->index;
    bool branches = node->op == MIAI_OP_IF && (origins[first] != FROM_SIZES || (is_tested && is_tested[first]));
    if (branches || op_is_loop_part(node->op) || notes_of(node)->is_deferred) {
        return FROM_DATA;
    }
    value_origin origin = FROM_SIZES;
    for (size_t k = 0; k < node->input_count; k++) {
        origin = origins[node->inputs[k]->index] > origin ? origins[node->inputs[k]->index] : origin;
    }
    return origin == FROM_GIVEN_SIZES && !could_hold_sizes(node) ? FROM_DATA : origin;
}

void find_origins(const graph *g, const bool *is_tested, value_origin *origins) {
    for (size_t i = 0; i < g->node_count; i++) {
        origins[i] = origin_of(g->nodes[i], is_tested, origins);
    }
}

bool *find_deciding_values(const graph *g, miai_error *error) {
    bool *decides = calloc(g->node_count + 1, sizeof *decides);
    if (!decides) {
        error_no_memory(error);
        return NULL;
    }
    for (size_t i = g->node_count; i-- > 0;) {
        const miai_node *node = g->nodes[i];
        decides[i] |= notes_of(node)->is_size;
        for (size_t k = 0; k < node->input_count; k++) {
            decides[node->inputs[k]->index] |=
                (decides[i] && node->op != MIAI_OP_SHAPE) || op_input_decides_shape(node->op, k);
        }
    }
    return decides;
}

/* A plan has a constant in place of each input that decides a size. `is_bound` marks those and, as this goes on, the
 * nodes that follow from them. If data were computed from such a node, planning would compute it too. */
static bool ends_a_stage(const miai_node *node, const value_origin *origins, bool *is_bound) {
    if (op_is_loop_part(node->op) || (node->op == MIAI_OP_IF && origins[node->inputs[0]->index] != FROM_SIZES)) {
        return true;
    }
    for (size_t k = 0; node->op != MIAI_OP_SHAPE && k < node->input_count; k++) {
        const miai_node *input = node->inputs[k];
        if (op_input_decides_shape(node->op, k)) {
            if (origins[input->index] == FROM_DATA && input->op != MIAI_OP_INPUT) {
                return true;
            }
        } else if (is_bound[input->index] && origins[input->index] != FROM_SIZES) {
            is_bound[node->index] = true;
            if (origins[node->index] == FROM_DATA) {
                return true;
            }
        }
    }
    return false;
}

miai_status needs_stages(const graph *g, bool *is_needed, miai_error *error) {
    value_origin *origins = calloc(g->node_count + 1, sizeof *origins);
    bool *is_bound = origins ? find_deciding_values(g, error) : NULL;
    miai_status status = is_bound ? MIAI_OK : error_no_memory(error);
    *is_needed = false;
    if (is_bound) {
        find_origins(g, NULL, origins);
        for (size_t i = 0; !*is_needed && i < g->node_count; i++) {
            *is_needed = ends_a_stage(g->nodes[i], origins, is_bound);
        }
    }
    free(is_bound);
    free(origins);
    return status;
}
