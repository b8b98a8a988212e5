/* Which tensors are stored as float16 at half precision. docs/precision.md states the rule. */
#ifndef MIAI_GPU_HALF_PRECISION_H
#define MIAI_GPU_HALF_PRECISION_H

#include "gpu/builder.h"

/* Fills b->halved, once the steps are formed. For a constant it says how a product packs it. */
void gpu_choose_storage(gpu_builder *b);

#endif
