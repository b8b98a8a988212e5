/* Options for sessions and for runs. Those that only steer ONNX Runtime's own machinery are IGNORED in slots.h. */
#ifndef MIAI_ONNXRUNTIME_OPTIONS_H
#define MIAI_ONNXRUNTIME_OPTIONS_H

#include "log.h"
#include "pairs.h"
#include "value.h"

struct OrtSessionOptions {
    int threads;           /* 0 for the default */
    bool shares_threads;   /* use the environment's pool */
    bool wants_profile;    /* the program asked for a file that miai does not write */
    bool wants_model_file; /* likewise */
    logger log;            /* a NULL function or id, and a negative level, stand for the environment's */
    OrtKeyValuePairs entries;
    OrtKeyValuePairs providers;    /* the keys are the requested providers but the CPU */
    OrtKeyValuePairs fixed_dims;   /* sizes in decimal, by the dimension's label */
    OrtKeyValuePairs denoted_dims; /* likewise, by its denotation */
    value_list files;              /* the bytes of external data files, which the program owns */
    value_list initializers;       /* replacements for the model's own */
};

struct OrtRunOptions {
    atomic_bool is_terminated;
    int log_level;
    int log_verbosity;
    char *tag;
    OrtKeyValuePairs entries;
};

/* `options`, or the defaults for NULL. */
const OrtSessionOptions *options_or_defaults(const OrtSessionOptions *options);

#endif
