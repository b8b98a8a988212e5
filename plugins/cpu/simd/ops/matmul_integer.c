/* MatMulInteger, with NumPy's rules for vectors and batches. */
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/integer_gemm.h"
#include "cpu/simd/ops/ops.h"

static const uint8_t *read_matrix_row(const job *run, size_t matrix, size_t row, uint8_t *spare) {
    const integer_gemm *plan = run->plan;
    int last = plan->left.rank - 1;
    const uint8_t *first =
        (const uint8_t *)run->inputs[INPUT_LEFT] + view_offset(&plan->left, last, matrix * plan->rows + row);
    if (plan->left.strides[last] == 1) {
        return first;
    }
    copy_line((const char *)first, plan->left.strides[last], (char *)spare, 1, plan->k_size, 1);
    return spare;
}

/* Broadcasts a view to the batch axes of the result, followed by these two sizes. */
static view stacked(view source, const miai_node *node, int batch_axes, size_t rows, size_t columns) {
    int64_t shape[MIAI_MAX_RANK];
    memcpy(shape, node->shape, sizeof shape);
    shape[batch_axes] = (int64_t)rows;
    shape[batch_axes + 1] = (int64_t)columns;
    return view_broadcast(source, batch_axes + 2, shape);
}

/* A vector is one column. */
static int8_matrices right_matrices(builder *b, const miai_node *operand) {
    view stack = value_view(b, operand);
    int k_axis = stack.rank > 1 ? stack.rank - 2 : 0;
    return (int8_matrices){.node = operand,
                           .stack = stack,
                           .batch_axes = k_axis,
                           .k_size = stack.shape[k_axis],
                           .columns = stack.rank > 1 ? stack.shape[k_axis + 1] : 1,
                           .taps = 1,
                           .k_stride = stack.strides[k_axis],
                           .column_stride = stack.strides[stack.rank - 1]};
}

void plan_matmul_integer(builder *b, const miai_node *node) {
    const miai_node *left = node->inputs[0];
    int batch_axes = node->rank - (left->rank > 1) - (node->inputs[1]->rank > 1);
    int8_matrices right = right_matrices(b, node->inputs[1]);
    integer_gemm plan = {.matrices = miai_shape_count(batch_axes, node->shape), .read_row = read_matrix_row};
    plan.rows = left->rank > 1 ? (size_t)left->shape[left->rank - 2] : 1;
    plan.left = stacked(value_view(b, left), node, batch_axes, plan.rows, right.k_size);
    plan.left_zero = stacked(value_view(b, node->inputs[2]), node, batch_axes, plan.rows, 1);
    plan.right_zero = stacked(value_view(b, node->inputs[3]), node, batch_axes, 1, right.columns);
    view numbered = right.stack;
    numbered.rank = right.batch_axes;
    plan.right_of = view_broadcast(view_packed(numbered, ROW_MAJOR), batch_axes, node->shape);
    if (view_count(&numbered) == 1) {
        plan.rows *= plan.matrices;
        plan.matrices = 1;
    }
    plan.result_row_stride = right.columns;
    plan.result_matrix_stride = plan.rows * right.columns;
    integer_gemm_emit(b, node, "gemm_i8", plan, &right, ROW_MAJOR);
}
