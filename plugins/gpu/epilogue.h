/*
 * Epilogue fusion. A step is at most one node with a kernel of its own, followed by elementwise nodes of the same
 * shape. The elementwise nodes are compiled into the macro EPILOGUE(row, column, value), which the kernel calls for
 * each element of its result. The macro loads their other operands, computes them, and stores the results that other
 * steps read. At half precision it also takes notes of their range (half/notes.h).
 */
#ifndef MIAI_GPU_EPILOGUE_H
#define MIAI_GPU_EPILOGUE_H

#include "gpu/call.h"

/* The limits of one epilogue. Tensors are those that it loads or may store. */
#define EPILOGUE_MAX_NODES 40
#define EPILOGUE_MAX_TENSORS 11
#define EPILOGUE_MAX_SCALARS 16

/*
 * Defines EPILOGUE for the current step. The result is stored with its axes in `order`. The last of those axes is the
 * macro's column, and the others, flattened, are its row.
 */
void gpu_pass_epilogue(gpu_call *call, gpu_order order);

/*
 * The same for a kernel that finishes several runs of adjacent columns at once, with EPILOGUE_RUNS (kernels/README.md).
 * A run has 4 columns if that divides `columns`, and otherwise 1. The result's columns must be a multiple
 * of `columns`.
 */
void gpu_pass_wide_epilogue(gpu_call *call, gpu_order order, size_t columns);

/* A CPU device is usually best left to vectorise a narrow epilogue. With float16's notes it cannot. */
static inline bool gpu_cpu_takes_runs(const gpu_builder *b) {
    return b->device->limits.is_cpu && b->device->precision == MIAI_PRECISION_HALF;
}

/* Builds a step that has only elementwise nodes. */
void gpu_build_elementwise(gpu_builder *b, const miai_node *first);

/* Adds a launch that copies a tensor with the shape of `node`, visiting the axes in `order`. */
void gpu_copy(gpu_builder *b, const miai_node *node, gpu_view from, gpu_view to, gpu_order order);

/* A constant of one element is passed by value. */
static inline bool gpu_is_scalar(const miai_node *node) {
    return node->data && miai_node_count(node) == 1;
}

#endif
