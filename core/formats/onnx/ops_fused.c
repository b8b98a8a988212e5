/* The ops of com.microsoft that stand for a few ops of the default domain, which planning fuses again. */
#include "core/formats/onnx/formula.h"

static void convert_gelu(onnx_call *call) {
    onnx_convert_as(call, "Gelu", 20, call->inputs, 1);
}

const onnx_op onnx_fused_ops[] = {
    {"Gelu", 1, 1, 1, convert_gelu, 0, true},
    {0},
};
