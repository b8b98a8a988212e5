/* What half precision needs to know about a GEMM's constant weights. */
#ifndef MIAI_GPU_HALF_WEIGHT_RANGE_H
#define MIAI_GPU_HALF_WEIGHT_RANGE_H

#include "gpu/builder.h"

typedef struct weight_range {
    float largest;     /* of the finite magnitudes */
    bool loses_digits; /* a weight is too small for float16, even once its column is scaled */
} weight_range;

/* Reads the weights of a Conv or MatMul the first time that the device meets them. */
weight_range gpu_weight_range(gpu_builder *b, const miai_node *gemm);

#endif
