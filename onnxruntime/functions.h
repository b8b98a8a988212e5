/* Declares ort_NAME for each slot NAME that a file of this folder implements. */
#ifndef MIAI_ONNXRUNTIME_FUNCTIONS_H
#define MIAI_ONNXRUNTIME_FUNCTIONS_H

#include "abi.h"

#define DONE(result, name, parameters) result ort_##name parameters;
#define IGNORED(name, parameters)
#define MISSING(name)
#define MISSING_VALUE(result, name)
#define MISSING_VOID(name)
#include "slots.h"

#endif
