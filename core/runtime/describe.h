/* Describes a model's inputs and outputs to programs. */
#ifndef MIAI_RUNTIME_DESCRIBE_H
#define MIAI_RUNTIME_DESCRIBE_H

#include "core/formats/importer.h"

/* The descriptions borrow their names from the graph or the network. */
miai_tensor_info describe_input(const network *net, const graph *g, size_t index);

/* The shape that the nodes give an output, with what an ONNX file declares of its open dimensions. */
miai_tensor_info describe_output(const network *net, size_t index);

#endif
