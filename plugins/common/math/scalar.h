/*
 * The math functions on single floats, for plain C. The first part is the layer that functions.h and long_functions.h
 * need. The vector layers of `cpu` and the GPU's math_layer.cl define the same names.
 */
#ifndef MIAI_COMMON_MATH_SCALAR_H
#define MIAI_COMMON_MATH_SCALAR_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <miai/half.h>

#define INLINE static inline
#define PRIVATE            /* the address space of a pointer */
#define TABLE static const /* starts an array of constants in a function */
#define UNROLLED(index, count) for (size_t index = 0; (index) < (count); (index)++)
#define KEEP_IN_REGISTER(value) (void)(value)
#define MAX_TOGETHER 6 /* vectors that a function is given at once */

/* Both have C's operators, also with a scalar as the other operand, but no comparisons and no casts. */
typedef float vec;
typedef uint32_t vec_bits;

#define vec_to_bits miai_f32_to_bits
#define vec_from_bits miai_f32_from_bits

/* Outside reproducible mode, a layer's vec_fma may round twice. Its vec_exact_fma never does. */
#define vec_fma fmaf
#define vec_exact_fma fmaf

#include "common/math/one_lane.h"

#include "common/math/functions.h"
#include "common/math/long_functions.h"

#endif
