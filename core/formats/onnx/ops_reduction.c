#include "core/formats/onnx/convert.h"

const onnx_op onnx_reduction_ops[] = {{0}};
