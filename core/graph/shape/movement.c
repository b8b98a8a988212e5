/* Shape rules of the ops that move elements. */
#include "core/graph/shape/rules.h"

#include "core/base/limit.h"

#include <string.h>

static int64_t element_count(shape_job *job, int rank, const int64_t *shape) {
    int64_t product = 1;
    for (int axis = 0; axis < rank; axis++) {
        product = dim_multiply(job->dims, product, shape[axis]);
    }
    return product;
}

static bool check_size(shape_job *job, int64_t size) {
    return !dim_is_number(size) || (size >= 0 && size <= LIMIT_DIMENSION) ||
           shape_fail(job, "size %lld is not between 0 and the limit of %lld", (long long)size,
                      (long long)LIMIT_DIMENSION);
}

/* Resolves each 0, and finds the -1. */
static bool read_target(shape_job *job, const dim_list *target, int *open_axis) {
    const miai_node *x = job->inputs[0];
    job->node->rank = (int)target->count;
    for (int axis = 0; axis < job->node->rank; axis++) {
        int64_t size = target->items[axis];
        if (size == 0 && !job->attrs->allowzero) {
            if (axis >= x->rank) {
                return shape_fail(job, "the 0 at position %d has no axis of the input to copy", axis);
            }
            size = x->shape[axis];
        } else if (size == -1) {
            if (*open_axis >= 0) {
                return shape_fail(job, "only one size may be -1");
            }
            *open_axis = axis;
        } else if (!check_size(job, size)) {
            return false;
        }
        job->node->shape[axis] = size;
    }
    return true;
}

/* Axes that both sides share cancel first, so that the -1 is still defined when one of them is empty. */
static int64_t open_size(shape_job *job, int open_axis, bool *decidable) {
    const miai_node *x = job->inputs[0];
    int64_t have = 1;
    int64_t taken = 1;
    for (int axis = 0; axis < MIAI_MAX_RANK; axis++) {
        int64_t before = axis < x->rank ? x->shape[axis] : 1;
        int64_t after = axis < job->node->rank && axis != open_axis ? job->node->shape[axis] : 1;
        if (before != after || before == DIM_UNKNOWN) {
            have = dim_multiply(job->dims, have, before);
            taken = dim_multiply(job->dims, taken, after);
        }
    }
    *decidable = dim_is_number(have) && dim_is_number(taken);
    dim_table *dims = job->dims;
    int64_t labelled = dim_divide(dims, dim_as_labelled(dims, have), dim_as_labelled(dims, taken));
    return dim_or_labelled(dims, dim_divide(dims, have, taken), labelled);
}

bool shape_reshape(shape_job *job) {
    const miai_node *x = job->inputs[0];
    miai_node *node = job->node;
    dim_list target;
    int open_axis = -1;
    if (!shape_read_list(job, &job->attrs->shape, 1, &target) || !read_target(job, &target, &open_axis)) {
        return false;
    }
    if (!target.count_known) {
        node->rank = RANK_UNKNOWN;
        return true;
    }
    bool fits = true;
    if (open_axis >= 0) {
        bool decidable = false;
        node->shape[open_axis] = open_size(job, open_axis, &decidable);
        fits = node->shape[open_axis] != DIM_UNKNOWN || !(decidable || (target.all_numbers && node_is_sized(x)));
    } else {
        int64_t count = element_count(job, x->rank, x->shape);
        fits = dim_unify(&count, element_count(job, node->rank, node->shape));
    }
    return fits || shape_fail(job, "the elements do not fill %s", node_describe_with(job->dims, node).text);
}

bool shape_transpose(shape_job *job) {
    const miai_node *x = job->inputs[0];
    const miai_ints *given = &job->attrs->perm;
    if (given->count != 0 && given->count != (size_t)x->rank) {
        return shape_fail(job, "perm has %zu entries for rank %d", given->count, x->rank);
    }
    int64_t perm[MIAI_MAX_RANK];
    bool taken[MIAI_MAX_RANK] = {false};
    for (int axis = 0; axis < x->rank; axis++) {
        perm[axis] = given->count ? given->items[axis] : x->rank - 1 - axis;
        if (!shape_normalise_axis(job, &perm[axis], x->rank)) {
            return false;
        }
        if (taken[perm[axis]]) {
            return shape_fail(job, "perm lists axis %lld twice", (long long)perm[axis]);
        }
        taken[perm[axis]] = true;
        job->node->shape[axis] = x->shape[perm[axis]];
    }
    return shape_set_list(job, &job->attrs->perm, perm, (size_t)x->rank);
}

bool shape_expand(shape_job *job) {
    dim_list target;
    if (!shape_read_list(job, &job->attrs->shape, 1, &target)) {
        return false;
    }
    if (!target.count_known) {
        job->node->rank = RANK_UNKNOWN;
        return true;
    }
    for (size_t i = 0; i < target.count; i++) {
        if (!check_size(job, target.items[i])) {
            return false;
        }
    }
    return shape_broadcast(job, &job->node->rank, job->node->shape, (int)target.count, target.items);
}

typedef struct axis_cut {
    int64_t start;
    int64_t end;
    int64_t step;
} axis_cut;

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
    if (value < low) {
        return low;
    }
    return value > high ? high : value;
}

/* Clamps as ONNX says, and returns the length. The new cut selects the same elements if it is read again. */
static int64_t resolve_cut(axis_cut *cut, int64_t size) {
    if (!dim_is_number(size)) {
        return cut->start == 0 && cut->step == 1 && cut->end >= LIMIT_DIMENSION ? size : DIM_UNKNOWN;
    }
    int64_t step = clamp(cut->step, -LIMIT_DIMENSION, LIMIT_DIMENSION);
    int64_t last = step > 0 ? size : size - 1;
    int64_t start = clamp(cut->start + (cut->start < 0 ? size : 0), 0, last);
    int64_t end = clamp(cut->end + (cut->end < 0 ? size : 0), step > 0 ? 0 : -1, last);
    int64_t span = step > 0 ? end - start : start - end;
    int64_t length = span > 0 && size > 0 ? (span - 1) / (step > 0 ? step : -step) + 1 : 0;
    if (length <= 1) {
        *cut = (axis_cut){length ? start : 0, length ? start + 1 : 0, 1};
    } else {
        *cut = (axis_cut){start, end < 0 ? -size - 1 : end, step};
    }
    return length;
}

static bool store_cuts(shape_job *job, const axis_cut *cuts) {
    int64_t lists[4][MIAI_MAX_RANK];
    size_t rank = (size_t)job->node->rank;
    for (size_t axis = 0; axis < rank; axis++) {
        lists[0][axis] = cuts[axis].start;
        lists[1][axis] = cuts[axis].end;
        lists[2][axis] = (int64_t)axis;
        lists[3][axis] = cuts[axis].step;
    }
    miai_attrs *attrs = job->attrs;
    return shape_set_list(job, &attrs->starts, lists[0], rank) && shape_set_list(job, &attrs->ends, lists[1], rank) &&
           shape_set_list(job, &attrs->axes, lists[2], rank) && shape_set_list(job, &attrs->steps, lists[3], rank);
}

typedef struct slice_lists {
    dim_list starts;
    dim_list ends;
    dim_list axes;
    dim_list steps;
} slice_lists;

static bool read_cuts(shape_job *job, const slice_lists *given, axis_cut *cuts) {
    size_t count = given->starts.count;
    if (given->ends.count != count || (given->axes.count && given->axes.count != count) ||
        (given->steps.count && given->steps.count != count)) {
        return shape_fail(job, "starts, ends, axes and steps must have one length");
    }
    bool taken[MIAI_MAX_RANK] = {false};
    for (size_t i = 0; i < count; i++) {
        int64_t axis = given->axes.count ? given->axes.items[i] : (int64_t)i;
        if (!shape_normalise_axis(job, &axis, job->node->rank)) {
            return false;
        }
        if (taken[axis]) {
            return shape_fail(job, "axis %lld is listed twice", (long long)axis);
        }
        taken[axis] = true;
        axis_cut cut = {given->starts.items[i], given->ends.items[i], given->steps.count ? given->steps.items[i] : 1};
        if (cut.step == 0) {
            return shape_fail(job, "a step is 0");
        }
        if (dim_is_number(cut.start) && dim_is_number(cut.end) && dim_is_number(cut.step)) {
            cuts[axis] = cut;
        } else {
            int64_t *size = &job->node->shape[axis];
            *size = cut.start == 0 && cut.step == 1 ? dim_clip(job->dims, cut.end, *size) : DIM_UNKNOWN;
        }
    }
    return true;
}

bool shape_slice(shape_job *job) {
    miai_node *node = job->node;
    slice_lists given;
    if (!shape_read_list(job, &job->attrs->starts, 1, &given.starts) ||
        !shape_read_list(job, &job->attrs->ends, 2, &given.ends) ||
        !shape_read_list(job, &job->attrs->axes, 3, &given.axes) ||
        !shape_read_list(job, &job->attrs->steps, 4, &given.steps)) {
        return false;
    }
    bool axes_known =
        given.axes.all_numbers && given.starts.count_known && given.ends.count_known && given.steps.count_known;
    axis_cut cuts[MIAI_MAX_RANK];
    for (int axis = 0; axis < MIAI_MAX_RANK; axis++) {
        cuts[axis] = (axis_cut){0, LIMIT_DIMENSION, 1};
        node->shape[axis] = axes_known ? node->shape[axis] : DIM_UNKNOWN;
    }
    if (axes_known && !read_cuts(job, &given, cuts)) {
        return false;
    }
    for (int axis = 0; axis < node->rank; axis++) {
        node->shape[axis] = resolve_cut(&cuts[axis], node->shape[axis]);
    }
    return job->input_count > 1 || !node_is_sized(job->inputs[0]) || store_cuts(job, cuts);
}

static int64_t joined_size(dim_table *dims, int64_t left, int64_t right) {
    int64_t labelled = dim_add(dims, dim_as_labelled(dims, left), dim_as_labelled(dims, right));
    return dim_or_labelled(dims, dim_add(dims, left, right), labelled);
}

bool shape_concat(shape_job *job) {
    miai_node *node = job->node;
    if (!shape_normalise_axis(job, &job->attrs->axis, node->rank)) {
        return false;
    }
    for (size_t i = 1; i < job->input_count; i++) {
        if (!shape_need_rank(job, i, node->rank)) {
            return false;
        }
        for (int axis = 0; axis < node->rank; axis++) {
            int64_t size = job->inputs[i]->shape[axis];
            if (axis == job->attrs->axis) {
                node->shape[axis] = joined_size(job->dims, node->shape[axis], size);
            } else if (!shape_match(job, &node->shape[axis], size, "sizes off the joined axis")) {
                return false;
            }
        }
    }
    return true;
}

bool shape_gather(shape_job *job) {
    const miai_node *data = job->inputs[0];
    const miai_node *indices = job->inputs[1];
    if (!shape_normalise_axis(job, &job->attrs->axis, data->rank)) {
        return false;
    }
    int rank = data->rank - 1 + indices->rank;
    if (rank > MIAI_MAX_RANK) {
        return shape_fail(job, "the result's rank %d is past the limit of %d", rank, MIAI_MAX_RANK);
    }
    size_t axis = (size_t)job->attrs->axis;
    int64_t *shape = job->node->shape;
    memcpy(shape + axis, indices->shape, (size_t)indices->rank * sizeof *shape);
    memcpy(shape + axis + indices->rank, data->shape + axis + 1, ((size_t)data->rank - axis - 1) * sizeof *shape);
    job->node->rank = rank;
    return true;
}
