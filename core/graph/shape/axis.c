/* Shape rules of the ops that work on each line along one axis. */
#include "core/graph/shape/rules.h"

bool shape_along_axis(shape_job *job) {
    return shape_normalise_axis(job, &job->attrs->axis, job->node->rank);
}

bool shape_scatter(shape_job *job) {
    miai_node *node = job->node;
    if (!shape_along_axis(job) || !shape_need_rank(job, 1, node->rank) || !shape_need_rank(job, 2, node->rank)) {
        return false;
    }
    for (int axis = 0; axis < node->rank; axis++) {
        int64_t size = job->inputs[1]->shape[axis];
        if (!shape_match(job, &size, job->inputs[2]->shape[axis], "the sizes of the indices and the updates")) {
            return false;
        }
        if (axis != job->attrs->axis &&
            !shape_match(job, &node->shape[axis], size, "the sizes of the data and the indices off the axis")) {
            return false;
        }
    }
    return true;
}
