#include "core/formats/onnx/convert.h"

const onnx_op onnx_pad_ops[] = {{0}};
