/* The inner loops whose results are the same at every instruction set: integers, bools, comparisons and casts. */
#ifndef MIAI_CPU_EXACT_H
#define MIAI_CPU_EXACT_H

#include <miai/backend.h>

#define EXACT_TYPES (MIAI_BOOL + 1)

/* Computes `count` elements from packed operands, none of which overlaps the result. Spare operands are ignored. */
typedef void (*map_fn)(const void *a, const void *b, const void *c, size_t count, void *result);

/* Folds `rows` rows, which lie `stride` elements apart, column by column. No rows give the identity. */
typedef void (*fold_fn)(const void *first, size_t rows, size_t stride, size_t columns, void *totals);

/* Picks among `choices` > 0 entries. A negative index has `wrap` added; one that is then out of range gives 0. */
typedef void (*pick_fn)(const void *table, uint64_t choices, uint64_t wrap, const uint64_t *indices, size_t count,
                        void *result);

/* The kernels for operands of one type. NULL where there is none. */
typedef struct exact_kernels {
    map_fn maps[MIAI_OP_FIND_FIRST_SET + 1]; /* by op; Greater and GreaterOrEqual swap the operands of their mirrors */
    map_fn fmod;
    map_fn shift_all_left, shift_all_right; /* by the first element of `b` */
    map_fn fill;                            /* with the first element of `a` */
    map_fn casts[EXACT_TYPES];              /* by the result's type */
    fold_fn folds[MIAI_OP_REDUCE_XOR - MIAI_OP_REDUCE_SUM + 1];
    pick_fn pick;
} exact_kernels;

#define FOLD_INDEX(op) ((op)-MIAI_OP_REDUCE_SUM)

extern const exact_kernels *const exact_portable[EXACT_TYPES];
extern const exact_kernels *const exact_neon[EXACT_TYPES];
extern const exact_kernels *const exact_avx2[EXACT_TYPES];
extern const exact_kernels *const exact_avx512[EXACT_TYPES];

#endif
