/* Template: the kernels for the signed and unsigned integers of BITS bits. table.h includes it once for each width. */

#define U PASTE(uint, BITS, _t)
#define S PASTE(int, BITS, _t)
#define NAME(name) PASTE(name, _, BITS)
#define ALL_BITS ((U)UINT64_MAX)
#define SIGN_BIT ((U)(ALL_BITS / 2 + 1))
#define ROUNDS __builtin_ctz(BITS)
#define UNROLL _Pragma("GCC unroll 8")
#define MASK(condition) ((U)(0 - (U)(condition)))

/* ---- Arithmetic, done without a sign so that it wraps ---- */

INLINE U NAME(sign_mask)(U x) {
    return (U)((S)x >> (BITS - 1));
}

INLINE U NAME(negated_if)(U mask, U x) {
    return (U)((x ^ mask) - mask);
}

INLINE U NAME(magnitude)(U x) {
    return NAME(negated_if)(NAME(sign_mask)(x), x);
}

/* Vector units divide only floats. The float type has spare digits, so rounding never reaches the next integer. */
INLINE U NAME(quotient)(U x, U y) {
    U divisor = (U)(y | (y == 0));
#if BITS <= 16
    U whole = (U)(int32_t)((float)x / (float)divisor);
#elif BITS == 32
    U whole = (U)((double)x / (double)divisor);
#else
    U whole = x / divisor;
#endif
    return whole & MASK(y != 0);
}

INLINE U NAME(rest)(U x, U y) {
    return (U)(x - 1U * NAME(quotient)(x, y) * y) & MASK(y != 0);
}

INLINE U NAME(signed_quotient)(U x, U y) {
    return NAME(negated_if)(NAME(sign_mask)(x ^ y), NAME(quotient)(NAME(magnitude)(x), NAME(magnitude)(y)));
}

INLINE U NAME(signed_rest)(U x, U y) {
    return NAME(negated_if)(NAME(sign_mask)(x), NAME(rest)(NAME(magnitude)(x), NAME(magnitude)(y)));
}

INLINE U NAME(floored_rest)(U x, U y) {
    U rest = NAME(signed_rest)(x, y);
    return (U)(rest + (y & NAME(sign_mask)(rest ^ y) & MASK(rest != 0)));
}

MAP(NAME(copy), U, U, x[i])
MAP(NAME(neg), U, U, 0 - x[i])
MAP(NAME(add), U, U, x[i] + y[i])
MAP(NAME(sub), U, U, x[i] - y[i])
MAP(NAME(mul), U, U, 1U * x[i] * y[i])
MAP(NAME(div), U, U, NAME(quotient)(x[i], y[i]))
MAP(NAME(mod), U, U, NAME(rest)(x[i], y[i]))
MAP(NAME(min), U, U, x[i] < y[i] ? x[i] : y[i])
MAP(NAME(max), U, U, x[i] > y[i] ? x[i] : y[i])
MAP(NAME(signed_abs), U, U, NAME(magnitude)(x[i]))
MAP(NAME(signed_relu), S, S, x[i] > 0 ? x[i] : 0)
MAP(NAME(signed_div), U, U, NAME(signed_quotient)(x[i], y[i]))
MAP(NAME(signed_mod), U, U, NAME(floored_rest)(x[i], y[i]))
MAP(NAME(signed_fmod), U, U, NAME(signed_rest)(x[i], y[i]))
MAP(NAME(signed_min), S, S, x[i] < y[i] ? x[i] : y[i])
MAP(NAME(signed_max), S, S, x[i] > y[i] ? x[i] : y[i])

MAP(NAME(equal), U, uint8_t, x[i] == y[i])
MAP(NAME(less), U, uint8_t, x[i] < y[i])
MAP(NAME(at_most), U, uint8_t, x[i] <= y[i])
MAP(NAME(signed_less), S, uint8_t, x[i] < y[i])
MAP(NAME(signed_at_most), S, uint8_t, x[i] <= y[i])

/* ---- Bits ---- */

INLINE U NAME(shifted_left)(U x, U count) {
    return (U)(x << (count & (BITS - 1))) & MASK(count < BITS);
}

INLINE U NAME(shifted_right)(U x, U count) {
    return (U)(x >> (count & (BITS - 1))) & MASK(count < BITS);
}

INLINE U NAME(sign_shifted)(U x, U count) {
    return (U)((S)x >> (count < BITS ? count : BITS - 1));
}

/* Few ISAs can shift each narrow lane by its own count, so narrow types shift once for each bit of the count. */
INLINE U NAME(each_shifted)(U x, U count, bool left) {
#if BITS <= 16
    UNROLL for (int round = 0; round < ROUNDS; round++) {
        U moved = (U)(left ? x << (1 << round) : x >> (1 << round));
        x ^= (x ^ moved) & MASK((U)(count & 1 << round) != 0);
    }
    return x & MASK(count < BITS);
#else
    return left ? NAME(shifted_left)(x, count) : NAME(shifted_right)(x, count);
#endif
}

INLINE U NAME(each_sign_shifted)(U x, U count) {
    return NAME(each_shifted)(x ^ NAME(sign_mask)(x), count, false) ^ NAME(sign_mask)(x);
}

/*
 * Counts bits in groups of 2, 4 and 8, then adds the bytes. The usual multiplication would compile to a scalar popcnt.
 */
INLINE U NAME(ones)(U x) {
    x = (U)(x - (x >> 1 & ALL_BITS / 3));
    x = (U)((x & ALL_BITS / 5) + (x >> 2 & ALL_BITS / 5));
    x = (U)(x + (x >> 4)) & ALL_BITS / 17;
    UNROLL for (int round = 3; round < ROUNDS; round++) {
        x = (U)(x + (x >> (1 << round)));
    }
    return x & 0x7f;
}

INLINE U NAME(zeros_above)(U x) {
    UNROLL for (int round = 0; round < ROUNDS; round++) {
        x |= (U)(x >> (1 << round));
    }
    return NAME(ones)((U)~x);
}

INLINE U NAME(reversed)(U x) {
    UNROLL for (int round = 0; round < ROUNDS; round++) {
        U lower = (U)(ALL_BITS / ((UINT64_C(1) << (1 << round)) + 1)); /* 0x55..., 0x33..., 0x0f... */
        x = (U)((U)(x & lower) << (1 << round)) | (U)(x >> (1 << round) & lower);
    }
    return x;
}

MAP(NAME(bit_and), U, U, x[i] & y[i])
MAP(NAME(bit_or), U, U, x[i] | y[i])
MAP(NAME(bit_xor), U, U, x[i] ^ y[i])
MAP(NAME(bit_not), U, U, ~x[i])
MAP(NAME(shift_left), U, U, NAME(each_shifted)(x[i], y[i], true))
MAP(NAME(shift_right), U, U, NAME(each_shifted)(x[i], y[i], false))
MAP(NAME(signed_shift_right), U, U, NAME(each_sign_shifted)(x[i], y[i]))
MAP(NAME(shift_all_left), U, U, NAME(shifted_left)(x[i], y[0]))
MAP(NAME(shift_all_right), U, U, NAME(shifted_right)(x[i], y[0]))
MAP(NAME(signed_shift_all_right), U, U, NAME(sign_shifted)(x[i], y[0]))
MAP(NAME(count_ones), U, U, NAME(ones)(x[i]))
MAP(NAME(reverse_bits), U, U, NAME(reversed)(x[i]))
MAP(NAME(leading_zeros), U, U, NAME(zeros_above)(x[i]))
MAP(NAME(trailing_zeros), U, U, NAME(ones)((U)(~x[i] & (x[i] - 1U))))
MAP(NAME(find_first_set), U, U, NAME(ones)((U)(x[i] ^ (x[i] - 1U))) & MASK(x[i] != 0))

#if BITS == 64
MAP(random_bits, U, U, threefry(x[i], y[i]))
#endif

/* ---- Selection, casts and reductions ---- */

MAP(NAME(fill), U, U, x[0])
MIXED_MAP(NAME(where), uint8_t, U, U, (y[i] & MASK(x[i] != 0)) | (z[i] & MASK(x[i] == 0)))
MAP(NAME(to_bool), U, uint8_t, x[i] != 0)
CASTS(NAME(unsigned), U, x[i])
CASTS(NAME(signed), S, x[i]) /* NOLINT(bugprone-signed-char-misuse, cert-str34-c): a number, to be sign-extended */

/* An entry may be a row of narrower elements, and so have only their alignment. */
static void NAME(pick)(const void *restrict table, uint64_t choices, uint64_t wrap, const uint64_t *restrict indices,
                       size_t count, void *restrict result) {
    for (size_t i = 0; i < count; i++) {
        uint64_t index = indices[i] + (indices[i] > INT64_MAX ? wrap : 0);
        U entry = 0;
        if (index < choices) {
            memcpy(&entry, (const char *)table + index * sizeof entry, sizeof entry);
        }
        memcpy((char *)result + i * sizeof entry, &entry, sizeof entry);
    }
}

REDUCTION(NAME(reduce_sum), U, 0, total + x)
REDUCTION(NAME(reduce_product), U, 1, 1U * total * x)
REDUCTION(NAME(reduce_and), U, ALL_BITS, (total & x))
REDUCTION(NAME(reduce_or), U, 0, total | x)
REDUCTION(NAME(reduce_xor), U, 0, total ^ x)
REDUCTION(NAME(reduce_min), U, ALL_BITS, x < total ? x : total)
REDUCTION(NAME(reduce_max), U, 0, x > total ? x : total)
REDUCTION(NAME(signed_reduce_min), S, (S)(SIGN_BIT - 1), x < total ? x : total)
REDUCTION(NAME(signed_reduce_max), S, (S)SIGN_BIT, x > total ? x : total)

// clang-format off
#define EITHER_SIGN                                                                                                    \
    .maps[MIAI_OP_NEG] = NAME(neg),                                                                                    \
    .maps[MIAI_OP_ADD] = NAME(add),                                                                                    \
    .maps[MIAI_OP_SUB] = NAME(sub),                                                                                    \
    .maps[MIAI_OP_MUL] = NAME(mul),                                                                                    \
    .maps[MIAI_OP_EQUAL] = NAME(equal),                                                                                \
    .maps[MIAI_OP_WHERE] = NAME(where),                                                                                \
    .maps[MIAI_OP_BITWISE_AND] = NAME(bit_and),                                                                        \
    .maps[MIAI_OP_BITWISE_OR] = NAME(bit_or),                                                                          \
    .maps[MIAI_OP_BITWISE_XOR] = NAME(bit_xor),                                                                        \
    .maps[MIAI_OP_BITWISE_NOT] = NAME(bit_not),                                                                        \
    .maps[MIAI_OP_SHIFT_LEFT] = NAME(shift_left),                                                                      \
    .maps[MIAI_OP_COUNT_ONES] = NAME(count_ones),                                                                      \
    .maps[MIAI_OP_REVERSE_BITS] = NAME(reverse_bits),                                                                  \
    .maps[MIAI_OP_LEADING_ZEROS] = NAME(leading_zeros),                                                                \
    .maps[MIAI_OP_TRAILING_ZEROS] = NAME(trailing_zeros),                                                              \
    .maps[MIAI_OP_FIND_FIRST_SET] = NAME(find_first_set),                                                              \
    .shift_all_left = NAME(shift_all_left),                                                                            \
    .fill = NAME(fill),                                                                                                \
    .pick = NAME(pick),                                                                                                \
    .reductions[MIAI_OP_REDUCE_SUM] = NAME(reduce_sum),                                                                \
    .reductions[MIAI_OP_REDUCE_PROD] = NAME(reduce_product),                                                           \
    .reductions[MIAI_OP_REDUCE_AND] = NAME(reduce_and),                                                                \
    .reductions[MIAI_OP_REDUCE_OR] = NAME(reduce_or),                                                                  \
    .reductions[MIAI_OP_REDUCE_XOR] = NAME(reduce_xor)
// clang-format on

static const integer_kernels NAME(unsigned_kernels) = {
    EITHER_SIGN,
    .maps[MIAI_OP_ABS] = NAME(copy),
    .maps[MIAI_OP_DIV] = NAME(div),
    .maps[MIAI_OP_MOD] = NAME(mod),
    .maps[MIAI_OP_MIN] = NAME(min),
    .maps[MIAI_OP_MAX] = NAME(max),
    .maps[MIAI_OP_LESS] = NAME(less),
    .maps[MIAI_OP_LESS_OR_EQUAL] = NAME(at_most),
    .maps[MIAI_OP_SHIFT_RIGHT] = NAME(shift_right),
#if BITS == 64
    .maps[MIAI_OP_THREEFRY] = random_bits,
#endif
    .fmod = NAME(mod),
    .shift_all_right = NAME(shift_all_right),
    .casts = CAST_TABLE(NAME(unsigned), NAME(to_bool)),
    .reductions[MIAI_OP_REDUCE_MIN] = NAME(reduce_min),
    .reductions[MIAI_OP_REDUCE_MAX] = NAME(reduce_max),
};

static const integer_kernels NAME(signed_kernels) = {
    EITHER_SIGN,
    .maps[MIAI_OP_ABS] = NAME(signed_abs),
    .maps[MIAI_OP_RELU] = NAME(signed_relu),
    .maps[MIAI_OP_DIV] = NAME(signed_div),
    .maps[MIAI_OP_MOD] = NAME(signed_mod),
    .maps[MIAI_OP_MIN] = NAME(signed_min),
    .maps[MIAI_OP_MAX] = NAME(signed_max),
    .maps[MIAI_OP_LESS] = NAME(signed_less),
    .maps[MIAI_OP_LESS_OR_EQUAL] = NAME(signed_at_most),
    .maps[MIAI_OP_SHIFT_RIGHT] = NAME(signed_shift_right),
    .fmod = NAME(signed_fmod),
    .shift_all_right = NAME(signed_shift_all_right),
    .casts = CAST_TABLE(NAME(signed), NAME(to_bool)),
    .reductions[MIAI_OP_REDUCE_MIN] = NAME(signed_reduce_min),
    .reductions[MIAI_OP_REDUCE_MAX] = NAME(signed_reduce_max),
};

#undef BITS
