/* Template: interprets an epilogue. A few vectors of a row stay in registers while all the stages are applied. */

#define EACH_VALUE(expression)                                                                                         \
    UNROLLED (i, count) {                                                                                              \
        vec x = values[i];                                                                                             \
        (void)x;                                                                                                       \
        values[i] = (expression);                                                                                      \
    }                                                                                                                  \
    break

#define EACH_PAIR(firsts, seconds, expression)                                                                         \
    UNROLLED (i, count) {                                                                                              \
        vec x = (firsts)[i];                                                                                           \
        vec y = (seconds)[i];                                                                                          \
        values[i] = (expression);                                                                                      \
    }                                                                                                                  \
    break

#define UNARY_CASE(name, expression)                                                                                   \
    case STAGE_##name:                                                                                                 \
        EACH_VALUE(expression);
#define BINARY_CASE(name, expression)                                                                                  \
    case STAGE_##name:                                                                                                 \
        EACH_PAIR(values, operands, expression);
#define BOTH_BINARY_CASES(name, expression)                                                                            \
    BINARY_CASE(name, expression)                                                                                      \
    case STAGE_##name##_SWAPPED:                                                                                       \
        EACH_PAIR(operands, values, expression);

#define LONG_CASE(kind, firsts, seconds, expression)                                                                   \
    case kind:                                                                                                         \
        for (size_t i = 0; i < count; i++) {                                                                           \
            vec x = (firsts)[i];                                                                                       \
            vec y = (seconds)[i];                                                                                      \
            (void)y;                                                                                                   \
            values[i] = (expression);                                                                                  \
        }                                                                                                              \
        break;
#define LONG_UNARY_CASE(name, expression) LONG_CASE(STAGE_##name, values, values, expression)
#define LONG_BINARY_CASES(name, expression)                                                                            \
    LONG_CASE(STAGE_##name, values, operands, expression)                                                              \
    LONG_CASE(STAGE_##name##_SWAPPED, operands, values, expression)

static __attribute__((noinline)) void run_long_stage(stage_kind kind, const vec *operands, vec *values, size_t count) {
    switch (kind) {
        VECTOR_LONG_UNARY_OPS(LONG_UNARY_CASE)
        VECTOR_LONG_BINARY_OPS(LONG_BINARY_CASES)
        LONG_BINARY_CASES(FMOD, vec_fmod(x, y))
        LONG_BINARY_CASES(DEFINED_POW, vec_pow(x, y))
    default:
        break;
    }
}

/* The call gets copies, so that the caller's arrays can stay in registers for all other stages. */
INLINE void apply_long(stage_kind kind, const vec *operands, vec *values, size_t count) {
    vec copies[2][MAX_TOGETHER];
    UNROLLED (i, count) {
        copies[0][i] = operands[i];
        copies[1][i] = values[i];
    }
    run_long_stage(kind, copies[0], copies[1], count);
    UNROLLED (i, count) {
        values[i] = copies[1][i];
    }
}

INLINE void apply_unary(const stage *now, vec *values, size_t count) {
    vec exps[MAX_TOGETHER];
    switch (now->kind) {
        VECTOR_UNARY_OPS(UNARY_CASE)
    case STAGE_SQUARE:
        EACH_VALUE(x * x);
    case STAGE_CUBE:
        EACH_VALUE(x * x * x);
    case STAGE_SIGMOID:
        exp_between(values, EXP_FLOOR, exps, count);
        EACH_VALUE(sigmoid_of_exp(exps[i]));
    case STAGE_SILU:
        exp_between(values, EXP_FLOOR, exps, count);
        EACH_VALUE(times_gate(x, sigmoid_of_exp(exps[i])));
    case STAGE_MISH:
        exp_between(values, EXP_FLOOR, exps, count);
        EACH_VALUE(times_gate(x, mish_gate_of_exp(exps[i])));
    case STAGE_SCALED_MISH:
        UNROLLED (i, count) {
            values[i] *= now->inner;
        }
        exp_between(values, EXP_FLOOR, exps, count);
        EACH_VALUE(times_gate(x, mish_gate_of_exp(exps[i])) * now->outer);
    case STAGE_GATE:
        EACH_VALUE(x * vec_clamp(vec_axpy(now->inner, x, vec_splat(now->outer)), now->low, now->high));
    case STAGE_UNFUSED_GATE:
        EACH_VALUE(x * vec_clamp(x * now->inner + now->outer, now->low, now->high));
    case STAGE_LEAKY:
        EACH_VALUE(vec_max(x, x * now->inner));
    case STAGE_GELU_TANH:
        EACH_VALUE(vec_gelu_tanh(x));
    case STAGE_FROM_INTEGERS:
        EACH_VALUE(__builtin_convertvector((vec_ints)x, vec));
    case STAGE_SATURATE:
        EACH_VALUE(vec_saturate(x, now->is_signed));
    case STAGE_QUANTISE:
        if (now->outer != 1) {
            EACH_VALUE(vec_quantise(x / now->outer, now->inner, now->is_signed));
        }
        EACH_VALUE(vec_quantise(x, now->inner, now->is_signed));
    case STAGE_DEQUANTISE:
        EACH_VALUE((x - now->inner) * now->outer);
    default:
        apply_long(now->kind, values, values, count);
    }
}

INLINE void apply_binary(stage_kind kind, const vec *operands, vec *values, size_t count) {
    switch (kind) {
        VECTOR_COMMUTATIVE_OPS(BINARY_CASE)
        VECTOR_NONCOMMUTATIVE_OPS(BOTH_BINARY_CASES)
        BOTH_BINARY_CASES(DEFINED_DIV, vec_divide(x, y))
    case STAGE_LOAD:
        EACH_VALUE(operands[i]);
    case STAGE_ADD_INTEGERS:
        EACH_VALUE((vec)((vec_bits)x + (vec_bits)operands[i]));
    default:
        apply_long(kind, operands, values, count);
    }
}

/* The vectors that go through the stages together: neighbours in a row, or one from each of some rows. */
typedef struct vector_group {
    size_t sample, point, column;
    size_t count;
    size_t lanes; /* of each. Only a group that lies `down`, or has one vector, may have partial ones */
    bool down;
} vector_group;

/* Where the group's row starts in a stage's data, in elements. */
INLINE ptrdiff_t row_start(const stage *now, vector_group group) {
    return (ptrdiff_t)group.sample * now->sample_stride + (ptrdiff_t)group.point * now->point_stride;
}

/* From the first vector to vector `i` in a stage's data, where a vector takes `width` elements of a row. */
INLINE ptrdiff_t vector_offset(const stage *now, vector_group group, size_t i, size_t width) {
    return (ptrdiff_t)i * (group.down && !now->is_local ? now->point_stride : (ptrdiff_t)width);
}

INLINE void apply_rotation(const stage *cosines, const stage *sines, vector_group group, vec *values) {
    static const float signs[] = {-1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1};
    const float *first_cosine = cosines->data + row_start(cosines, group) + group.column / 2;
    const float *first_sine = sines->data + row_start(sines, group) + group.column / 2;
    UNROLLED (i, group.count) {
        vec cosine = vec_load_part(first_cosine + vector_offset(cosines, group, i, LANES / 2), group.lanes / 2, 0.0F);
        vec sine = vec_load_part(first_sine + vector_offset(sines, group, i, LANES / 2), group.lanes / 2, 0.0F);
        values[i] = values[i] * vec_repeat_lanes(cosine) +
                    vec_swap_lanes(values[i], 1) * (vec_repeat_lanes(sine) * vec_load(signs));
    }
}

/* A stage that reads or writes a value for each column. */
INLINE void apply_columns(const stage *now, float *data, size_t points_ahead, vector_group group, vec *values) {
    OPAQUE(data);
    if (points_ahead > 0 && now->point_stride != 0) {
        uintptr_t later = (uintptr_t)data + points_ahead * (size_t)now->point_stride * sizeof(float);
        const size_t lines = group.down ? group.count : divide_up(group.count * sizeof(vec), 64);
        UNROLLED (line, lines) {
            prefetch_into_l2(later + (size_t)vector_offset(now, group, line, 64 / sizeof(float)) * sizeof(float));
        }
    }
    if (now->kind == STAGE_STORE) {
        UNROLLED (i, group.count) {
            store_some(data + vector_offset(now, group, i, LANES), group.lanes, values[i]);
        }
        return;
    }
    vec operands[MAX_TOGETHER];
    UNROLLED (i, group.count) {
        operands[i] = load_some(data + vector_offset(now, group, i, LANES), group.lanes, 0.0F);
    }
    apply_binary(now->kind, operands, values, group.count);
}

/* STAGE_READ_BYTES or STAGE_STORE_BYTES. A signed byte is read with its top bit flipped, and so 128 too large. */
INLINE void apply_bytes(const stage *now, vector_group group, vec *values) {
    uint8_t *row = (uint8_t *)now->data + row_start(now, group);
    if (now->kind == STAGE_STORE_BYTES) {
        UNROLLED (i, group.count) {
            store_bytes(row + group.column + vector_offset(now, group, i, LANES), group.lanes,
                        __builtin_convertvector(values[i], vec_ints));
        }
        return;
    }
    const int32_t flip = now->is_signed ? -INT8_MIN : 0;
    vec operands[MAX_TOGETHER];
    UNROLLED (i, group.count) {
        vec_ints bytes = now->splat ? (vec_ints){0} + row[vector_offset(now, group, i, 0)]
                                    : load_bytes(row + group.column + vector_offset(now, group, i, LANES), group.lanes);
        operands[i] = (__builtin_convertvector(bytes ^ flip, vec) - (now->inner + (float)flip)) * now->outer;
    }
    apply_binary((stage_kind)now->combines, operands, values, group.count);
}

/* Takes `count` vectors, from `offset` columns into a row of the patch. */
INLINE void epilogue_on_vectors(const stage *now, const stage *end, const patch *part, size_t row, size_t offset,
                                size_t count, size_t lanes, bool down) {
    const vector_group group = {part->sample, part->point + row, part->column + offset, count, lanes, down};
    vec values[MAX_TOGETHER];
    _Alignas(vec) float local[MAX_TOGETHER * LANES];
    UNROLLED (i, count) {
        size_t at = row * part->stride + offset + i * (down ? part->stride : LANES);
        values[i] = part->values ? vec_load(part->values + at) : vec_zero();
    }
    for (; now < end; now++) {
        if (stage_is_unary(now->kind)) {
            apply_unary(now, values, count);
        } else if (now->kind == STAGE_READ_BYTES || now->kind == STAGE_STORE_BYTES) {
            apply_bytes(now, group, values);
        } else if (now->kind == STAGE_ROTATE) {
            apply_rotation(now, now + 1, group, values);
            now++;
        } else if (now->splat && now->kind != STAGE_STORE) {
            vec operands[MAX_TOGETHER];
            UNROLLED (i, count) {
                operands[i] = vec_splat(now->data[row_start(now, group) + vector_offset(now, group, i, 0)]);
            }
            apply_binary(now->kind, operands, values, count);
        } else {
            float *data = now->is_local ? local : now->data + row_start(now, group) + group.column;
            apply_columns(now, data, part->points_ahead, group, values);
        }
    }
}

/* Takes the first `columns` of a row. */
INLINE void epilogue_on_row(const stage *stages, const stage *end, const patch *part, size_t row, size_t columns) {
    const size_t lanes = LANES;
    size_t done = 0;
    for (; done + MAX_TOGETHER * lanes <= columns; done += MAX_TOGETHER * lanes) {
        epilogue_on_vectors(stages, end, part, row, done, MAX_TOGETHER, lanes, false);
    }
    for (; done + 4 * lanes <= columns; done += 4 * lanes) {
        epilogue_on_vectors(stages, end, part, row, done, 4, lanes, false);
    }
    for (; done + 2 * lanes <= columns; done += 2 * lanes) {
        epilogue_on_vectors(stages, end, part, row, done, 2, lanes, false);
    }
    for (; done < columns; done += lanes) {
        epilogue_on_vectors(stages, end, part, row, done, 1, smaller(lanes, columns - done), false);
    }
}

/* Choosing a stage costs as much as its work on several vectors. So the last few columns go several rows at a time. */
static void run_epilogue(const stage *stages, size_t stage_count, const patch *given) {
    const patch part = *given; /* a local copy, which no store can alias */
    const stage *end = stages + stage_count;
    const size_t lanes = LANES;
    const size_t rows = 4;
    const size_t wide = part.column_count - part.column_count % (MAX_TOGETHER * lanes) % (4 * lanes);
    const size_t grouped = part.point_count - part.point_count % rows;
    for (size_t row = 0; row < part.point_count; row++) {
        epilogue_on_row(stages, end, &part, row, row < grouped ? wide : part.column_count);
        for (size_t done = wide; row % rows == rows - 1 && done < part.column_count; done += lanes) {
            epilogue_on_vectors(stages, end, &part, row + 1 - rows, done, rows,
                                smaller(lanes, part.column_count - done), true);
        }
    }
}
