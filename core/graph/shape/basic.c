/* Shape rules of elementwise ops, reductions and planning ops. */
#include "core/graph/shape/rules.h"

#include "core/base/limit.h"

#include <math.h>

bool shape_elementwise(shape_job *job) {
    for (size_t i = 1; i < job->input_count; i++) {
        if (!shape_broadcast(job, &job->node->rank, job->node->shape, job->inputs[i]->rank, job->inputs[i]->shape)) {
            return false;
        }
    }
    return true;
}

/* For axes that come from an input whose value is not known yet. */
static bool reduce_unknown_axes(shape_job *job) {
    for (int axis = 0; axis < job->node->rank; axis++) {
        job->node->shape[axis] = DIM_UNKNOWN;
    }
    job->node->rank = job->attrs->keepdims ? job->node->rank : RANK_UNKNOWN;
    return true;
}

bool shape_reduce(shape_job *job) {
    const miai_node *x = job->inputs[0];
    dim_list axes;
    if (!shape_read_list(job, &job->attrs->axes, 1, &axes)) {
        return false;
    }
    if (!axes.all_numbers) {
        return reduce_unknown_axes(job);
    }
    bool reduced[MIAI_MAX_RANK] = {false};
    for (size_t i = 0; i < axes.count; i++) {
        if (!shape_normalise_axis(job, &axes.items[i], x->rank)) {
            return false;
        }
        if (reduced[axes.items[i]]) {
            return shape_fail(job, "axis %lld is listed twice", (long long)axes.items[i]);
        }
        reduced[axes.items[i]] = true;
    }
    size_t count = 0;
    job->node->rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        bool goes = reduced[axis] || axes.count == 0;
        if (goes) {
            axes.items[count++] = axis;
        }
        if (!goes || job->attrs->keepdims) {
            job->node->shape[job->node->rank++] = goes ? 1 : x->shape[axis];
        }
    }
    return job->input_count > 1 || shape_set_list(job, &job->attrs->axes, axes.items, count);
}

bool shape_of_shape(shape_job *job) {
    job->node->shape[0] = job->inputs[0]->rank;
    job->node->rank = 1;
    return true;
}

static int64_t common_size(int64_t yes, int64_t no) {
    return yes == no ? yes : DIM_UNKNOWN;
}

bool shape_if(shape_job *job) {
    const miai_node *yes = job->inputs[1];
    const miai_node *no = job->inputs[2];
    job->node->rank = yes->rank == no->rank ? yes->rank : RANK_UNKNOWN;
    for (int axis = 0; axis < job->node->rank; axis++) {
        int64_t labelled =
            common_size(dim_as_labelled(job->dims, yes->shape[axis]), dim_as_labelled(job->dims, no->shape[axis]));
        job->node->shape[axis] = dim_or_labelled(job->dims, common_size(yes->shape[axis], no->shape[axis]), labelled);
    }
    return true;
}

/* The length of a constant Range. LIMIT_DIMENSION + 1 stands for anything larger. */
static int64_t range_length(const miai_node *const *bounds) {
    miai_dtype dtype = bounds[0]->dtype;
    if (miai_dtype_is_float(dtype)) {
        double span = element_get(bounds[1]->data, dtype, 0) - element_get(bounds[0]->data, dtype, 0);
        double length = ceil(span / element_get(bounds[2]->data, dtype, 0));
        return length > 0 ? (int64_t)fmin(length, (double)LIMIT_DIMENSION + 1) : 0;
    }
    uint64_t start = element_get_bits(bounds[0]->data, dtype, 0);
    uint64_t limit = element_get_bits(bounds[1]->data, dtype, 0);
    uint64_t delta = element_get_bits(bounds[2]->data, dtype, 0);
    bool rising = (int64_t)delta > 0;
    uint64_t stride = rising ? delta : 0 - delta;
    if (stride == 0 || (rising ? (int64_t)limit <= (int64_t)start : (int64_t)limit >= (int64_t)start)) {
        return 0;
    }
    uint64_t last = ((rising ? limit - start : start - limit) - 1) / stride;
    return (last < (uint64_t)LIMIT_DIMENSION ? (int64_t)last : LIMIT_DIMENSION) + 1;
}

bool shape_range(shape_job *job) {
    int64_t bounds[3][KNOWN_MAX];
    bool constant = true;
    bool known = true;
    for (size_t i = 0; i < 3; i++) {
        size_t count = 0;
        if (!shape_need_rank(job, i, 0)) {
            return false;
        }
        constant = constant && job->inputs[i]->data;
        known = known && node_known_values(job->inputs[i], bounds[i], &count);
    }
    const miai_node *delta = job->inputs[2];
    if (delta->data && element_get(delta->data, delta->dtype, 0) == 0) {
        return shape_fail(job, "the step is 0");
    }
    job->node->rank = 1;
    job->node->shape[0] = constant ? range_length(job->inputs) : DIM_UNKNOWN;
    if (!constant && known && bounds[0][0] == 0 && bounds[2][0] == 1) {
        job->node->shape[0] = dim_is_number(bounds[1][0]) && bounds[1][0] < 0 ? 0 : bounds[1][0];
    }
    return true;
}
