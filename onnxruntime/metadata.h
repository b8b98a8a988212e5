/* What an ONNX file says about itself. */
#ifndef MIAI_ONNXRUNTIME_METADATA_H
#define MIAI_ONNXRUNTIME_METADATA_H

#include "functions.h"

/* `json` is the text of miai_model_metadata_json. */
OrtStatus *metadata_new(const char *json, OrtModelMetadata **out);

/* What an axis of an input stands for, such as DATA_BATCH, or NULL. */
const char *metadata_denotation(const OrtModelMetadata *metadata, const char *input, int axis);

/* "sequence", "optional" or "optional sequence" for such an input or output, and else "". */
const char *metadata_container(const OrtModelMetadata *metadata, const char *name);

/* The outputs' names as the file lists them, if it repeats one, and else none. Fills `names` unless that is NULL, and
 * returns their number. */
size_t metadata_listed_outputs(const OrtModelMetadata *metadata, const char **names);

#endif
