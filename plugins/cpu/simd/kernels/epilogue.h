/* Template: runs an epilogue. A few vectors of a row stay in registers while all the stages pass over them. */

#define EACH_VALUE(expression)                                                                                         \
    UNROLLED (i, count) {                                                                                              \
        vec x = values[i];                                                                                             \
        (void)x;                                                                                                       \
        values[i] = (expression);                                                                                      \
    }                                                                                                                  \
    break

static __attribute__((noinline)) void call_on_each(float (*function)(float), float *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        values[i] = function(values[i]);
    }
}

INLINE void apply_call(float (*function)(float), vec *values, size_t count) {
    float lanes[MAX_TOGETHER * LANES];
    UNROLLED (i, count) {
        vec_store(lanes + i * LANES, values[i]);
    }
    call_on_each(function, lanes, count * LANES);
    UNROLLED (i, count) {
        values[i] = vec_load(lanes + i * LANES);
    }
}

INLINE void apply_unary(const stage *now, vec *values, size_t count) {
    vec exps[MAX_TOGETHER];
    switch (now->kind) {
    case STAGE_ABS:
        EACH_VALUE(vec_abs(x));
    case STAGE_NEG:
        EACH_VALUE(-x);
    case STAGE_SQUARE:
        EACH_VALUE(x * x);
    case STAGE_CUBE:
        EACH_VALUE(x * x * x);
    case STAGE_SQRT:
        EACH_VALUE(vec_sqrt(x));
    case STAGE_EXP:
        EACH_VALUE(vec_exp(x));
    case STAGE_TANH:
        EACH_VALUE(vec_tanh(x));
    case STAGE_RELU:
        EACH_VALUE(vec_max(vec_zero(), x));
    case STAGE_SIGMOID:
        exp_between(values, EXP_FLOOR, exps, count);
        EACH_VALUE(sigmoid_of_exp(exps[i]));
    case STAGE_SILU:
        exp_between(values, EXP_FLOOR, exps, count);
        EACH_VALUE(gated(x, sigmoid_of_exp(exps[i])));
    case STAGE_MISH:
        exp_between(values, EXP_FLOOR, exps, count);
        EACH_VALUE(gated(x, mish_gate_of_exp(exps[i])));
    case STAGE_GELU:
        EACH_VALUE(vec_gelu(x));
    case STAGE_GELU_TANH:
        EACH_VALUE(vec_gelu_tanh(x));
    default:
        apply_call(now->function, values, count);
    }
}

INLINE void apply_binary(stage_kind kind, const vec *operands, vec *values, size_t count) {
    switch (kind) {
    case STAGE_ADD:
        EACH_VALUE(x + operands[i]);
    case STAGE_SUB:
        EACH_VALUE(x - operands[i]);
    case STAGE_SUB_SWAPPED:
        EACH_VALUE(operands[i] - x);
    case STAGE_MUL:
        EACH_VALUE(x * operands[i]);
    case STAGE_DIV:
        EACH_VALUE(x / operands[i]);
    case STAGE_DIV_SWAPPED:
        EACH_VALUE(operands[i] / x);
    case STAGE_MIN:
        EACH_VALUE(vec_min_or_nan(x, operands[i]));
    case STAGE_MAX:
        EACH_VALUE(vec_max_or_nan(x, operands[i]));
    default:
        UNROLLED (i, count) {
            values[i] = operands[i];
        }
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

/* `count` vectors of one row, from `offset` columns into the patch. A lone vector may have fewer than LANES floats. */
INLINE void epilogue_on_vectors(const stage *now, const stage *end, const patch *part, size_t row, size_t offset,
                                size_t count, size_t lanes) {
    size_t point = part->point + row;
    size_t column = part->column + offset;
    vec values[MAX_TOGETHER];
    UNROLLED (i, count) {
        values[i] = part->values ? vec_load(part->values + row * part->stride + offset + i * LANES) : vec_zero();
    }
    for (; now < end; now++) {
        if (now->kind >= STAGE_ABS) {
            apply_unary(now, values, count);
            continue;
        }
        float *data = stage_row(now, part->sample, point);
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
            apply_columns(now, data + column, part->points_ahead, values, count, lanes);
        }
    }
}

static void run_epilogue(const stage *stages, size_t stage_count, const patch *given) {
    const patch part = *given; /* a copy, which no store can change */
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
