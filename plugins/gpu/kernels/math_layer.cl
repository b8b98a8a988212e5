/* What the functions of common/math need, in the kernel dialect. common/math/scalar.h explains each name. */

#define TABLE const
#define UNROLLED(index, count) for (uint index = 0; index < (count); index++)
#define KEEP_IN_REGISTER(value)
#define MAX_TOGETHER 1

/* Macros, because Metal has a `vec` and a `uint32_t` of its own. */
#define vec float
#define vec_bits uint
#define uint32_t uint

#define vec_to_bits(x) AS_UINT(x)
#define vec_from_bits(bits) AS_FLOAT(bits)
#define vec_fma(a, b, c) fma(a, b, c)
#define vec_exact_fma(a, b, c) fma(a, b, c)
