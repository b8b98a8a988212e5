/* The inputs or outputs that a program sees. To miai, a sequence or an optional is several tensors in a row. */
#ifndef MIAI_ONNXRUNTIME_PORTS_H
#define MIAI_ONNXRUNTIME_PORTS_H

#include "functions.h"

#include <miai/miai.h>

typedef struct model_port {
    const miai_tensor_info *tensor;  /* of a sequence: its elements */
    const miai_tensor_info *shapes;  /* NULL unless it is a sequence */
    const miai_tensor_info *present; /* NULL unless it is an optional */
} model_port;

/* A zeroed list is empty. */
typedef struct port_list {
    model_port *items;
    size_t count;
    bool has_containers;
} port_list;

typedef const miai_tensor_info *(*tensor_at_fn)(const miai_session *session, size_t index);

/* `tensor_at` is miai_session_input or the like. The caller frees `items`. */
OrtStatus *port_list_fill(port_list *list, const miai_session *session, tensor_at_fn tensor_at, size_t tensor_count,
                          const OrtModelMetadata *metadata);

/* Gives an output that the file lists several times a port in each of those places. */
OrtStatus *port_list_repeat_outputs(port_list *outputs, const OrtModelMetadata *metadata);

/* NULL if there is none of this name. Accepts NULL. */
const model_port *port_named(const port_list *list, const char *name);

#endif
