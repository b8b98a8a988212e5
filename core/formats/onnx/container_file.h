/* A .pb file that holds one of ONNX's sequences or optionals, read as the tensors of containers.h. */
#ifndef MIAI_FORMATS_ONNX_CONTAINER_FILE_H
#define MIAI_FORMATS_ONNX_CONTAINER_FILE_H

#include "core/base/blob.h"
#include "core/formats/tensors/array.h"

/* A file does not say which of the two it holds, but the name of a part does: "elements" and "shapes" of a sequence;
 * "present", "value", "value.elements" and "value.shapes" of an optional. */
bool onnx_is_container_part(const char *part);
miai_tensor *onnx_read_container_file(const blob *bytes, const char *part, const tensor_request *request,
                                      miai_error *error);

#endif
