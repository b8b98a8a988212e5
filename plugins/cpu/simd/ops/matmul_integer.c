/* MatMulInteger, with NumPy's rules for vectors and batches. */
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/integer_gemm.h"
#include "cpu/simd/ops/ops.h"

/* Broadcasts a view to the batch axes of the result, followed by these two sizes. */
static view stacked(view source, const miai_node *node, int batch_axes, size_t rows, size_t columns) {
    int64_t shape[MIAI_MAX_RANK];
    memcpy(shape, node->shape, sizeof shape);
    shape[batch_axes] = (int64_t)rows;
    shape[batch_axes + 1] = (int64_t)columns;
    return view_broadcast(source, batch_axes + 2, shape);
}

static view with_contiguous_rows(builder *b, const miai_node *operand) {
    view source = value_view(b, operand);
    int last = source.rank - 1;
    return source.shape[last] > 1 && source.strides[last] != 1 ? ensure_packed(b, source, ROW_MAJOR) : source;
}

/* A vector is one column. */
static int8_matrices right_matrices(builder *b, const miai_node *operand) {
    view stack = value_view(b, operand);
    int k_axis = stack.rank > 1 ? stack.rank - 2 : 0;
    int8_columns columns = {.count = stack.rank > 1 ? stack.shape[k_axis + 1] : 1, .runs = 1, .taps = 1};
    columns.channels = stack.shape[k_axis];
    columns.channel_stride = stack.strides[k_axis];
    columns.column_stride = stack.strides[stack.rank - 1];
    return (int8_matrices){operand, stack, k_axis, columns};
}

void plan_matmul_integer(builder *b, const miai_node *node) {
    const miai_node *left = node->inputs[0];
    int row_axes = left->rank > 1;
    int batch_axes = node->rank - row_axes - (node->inputs[1]->rank > 1);
    int8_matrices right = right_matrices(b, node->inputs[1]);
    integer_gemm plan = {miai_shape_count(batch_axes, node->shape), .samples = 1, .lines = 1, .packer = &matrix_rows};
    plan.width = row_axes ? (size_t)left->shape[left->rank - 2] : 1;
    plan.left = stacked(with_contiguous_rows(b, left), node, batch_axes, plan.width, right.columns.channels);
    plan.left_zero = stacked(value_view(b, node->inputs[2]), node, batch_axes, plan.width, 1);
    plan.right_zero = stacked(value_view(b, node->inputs[3]), node, batch_axes, 1, right.columns.count);
    view numbered = right.stack;
    numbered.rank = right.batch_axes;
    plan.right_of = view_broadcast(view_packed(numbered, ROW_MAJOR), batch_axes, node->shape);
    int64_t row_stride;
    if (view_count(&numbered) == 1 && view_merge(&plan.left, ROW_MAJOR, 0, batch_axes + 1, &row_stride)) {
        plan.width *= plan.matrices;
        plan.matrices = 1;
        plan.left.strides[batch_axes] = row_stride;
    }
    step *made = integer_gemm_step(b, node, "gemm_i8", plan, &right);
    step_open(b, made, node, (frame){ROW_MAJOR, batch_axes, batch_axes + row_axes});
}
