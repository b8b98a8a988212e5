/* Reads nodes one by one. A node that is refused does not stop it, so that all such nodes can be listed. */
#ifndef MIAI_FORMATS_ONNX_NODES_H
#define MIAI_FORMATS_ONNX_NODES_H

#include "core/formats/onnx/reader.h"

void onnx_read_nodes(onnx_scope *scope, Pb__Node *const *nodes, size_t count);

#endif
