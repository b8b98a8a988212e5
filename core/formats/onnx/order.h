/*
 * The order in which a graph's nodes are read. ONNX wants them sorted, but converters append nodes anywhere, and ONNX
 * Runtime sorts them itself. Nodes that no output needs are left out, so they cannot get a model refused.
 */
#ifndef MIAI_FORMATS_ONNX_ORDER_H
#define MIAI_FORMATS_ONNX_ORDER_H

#include "core/formats/onnx/reader.h"

typedef struct node_order {
    const void *message;    /* the graph or function */
    const Pb__Node **nodes; /* each after those that it reads, and otherwise as in the file */
    size_t count;
    bool *input_is_read;
    const char **outer_names; /* what these nodes and the outputs read, but the graph does not define */
    size_t outer_count;
} node_order;

/* Each is worked out once, and lasts as long as the file. NULL on failure, such as a cycle. */
const node_order *order_of_graph(onnx_reader *reader, const Pb__Graph *message);
const node_order *order_of_function(onnx_reader *reader, const Pb__Function *function);

/* The graph in an attribute, which is unpacked only once. NULL on failure. */
const Pb__Graph *graph_of_attribute(onnx_reader *reader, const Pb__Attribute *attribute);

#endif
