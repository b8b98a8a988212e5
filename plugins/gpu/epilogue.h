/*
 * A step is one node that needs a kernel of its own, or none, and then elementwise nodes of the same shape. Those are
 * compiled into the macro FINISH(row, column, value), through which a kernel hands over each element of its result:
 * it loads their other operands, computes them, and stores whichever results another step reads.
 */
#ifndef MIAI_GPU_EPILOGUE_H
#define MIAI_GPU_EPILOGUE_H

#include "gpu/call.h"

/* What fits into one epilogue. A tensor is one that is loaded or that may be stored. */
#define EPILOGUE_MAX_NODES 40
#define EPILOGUE_MAX_TENSORS 11
#define EPILOGUE_MAX_SCALARS 16

/* Defines FINISH for the current step. With the result's axes in `order`, the last is the column and the others
 * together the row. The result is stored in that order. */
void gpu_pass_epilogue(gpu_call *call, gpu_order order);

/* Builds a step that has only elementwise nodes. */
void gpu_build_elementwise(gpu_builder *b, const miai_node *first);

/* Copies a tensor with the shape of `node`, walking it in `order`. */
void gpu_copy(gpu_builder *b, const miai_node *node, gpu_view from, gpu_view to, gpu_order order);

/* A constant of one element is passed by value. */
static inline bool gpu_is_scalar(const miai_node *node) {
    return node->data && miai_node_count(node) == 1;
}

#endif
