#include "core/formats/onnx/convert.h"

const onnx_op onnx_resize_ops[] = {{0}};
