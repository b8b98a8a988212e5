/* The fields of miai_model. */
#ifndef MIAI_RUNTIME_MODEL_H
#define MIAI_RUNTIME_MODEL_H

#include "core/formats/network.h"
#include "core/passes/domains.h"

struct miai_model {
    network net;
    const char *format;
    const char *source; /* the path, or the name of a model from memory: for messages */
    char *metadata_text;
    miai_tensor_info *inputs;
    miai_tensor_info *optional_inputs;
    miai_tensor_info *outputs;
    value_domain *domains; /* for each input */
    bool *finite;          /* for each output: whether the model declares it finite */
    bool full_precision;   /* the model asks for precision full, whatever the config says */
    bool independent_rows; /* the rows of a batch do not affect each other, so it may run in slices */
    bool is_large;         /* it has so many weights that slicing batches to save memory is worthwhile */
    size_t weight_bytes;
    arena memory;
};

/* Makes a model of a network that was built in memory. It takes over `net`, also on failure. */
miai_model *model_from_network(network *net, const char *format, const char *source, miai_error *error);

/* If some of the tensors are optional inputs, sets `*made` to a model that requires them, which the caller frees.
 * Otherwise sets it to NULL. */
miai_status model_for_tensors(const miai_model *model, const miai_tensor *tensors, size_t count, miai_model **made,
                              miai_error *error);

#endif
