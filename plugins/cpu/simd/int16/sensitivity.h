/*
 * Finds the GEMMs that must stay in f32. The error of an int16 GEMM is proportional to the norm of the row, which
 * swamps small results. Most networks tolerate that. A logarithm does not, since it makes the quiet bands of a spectrum
 * count as much as the loud ones. Neither does a divisor, or the base of a Pow that takes a higher root.
 */
#ifndef MIAI_CPU_SIMD_INT16_SENSITIVITY_H
#define MIAI_CPU_SIMD_INT16_SENSITIVITY_H

#include "cpu/simd/builder.h"

/* Sets `sensitive` on all of the builder's values. */
void mark_sensitive_values(builder *b);

#endif
