/* What an ONNX file says about itself. */
#ifndef MIAI_ONNXRUNTIME_METADATA_H
#define MIAI_ONNXRUNTIME_METADATA_H

#include "functions.h"

/* `json` is the text of miai_model_metadata_json. */
OrtStatus *metadata_new(const char *json, OrtModelMetadata **out);

#endif
