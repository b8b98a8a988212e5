/* MatMul, Gemm and their integer forms. */
#include "core/formats/onnx/ops_matmul.h"

#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/sizes.h"

#include <math.h>

/* Up to this K, a dot product of numbers from -255 to 255 stays below 2^24, so f32 sums it exactly in any order. */
#define LARGEST_EXACT_K 256
#define LARGEST_INTEGER_K 65536

/* Multiplies f32 matrices that hold whole numbers from -255 to 255, and gives the result in an integer type. */
static const miai_node *matmul_of_bytes(graph *g, const miai_node *left, const miai_node *right, miai_dtype dtype) {
    if (!left || !right) {
        return NULL;
    }
    if (left->rank < 1 || right->rank < 1) {
        return graph_fail(g, MIAI_ERROR_MODEL, "an integer MatMul needs operands of a fixed rank of 1 or more");
    }
    int right_axis = right->rank > 1 ? right->rank - 2 : 0;
    int64_t depth = left->shape[left->rank - 1];
    if (!dim_unify(&depth, right->shape[right_axis])) {
        return graph_fail(g, MIAI_ERROR_MODEL, "the inner sizes differ");
    }
    if (!dim_is_number(depth) || depth > LARGEST_INTEGER_K) {
        return graph_fail(g, MIAI_ERROR_MODEL, "an integer MatMul needs a fixed inner size of up to %d",
                          LARGEST_INTEGER_K);
    }
    g->has_integer_matmuls = true;
    const miai_node *sum = NULL;
    for (int64_t start = 0; start == 0 || start < depth; start += LARGEST_EXACT_K) {
        /* The last slice has no upper bound, so that MatMul notices if the other, symbolic K turns out larger. */
        int64_t end = start + LARGEST_EXACT_K < depth ? start + LARGEST_EXACT_K : INT64_MAX;
        const miai_node *columns = build_slice(g, left, -1, start, end, 1);
        const miai_node *rows = build_slice(g, right, right_axis, start, end, 1);
        const miai_node *part = build_cast(g, build_binary(g, MIAI_OP_MATMUL, columns, rows), MIAI_I32);
        sum = sum ? plus(g, sum, as_type(g, part, dtype)) : as_type(g, part, dtype);
    }
    return sum;
}

static const miai_node *byte_as_single(graph *g, const miai_node *x, size_t place) {
    const miai_node *shifted = build_with_scalar(g, MIAI_OP_SHIFT_RIGHT, x, 8 * (double)place);
    return build_cast(g, build_cast(g, shifted, MIAI_U8), MIAI_F32);
}

/* Long multiplication, byte by byte. Bytes past the type's width are dropped, so signs need no special care. */
static const miai_node *integer_matmul(graph *g, const miai_node *left, const miai_node *right) {
    size_t width = miai_dtype_size(left->dtype);
    const miai_node *right_bytes[sizeof(uint64_t)];
    for (size_t k = 0; k < width; k++) {
        right_bytes[k] = byte_as_single(g, right, k);
    }
    const miai_node *sum = NULL;
    for (size_t i = 0; i < width; i++) {
        const miai_node *left_byte = byte_as_single(g, left, i);
        for (size_t k = 0; i + k < width; k++) {
            const miai_node *part = matmul_of_bytes(g, left_byte, right_bytes[k], left->dtype);
            sum = sum ? plus(g, sum, build_with_scalar(g, MIAI_OP_SHIFT_LEFT, part, 8 * (double)(i + k))) : part;
        }
    }
    return sum;
}

const miai_node *matmul_of_any_type(graph *g, const miai_node *left, const miai_node *right) {
    bool of_integers = left && right && miai_dtype_is_integer(left->dtype) && left->dtype == right->dtype;
    return of_integers ? integer_matmul(g, left, right) : build_binary(g, MIAI_OP_MATMUL, left, right);
}

static void convert_matmul(onnx_call *call) {
    call->outputs[0] = matmul_of_any_type(call->g, call->inputs[0], call->inputs[1]);
}

static const miai_node *minus_zero_point(onnx_call *call, size_t position) {
    graph *g = call->g;
    const miai_node *x = call->inputs[position];
    const miai_node *zero = onnx_input(call, position + 2);
    if ((x->dtype != MIAI_I8 && x->dtype != MIAI_U8) || (zero && zero->dtype != x->dtype)) {
        return onnx_refuse(call, "an operand and its zero point must both be i8, or both u8");
    }
    if (zero && position == 0 && zero->rank == 1 && x->rank > 1) {
        zero = insert_axes(g, zero, 1, 1); /* one for each row */
    }
    x = build_cast(g, x, MIAI_F32);
    return zero ? minus(g, x, build_cast(g, fitting(call, zero, x, "zero point"), MIAI_F32)) : x;
}

static void convert_matmul_integer(onnx_call *call) {
    const miai_node *left = minus_zero_point(call, 0);
    call->outputs[0] = matmul_of_bytes(call->g, left, minus_zero_point(call, 1), MIAI_I32);
}

static const miai_node *gemm_operand(onnx_call *call, size_t position, const char *transposes) {
    const miai_node *x = widened(call->g, call->inputs[position]);
    if (!onnx_flag(call, transposes, false) || !x || x->rank < 2) {
        return x;
    }
    int64_t perm[MIAI_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        perm[axis] = axis < x->rank - 2 ? axis : 2 * x->rank - 3 - axis;
    }
    return build_transpose(call->g, x, (miai_ints){(size_t)x->rank, perm});
}

static const miai_node *gemm_term(onnx_call *call, const miai_node *x, double factor) {
    if (!x || factor == 1 || miai_dtype_is_float(x->dtype)) {
        return scaled_by(call->g, x, factor);
    }
    if (factor != floor(factor) || fabs(factor) > INT32_MAX) {
        return onnx_refuse(call, "with integers, alpha and beta must be whole numbers of up to 32 bits");
    }
    return times(call->g, x, build_scalar_bits(call->g, x->dtype, (uint64_t)(int64_t)factor));
}

static void convert_gemm(onnx_call *call) {
    graph *g = call->g;
    if (call->inputs[1]->rank != 2 || (call->opset < 29 && call->inputs[0]->rank != 2)) {
        onnx_refuse(call, "its operands must be matrices");
    }
    const miai_node *left = gemm_operand(call, 0, "transA");
    const miai_node *y = matmul_of_any_type(g, left, gemm_operand(call, 1, "transB"));
    y = gemm_term(call, y, onnx_real(call, "alpha", 1));
    const miai_node *addend = onnx_input(call, 2);
    double beta = onnx_real(call, "beta", 1);
    if (addend && beta != 0) {
        y = plus(g, y, gemm_term(call, widened(g, fitting(call, addend, y, "bias")), beta));
    }
    call->outputs[0] = as_type(g, y, call->inputs[0]->dtype);
}

const onnx_op onnx_matmul_ops[] = {
    {"MatMul", 1, 2, 2, convert_matmul, 0, true},
    {"MatMulInteger", 10, 2, 4, convert_matmul_integer, 0, false},
    {"Gemm", 7, 2, 3, convert_gemm, 0, false},
    {0},
};
