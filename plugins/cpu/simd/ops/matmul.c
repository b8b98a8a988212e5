/* MatMul, with NumPy's rules for vectors and batches. */
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/gemm.h"
#include "cpu/simd/ops/matmul_compressed.h"
#include "cpu/simd/ops/ops.h"

/* Turns a vector into a matrix whose other axis, at `position`, has one element. */
static view as_matrix(view source, int position) {
    if (source.rank == 1) {
        source.rank = 2;
        source.shape[1 - position] = source.shape[0];
        source.strides[1 - position] = source.strides[0];
        source.shape[position] = 1;
    }
    return source;
}

static view with_batch(view matrix, const miai_node *node, int batch_axes) {
    int64_t shape[MIAI_MAX_RANK];
    memcpy(shape, node->shape, sizeof shape);
    shape[batch_axes] = (int64_t)matrix.shape[matrix.rank - 2];
    shape[batch_axes + 1] = (int64_t)matrix.shape[matrix.rank - 1];
    return view_broadcast(matrix, batch_axes + 2, shape);
}

/* The GEMM needs contiguous rows at rising addresses. Any other left operand is copied. */
static view readable_rows(builder *b, view left, frame_strides *strides) {
    frame cut = {ROW_MAJOR, left.rank - 2, left.rank - 1};
    size_t k_size = left.shape[left.rank - 1];
    if (k_size == 0) {
        *strides = (frame_strides){0, 0, 0};
    } else if (!view_fits(&left, &cut, strides) || (strides->column == 0 && k_size > 1) || strides->point < 0) {
        left = ensure_packed(b, left, ROW_MAJOR);
        view_fits(&left, &cut, strides);
    }
    return left;
}

/* A comparison that is cast to floats is mostly a one-hot encoding. */
static bool is_indicator(const miai_node *node) {
    while (node->op == MIAI_OP_RESHAPE) {
        node = node->inputs[0];
    }
    return node->op == MIAI_OP_CAST && node->inputs[0]->op == MIAI_OP_EQUAL;
}

void plan_matmul(builder *b, const miai_node *node) {
    if (plan_matmul_in_16_bits(b, node)) {
        return;
    }
    int row_axes = node->inputs[0]->rank > 1;
    int batch_axes = node->rank - row_axes - (node->inputs[1]->rank > 1);
    view left = with_batch(as_matrix(value_view(b, node->inputs[0]), 0), node, batch_axes);
    view matrix = as_matrix(value_view(b, node->inputs[1]), 1);
    int last = matrix.rank - 1;
    frame_strides strides;
    left = readable_rows(b, left, &strides);

    gemm_plan plan = {.groups = 1, .segment_stride = strides.sample, .row_stride = (size_t)strides.point};
    plan.segments = view_extent(&left, ROW_MAJOR, 0, batch_axes);
    plan.segment_rows = left.shape[batch_axes];
    plan.right = panels_of(b->kernels, matrix.shape[last - 1], matrix.shape[last]);
    plan.right_per_segment = view_extent(&matrix, ROW_MAJOR, 0, last - 1) > 1 && plan.right.k_size > 0;
    int64_t stride;
    if (!plan.right_per_segment && view_merge(&left, ROW_MAJOR, 0, batch_axes + 1, &stride) && stride > 0) {
        plan.segment_rows *= plan.segments;
        plan.segments = 1;
        plan.row_stride = (size_t)stride;
    }
    right_side right = {
        node->inputs[1], matrix, 0, {NULL, matrix.strides[last], matrix.strides[last - 1], 1, 0}, node->op};
    if (plan.right_per_segment) {
        right.source = with_batch(matrix, node, batch_axes);
        right.batch_axes = batch_axes;
    }
    plan.zeros = is_indicator(node->inputs[0]) ? ZEROS_MOST : ZEROS_FEW;
    plan.knobs = choose_gemm_knobs(b, node);
    step *made = gemm_step(b, node, "gemm", plan, left.at, &right);
    step_open(b, made, node, (frame){ROW_MAJOR, batch_axes, batch_axes + row_axes});
}
