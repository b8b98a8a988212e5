#include "cpu/scalar/scalar.h"

#include "cpu/scalar/elementwise.h"
#include "cpu/scalar/movement.h"

typedef void (*kernel_fn)(const miai_node *node, const void *const *inputs, void *output);

static kernel_fn kernel_for(miai_op op) {
    switch (op) {
    case MIAI_OP_WHERE:
        return plain_where;
    case MIAI_OP_CAST:
        return plain_cast;
    case MIAI_OP_IDENTITY:
    case MIAI_OP_RESHAPE:
        return plain_copy;
    case MIAI_OP_TRANSPOSE:
        return plain_transpose;
    case MIAI_OP_EXPAND:
        return plain_expand;
    case MIAI_OP_SLICE:
        return plain_slice;
    case MIAI_OP_CONCAT:
        return plain_concat;
    case MIAI_OP_GATHER:
        return plain_gather;
    case MIAI_OP_SHAPE:
        return plain_shape;
    case MIAI_OP_RANGE:
        return plain_range;
    default:
        return op >= MIAI_OP_ABS && op <= MIAI_OP_FIND_FIRST_SET ? plain_arithmetic : NULL;
    }
}

bool plain_supports(const miai_node *node) {
    return kernel_for(node->op) != NULL;
}

void plain_run(const miai_node *node, const void *const *inputs, void *output) {
    kernel_fn kernel = kernel_for(node->op);
    if (kernel && miai_node_count(node) > 0) {
        kernel(node, inputs, output);
    }
}
