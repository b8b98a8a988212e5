/* Kernels for integers, bools, float64, comparisons and casts. Only float64 sums differ between ISAs. */
#ifndef MIAI_CPU_SIMD_INTEGER_INTEGER_H
#define MIAI_CPU_SIMD_INTEGER_INTEGER_H

#include <miai/backend.h>

#define DTYPE_COUNT (MIAI_F64 + 1)
#define OP_SLOTS 128 /* in a table indexed by op; a row for a later op fails to compile until this is raised */

/*
 * Computes `count` elements from contiguous operands, which must not overlap the result. Unused operands are ignored.
 */
typedef void (*map_fn)(const void *a, const void *b, const void *c, size_t count, void *result);

/* Reduces each column of `rows` rows that lie `stride` elements apart. Zero rows give the identity. */
typedef void (*reduce_fn)(const void *first, size_t rows, size_t stride, size_t columns, void *totals);

/* Looks up a table of `choices` > 0 entries. `wrap` is added to a negative index; an index out of range gives 0. */
typedef void (*pick_fn)(const void *table, uint64_t choices, uint64_t wrap, const uint64_t *indices, size_t count,
                        void *result);

/* The kernels for operands of one type. NULL where there is none. */
typedef struct integer_kernels {
    map_fn maps[OP_SLOTS]; /* by op; Greater and GreaterOrEqual use Less and LessOrEqual, with swapped operands */
    map_fn fmod;
    map_fn shift_all_left, shift_all_right; /* by the first element of `b` */
    map_fn fill;                            /* with the first element of `a` */
    map_fn casts[DTYPE_COUNT];              /* by the result's type */
    reduce_fn reductions[OP_SLOTS];         /* by op */
    pick_fn pick;
} integer_kernels;

extern const integer_kernels *const integer_portable[DTYPE_COUNT];
extern const integer_kernels *const integer_neon[DTYPE_COUNT];
extern const integer_kernels *const integer_avx2[DTYPE_COUNT];
extern const integer_kernels *const integer_avx512[DTYPE_COUNT];

#endif
