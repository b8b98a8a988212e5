/* What the steps of MatMulInteger and ConvInteger share: their inputs, and the way from sums to results. */
#ifndef MIAI_CPU_SIMD_OPS_INTEGER_STEP_H
#define MIAI_CPU_SIMD_OPS_INTEGER_STEP_H

#include "cpu/simd/builder.h"

/* A step's inputs, in the order of the node's. */
enum {
    INPUT_LEFT,
    INPUT_RIGHT,
    INPUT_LEFT_ZERO,
    INPUT_RIGHT_ZERO
};

/* A step's epilogue for one run, split between the kernel `rescale` and the stages that follow. */
typedef struct integer_epilogue {
    const job *run;
    const int8_kernels *with;
    int8_rescaling rescaling;
    size_t covered; /* stages; 0 if the sums stay integers */
} integer_epilogue;

integer_epilogue integer_epilogue_of(const job *run, const int8_kernels *with);
/* Overwrites the sums. */
void integer_epilogue_run(const integer_epilogue *epilogue, const int8_sums *sums);

/* Gives the step its reference to packed weights, or drops that if memory ran out for the step. */
void step_keep_weights(builder *b, step *made, packed_weights *weights);

#endif
