#include "core/passes/lower/phasors.h"

phasor_table phasor_table_new(graph *g, miai_dtype dtype, int64_t rows, int64_t columns) {
    size_t bytes = 0;
    phasor_table made = {NULL, dtype, {rows, columns}};
    if (graph_status(g, NULL) == MIAI_OK && shape_check(dtype, 2, made.shape, &bytes, &g->error) == MIAI_OK) {
        made.values = blob_new(bytes);
    }
    return made;
}

void phasor_table_put(const phasor_table *into, int64_t pair, double first, double second) {
    element_set(into->values->data, into->dtype, 2 * (size_t)pair, first);
    element_set(into->values->data, into->dtype, 2 * (size_t)pair + 1, second);
}

const miai_node *phasor_table_finish(graph *g, const phasor_table *filled) {
    const miai_node *constant = graph_constant_in(g, filled->dtype, 2, filled->shape, filled->values, 0);
    blob_release(filled->values);
    return constant;
}

const miai_node *build_conjugate(graph *g, const miai_node *x) {
    return x ? build_binary(g, MIAI_OP_MUL, x, build_cast(g, build_ints(g, INTS(1, -1)), x->dtype)) : NULL;
}

const miai_node *build_complex_product(graph *g, const miai_node *x, const miai_node *factors) {
    const miai_node *product = build_binary(g, MIAI_OP_MUL, build_slice(g, x, -1, 0, 1, 1), factors);
    if (!product || x->shape[x->rank - 1] == 1) {
        return product;
    }
    const miai_node *turned = build_slice(g, build_conjugate(g, factors), -1, 1, INT64_MIN, -1);
    return build_binary(g, MIAI_OP_ADD, product, build_binary(g, MIAI_OP_MUL, build_slice(g, x, -1, 1, 2, 1), turned));
}
