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
        EACH_VALUE(gated(x, sigmoid_of_exp(exps[i])));
    case STAGE_MISH:
        exp_between(values, EXP_FLOOR, exps, count);
        EACH_VALUE(gated(x, mish_gate_of_exp(exps[i])));
    case STAGE_SCALED_MISH:
        UNROLLED (i, count) {
            values[i] *= now->inner;
        }
        exp_between(values, EXP_FLOOR, exps, count);
        EACH_VALUE(gated(x, mish_gate_of_exp(exps[i])) * now->outer);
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
    case STAGE_LOAD:
        EACH_VALUE(operands[i]);
    case STAGE_ADD_INTEGERS:
        EACH_VALUE((vec)((vec_bits)x + (vec_bits)operands[i]));
    default:
        apply_long(kind, operands, values, count);
    }
}

INLINE void apply_rotation(const float *cosines, const float *sines, vec *values, size_t count, size_t lanes) {
    static const float signs[] = {-1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1};
    UNROLLED (i, count) {
        vec cosine = vec_repeat_lanes(vec_load_part(cosines + i * LANES / 2, lanes / 2, 0.0F));
        vec sine = vec_repeat_lanes(vec_load_part(sines + i * LANES / 2, lanes / 2, 0.0F));
        values[i] = vec_fma(values[i], cosine, vec_swap_lanes(values[i], 1) * (sine * vec_load(signs)));
    }
}

INLINE float *stage_row(const stage *now, size_t sample, size_t point) {
    return now->data + (ptrdiff_t)sample * now->sample_stride + (ptrdiff_t)point * now->point_stride;
}

/* A stage that reads or writes a value for each column. */
INLINE void apply_columns(const stage *now, float *data, size_t points_ahead, vec *values, size_t count, size_t lanes) {
    OPAQUE(data);
    if (points_ahead > 0 && now->point_stride != 0) {
        uintptr_t later = (uintptr_t)data + points_ahead * (size_t)now->point_stride * sizeof(float);
        UNROLLED (line, divide_up(count * sizeof(vec), 64)) {
            prefetch_into_l2(later + line * 64);
        }
    }
    if (now->kind == STAGE_STORE) {
        UNROLLED (i, count) {
            store_some(data + i * LANES, lanes, values[i]);
        }
        return;
    }
    vec operands[MAX_TOGETHER];
    UNROLLED (i, count) {
        operands[i] = load_some(data + i * LANES, lanes, 0.0F);
    }
    apply_binary(now->kind, operands, values, count);
}

/* STAGE_READ_BYTES or STAGE_STORE_BYTES. A signed byte is read with its top bit flipped, and so 128 too large. */
INLINE void apply_bytes(const stage *now, size_t sample, size_t point, size_t column, vec *values, size_t count,
                        size_t lanes) {
    uint8_t *row = (uint8_t *)now->data + (ptrdiff_t)sample * now->sample_stride + (ptrdiff_t)point * now->point_stride;
    if (now->kind == STAGE_STORE_BYTES) {
        UNROLLED (i, count) {
            store_bytes(row + column + i * LANES, lanes, __builtin_convertvector(values[i], vec_ints));
        }
        return;
    }
    const int32_t flip = now->is_signed ? -INT8_MIN : 0;
    vec operands[MAX_TOGETHER];
    UNROLLED (i, count) {
        vec_ints bytes = now->splat ? (vec_ints){0} + *row : load_bytes(row + column + i * LANES, lanes);
        operands[i] = (__builtin_convertvector(bytes ^ flip, vec) - (now->inner + (float)flip)) * now->outer;
    }
    apply_binary((stage_kind)now->combines, operands, values, count);
}

/* Takes `count` vectors of one row, `offset` columns into the patch. If `count` is 1, the vector may be partial. */
INLINE void epilogue_on_vectors(const stage *now, const stage *end, const patch *part, size_t row, size_t offset,
                                size_t count, size_t lanes) {
    size_t point = part->point + row;
    size_t column = part->column + offset;
    vec values[MAX_TOGETHER];
    _Alignas(vec) float local[MAX_TOGETHER * LANES];
    UNROLLED (i, count) {
        values[i] = part->values ? vec_load(part->values + row * part->stride + offset + i * LANES) : vec_zero();
    }
    for (; now < end; now++) {
        if (stage_is_unary(now->kind)) {
            apply_unary(now, values, count);
            continue;
        }
        if (now->kind == STAGE_READ_BYTES || now->kind == STAGE_STORE_BYTES) {
            apply_bytes(now, part->sample, point, column, values, count, lanes);
            continue;
        }
        float *data = now->is_local ? local : stage_row(now, part->sample, point);
        if (now->kind == STAGE_ROTATE) {
            now++;
            apply_rotation(data + column / 2, stage_row(now, part->sample, point) + column / 2, values, count, lanes);
        } else if (now->splat && now->kind != STAGE_STORE) {
            vec operands[MAX_TOGETHER];
            UNROLLED (i, count) {
                operands[i] = vec_splat(*data);
            }
            apply_binary(now->kind, operands, values, count);
        } else {
            apply_columns(now, now->is_local ? data : data + column, part->points_ahead, values, count, lanes);
        }
    }
}

static void run_epilogue(const stage *stages, size_t stage_count, const patch *given) {
    const patch part = *given; /* a local copy, which no store can alias */
    const stage *end = stages + stage_count;
    const size_t lanes = LANES;
    for (size_t row = 0; row < part.point_count; row++) {
        size_t done = 0;
        for (; done + MAX_TOGETHER * lanes <= part.column_count; done += MAX_TOGETHER * lanes) {
            epilogue_on_vectors(stages, end, &part, row, done, MAX_TOGETHER, lanes);
        }
        for (; done + 4 * lanes <= part.column_count; done += 4 * lanes) {
            epilogue_on_vectors(stages, end, &part, row, done, 4, lanes);
        }
        for (; done + 2 * lanes <= part.column_count; done += 2 * lanes) {
            epilogue_on_vectors(stages, end, &part, row, done, 2, lanes);
        }
        for (; done < part.column_count; done += lanes) {
            epilogue_on_vectors(stages, end, &part, row, done, 1, smaller(lanes, part.column_count - done));
        }
    }
}
