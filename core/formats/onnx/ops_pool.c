#include "core/formats/onnx/convert.h"

const onnx_op onnx_pool_ops[] = {{0}};
