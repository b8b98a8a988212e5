#ifndef MIAI_ONNXRUNTIME_RUN_H
#define MIAI_ONNXRUNTIME_RUN_H

#include "functions.h"

/* The arguments of ort_Run. */
typedef struct run_request {
    const OrtRunOptions *options;
    const char *const *input_names;
    const OrtValue *const *inputs;
    size_t input_count;
    const char *const *output_names;
    OrtValue **outputs;
    size_t output_count;
    bool keeps_outputs; /* new outputs stay where they were computed, until the program asks for their data */
} run_request;

/* For a request in which every value is a tensor of miai's own. */
OrtStatus *run_tensors(OrtSession *session, const run_request *request);

#endif
