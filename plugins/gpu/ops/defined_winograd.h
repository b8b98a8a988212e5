/* Winograd's method as docs/arithmetic.md defines it, for a Conv to which miai_winograd_tile gives a tile. */
#ifndef MIAI_GPU_OPS_DEFINED_WINOGRAD_H
#define MIAI_GPU_OPS_DEFINED_WINOGRAD_H

#include "gpu/builder.h"

/* `knobs` are the GEMM's. */
void gpu_build_defined_winograd(gpu_builder *b, const miai_node *conv, const int64_t *knobs);

#endif
