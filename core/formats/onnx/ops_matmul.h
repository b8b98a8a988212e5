/* Matrix multiplication, for the converters of MatMul, Gemm and Einsum. */
#ifndef MIAI_FORMATS_ONNX_OPS_MATMUL_H
#define MIAI_FORMATS_ONNX_OPS_MATMUL_H

#include "core/formats/onnx/convert.h"

/* Builds a MatMul of floats, or of integers, whose sums wrap. miai's own op takes only floats. */
const miai_node *matmul_of_any_type(onnx_call *call, const miai_node *left, const miai_node *right);

#endif
