/*
 * A 16-bit product errs by a share of its row's norm, which drowns its small results. Most networks do not mind. A
 * logarithm does: it makes the quiet bands of a spectrum count as much as the loud ones. So do a divisor and a root.
 */
#ifndef MIAI_CPU_SIMD_INT16_SENSITIVITY_H
#define MIAI_CPU_SIMD_INT16_SENSITIVITY_H

#include "cpu/simd/builder.h"

/* Sets `sensitive` on all of the builder's values. */
void mark_sensitive_values(builder *b);

#endif
