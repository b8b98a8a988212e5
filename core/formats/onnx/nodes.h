/* Converts nodes one by one. Reading goes on after a node is refused, so that one error can list all such nodes. */
#ifndef MIAI_FORMATS_ONNX_NODES_H
#define MIAI_FORMATS_ONNX_NODES_H

#include "core/formats/onnx/order.h"

/* Does nothing if `order` is NULL. */
void onnx_read_nodes(onnx_scope *scope, const node_order *order);

#endif
