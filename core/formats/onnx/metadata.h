/* What an ONNX file says about its model, as metadata.onnx. */
#ifndef MIAI_FORMATS_ONNX_METADATA_H
#define MIAI_FORMATS_ONNX_METADATA_H

#include "core/base/json.h"
#include "core/formats/onnx/reader.h"

/* Call this once the graph has been read. NULL when out of memory. */
cJSON *onnx_metadata(onnx_reader *reader, const Pb__Model *model, miai_error *error);

/* Some exporters give every open size a label such as "?", and do not mean that they are equal. */
bool onnx_label_is_placeholder(const char *label);

/* INPUT.AXIS, which names a dimension that has no label or only a placeholder. NULL fails the reader. */
const char *onnx_name_of_axis(onnx_reader *reader, const char *input, size_t axis);

#endif
