#include "core/formats/onnx/convert.h"

const onnx_op onnx_index_ops[] = {{0}};
