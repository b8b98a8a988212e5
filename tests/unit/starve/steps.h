/* The calls into the library that starve.c makes, one a step. */
#ifndef MIAI_TESTS_STARVE_STEPS_H
#define MIAI_TESTS_STARVE_STEPS_H

#include <miai/batcher.h>
#include <miai/conform.h>
#include <miai/tools.h>

#define MOST_INPUTS 16

/* What the steps so far have made. */
typedef struct objects {
    miai_config *config;
    miai_model *model;
    miai_session *session;
    miai_context *context;
    miai_batcher *batcher;
    miai_request *request;
    miai_conform *conform;
    miai_tensor *tensors[MOST_INPUTS];
    miai_tensor inputs[MOST_INPUTS];
    size_t input_count;
    uint64_t digest; /* of every result */
} objects;

/* `word` is NAME or NAME=ARGUMENT. A step that fails leaves the digest alone, and can be taken again. */
bool step_take(objects *made, const char *word, miai_error *error);

/* Frees what is not one of the `kept`. */
void objects_free(objects *made, const objects *kept);

#endif
