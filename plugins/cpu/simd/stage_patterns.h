/* Recognises runs of stages in an epilogue, such as the five or six ops that exporters write for a hard-swish. */
#ifndef MIAI_CPU_SIMD_STAGE_PATTERNS_H
#define MIAI_CPU_SIMD_STAGE_PATTERNS_H

#include "cpu/simd/program.h"

/* Each `take_` function moves past what it matches. Nothing matches the final store, so `next` stays in range. */
typedef struct stage_reader {
    const stage *stages;
    const place *places;
    size_t count, next;
} stage_reader;

/* A stage of this kind whose operand is a single constant, and not NaN. */
bool take_scalar(stage_reader *reader, stage_kind kind, float *number);
/* A stage of this kind on the epilogue's local value. */
bool take_local(stage_reader *reader, stage_kind kind);
/* Whether a stage from `next` on reads the present local value. */
bool is_local_read_again(const stage_reader *reader);
/* A constant factor, a constant addend, or both in that order. */
bool take_affine(stage_reader *reader, float *scale, float *shift);
/* Whether an FMA may stand for x * scale + shift in this epilogue. */
bool may_fuse_affine(const step_epilogue *epilogue, float scale, float shift);
/* Any sequence of Relus and constant bounds, which is one clamp. */
bool take_bounds(stage_reader *reader, float *low, float *high);

/* Replaces hard-swish and leaky ReLU with one stage each. The epilogue has its local values and its final store. */
void merge_activations(step_epilogue *epilogue);

#endif
