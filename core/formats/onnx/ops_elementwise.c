#include "core/formats/onnx/convert.h"

const onnx_op onnx_elementwise_ops[] = {{0}};
