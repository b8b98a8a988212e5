#include "core/formats/onnx/convert.h"

const onnx_op onnx_conv_ops[] = {{0}};
