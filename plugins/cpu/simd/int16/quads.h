/*
 * Template: products of quads on x86. Each of a quad's two words holds a pair of int16.
 *
 * Winograd's inner product of 1968 trades a multiplication for two additions. For the words a, b of a left quad and
 * x, y of a right one,
 *
 *     a x + b y = (a + y) (b + x) - a b - x y
 *
 * This is pairing, as in paired/. The last two terms belong to one row or one column, so quantising adds them up, as
 * the offset that follows the scale. The sums wrap around, but the result is exact, and equal to that of a plain
 * product.
 */
#ifdef PAIRED_VECTORS /* how many of a register tile's vectors are paired */
#define IS_PAIRING 1
#else
#define PAIRED_VECTORS(vectors) 0
#define IS_PAIRING 0
#endif

#define LARGEST_ELEMENT 16380.0F /* so that the sum of two is an int16 */
#define ROUNDER 0x1.8p23F        /* adding this to a float leaves the nearest integer in the lowest bits */

typedef uint16_t vec_halves __attribute__((vector_size(sizeof(vec))));
typedef int32_t vec_integers __attribute__((vector_size(sizeof(vec))));

INLINE bool is_paired(size_t v, size_t vectors) {
    (void)vectors;
    return v + 1 <= PAIRED_VECTORS(vectors);
}

INLINE vec splat_at(const float *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return splat_word(word);
}

INLINE vec add_words(vec a, vec b) {
    return (vec)((vec_bits)a + (vec_bits)b);
}

INLINE vec add_pairs(vec a, vec b) {
    return (vec)((vec_halves)a + (vec_halves)b);
}

INLINE vec vec_from_integers(vec x) {
    return __builtin_convertvector((vec_integers)x, vec);
}

INLINE void load_words(vec *words, const float *from, size_t vectors) {
    UNROLLED (v, vectors) {
        words[v] = vec_load(from + v * LANES);
        KEEP_IN_REGISTER(words[v]);
    }
}

INLINE void add_word(vec *sums, vec left, const vec *right, size_t vectors) {
    UNROLLED (v, vectors) {
        sums[v] = pairs_multiply_add(left, right[v], sums[v]);
        KEEP_IN_REGISTER(sums[v]);
    }
}

/* `right` holds the first words of all vectors, and then the second ones. */
INLINE void add_quad(vec *sums, vec first, vec second, const vec *right, size_t vectors) {
    UNROLLED (v, vectors) {
        if (is_paired(v, vectors)) {
            sums[v] = pairs_multiply_add(add_pairs(first, right[vectors + v]), add_pairs(second, right[v]), sums[v]);
        } else {
            sums[v] = pairs_multiply_add(second, right[vectors + v], pairs_multiply_add(first, right[v], sums[v]));
        }
        KEEP_IN_REGISTER(sums[v]);
    }
}
