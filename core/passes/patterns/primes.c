#include "core/passes/patterns/primes.h"

#include "core/base/limit.h"

bool size_varies(const size_primes *primes, int64_t size) {
    for (size_t i = 0; i < primes->count && primes->items[i] <= size; i++) {
        if (size % primes->items[i] == 0) {
            return true;
        }
    }
    return false;
}

bool shape_varies(const size_primes *primes, const miai_node *node) {
    bool varies = false;
    for (int axis = 0; primes->count > 0 && !varies && axis < node->rank; axis++) {
        varies = size_varies(primes, node->shape[axis]);
    }
    return varies;
}

int64_t size_with(const size_primes *primes, int64_t size, const int64_t *real) {
    int64_t product = 1;
    for (size_t i = 0; i < primes->count && primes->items[i] <= size; i++) {
        for (; size % primes->items[i] == 0; size /= primes->items[i]) {
            if (__builtin_mul_overflow(product, real[i], &product)) {
                return DIM_UNKNOWN;
            }
        }
    }
    return __builtin_mul_overflow(product, size, &product) ? DIM_UNKNOWN : product;
}

const miai_node *slice_with_open_ends(graph *g, const size_primes *primes, const miai_node *slice) {
    if (!slice || !shape_varies(primes, slice)) {
        return slice;
    }
    int64_t ends[MIAI_MAX_RANK];
    for (int axis = 0; axis < slice->rank; axis++) {
        ends[axis] = size_varies(primes, slice->shape[axis]) ? LIMIT_DIMENSION : slice->attrs->ends.items[axis];
    }
    miai_attrs attrs = *slice->attrs;
    attrs.ends.items = ends;
    graph_node open = node_draft(slice);
    open.node.attrs = &attrs;
    return graph_add_copy(g, &open.node, slice->inputs);
}
