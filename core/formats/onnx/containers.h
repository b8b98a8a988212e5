/*
 * A model's inputs and outputs that are sequences or optionals. Each crosses the API as several tensors: NAME, then
 * NAME.shapes for a sequence (see sequence.h), then NAME.present for an optional.
 */
#ifndef MIAI_FORMATS_ONNX_CONTAINERS_H
#define MIAI_FORMATS_ONNX_CONTAINERS_H

#include "core/formats/onnx/values.h"

/* Adds the inputs. `tensor` is the input NAME, unless that is a sequence. */
onnx_value container_read_input(onnx_scope *scope, const char *name, value_type type, const miai_node *tensor);

/* Adds the results for a value of any kind. `type` is what the file declares. */
void container_add_results(onnx_scope *scope, const char *name, value_type type, onnx_value value);

#endif
