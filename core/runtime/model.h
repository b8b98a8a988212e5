/* What is behind miai_model. */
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
    bool *finite;          /* for each output: whether the model declares it so */
    bool full_precision;   /* whatever the config says */
    bool independent_rows; /* so a batch may run in slices */
    bool is_large;         /* by its weights: it is worth saving memory, by slicing batches */
    arena memory;
};

/* Makes a model of a network that was built in memory. It takes over `net`, also on failure. */
miai_model *model_from_network(network *net, const char *format, const char *source, miai_error *error);

/* If some of the tensors are optional inputs: a model that requires them, for the caller to free. Otherwise NULL. */
miai_status model_for_tensors(const miai_model *model, const miai_tensor *tensors, size_t count, miai_model **made,
                              miai_error *error);

#endif
