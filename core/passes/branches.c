#include "core/passes/branches.h"

#include "core/base/error.h"
#include "core/graph/build.h"
#include "core/passes/rewrite.h"

#include <stdlib.h>
#include <string.h>

static bool have_one_fixed_shape(const miai_node *left, const miai_node *right) {
    return node_is_sized(left) && left->rank == right->rank &&
           memcmp(left->shape, right->shape, (size_t)left->rank * sizeof *left->shape) == 0;
}

/* With symbolic sizes, an If may be guarding a branch against sizes that do not fit it. */
static bool has_fixed_inputs(const graph *g) {
    for (size_t i = 0; i < g->input_count; i++) {
        if (!node_is_sized(g->inputs[i])) {
            return false;
        }
    }
    return true;
}

static const miai_node *select_branch(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    const bool *from_floats = user;
    if (old->op == MIAI_OP_IF && from_floats[old->inputs[0]->index] && have_one_fixed_shape(inputs[1], inputs[2])) {
        return rewrite_keep_names(g, build_where(g, inputs[0], inputs[1], inputs[2]), old);
    }
    return graph_add_like(g, old, inputs);
}

graph *pass_select_branches(const graph *from, miai_error *error) {
    bool *from_floats = calloc(from->node_count + 1, sizeof *from_floats);
    if (!from_floats) {
        error_no_memory(error);
        return NULL;
    }
    bool fixed = has_fixed_inputs(from);
    for (size_t i = 0; fixed && i < from->node_count; i++) {
        const miai_node *node = from->nodes[i];
        from_floats[i] = node->op == MIAI_OP_INPUT && miai_dtype_is_float(node->dtype);
        for (size_t k = 0; node->op != MIAI_OP_SHAPE && k < node->input_count; k++) {
            from_floats[i] |= from_floats[node->inputs[k]->index];
        }
    }
    graph *g = graph_rewrite(from, &(rewrite){.visit = select_branch, .user = from_floats}, error);
    free(from_floats);
    return g;
}
