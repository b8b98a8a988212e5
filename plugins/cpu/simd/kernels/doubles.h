/* Template: where float32 has too few digits, each half of a vector is computed in float64. */

typedef float half_vec __attribute__((vector_size(sizeof(vec) / 2)));
typedef double doubles __attribute__((vector_size(sizeof(vec))));

INLINE doubles half_of(vec x, size_t half) {
    union {
        vec whole;
        half_vec halves[2];
    } parts = {x};
    return __builtin_convertvector(parts.halves[half], doubles);
}
