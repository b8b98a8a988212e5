/* MatMul and Gemm, of floats and of integers, and Det. */
#include "core/formats/onnx/ops_matmul.h"

#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/sizes.h"

#include <math.h>

/* Up to this K, a dot product of bytes fits u32. Only 64-bit types see the difference if it wraps. */
#define LARGEST_WIDE_K 65536

static const miai_node *byte_at(graph *g, const miai_node *x, size_t place) {
    return build_cast(g, build_with_scalar(g, MIAI_OP_SHIFT_RIGHT, x, 8 * (double)place), MIAI_U8);
}

/* Long multiplication, byte by byte. Bytes past the type's width are dropped, so signs need no special care. */
static const miai_node *integer_matmul(onnx_call *call, const miai_node *left, const miai_node *right) {
    graph *g = call->g;
    size_t width = miai_dtype_size(left->dtype);
    if (width > sizeof(uint32_t)) {
        const miai_node *k_size = build_gather(g, shape_of(g, left), size_number(g, -1), 0);
        onnx_require(call, build_with_scalar(g, MIAI_OP_LESS_OR_EQUAL, k_size, LARGEST_WIDE_K),
                     "with 64-bit integers, the inner size is limited to 65536");
    }
    const miai_node *right_bytes[sizeof(uint64_t)];
    for (size_t k = 0; k < width; k++) {
        right_bytes[k] = byte_at(g, right, k);
    }
    const miai_node *zero = build_scalar(g, MIAI_U8, 0);
    const miai_node *sum = NULL;
    for (size_t i = 0; i < width; i++) {
        const miai_node *left_byte = byte_at(g, left, i);
        for (size_t k = 0; i + k < width; k++) {
            const miai_node *part =
                graph_add(g, MIAI_OP_MATMUL_INTEGER, NODES(left_byte, right_bytes[k], zero, zero), NULL);
            part = as_type(g, build_cast(g, part, MIAI_U32), left->dtype);
            sum = sum ? plus(g, sum, build_with_scalar(g, MIAI_OP_SHIFT_LEFT, part, 8 * (double)(i + k))) : part;
        }
    }
    return sum;
}

const miai_node *matmul_of_any_type(onnx_call *call, const miai_node *left, const miai_node *right) {
    bool of_integers = left && right && miai_dtype_is_integer(left->dtype) && left->dtype == right->dtype;
    return of_integers ? integer_matmul(call, left, right) : build_binary(call->g, MIAI_OP_MATMUL, left, right);
}

static void convert_matmul(onnx_call *call) {
    call->outputs[0] = matmul_of_any_type(call, call->inputs[0], call->inputs[1]);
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
    const miai_node *y = matmul_of_any_type(call, left, gemm_operand(call, 1, "transB"));
    y = gemm_term(call, y, onnx_real(call, "alpha", 1));
    const miai_node *addend = onnx_input(call, 2);
    double beta = onnx_real(call, "beta", 1);
    if (addend && beta != 0) {
        y = plus(g, y, gemm_term(call, widened(g, fitting(call, addend, y, "bias")), beta));
    }
    call->outputs[0] = as_type(g, y, call->inputs[0]->dtype);
}

static void convert_det(onnx_call *call) {
    call->outputs[0] = build_unary(call->g, MIAI_OP_DET, call->inputs[0]);
}

const onnx_op onnx_matmul_ops[] = {
    {"Det", 11, 1, 1, convert_det, 0, true},
    {"MatMul", 1, 2, 2, convert_matmul, 0, true},
    {"Gemm", 7, 2, 3, convert_gemm, 0, false},
    {0},
};
