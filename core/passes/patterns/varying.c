#include "core/passes/patterns/varying.h"

#include "core/base/error.h"
#include "core/passes/stages/origin.h"

#include <stdlib.h>

typedef enum variation {
    VARIES_NEVER,
    VARIES_WITH_SIZES,
    VARIES_WITH_DATA
} variation;

static bool has_known_numbers(const miai_node *node) {
    const int64_t *known = notes_of(node)->known;
    for (size_t i = 0; known && i < miai_node_count(node); i++) {
        known = dim_is_number(known[i]) ? known : NULL;
    }
    return known != NULL;
}

static variation variation_of(const miai_node *node, bool decides_shape, const variation *earlier) {
    if (node->data || has_known_numbers(node)) {
        return VARIES_NEVER;
    }
    bool is_given_size = node->op == MIAI_OP_INPUT && decides_shape && node_is_short_integer_list(node);
    if (node->op == MIAI_OP_SHAPE || is_given_size) {
        return VARIES_WITH_SIZES;
    }
    variation most = node->input_count > 0 ? VARIES_NEVER : VARIES_WITH_DATA;
    for (size_t i = 0; i < node->input_count; i++) {
        most = earlier[node->inputs[i]->index] > most ? earlier[node->inputs[i]->index] : most;
    }
    return most;
}

miai_status note_varying_operands(graph *g, miai_error *error) {
    variation *variations = calloc(g->node_count + 1, sizeof *variations);
    bool *decides_shape = variations ? find_deciding_values(g, error) : NULL;
    if (!decides_shape) {
        free(variations);
        return error_no_memory(error);
    }
    for (size_t i = 0; i < g->node_count; i++) {
        const miai_node *node = g->nodes[i];
        variations[i] = variation_of(node, decides_shape[i], variations);
        for (size_t k = 0; k < node->input_count; k++) {
            const miai_node *operand = node->inputs[k];
            if (miai_dtype_is_float(operand->dtype) && variations[operand->index] == VARIES_WITH_SIZES) {
                graph_note_varying_operand(node);
            }
        }
    }
    free(decides_shape);
    free(variations);
    return MIAI_OK;
}
