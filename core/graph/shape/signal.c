/* Shape rules of Dft, Det and RoiAlign. */
#include "core/graph/shape/rules.h"

#include "core/base/limit.h"

bool shape_dft(shape_job *job) {
    miai_node *node = job->node;
    if (node->rank < 2) {
        return shape_fail(job, "the input needs an axis for the signal, and one for its real and imaginary parts");
    }
    int64_t *sizes = node->shape + node->rank - 2;
    if (dim_is_number(sizes[1]) && sizes[1] != 1 && sizes[1] != 2) {
        return shape_fail(job, "the last axis must have size 1 for a real signal, or 2 for a complex one");
    }
    if (job->input_count > 1 && (!shape_need_rank(job, 1, 1) || !shape_match(job, &sizes[0], job->inputs[1]->shape[0],
                                                                             "the lengths of signal and window"))) {
        return false;
    }
    if (sizes[0] == 0) {
        return shape_fail(job, "the signal is empty");
    }
    if (job->attrs->onesided) {
        sizes[0] = dim_is_number(sizes[0]) ? sizes[0] / 2 + 1 : DIM_UNKNOWN;
    }
    sizes[1] = 2;
    return true;
}

bool shape_determinant(shape_job *job) {
    miai_node *node = job->node;
    if (node->rank < 2) {
        return shape_fail(job, "the input must be a matrix, or a batch of them");
    }
    node->rank -= 2;
    return shape_match(job, &node->shape[node->rank], node->shape[node->rank + 1], "the sides of the matrix");
}

bool shape_roi_align(shape_job *job) {
    miai_node *node = job->node;
    miai_ints bins = job->attrs->kernel_shape;
    if (!shape_need_rank(job, 0, 4) || !shape_need_rank(job, 1, 1) || !shape_need_rank(job, 2, 2)) {
        return false;
    }
    if (bins.count != 2 || bins.items[0] < 1 || bins.items[1] < 1) {
        return shape_fail(job, "the result's height and width must be two positive numbers");
    }
    if (job->attrs->sampling_ratio < 0 || job->attrs->sampling_ratio > LIMIT_SAMPLING_RATIO) {
        return shape_fail(job, "sampling_ratio must be from 0 to the limit of %d", LIMIT_SAMPLING_RATIO);
    }
    int64_t coordinates = 4;
    node->shape[0] = job->inputs[2]->shape[0];
    node->shape[2] = bins.items[0];
    node->shape[3] = bins.items[1];
    return shape_match(job, &coordinates, job->inputs[2]->shape[1], "4 and the size of a box") &&
           shape_match(job, &node->shape[0], job->inputs[1]->shape[0], "the numbers of boxes and indices");
}
