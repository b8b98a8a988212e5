/* Template: applies the ops of a tile_output to a tile of sums in registers, and stores the tile. */

#define TILE_VECTORS 3

typedef vec tile_sums[TILE_POINTS][TILE_VECTORS];

/* The part of a tile that lies inside the result. */
typedef struct tile_place {
    size_t point, points; /* `point` counts from the start of the call */
    size_t column;
    size_t last_lanes; /* of each row's last vector */
} tile_place;

#define EACH_SUM(expression)                                                                                           \
    UNROLLED (v, vectors) {                                                                                            \
        UNROLLED (row, rows) {                                                                                         \
            vec x = sums[row][v];                                                                                      \
            sums[row][v] = (expression);                                                                               \
            KEEP_IN_REGISTER(sums[row][v]);                                                                            \
        }                                                                                                              \
    }

INLINE void clear_tile(tile_sums sums, size_t rows, size_t vectors) {
    UNROLLED (row, rows) {
        UNROLLED (v, vectors) {
            sums[row][v] = vec_zero();
        }
    }
}

INLINE vec load_vector_of_row(const float *row, size_t v, size_t vectors, size_t last_lanes) {
    return load_some(row + v * LANES, v + 1 < vectors ? LANES : last_lanes, 0.0F);
}

INLINE void apply_column_op(tile_sums sums, tile_op_kind kind, const float *data, size_t last_lanes, size_t rows,
                            size_t vectors) {
    UNROLLED (v, vectors) {
        vec y = load_vector_of_row(data, v, vectors, last_lanes);
        UNROLLED (row, rows) {
            vec x = sums[row][v];
            sums[row][v] = kind == TILE_ADD_COLUMNS ? x + y : kind == TILE_MUL_COLUMNS ? x * y : vec_max(x, x * y);
            KEEP_IN_REGISTER(sums[row][v]);
        }
    }
}

INLINE void add_rows(tile_sums sums, const float *data, ptrdiff_t stride, tile_place at, size_t rows, size_t vectors) {
    UNROLLED (row, rows) {
        const float *from = data + (ptrdiff_t)(at.point + smaller(row, at.points - 1)) * stride;
        UNROLLED (v, vectors) {
            sums[row][v] += load_vector_of_row(from, v, vectors, at.last_lanes);
            KEEP_IN_REGISTER(sums[row][v]);
        }
    }
}

INLINE const float *operand_of(const tile_op *op, const tile_output *output, size_t column) {
    return op->data + (ptrdiff_t)output->sample * op->sample_stride + column;
}

INLINE void apply_tile_op(tile_sums sums, const tile_op *op, const tile_output *output, tile_place at, size_t rows,
                          size_t vectors) {
    switch (op->kind) {
    case TILE_ADD_COLUMNS:
        apply_column_op(sums, TILE_ADD_COLUMNS, operand_of(op, output, at.column), at.last_lanes, rows, vectors);
        break;
    case TILE_MUL_COLUMNS:
        apply_column_op(sums, TILE_MUL_COLUMNS, operand_of(op, output, at.column), at.last_lanes, rows, vectors);
        break;
    case TILE_LEAKY_COLUMNS:
        apply_column_op(sums, TILE_LEAKY_COLUMNS, operand_of(op, output, at.column), at.last_lanes, rows, vectors);
        break;
    case TILE_ADD_ROWS:
        at.point += output->point;
        add_rows(sums, operand_of(op, output, at.column), op->point_stride, at, rows, vectors);
        break;
    case TILE_AFFINE:
        EACH_SUM(vec_axpy(op->scale, x, vec_splat(op->shift)));
        break;
    case TILE_CLAMP:
        EACH_SUM(vec_clamp(x, op->low, op->high));
        break;
    case TILE_GATE:
        EACH_SUM(x * vec_clamp(vec_axpy(op->scale, x, vec_splat(op->shift)), op->low, op->high));
        break;
    case TILE_UNFUSED_GATE:
        EACH_SUM(x * vec_clamp(x * op->scale + op->shift, op->low, op->high));
        break;
    case TILE_UNFUSED_AFFINE:
        EACH_SUM(x * op->scale + op->shift);
        break;
    case TILE_DIVIDE:
        EACH_SUM(x / op->scale);
        break;
    case TILE_LEAKY:
        EACH_SUM(vec_max(x, x * op->scale));
        break;
    }
}

INLINE void store_tile(tile_sums sums, float *to, size_t stride, size_t points, size_t last_lanes, size_t rows,
                       size_t vectors) {
    UNROLLED (row, rows) {
        if (row < points) {
            UNROLLED (v, vectors) {
                store_some(to + row * stride + v * LANES, v + 1 < vectors ? LANES : last_lanes, sums[row][v]);
            }
        }
    }
}

INLINE void finish_tile(tile_sums sums, const tile_output *output, tile_place at, size_t rows, size_t vectors) {
    for (size_t i = 0; i < output->op_count; i++) {
        apply_tile_op(sums, &output->ops[i], output, at, rows, vectors);
    }
    float *to = output->result + at.point * output->stride + at.column;
    if (at.last_lanes == LANES) {
        store_tile(sums, to, output->stride, at.points, LANES, rows, vectors);
    } else {
        store_tile(sums, to, output->stride, at.points, at.last_lanes, rows, vectors);
    }
}
