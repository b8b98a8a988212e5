/* The tensors of a manifest that is being read: what each name stands for, and its nodes put in order. */
#ifndef MIAI_FORMATS_MANIFEST_TENSORS_H
#define MIAI_FORMATS_MANIFEST_TENSORS_H

#include "core/base/os/path.h"
#include "core/formats/tensors/safetensors.h"
#include "core/passes/optional_inputs.h"

/* A named tensor. For a node, this is also its stack frame in the topological sort. */
typedef struct definition definition;
struct definition {
    const char *name;
    const char *section; /* with `index`, the place for messages */
    size_t index;
    const cJSON *json;
    const miai_node *node; /* once it is in the graph */
    definition *next;      /* in the order of definition */

    bool in_progress;
    const cJSON *next_operand;
    definition *waiting; /* the node whose search resumes once this one is built */
};

typedef struct manifest_reader {
    graph *g;
    bool dims_are_labels;
    optional_inputs *optional; /* NULL until an input has a default */
    map by_name;
    definition *first;
    definition *last;
    safetensors weights;
    const char *weights_name; /* for messages */
    file_list *sources;
    arena memory;
    miai_error *error;
} manifest_reader;

/* Puts an item's place in front of the reader's error. */
void manifest_add_place(const manifest_reader *r, const char *section, size_t index, const cJSON *item);

miai_status manifest_define(manifest_reader *r, definition made);

/* Defines a node's output. The node itself waits for manifest_build_nodes, as its operands may come later. */
miai_status manifest_declare_node(manifest_reader *r, const cJSON *item, size_t index);

/* Call these only once every input, constant and node is defined. A look-up that fails gives NULL. */
miai_status manifest_build_nodes(manifest_reader *r);
definition *manifest_look_up(manifest_reader *r, const cJSON *name);

#endif
