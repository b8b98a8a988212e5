#include "gpu/ops/segmented_reduce.h"

#include "gpu/epilogue.h"
#include "gpu/ops/operands.h"
#include "gpu/sources.h"

#define MAX_WORK_GROUP_BITS 8      /* all four are base-2 logarithms */
#define MAX_INTERLEAVE_BITS 4      /* 16 floats fill two memory transactions, and leave 16 threads a segment */
#define PARTIAL_SUM_BITS 4         /* the least sub-group of a reproducible sum */
#define ELEMENTS_PER_THREAD_BITS 2 /* a sub-group grows only once each thread has about 4 elements */

static bool is_among(unsigned axes, int axis) {
    return axes >> axis & 1U;
}

/*
 * Whether the tensor can be reduced in this axis order without a copy. Axis 0 is assumed to be the batch. It must stay
 * outermost and its size is ignored, so that neither results nor kernel source depend on the batch size.
 */
static bool is_usable(const miai_node *x, const int *order, unsigned axes, bool row_major) {
    int latest = -1; /* the last reduced axis so far */
    bool ended = false;
    for (int place = 0; place < x->rank; place++) {
        int axis = order[place];
        if (axis > 0 && x->shape[axis] == 1) {
            continue;
        }
        if (!is_among(axes, axis)) {
            ended = latest >= 0;
        } else if (ended || (row_major && axis < latest)) {
            return false;
        } else {
            latest = axis;
        }
    }
    return x->rank == 0 || order[0] == 0;
}

static void put_reduced_axes_last(int rank, unsigned axes, int *order) {
    int place = 0;
    for (int along = 0; along < 2; along++) {
        for (int axis = 0; axis < rank; axis++) {
            if (is_among(axes, axis) == along) {
                order[place++] = axis;
            }
        }
    }
}

gpu_segments gpu_segments_of(gpu_builder *b, const miai_node *x, unsigned axes, bool row_major) {
    gpu_segments segments = {.outer = 1, .length = 1, .inner = 1};
    gpu_order_of(b, x, segments.order);
    if (!is_usable(x, segments.order, axes, row_major)) {
        put_reduced_axes_last(x->rank, axes, segments.order);
    }
    segments.view = gpu_dense(b, x, segments.order);
    for (int place = 0; place < x->rank; place++) {
        int axis = segments.order[place];
        size_t *kept = segments.length == 1 ? &segments.outer : &segments.inner;
        *(is_among(axes, axis) ? &segments.length : kept) *= (size_t)x->shape[axis];
    }
    return segments;
}

/* Returns floor(log2(count)), but at most `most`. */
static unsigned capped_log2(size_t count, unsigned most) {
    unsigned bits = 0;
    while (bits < most && count >> (bits + 1) > 0) {
        bits++;
    }
    return bits;
}

gpu_grid gpu_pass_segments(gpu_call *call, const gpu_segments *segments) {
    const gpu_limits *limits = &call->builder->device->limits;
    size_t count = segments->outer * segments->inner;
    unsigned work_group_bits = capped_log2(call->builder->max_group_size, MAX_WORK_GROUP_BITS);
    unsigned interleave_bits =
        capped_log2(segments->inner, work_group_bits < MAX_INTERLEAVE_BITS ? work_group_bits : MAX_INTERLEAVE_BITS);
    unsigned sub_group_bits =
        capped_log2(segments->length >> ELEMENTS_PER_THREAD_BITS, work_group_bits - interleave_bits);
    bool is_too_small = call->builder->device->host->reproducible && sub_group_bits < PARTIAL_SUM_BITS;
    bool has_sub_groups = !limits->is_cpu && !segments->is_serial && !is_too_small;
    gpu_define(call, "SUB_GROUPS", has_sub_groups);
    text_add(&call->definitions, "%s%s", gpu_source_sums, gpu_source_segmented_reduce);
    gpu_pass_input(call, "x", segments->view);
    gpu_pass_uint(call, "segments", (int64_t)count);
    gpu_pass_uint(call, "length", (int64_t)segments->length);
    gpu_pass_divisor(call, "inner", (int64_t)segments->inner);
    if (!has_sub_groups) {
        return gpu_grid_1d(call->builder, count);
    }
    gpu_pass_uint(call, "interleave_bits", interleave_bits);
    gpu_pass_uint(call, "sub_group_bits", sub_group_bits);
    return (gpu_grid){
        {divide_up(count, (size_t)1 << (work_group_bits - sub_group_bits)), 1, 1}, (size_t)1 << work_group_bits, 1};
}

void gpu_pass_flat_epilogue(gpu_call *call, const miai_node *result, const int order[MIAI_MAX_RANK]) {
    gpu_pass_divisor(call, "columns", result->rank ? result->shape[order[result->rank - 1]] : 1);
    gpu_pass_epilogue(call, order);
}
