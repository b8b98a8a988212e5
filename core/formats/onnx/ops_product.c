#include "core/formats/onnx/convert.h"

const onnx_op onnx_product_ops[] = {{0}};
