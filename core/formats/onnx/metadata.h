/* What an ONNX file says about its model, as metadata.onnx. */
#ifndef MIAI_FORMATS_ONNX_METADATA_H
#define MIAI_FORMATS_ONNX_METADATA_H

#include "core/base/json.h"
#include "core/formats/onnx/reader.h"

/* Call this once the graph has been read. NULL when out of memory. */
cJSON *onnx_metadata(onnx_reader *reader, const Pb__Model *model, miai_error *error);

#endif
