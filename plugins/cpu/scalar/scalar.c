#include "cpu/scalar/scalar.h"

#include "cpu/scalar/definitions.h"
#include "cpu/scalar/elementwise.h"
#include "cpu/scalar/movement.h"

typedef void (*kernel_fn)(const miai_node *node, const void *const *inputs, void *output);

static bool is_defined(const miai_node *node) {
    if (node->input_count == 0) {
        return false;
    }
    return miai_dtype_is_float(node->inputs[0]->dtype) ? scalar_has_real_op(node->op) : scalar_has_integer_op(node->op);
}

static kernel_fn kernel_for(const miai_node *node) {
    switch (node->op) {
    case MIAI_OP_WHERE:
        return scalar_where;
    case MIAI_OP_CAST:
        return scalar_cast;
    case MIAI_OP_IDENTITY:
    case MIAI_OP_RESHAPE:
        return scalar_copy;
    case MIAI_OP_TRANSPOSE:
        return scalar_transpose;
    case MIAI_OP_EXPAND:
        return scalar_expand;
    case MIAI_OP_SLICE:
        return scalar_slice;
    case MIAI_OP_CONCAT:
        return scalar_concat;
    case MIAI_OP_GATHER:
        return scalar_gather;
    case MIAI_OP_SHAPE:
        return scalar_shape;
    case MIAI_OP_RANGE:
        return scalar_range;
    default:
        return is_defined(node) ? scalar_arithmetic : NULL;
    }
}

bool scalar_supports(const miai_node *node) {
    return kernel_for(node) != NULL;
}

void scalar_run(const miai_node *node, const void *const *inputs, void *output) {
    kernel_fn kernel = kernel_for(node);
    if (kernel && miai_node_count(node) > 0) {
        kernel(node, inputs, output);
    }
}
