/* Errors as ONNX Runtime returns them: NULL for success, or an object that the caller releases. */
#ifndef MIAI_ONNXRUNTIME_STATUS_H
#define MIAI_ONNXRUNTIME_STATUS_H

#include "functions.h"

#include <miai/types.h>

/* None of these returns NULL. */
OrtStatus *status_new(OrtErrorCode code, const char *format, ...) MIAI_PRINTF(2, 3);
OrtStatus *status_no_memory(void);
OrtStatus *status_from_error(const miai_error *error);

/* NULL if `made` is an object, and otherwise a lack of memory. */
OrtStatus *status_if_null(const void *made);

#endif
