#include "core/formats/onnx/convert.h"

const onnx_op onnx_activation_ops[] = {{0}};
