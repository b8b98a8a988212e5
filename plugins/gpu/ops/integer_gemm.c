/* MatMulInteger and ConvInteger. They compute in integers, so `half` does not change them. */
#include "gpu/epilogue.h"
#include "gpu/ops/op.h"
#include "gpu/ops/operands.h"
#include "gpu/sources.h"

#define TILE 4

/* A batch of matrices. */
typedef struct stack {
    gpu_view view;
    size_t matrix, row, column; /* strides */
} stack;

typedef struct integer_gemm {
    size_t matrices, rows, columns, taps, channels;
    stack lhs, rhs, lhs_zero, rhs_zero, result;
} integer_gemm;

static void launch(gpu_builder *b, const miai_node *node, const integer_gemm *gemm) {
    bool is_conv = node->op == MIAI_OP_CONV_INTEGER;
    size_t down = divide_up(gemm->rows, TILE);
    size_t across = divide_up(gemm->columns, TILE);
    const struct {
        const char *name;
        size_t value;
    } sizes[] = {
        {"count", gemm->matrices * down * across},
        {"rows", gemm->rows},
        {"columns", gemm->columns},
        {"taps", gemm->taps},
        {"channels", gemm->channels},
        {"lhs_matrix", gemm->lhs.matrix},
        {"lhs_row", gemm->lhs.row},
        {"rhs_matrix", gemm->rhs.matrix},
        {"rhs_channel", gemm->rhs.row},
        {"rhs_column", gemm->rhs.column},
        {"lhs_zero_matrix", gemm->lhs_zero.matrix},
        {"lhs_zero_row", gemm->lhs_zero.row},
        {"rhs_zero_matrix", gemm->rhs_zero.matrix},
        {"rhs_zero_column", gemm->rhs_zero.column},
        {"result_matrix", gemm->result.matrix},
        {"result_row", gemm->result.row},
    };
    gpu_call call = gpu_call_begin(b, "integer_gemm");
    gpu_define(&call, "IS_CONV", is_conv);
    gpu_define(&call, "TILE", TILE);
    gpu_pass_input(&call, "lhs", gemm->lhs.view);
    gpu_pass_input(&call, "rhs", gemm->rhs.view);
    gpu_pass_input(&call, "lhs_zero", gemm->lhs_zero.view);
    gpu_pass_input(&call, "rhs_zero", gemm->rhs_zero.view);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        gpu_pass_uint(&call, sizes[i].name, (int64_t)sizes[i].value);
    }
    gpu_pass_divisor(&call, "tiles_down", (int64_t)down);
    gpu_pass_divisor(&call, "tiles_across", (int64_t)across);
    gpu_pass_divisor(&call, "last_size", node->rank ? node->shape[is_conv ? 1 : node->rank - 1] : 1);
    if (is_conv) {
        gpu_pass_windows(&call, node);
    }
    gpu_pass_epilogue(&call, is_conv ? gpu_nhwc : NULL);
    gpu_call_end(&call, gpu_source_integer_gemm, gpu_grid_1d(b, gemm->matrices * down * across));
}

/* An input that is one matrix or vector, or a stack of them. A size of 1 gets stride 0, so that it broadcasts. */
static stack matmul_stack(gpu_builder *b, const miai_node *node, size_t position, size_t count) {
    const miai_node *operand = node->inputs[position];
    size_t rows = operand->rank > 1 ? (size_t)operand->shape[operand->rank - 2] : 1;
    size_t columns = operand->rank > 0 ? (size_t)operand->shape[operand->rank - 1] : 1;
    gpu_view view = gpu_stacked(b, node, operand, count, false);
    if (position == 1 && operand->rank == 1) {
        return (stack){view, 0, 1, 0};
    }
    return (stack){view, gpu_matrices_of(operand) > 1 ? rows * columns : 0, rows > 1 ? columns : 0, columns > 1};
}

static void build_matmul_integer(gpu_builder *b, const miai_node *node) {
    const miai_node *lhs = node->inputs[0];
    const miai_node *rhs = node->inputs[1];
    integer_gemm gemm = {.taps = 1, .channels = (size_t)lhs->shape[lhs->rank - 1]};
    gemm.rows = lhs->rank > 1 ? (size_t)lhs->shape[lhs->rank - 2] : 1;
    gemm.columns = rhs->rank > 1 ? (size_t)rhs->shape[rhs->rank - 1] : 1;
    gemm.matrices = miai_node_count(node) / gemm.rows / gemm.columns;
    gemm.lhs = matmul_stack(b, node, 0, gemm.matrices);
    gemm.rhs = matmul_stack(b, node, 1, gemm.matrices);
    gemm.lhs_zero = matmul_stack(b, node, 2, gemm.matrices);
    gemm.rhs_zero = matmul_stack(b, node, 3, gemm.matrices);
    gemm.result = (stack){.matrix = gemm.rows * gemm.columns, .row = gemm.columns};
    launch(b, node, &gemm);
}

static void build_conv_integer(gpu_builder *b, const miai_node *node) {
    const miai_node *filters = node->inputs[1];
    integer_gemm gemm = {.matrices = (size_t)node->attrs->group, .channels = (size_t)filters->shape[1]};
    gemm.rows = miai_node_count(node) / (size_t)node->shape[1];
    gemm.columns = (size_t)node->shape[1] / gemm.matrices;
    gemm.taps = miai_shape_count(2, filters->shape + 2);
    size_t k_size = gemm.channels * gemm.taps;
    bool is_per_filter = miai_node_count(node->inputs[3]) > 1;
    gemm.lhs = (stack){gpu_dense(b, node->inputs[0], gpu_nhwc), gemm.channels, gemm.channels * gemm.matrices, 1};
    gemm.rhs = (stack){gpu_dense(b, filters, NULL), gemm.columns * k_size, gemm.taps, k_size};
    gemm.lhs_zero = (stack){.view = gpu_dense(b, node->inputs[2], NULL)};
    gemm.rhs_zero = (stack){gpu_dense(b, node->inputs[3], NULL), is_per_filter * gemm.columns, 0, is_per_filter};
    gemm.result = (stack){.matrix = gemm.columns, .row = (size_t)node->shape[1]};
    launch(b, node, &gemm);
}

const gpu_op gpu_matmul_integer_op = {.build = build_matmul_integer};
const gpu_op gpu_conv_integer_op = {.build = build_conv_integer};
