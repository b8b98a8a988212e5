/* Attention of f32, as docs/arithmetic.md defines it. */
#ifndef MIAI_CPU_REFERENCE_DEFINED_ATTENTION_H
#define MIAI_CPU_REFERENCE_DEFINED_ATTENTION_H

#include "cpu/reference/kernels.h"

/* False if memory runs out. */
bool defined_attention(const reference_job *job);

#endif
