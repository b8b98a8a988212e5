/* Template: the usual start of an integer op's epilogue, with the bits that its stages would give one by one. */

#define RESCALED_TOGETHER 4 /* vectors */

INLINE vec column_operand(const stage *operand, size_t column, size_t lanes, float neutral) {
    if (!operand || operand->splat) {
        return vec_splat(operand ? *operand->data : neutral);
    }
    return lanes == LANES ? vec_load(operand->data + column) : vec_load_part(operand->data + column, lanes, 0.0F);
}

/* Takes `count` vectors of each row, `offset` columns into the block. If `count` is 1, the vector may be partial. */
INLINE void rescale_columns(const int8_rescaling *how, int8_sums block, size_t offset, size_t count, size_t lanes,
                            bool quantises) {
    const size_t column = block.column + offset;
    words offsets[RESCALED_TOGETHER];
    vec factors[RESCALED_TOGETHER];
    vec addends[RESCALED_TOGETHER];
    UNROLLED (i, count) {
        offsets[i] = (words)column_operand(how->offsets, column + i * LANES, lanes, 0.0F);
        factors[i] = column_operand(how->factors, column + i * LANES, lanes, 1.0F);
        addends[i] = column_operand(how->addends, column + i * LANES, lanes, -0.0F);
    }
    const float zero = quantises ? how->quantise->inner : 0;
    const float lowest = quantises ? lowest_byte(how->quantise->is_signed) - zero : -INFINITY;
    const float low = how->rectifies ? 0 : lowest;
    const uint32_t *from = block.first + offset;
    const size_t size = quantises ? 1 : sizeof(float);
    const size_t stride = (how->store ? how->store_stride : block.stride) * size;
    uint8_t *to = how->store ? (uint8_t *)how->store->data + block.point * stride + column * size
                             : (uint8_t *)(block.first + offset);
    for (size_t row = 0; row < block.point_count; row++) {
        UNROLLED (i, count) {
            vec_ints sums = (vec_ints)(load_words(from + row * block.stride + i * LANES) + offsets[i]);
            vec x = __builtin_convertvector(sums, vec) * factors[i] + addends[i];
            void *place = to + row * stride + i * LANES * size;
            if (quantises) {
                words bytes = (words)clamp_plus_rounder(x, low, lowest + UINT8_MAX) + (uint32_t)(int32_t)zero;
                store_bytes(place, lanes, (vec_ints)bytes & lanes_with_numbers(x));
            } else if (lanes == LANES) {
                vec_store(place, vec_max(vec_splat(low), x));
            } else {
                vec_store_part(place, lanes, vec_max(vec_splat(low), x));
            }
        }
    }
}

INLINE void rescale_block(const int8_rescaling *how, const int8_sums *block, bool quantises) {
    const size_t lanes = LANES;
    size_t done = 0;
    for (; done + RESCALED_TOGETHER * lanes <= block->column_count; done += RESCALED_TOGETHER * lanes) {
        rescale_columns(how, *block, done, RESCALED_TOGETHER, lanes, quantises);
    }
    for (; done + lanes <= block->column_count; done += lanes) {
        rescale_columns(how, *block, done, 1, lanes, quantises);
    }
    if (done < block->column_count) {
        rescale_columns(how, *block, done, 1, block->column_count - done, quantises);
    }
}

static void rescale(const int8_rescaling *how, const int8_sums *block) {
    if (how->quantise) {
        rescale_block(how, block, true);
    } else {
        rescale_block(how, block, false);
    }
}
