#include "core/formats/onnx/convert.h"

const onnx_op onnx_shape_ops[] = {{0}};
