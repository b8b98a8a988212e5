/* 3x3 convolution by Winograd's method: an input transform, a batched GEMM and an output transform. */
#ifndef MIAI_GPU_OPS_WINOGRAD_H
#define MIAI_GPU_OPS_WINOGRAD_H

#include "gpu/ops/gemm.h"

bool gpu_winograd_applies(const miai_node *conv);

/* `tile` is the side of an output tile, 2 or 4. `width` is the transforms' vector width, and `knobs` are the GEMM's. */
void gpu_build_winograd(gpu_builder *b, const miai_node *conv, size_t tile, int64_t width, const int64_t *knobs);

/* The sizes of the GEMMs in the middle, one for each point of a tile. */
gpu_gemm gpu_winograd_as_gemm(const miai_node *conv, size_t tile);

#endif
