/* Template: the usual start of an integer op's epilogue, with the bits that its stages would give one by one. */

#define RESCALED_TOGETHER 4 /* vectors */

typedef enum rescaling_end {
    END_IN_FLOATS,
    END_ROUNDED, /* quantised and dequantised */
    END_IN_BYTES
} rescaling_end;

INLINE vec column_operand(const stage *operand, size_t column, size_t lanes, float neutral) {
    if (!operand || operand->splat) {
        return vec_splat(operand ? *operand->data : neutral);
    }
    return lanes == LANES ? vec_load(operand->data + column) : vec_load_part(operand->data + column, lanes, 0.0F);
}

/* Rounds RESCALED_TOGETHER vectors without NaN, adds `zero`, and saturates them to u8 of at least `least`. */
#if LANES == 16
INLINE words narrow_vectors(const vec *x, int zero, int least) {
    __m512i whole[RESCALED_TOGETHER];
    UNROLLED (i, RESCALED_TOGETHER) {
        whole[i] = _mm512_cvtps_epi32(vec_min(vec_splat(INT16_MAX), x[i]));
    }
    __m512i zeros = _mm512_set1_epi16((int16_t)zero);
    __m512i bytes = _mm512_packus_epi16(_mm512_adds_epi16(_mm512_packs_epi32(whole[0], whole[1]), zeros),
                                        _mm512_adds_epi16(_mm512_packs_epi32(whole[2], whole[3]), zeros));
    __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return (words)_mm512_permutexvar_epi32(order, _mm512_max_epu8(bytes, _mm512_set1_epi8((char)least)));
}
#elif LANES == 8
INLINE words narrow_vectors(const vec *x, int zero, int least) {
    __m256i whole[RESCALED_TOGETHER];
    UNROLLED (i, RESCALED_TOGETHER) {
        whole[i] = _mm256_cvtps_epi32(vec_min(vec_splat(INT16_MAX), x[i]));
    }
    __m256i zeros = _mm256_set1_epi16((int16_t)zero);
    __m256i bytes = _mm256_packus_epi16(_mm256_adds_epi16(_mm256_packs_epi32(whole[0], whole[1]), zeros),
                                        _mm256_adds_epi16(_mm256_packs_epi32(whole[2], whole[3]), zeros));
    __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    return (words)_mm256_permutevar8x32_epi32(_mm256_max_epu8(bytes, _mm256_set1_epi8((char)least)), order);
}
#else
INLINE words narrow_vectors(const vec *x, int zero, int least) {
    uint8_t bytes[sizeof(words)];
    UNROLLED (i, RESCALED_TOGETHER) {
        words rounded = (words)clamp_plus_rounder(x[i], (float)(least - zero), (float)(UINT8_MAX - zero));
        store_whole_bytes(bytes + i * LANES, (vec_ints)(rounded + (uint32_t)zero));
    }
    return load_words(bytes);
}
#endif

typedef struct column_operands {
    words offsets[RESCALED_TOGETHER];
    vec factors[RESCALED_TOGETHER];
    vec addends[RESCALED_TOGETHER];
} column_operands;

INLINE void load_operands(const int8_rescaling *how, size_t column, size_t lanes, size_t i, column_operands *to) {
    to->offsets[i] = (words)column_operand(how->offsets, column, lanes, 0.0F);
    to->factors[i] = column_operand(how->factors, column, lanes, 1.0F);
    to->addends[i] = column_operand(how->addends, column, lanes, -0.0F);
}

INLINE vec rescaled(const uint32_t *sums, const column_operands *with, size_t i) {
    vec_ints shifted = (vec_ints)(load_words(sums) + with->offsets[i]);
    return __builtin_convertvector(shifted, vec) * with->factors[i] + with->addends[i];
}

/* Where the result for the block's first row goes, `offset` columns into it. */
INLINE uint8_t *result_at(const int8_rescaling *how, const int8_sums *block, size_t offset, size_t size) {
    return how->store ? (uint8_t *)how->store->data + (block->point * how->store_stride + block->column + offset) * size
                      : (uint8_t *)(block->first + offset);
}

/* Takes `count` vectors of each row, `offset` columns into the block. If `count` is 1, the vector may be partial. */
INLINE void rescale_columns(const int8_rescaling *how, int8_sums block, size_t offset, size_t count, size_t lanes,
                            rescaling_end end) {
    column_operands operands;
    UNROLLED (i, count) {
        load_operands(how, block.column + offset + i * LANES, lanes, i, &operands);
    }
    const bool is_signed = end != END_IN_FLOATS && how->quantise->is_signed;
    const float zero = end != END_IN_FLOATS ? how->quantise->inner : 0;
    const float low = how->rectifies ? 0 : end != END_IN_FLOATS ? lowest_byte(is_signed) - zero : -INFINITY;
    const float high = lowest_byte(is_signed) + UINT8_MAX - zero;
    const float scale = end == END_ROUNDED ? how->dequantise->outer : 1;
    const size_t size = end == END_IN_BYTES ? 1 : sizeof(float);
    const size_t stride = (how->store ? how->store_stride : block.stride) * size;
    uint8_t *to = result_at(how, &block, offset, size);
    for (size_t row = 0; row < block.point_count; row++) {
        UNROLLED (i, count) {
            vec x = rescaled(block.first + row * block.stride + offset + i * LANES, &operands, i);
            void *place = to + row * stride + i * LANES * size;
            if (end == END_IN_BYTES) {
                words bytes = (words)clamp_plus_rounder(x, low, high) + (uint32_t)(int32_t)zero;
                store_bytes(place, lanes, (vec_ints)bytes);
                continue;
            }
            x = end == END_ROUNDED ? (clamp_plus_rounder(x, low, high) - BYTE_ROUNDER) * scale
                                   : vec_max(vec_splat(low), x);
            if (lanes == LANES) {
                vec_store(place, x);
            } else {
                vec_store_part(place, lanes, x);
            }
        }
    }
}

/*
 * Stores a vector of bytes at a time: `count` vectors from each of RESCALED_TOGETHER / `count` rows. Such rows must be
 * whole ones of the result. Returns how many rows it has done.
 */
INLINE size_t quantise_columns(const int8_rescaling *how, int8_sums block, size_t offset, size_t count) {
    column_operands operands;
    UNROLLED (i, count) {
        load_operands(how, block.column + offset + i * LANES, LANES, i, &operands);
    }
    const uint32_t flips = how->quantise->is_signed ? TOP_BIT * 0x01010101U : 0;
    const int zero = (int)(how->quantise->inner - lowest_byte(how->quantise->is_signed));
    const int least = how->rectifies ? zero : 0;
    const size_t stride = how->store_stride;
    uint8_t *to = result_at(how, &block, offset, 1);
    size_t row = 0;
    for (; row + RESCALED_TOGETHER / count <= block.point_count; row += RESCALED_TOGETHER / count) {
        vec x[RESCALED_TOGETHER];
        UNROLLED (i, RESCALED_TOGETHER) {
            x[i] = rescaled(block.first + (row + i / count) * block.stride + offset + i % count * LANES, &operands,
                            i % count);
        }
        store_words(to + row * stride, narrow_vectors(x, zero, least) ^ flips);
    }
    return row;
}

INLINE void rescale_block(const int8_rescaling *how, const int8_sums *block, rescaling_end end) {
    const size_t lanes = LANES;
    size_t done = 0;
    for (; done + RESCALED_TOGETHER * lanes <= block->column_count; done += RESCALED_TOGETHER * lanes) {
        if (end == END_IN_BYTES) {
            quantise_columns(how, *block, done, RESCALED_TOGETHER);
        } else {
            rescale_columns(how, *block, done, RESCALED_TOGETHER, lanes, end);
        }
    }
    for (; done + lanes <= block->column_count; done += lanes) {
        rescale_columns(how, *block, done, 1, lanes, end);
    }
    if (done < block->column_count) {
        rescale_columns(how, *block, done, 1, block->column_count - done, end);
    }
}

static void rescale_to_bytes(const int8_rescaling *how, int8_sums block) {
    size_t whole_row = block.column_count == how->store_stride ? block.column_count : 0;
    size_t rows = whole_row == LANES               ? quantise_columns(how, block, 0, 1)
                  : whole_row == (size_t)2 * LANES ? quantise_columns(how, block, 0, 2)
                                                   : 0;
    if (rows < block.point_count) {
        block.first += rows * block.stride;
        block.point += rows;
        block.point_count -= rows;
        rescale_block(how, &block, END_IN_BYTES);
    }
}

static void rescale(const int8_rescaling *how, const int8_sums *block) {
    if (!how->quantise) {
        rescale_block(how, block, END_IN_FLOATS);
    } else if (how->dequantise) {
        rescale_block(how, block, END_ROUNDED);
    } else {
        rescale_to_bytes(how, *block);
    }
}
