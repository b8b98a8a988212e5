/* Nodes that hold other nodes: If, and the calls of a model's own functions. Both are inlined. */
#ifndef MIAI_FORMATS_ONNX_NESTED_H
#define MIAI_FORMATS_ONNX_NESTED_H

#include "core/formats/onnx/reader.h"

/* The version of the default domain. */
int onnx_default_opset(onnx_reader *reader, Pb__Opset *const *opsets, size_t count, int fallback);
bool onnx_is_default_domain(const char *domain);
const char *onnx_function_key(onnx_reader *reader, const char *domain, const char *name, const char *overload);

/* Both fill one value for each of the node's outputs. */
void onnx_read_if(const onnx_site *site, const onnx_value *inputs, onnx_value *outputs);
void onnx_read_call(const onnx_site *site, const Pb__Function *function, const onnx_value *inputs, onnx_value *outputs);

#endif
