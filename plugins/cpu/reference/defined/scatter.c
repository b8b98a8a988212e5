#include "cpu/reference/defined/scatter.h"

#include "cpu/scalar/sums.h"

#include <stdlib.h>

static compensated updated(const miai_node *node, compensated value, float update) {
    if (miai_reduction_op(node->attrs->reduction) == MIAI_OP_MUL) {
        return (compensated){value.total * update, 0};
    }
    bool has_many = node->inputs[1]->shape[node->attrs->axis] > PLAIN_UPDATES;
    return has_many ? add_compensated(value, update) : (compensated){value.total + update, 0};
}

bool defined_scatter(const reference_job *job) {
    const miai_node *node = job->node;
    int64_t axis = node->attrs->axis;
    size_t length = (size_t)node->shape[axis];
    size_t inner = scalar_span(node, axis + 1, node->rank);
    size_t updates = (size_t)node->inputs[1]->shape[axis];
    scalar_source indices = reference_input(job, 1);
    float *y = memcpy(job->output, job->inputs[0], miai_node_bytes(node));
    float *errors = calloc(miai_node_count(node), sizeof *errors);
    if (!errors) {
        return false;
    }
    for (size_t i = 0, count = miai_node_count(node->inputs[1]); i < count; i++) {
        uint64_t target = scalar_integer_at(indices, (int64_t)i);
        target += miai_dtype_is_signed(indices.dtype) && target > INT64_MAX ? length : 0;
        if (target < length) {
            size_t at = (i / inner / updates * length + target) * inner + i % inner;
            compensated value = updated(node, (compensated){y[at], errors[at]}, ((const float *)job->inputs[2])[i]);
            y[at] = value.total;
            errors[at] = value.error;
        }
    }
    free(errors);
    return true;
}
