#include "core/formats/onnx/convert.h"

const onnx_op onnx_attention_ops[] = {{0}};
