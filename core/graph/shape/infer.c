#include "core/graph/shape/infer.h"

#include "core/graph/ops.h"

#include <string.h>

static bool check_input_type(shape_job *job, size_t position, miai_dtype operand_type) {
    miai_op op = job->node->op;
    miai_dtype dtype = job->inputs[position]->dtype;
    if (op_has_condition(op) && position == 0) {
        return (dtype == MIAI_BOOL || shape_fail(job, "the condition must be bool")) &&
               (op != MIAI_OP_IF || shape_need_rank(job, 0, 0));
    }
    if (op_has_zero_points(op)) {
        return ((TYPES_BYTE & TYPE_BIT(dtype)) && dtype == job->inputs[position % 2]->dtype) ||
               shape_fail(job, "an operand and its zero point must both be i8, or both u8");
    }
    if (op == MIAI_OP_MATMUL_COMPRESSED && position == 1) {
        return (job->input_count == 2 ? dtype_is_half(dtype) : job->input_count == 4 && TYPES_BYTE & TYPE_BIT(dtype)) ||
               shape_fail(job, "b must be f16 or bf16 alone, or i8 or u8 with scales and zeros");
    }
    if (op_input_is_indices(op, position)) {
        return miai_dtype_is_integer(dtype) || shape_fail(job, "indices must be integers");
    }
    if (op != MIAI_OP_RANGE && op_input_decides_shape(op, position)) {
        int rank = job->inputs[position]->rank;
        return (miai_dtype_is_signed(dtype) && (rank == 1 || rank == RANK_UNKNOWN)) ||
               shape_fail(job, "input %zu must be a vector of signed integers", position);
    }
    return dtype == operand_type || shape_fail(job, "operands must have one type, so add a Cast");
}

static miai_dtype result_type(const shape_job *job, miai_dtype operand_type) {
    if (job->node->family == MIAI_FAMILY_COMPARISON) {
        return MIAI_BOOL;
    }
    switch (job->node->op) {
    case MIAI_OP_CAST:
        return (miai_dtype)job->attrs->to;
    case MIAI_OP_ARG_SORT:
    case MIAI_OP_MATMUL_INTEGER:
    case MIAI_OP_CONV_INTEGER:
        return MIAI_I32;
    case MIAI_OP_SHAPE:
        return MIAI_I64;
    default:
        return operand_type;
    }
}

/* For a node with an input of unknown rank. Only the results of Shape and Reshape can still have a known rank. */
static bool shape_without_ranks(shape_job *job) {
    miai_node *node = job->node;
    dim_list target = {.count_known = node->op == MIAI_OP_SHAPE, .count = 1, .items = {DIM_UNKNOWN}};
    bool reshapes = node->op == MIAI_OP_RESHAPE && (job->input_count == 1 || job->inputs[1]->rank == 1);
    if (reshapes && !shape_read_list(job, &job->attrs->shape, 1, &target)) {
        return false;
    }
    node->rank = target.count_known ? (int)target.count : RANK_UNKNOWN;
    for (int axis = 0; axis < node->rank; axis++) {
        int64_t size = target.items[axis];
        node->shape[axis] = size != 0 && dim_is_size(job->dims, size) ? size : DIM_UNKNOWN;
    }
    return true;
}

bool shape_infer(shape_job *job) {
    miai_node *node = job->node;
    const op_spec *spec = op_spec_of(node->op);
    if (node->op == MIAI_OP_RUN_SEED) {
        node->dtype = MIAI_U64;
        return true;
    }
    if (op_is_loop_part(node->op)) {
        return spec->shape_rule(job);
    }
    miai_dtype operand_type = node_operand_type(node);
    if (!(spec->types & TYPE_BIT(operand_type))) {
        return shape_fail(job, "it is not defined for type %s", miai_dtype_name(operand_type));
    }
    bool ranks_known = true;
    for (size_t i = 0; i < job->input_count; i++) {
        if (!check_input_type(job, i, operand_type)) {
            return false;
        }
        ranks_known = ranks_known && job->inputs[i]->rank != RANK_UNKNOWN;
    }
    node->dtype = result_type(job, operand_type);
    node->rank = ranks_known ? job->inputs[0]->rank : RANK_UNKNOWN;
    memcpy(node->shape, job->inputs[0]->shape, sizeof node->shape);
    bool valid = ranks_known ? spec->shape_rule(job) : shape_without_ranks(job);
    for (int axis = node->rank < 0 ? 0 : node->rank; axis < MIAI_MAX_RANK; axis++) {
        node->shape[axis] = 0;
    }
    return valid;
}
