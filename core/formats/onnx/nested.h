/* Nodes that hold other nodes: graphs in attributes, and the calls of a model's own functions. Both are inlined. */
#ifndef MIAI_FORMATS_ONNX_NESTED_H
#define MIAI_FORMATS_ONNX_NESTED_H

#include "core/formats/onnx/convert.h"
#include "core/formats/onnx/reader.h"

/* The version of the default domain. */
int onnx_default_opset(onnx_reader *reader, Pb__Opset *const *opsets, size_t count, int fallback);
bool onnx_is_default_domain(const char *domain);
const char *onnx_function_key(onnx_reader *reader, const char *domain, const char *name, const char *overload);

/* The graph in an attribute, which must have this many inputs and outputs. NULL after a failure. */
const Pb__Graph *onnx_graph_attr(onnx_call *call, const char *name, size_t input_count, size_t output_count);

/* A branch's requirements apply if the bool scalar `condition` has this value, and always if it is NULL. */
typedef struct branch_guard {
    const miai_node *condition;
    bool taken_if;
} branch_guard;

/* Inlines a graph, which sees the names around the node. Does nothing after a failure. `guard` may be NULL. */
void onnx_read_subgraph(onnx_call *call, const Pb__Graph *message, const branch_guard *guard, const onnx_value *inputs,
                        onnx_value *outputs);

/* For a node whose input was refused: reads its graphs only to list the ops in them that are refused too. */
void onnx_survey_subgraphs(onnx_call *call);

/* Fills one value for each of the node's outputs. */
void onnx_read_call(const onnx_site *site, const Pb__Function *function, const onnx_value *inputs, onnx_value *outputs);

#endif
