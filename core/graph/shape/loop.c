/* The rules of the four ops that make up a loop. Their inputs differ in type and may lack a rank, so each rule checks
 * those itself, and sets the node's type. */
#include "core/graph/shape/rules.h"

#include <string.h>

static bool need_scalar(shape_job *job, size_t position, miai_dtype dtype, const char *what) {
    const miai_node *input = job->inputs[position];
    return (input->dtype == dtype && input->rank == 0) ||
           shape_fail(job, "%s must be a scalar of type %s", what, miai_dtype_name(dtype));
}

static bool need_op(shape_job *job, size_t position, miai_op op, const char *name) {
    return job->inputs[position]->op == op || shape_fail(job, "input %zu must be a %s", position, name);
}

static void copy_type(miai_node *node, const miai_node *like) {
    node->dtype = like->dtype;
    node->rank = like->rank;
    memcpy(node->shape, like->shape, sizeof node->shape);
}

bool shape_loop_index(shape_job *job) {
    job->node->dtype = MIAI_I64;
    return need_scalar(job, 0, MIAI_I64, "the trip count") && need_scalar(job, 1, MIAI_BOOL, "the condition");
}

bool shape_loop_value(shape_job *job) {
    miai_node *node = job->node;
    copy_type(node, job->inputs[1]);
    for (int axis = 0; job->attrs->varies != LOOP_VARIES_NOTHING && axis < node->rank; axis++) {
        node->shape[axis] = job->attrs->varies == LOOP_VARIES_SIZES ? DIM_UNKNOWN : 0;
    }
    node->rank = job->attrs->varies == LOOP_VARIES_RANK ? RANK_UNKNOWN : node->rank;
    return need_op(job, 0, MIAI_OP_LOOP_INDEX, "LoopIndex");
}

static bool check_carried(shape_job *job, size_t position) {
    const miai_node *value = loop_value(job->node, position);
    const miai_node *next = loop_next(job->node, position);
    if (value->op != MIAI_OP_LOOP_VALUE || value->inputs[0] != job->inputs[0]) {
        return shape_fail(job, "carried value %zu is not a LoopValue of this loop", position);
    }
    bool fits = value->dtype == next->dtype &&
                (value->rank == next->rank || value->rank == RANK_UNKNOWN || next->rank == RANK_UNKNOWN);
    return fits || shape_fail(job, "carried value %zu starts as %s, but an iteration makes it %s", position,
                              node_describe_with(job->dims, value).text, node_describe_with(job->dims, next).text);
}

bool shape_loop(shape_job *job) {
    job->node->dtype = MIAI_I64;
    if (job->attrs->carried < 0 || (uint64_t)job->attrs->carried > (job->input_count - 2) / 2) {
        return shape_fail(job, "it has too few inputs for %lld carried values", (long long)job->attrs->carried);
    }
    bool valid = need_op(job, 0, MIAI_OP_LOOP_INDEX, "LoopIndex") && need_scalar(job, 1, MIAI_BOOL, "the condition");
    for (size_t i = 0; valid && i < loop_result_count(job->node); i++) {
        valid = loop_carries(job->node, i)
                    ? check_carried(job, i)
                    : loop_next(job->node, i)->rank != 0 || shape_fail(job, "a scanned value must not be a scalar");
    }
    return valid;
}

bool shape_loop_result(shape_job *job) {
    const miai_node *loop = job->inputs[0];
    if (!need_op(job, 0, MIAI_OP_LOOP, "Loop")) {
        return false;
    }
    if (job->attrs->position < 0 || (uint64_t)job->attrs->position >= loop_result_count(loop)) {
        return shape_fail(job, "the loop has no result %lld", (long long)job->attrs->position);
    }
    size_t position = (size_t)job->attrs->position;
    if (loop_carries(loop, position)) {
        copy_type(job->node, loop_value(loop, position));
        return true;
    }
    copy_type(job->node, loop_next(loop, position));
    /* A symbol would be wrong for a loop without iterations, which gives 0 for each size that is not fixed. */
    for (int axis = 0; axis < job->node->rank; axis++) {
        job->node->shape[axis] =
            axis > 0 && dim_is_number(job->node->shape[axis]) ? job->node->shape[axis] : DIM_UNKNOWN;
    }
    return true;
}
