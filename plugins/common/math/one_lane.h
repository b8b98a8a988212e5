/* Template: the part of the layer that scalar C and the GPU kernels share, where a `vec` is one float. */

INLINE vec vec_splat(float value) {
    return value;
}

/* These two give NaN if `b` is NaN. If only `a` is, a layer may give either operand. */
INLINE vec vec_min(vec a, vec b) {
    return a < b ? a : b;
}

INLINE vec vec_max(vec a, vec b) {
    return a > b ? a : b;
}

INLINE vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
    return a < b ? then : otherwise;
}

INLINE vec vec_if_equal(vec a, vec b, vec then, vec otherwise) {
    return a == b ? then : otherwise;
}

/* `x` in the lanes where it is NaN, and `otherwise` in the rest. */
INLINE vec vec_if_nan(vec x, vec otherwise) {
    return x <= INFINITY ? otherwise : x;
}

/* Whether a < b in any lane. */
INLINE bool vec_any_less(vec a, vec b) {
    return a < b;
}
