#include "core/formats/onnx/convert.h"

const onnx_op onnx_loss_ops[] = {{0}};
