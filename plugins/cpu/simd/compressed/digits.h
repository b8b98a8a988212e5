/*
 * Template: integer weights times activations that are split into bytes. It follows floats.h, and needs:
 *
 *   DIGIT_VECTORS     the vectors of a register tile
 *   HAS_DOT_PRODUCT   1 if add_products is one instruction, with sums of 32 bits
 *   TAKES_8_BITS      0 if add_products has room only for 4-bit weights
 *   add_products      multiplies each lane's four unsigned weights by its four signed digits, and adds to partial sums
 *   finished_sums     turns the partial sums of DIGIT_K products into int32
 *   round_to_ints     rounds to the nearest int32
 *   transpose_bytes   transposes the 4x4 bytes of each four lanes
 *   larger_ints       the larger of two int32
 *
 * Each DIGIT_K activations are scaled to integers, whose bytes are digits from -128 to 127. The integer sums are exact.
 */

#define LARGEST_EXPONENT (127 + 90) /* a row beyond these could overflow or underflow where floats would not */
#define SMALLEST_EXPONENT (127 - 60)
#define LEAST_SIZE 0x1p-100F /* keeps the factor of a block of zeros finite */
#define OUTLIER_BITS 8       /* by which a block may exceed the row's usual one */

/* Three digits hold 22 bits and a sign, so that DIGIT_K products with 4-bit weights fit an int32. */
static const float largest_integers[MOST_DIGITS] = {0x7f, 0x7f7f, 0x1p22F};

INLINE vec_ints swapped_ints(vec_ints x, size_t distance) {
    return (vec_ints)vec_swap_lanes((vec)x, distance);
}

/* Returns the exponent of the block's largest magnitude, which is highest for an infinity or a NaN; or -1 for zeros. */
INLINE int split_block(const float *from, size_t count, size_t digits, float zero, float *to) {
    vec values[DIGIT_K / LANES];
    vec_ints largest = {0};
    UNROLLED (v, DIGIT_K / LANES) {
        values[v] = v * LANES < count ? load_some(from + v * LANES, smaller(count - v * LANES, LANES), 0) : vec_zero();
        largest = larger_ints(largest, (vec_ints)vec_abs(values[v]));
    }
    UNROLLED (level, (size_t)__builtin_ctz(LANES)) {
        largest = larger_ints(largest, swapped_ints(largest, (size_t)1 << level));
    }
    float size = ((vec)largest)[0] > LEAST_SIZE ? ((vec)largest)[0] : LEAST_SIZE;
    float factor = largest_integers[digits - 1] / size;
    vec_bits sum = {0};
    UNROLLED (v, DIGIT_K / LANES) {
        vec_bits whole = round_to_ints(values[v] * factor);
        sum += whole;
        /* A byte above 127 counts as negative, and carries one into the next. */
        vec_store(to + v * LANES, transpose_bytes((whole + 0x8080U) ^ 0x8080U));
    }
    UNROLLED (level, (size_t)__builtin_ctz(LANES)) {
        sum += (vec_bits)swapped_ints((vec_ints)sum, (size_t)1 << level);
    }
    to[DIGIT_K] = 1 / factor;
    to[DIGIT_K + 1] = (float)(int32_t)sum[0] * -zero;
    return largest[0] ? largest[0] >> 23 : -1;
}

/* An outlier takes the digits of its block's other activations, which shows wherever its own weight is 0. */
static bool split_row(const weight_format *format, const float *row, size_t digits, float *to, size_t stride) {
    float zero = format->has_zeros ? 1 : format->zero;
    int64_t highest = -1, total = 0, blocks = 0;
    for (size_t k = 0; k < format->k_size; k += DIGIT_K, to += stride) {
        int exponent = k + DIGIT_K <= format->k_size ? split_block(row + k, DIGIT_K, digits, zero, to)
                                                     : split_block(row + k, format->k_size - k, digits, zero, to);
        highest = exponent > highest ? exponent : highest;
        total += exponent < 0 ? 0 : exponent;
        blocks += exponent >= 0;
    }
    bool has_outlier = digits == MOST_DIGITS && (highest - OUTLIER_BITS) * blocks > total;
    return blocks == 0 || (highest >= SMALLEST_EXPONENT && highest <= LARGEST_EXPONENT && !has_outlier);
}

typedef struct digit_tile {
    weight_type type;
    size_t digits, rows;
} digit_tile;

typedef vec_bits digit_sums[DIGIT_LINES][DIGIT_VECTORS];

/* The products of four consecutive K. */
INLINE void add_quad(digit_sums sums, digit_tile tile, const float *left, const char *steps, size_t quad) {
    const size_t quads_in_step = weight_step_k(tile.type) / 4;
    const char *step = steps + quad / quads_in_step * weight_step_bytes(tile.type, LANES);
    vec_bits weights[DIGIT_VECTORS];
    UNROLLED (v, DIGIT_VECTORS) {
        weights[v] = (vec_bits)group_vector(step, v);
        if (tile.type == WEIGHT_U4) {
            weights[v] = weights[v] >> quad % 2 * 4 & 0x0f0f0f0fU;
        }
        KEEP_IN_REGISTER(weights[v]);
    }
    UNROLLED (line, tile.rows * tile.digits) {
        uint32_t word; /* on AMD's processors, only the broadcast of an integer needs no vector pipe */
        memcpy(&word, left + line / tile.digits * DIGIT_FLOATS + quad * 4 + line % tile.digits, sizeof word);
        vec_bits four = (vec_bits){0} + word;
        UNROLLED (v, DIGIT_VECTORS) {
            sums[line][v] = add_products(weights[v], four, sums[line][v]);
            KEEP_IN_REGISTER(sums[line][v]);
        }
    }
}

INLINE vec joined_digits(digit_sums sums, digit_tile tile, size_t row, size_t v) {
    bool overflows = tile.type == WEIGHT_U8 && tile.digits == MOST_DIGITS;
    vec_bits whole = {0};
    UNROLLED (digit, tile.digits - overflows) {
        whole += finished_sums(sums[row * tile.digits + digit][v]) << 8 * digit;
    }
    vec low = __builtin_convertvector((vec_ints)whole, vec);
    return overflows ? vec_axpy(0x1p16F, __builtin_convertvector((vec_ints)sums[row * 3 + 2][v], vec), low) : low;
}

/* `header`, `steps` and `result` start at the tile's first column. */
INLINE void add_block(digit_tile tile, bool has_zeros, const float *left, const char *header, const char *steps,
                      float *result) {
    digit_sums sums;
    UNROLLED (line, tile.rows * tile.digits) {
        UNROLLED (v, DIGIT_VECTORS) {
            sums[line][v] = (vec_bits){0};
        }
    }
    UNROLLED (quad, DIGIT_K / 4) {
        OPAQUE(steps); /* reloading a step is cheaper than the registers that would keep it */
        add_quad(sums, tile, left, steps, quad);
    }
    UNROLLED (row, tile.rows) {
        const float *tail = left + row * DIGIT_FLOATS + DIGIT_K;
        vec centred[DIGIT_VECTORS];
        UNROLLED (v, DIGIT_VECTORS) {
            centred[v] = joined_digits(sums, tile, row, v);
        }
        UNROLLED (v, DIGIT_VECTORS) {
            centred[v] = has_zeros ? vec_axpy(tail[1], group_vector(header, GROUP_VECTORS + v), centred[v])
                                   : centred[v] + tail[1];
        }
        UNROLLED (v, DIGIT_VECTORS) {
            float *total = result + row * GROUP_COLUMNS + v * LANES;
            vec_store(total, vec_fma(centred[v] * tail[0], group_vector(header, v), vec_load(total)));
        }
    }
}

INLINE void multiply_digits(const group_work *work, digit_tile tile) {
    const weight_format format = *work->format;
    const size_t block_bytes = DIGIT_K / weight_step_k(tile.type) * weight_step_bytes(tile.type, LANES);
    const float *left = work->left;
    float *result = work->result;
    UNROLLED (v, GROUP_VECTORS) {
        UNROLLED (row, tile.rows) {
            vec_store(result + row * GROUP_COLUMNS + v * LANES, vec_zero());
        }
    }
    const char *header = work->weights;
    for (size_t k = 0; k < format.k_size; header += format.block_bytes) {
        const char *steps = header + format.header_bytes;
        prefetch_ahead_of(header, GROUP_COLUMNS * sizeof(float));
        if (format.has_zeros) {
            prefetch_ahead_of(header + GROUP_COLUMNS * sizeof(float), GROUP_COLUMNS * sizeof(float));
        }
        for (size_t end = smaller(k + format.block_k, format.k_size); k < end; k += DIGIT_K, steps += block_bytes) {
            for (size_t v = 0; v < GROUP_VECTORS; v += DIGIT_VECTORS) {
                prefetch_ahead_of(steps + v * (block_bytes / GROUP_VECTORS),
                                  block_bytes / GROUP_VECTORS * DIGIT_VECTORS);
                OPAQUE(left);
                OPAQUE(result); /* or the compiler keeps a second copy of the totals on the stack */
                add_block(tile, format.has_zeros, left, header + v * sizeof(vec), steps + v * sizeof(vec),
                          result + v * LANES);
            }
            left += tile.rows * DIGIT_FLOATS;
        }
    }
}

#define DEFINE_TILE(type, digits, rows)                                                                                \
    static void tile_##type##_##digits##x##rows(const group_work *work) {                                              \
        multiply_digits(work, (digit_tile){WEIGHT_##type, digits, rows});                                              \
    }
#define LIST_TILE(type, digits, rows)                                                                                  \
    .multiply_digits[WEIGHT_##type][(digits)-1][(rows)-1] = tile_##type##_##digits##x##rows,
/* clang-format off */
#define EACH_TILE_OF(X, type) \
    X(type, 1, 1) X(type, 1, 2) X(type, 1, 3) X(type, 1, 4) X(type, 1, 5) X(type, 1, 6) \
    X(type, 2, 1) X(type, 2, 2) X(type, 2, 3) X(type, 3, 1) X(type, 3, 2)
#if TAKES_8_BITS
#define EACH_TILE(X) EACH_TILE_OF(X, U4) EACH_TILE_OF(X, U8)
#else
#define EACH_TILE(X) EACH_TILE_OF(X, U4)
#endif
#define DIGIT_KERNELS EACH_TILE(LIST_TILE) .split_row = split_row, .has_dot_product = HAS_DOT_PRODUCT

EACH_TILE(DEFINE_TILE)
/* clang-format on */
