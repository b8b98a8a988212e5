#include "core/formats/onnx/convert.h"

const onnx_op onnx_norm_ops[] = {{0}};
