/* Element types, and the type and shape of a tensor. */
#ifndef MIAI_ONNXRUNTIME_TYPE_INFO_H
#define MIAI_ONNXRUNTIME_TYPE_INFO_H

#include "functions.h"

#include <miai/miai.h>

ONNXTensorElementDataType element_type_of(miai_dtype dtype);

/* False for a type that miai does not have. */
bool dtype_of(ONNXTensorElementDataType type, miai_dtype *dtype);

/* These describe an input or output of a model, and a tensor that exists. */
OrtStatus *type_info_of_port(const miai_tensor_info *port, bool is_sequence, bool is_optional, OrtTypeInfo **out);
OrtStatus *type_info_of_tensor(const miai_tensor *tensor, OrtTypeInfo **out);

#endif
