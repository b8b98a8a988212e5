/* The table of ops that are not elementwise. */
#ifndef MIAI_GPU_OPS_TABLE_H
#define MIAI_GPU_OPS_TABLE_H

#include "gpu/ops/op.h"

/* Returns NULL for an elementwise op, and for an op that the backend does not know. */
const gpu_op *gpu_op_for(miai_op op);

#endif
