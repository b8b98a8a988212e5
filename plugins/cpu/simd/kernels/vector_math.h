/* Template: what every family of kernels adds to its vector layer, with the functions of common/math. */

typedef uint32_t vec_bits __attribute__((vector_size(sizeof(vec))));

#ifndef WIDE_ROWS /* an ISA may offer a second register tile, which is one vector wider */
#define WIDE_ROWS STRIP_ROWS
#define MOST_VECTORS PANEL_VECTORS
#define ROWS_BESIDE(vectors) STRIP_ROWS
#else
#define MOST_VECTORS (PANEL_VECTORS + 1)
#define ROWS_BESIDE(vectors) ((vectors) > PANEL_VECTORS ? WIDE_ROWS : STRIP_ROWS)
#endif
#ifndef DROPS_ZEROS /* an ISA that sets this also defines the two functions that sparse.h needs */
#define DROPS_ZEROS 0
#endif
typedef vec strip_sums[STRIP_ROWS][MOST_VECTORS];

/* The address is an integer because it may lie past the end of an array. */
INLINE void prefetch_into_l2(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

INLINE void prefetch_floats(uintptr_t start, size_t count) {
    for (size_t at = 0; at < count * sizeof(float); at += 64) {
        prefetch_into_l2(start + at);
    }
}

/* These two take a whole vector if `count` is LANES, and otherwise a partial one. */
INLINE vec load_some(const float *from, size_t count, float fill) {
    return count == LANES ? vec_load(from) : vec_load_part(from, count, fill);
}

INLINE void store_some(float *to, size_t count, vec value) {
    if (count == LANES) {
        vec_store(to, value);
    } else {
        vec_store_part(to, count, value);
    }
}

#define PRIVATE
#define TABLE static const
#ifndef HAS_OWN_EXACT_FMA
#define vec_exact_fma vec_fma
#endif

INLINE vec_bits vec_to_bits(vec x) {
    return (vec_bits)x;
}

INLINE vec vec_from_bits(vec_bits bits) {
    return (vec)bits;
}

#include "common/math/functions.h"
