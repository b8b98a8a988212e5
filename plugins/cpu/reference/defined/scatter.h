/* ScatterElements of f32 that adds or multiplies, as docs/arithmetic.md defines it. */
#ifndef MIAI_CPU_REFERENCE_DEFINED_SCATTER_H
#define MIAI_CPU_REFERENCE_DEFINED_SCATTER_H

#include "cpu/reference/kernels.h"

/* False if memory runs out. */
bool defined_scatter(const reference_job *job);

#endif
