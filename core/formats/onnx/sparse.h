/* Sparse constants. They become nodes that spread the values out, so a model stays as small as its file. */
#ifndef MIAI_FORMATS_ONNX_SPARSE_H
#define MIAI_FORMATS_ONNX_SPARSE_H

#include "core/formats/onnx/tensor.h"

/* The dense tensor, or NULL after recording a failure. */
const miai_node *onnx_sparse_constant(graph *g, onnx_file *file, const Pb__SparseTensor *tensor);

#endif
