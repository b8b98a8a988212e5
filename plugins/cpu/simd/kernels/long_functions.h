/* Template: the functions of a vector that are too long to inline into an epilogue. */

INLINE vec vec_if_equal(vec a, vec b, vec then, vec otherwise) {
    vec_bits is_equal = (vec_bits)(a == b);
    return (vec)((is_equal & (vec_bits)then) | (~is_equal & (vec_bits)otherwise));
}

INLINE bool vec_any_less(vec a, vec b) {
    typedef uint64_t lane_pairs __attribute__((vector_size(sizeof(vec))));
    lane_pairs is_less = (lane_pairs)(a < b);
    uint64_t any = 0;
    UNROLLED (i, LANES / 2) {
        any |= is_less[i];
    }
    return any != 0;
}

#include "common/math/long_functions.h"
