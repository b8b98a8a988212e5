/* ONNX's element types and tensors. */
#ifndef MIAI_FORMATS_ONNX_TENSOR_H
#define MIAI_FORMATS_ONNX_TENSOR_H

#include "core/base/log.h"
#include "core/formats/onnx/file.h"
#include "core/graph/graph.h"

/* False, after recording a failure, for a type that miai lacks. */
bool onnx_dtype(int64_t code, miai_dtype *dtype, miai_error *error);

const miai_node *onnx_constant(graph *g, onnx_file *file, const Pb__Tensor *tensor);

/* Reads a message as array_to_tensor does. */
miai_tensor *onnx_read_tensor(onnx_file *file, const Pb__Tensor *message, const tensor_request *request,
                              miai_error *error);

/* A .pb file that holds one tensor, read as array_to_tensor does. */
bool onnx_is_tensor_file(const blob *bytes);
miai_tensor *onnx_read_tensor_file(const blob *bytes, const tensor_request *request, miai_error *error);

/* Puts the caller's values, from `file->parts`, in place of the graph's initializers of those names. */
miai_status onnx_replace_initializers(onnx_file *file, const Pb__Graph *message, const logger *log, miai_error *error);

#endif
