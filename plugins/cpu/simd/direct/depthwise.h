/*
 * Template: depthwise convolution and max pools. A tile is one vector of channels for TILE_POINTS neighbours in a line.
 * Each input column is loaded once for all the taps that meet it, and columns in the padding are skipped.
 */

#define MOST_SLIDING_TAPS 5

/* The filter rows that lie on the image, from some tap on. Offsets may point into the padding. */
typedef struct tap_rows {
    const float *image, *weights;
    ptrdiff_t line, offset; /* of the first row in the image, and of the first point's tap in a line */
    ptrdiff_t ring_size;    /* at which `line` wraps around */
    size_t count;
    ptrdiff_t line_stride, point_stride;
    size_t weight_stride, weight_line_stride;
    uint32_t inside; /* a bit for each column */
} tap_rows;

INLINE ptrdiff_t next_line(const tap_rows *rows, ptrdiff_t line) {
    line += rows->line_stride;
    return line >= rows->ring_size ? line - rows->ring_size : line;
}

/* Adds `taps` adjacent taps of each row, for windows that are `stride` columns apart. */
INLINE void slide_taps(tile_sums sums, tap_rows rows, size_t taps, size_t stride, size_t lanes) {
    for (size_t row = 0; row < rows.count; row++) {
        vec weights[MOST_SLIDING_TAPS];
        UNROLLED (tap, taps) {
            weights[tap] = vec_load(rows.weights + row * rows.weight_line_stride + tap * rows.weight_stride);
        }
        ptrdiff_t offset = rows.line + rows.offset;
        rows.line = next_line(&rows, rows.line);
        OPAQUE(rows.inside);
        UNROLLED (column, (TILE_POINTS - 1) * stride + taps) {
            if (__builtin_expect(!!(rows.inside & 1U << column), 1)) {
                vec x = load_some(rows.image + offset, lanes, 0.0F);
                KEEP_IN_REGISTER(x);
                UNROLLED (tap, taps) {
                    size_t point = (column - tap) / stride;
                    if (column >= tap && (column - tap) % stride == 0 && point < TILE_POINTS) {
                        sums[point][0] = vec_fma(x, weights[tap], sums[point][0]);
                        KEEP_IN_REGISTER(sums[point][0]);
                    }
                }
            }
            offset += rows.point_stride;
            OPAQUE(offset);
        }
    }
}

/* A bit for each column on the image, from `x` on and `step` apart: for 32 if they adjoin, else for a tile. */
INLINE uint32_t columns_inside(ptrdiff_t x, ptrdiff_t step, ptrdiff_t width) {
    uint32_t inside = 0;
    if (step == 1) {
        ptrdiff_t first = x >= 0 ? 0 : x < -32 ? 32 : -x;
        ptrdiff_t end = width - x > 32 ? 32 : width > x ? width - x : 0;
        return (uint32_t)((UINT64_MAX << first) & ~(UINT64_MAX << end));
    }
    if (x >= 0 && x + (TILE_POINTS - 1) * step < width) {
        return UINT32_MAX;
    }
    for (ptrdiff_t i = 0; i < TILE_POINTS; i++) {
        inside |= (uint32_t)(x + i * step >= 0 && x + i * step < width) << i;
    }
    return inside;
}

/* Any filter, in pieces of 5, 3 and 2 taps. With a dilation or a long stride, windows share no columns. */
INLINE void slide_pieces(tile_sums sums, const conv_shape *conv, tap_rows rows, ptrdiff_t x, size_t lanes) {
    const size_t stride = conv->strides[1];
    const bool shares = conv->dilations[1] == 1 && stride <= 2;
    for (size_t tap = 0, taps; tap < conv->taps[1]; tap += taps) {
        const size_t left = conv->taps[1] - tap;
        const ptrdiff_t shift = (ptrdiff_t)(tap * conv->dilations[1]);
        taps = !shares || left == 1 ? 1 : left == 2 || left == 4 ? 2 : left == 3 || left == 6 ? 3 : 5;
        tap_rows piece = rows;
        piece.offset += shift * rows.point_stride;
        piece.weights += tap * rows.weight_stride;
        piece.inside = columns_inside(x + shift, taps == 1 ? (ptrdiff_t)stride : 1, (ptrdiff_t)conv->in_size[1]);
        if (taps == 1) {
            piece.point_stride *= (ptrdiff_t)stride;
            slide_taps(sums, piece, 1, 1, lanes);
        } else if (stride == 1) {
            taps == 2   ? slide_taps(sums, piece, 2, 1, lanes)
            : taps == 3 ? slide_taps(sums, piece, 3, 1, lanes)
                        : slide_taps(sums, piece, 5, 1, lanes);
        } else {
            taps == 2   ? slide_taps(sums, piece, 2, 2, lanes)
            : taps == 3 ? slide_taps(sums, piece, 3, 2, lanes)
                        : slide_taps(sums, piece, 5, 2, lanes);
        }
    }
}

/* A piece is faster if it takes all its rows at once, but that changes the order of the sum. */
INLINE void slide_rows(tile_sums sums, const depthwise_work *work, tap_rows rows, ptrdiff_t x, size_t lanes) {
    size_t left = rows.count;
    rows.count = work->sums_in_order ? 1 : left;
    for (; left > 0; left -= rows.count) {
        slide_pieces(sums, work->conv, rows, x, lanes);
        rows.line = next_line(&rows, rows.line);
        rows.weights += rows.weight_line_stride;
    }
}

/* The channels from `first` up to `end` of one tile's points. With `taps` 0, the filter may have any shape. */
INLINE void depthwise_tiles(const depthwise_work *work, const tap_rows *line, ptrdiff_t x, tile_place at, size_t end,
                            size_t taps, size_t stride) {
    tap_rows rows = *line;
    rows.offset = x * rows.point_stride;
    rows.inside = columns_inside(x, 1, (ptrdiff_t)work->conv->in_size[1]);
    for (; at.column < end; at.column += LANES) {
        tile_sums sums;
        clear_tile(sums, TILE_POINTS, 1);
        rows.image = line->image + at.column;
        rows.weights = line->weights + at.column;
        if (taps == 0) {
            slide_rows(sums, work, rows, x, at.last_lanes);
        } else {
            slide_taps(sums, rows, taps, stride, at.last_lanes);
        }
        finish_tile(sums, &work->output, at, TILE_POINTS, 1);
    }
}

INLINE void pool_tile(const depthwise_work *work, const tap_rows *line, ptrdiff_t x, tile_place at) {
    const conv_shape *conv = work->conv;
    const size_t stride = conv->strides[1];
    tile_sums maxima;
    UNROLLED (point, TILE_POINTS) {
        maxima[point][0] = vec_splat(-INFINITY);
    }
    for (size_t tap = 0; tap < conv->taps[1]; tap++, x += (ptrdiff_t)conv->dilations[1]) {
        const uint32_t inside = columns_inside(x, (ptrdiff_t)stride, (ptrdiff_t)conv->in_size[1]);
        ptrdiff_t start = line->line;
        for (size_t row = 0; row < line->count; row++, start = next_line(line, start)) {
            UNROLLED (point, TILE_POINTS) {
                if (__builtin_expect(!!(inside & 1U << point), 1)) {
                    ptrdiff_t offset = start + (x + (ptrdiff_t)(point * stride)) * line->point_stride;
                    vec value = load_some(line->image + offset + at.column, at.last_lanes, 0.0F);
                    maxima[point][0] = vec_max_or_nan(maxima[point][0], value);
                }
            }
        }
    }
    finish_tile(maxima, &work->output, at, TILE_POINTS, 1);
}

static void pool_channels(const depthwise_work *work, const tap_rows *line, ptrdiff_t x, size_t point, size_t points) {
    for (size_t column = 0; column < work->conv->in_channels; column += LANES) {
        pool_tile(work, line, x, (tile_place){point, points, column, smaller(LANES, work->conv->in_channels - column)});
    }
}

typedef void (*depthwise_fn)(const depthwise_work *work, const tap_rows *line, ptrdiff_t x, size_t point,
                             size_t points);

#define DEFINE_DEPTHWISE(taps, stride)                                                                                 \
    static void depthwise_##taps##_##stride(const depthwise_work *work, const tap_rows *line, ptrdiff_t x,             \
                                            size_t point, size_t points) {                                             \
        size_t whole = work->conv->in_channels / LANES * LANES;                                                        \
        depthwise_tiles(work, line, x, (tile_place){point, points, 0, LANES}, whole, taps, stride);                    \
    }
DEFINE_DEPTHWISE(0, 0)
DEFINE_DEPTHWISE(3, 1)
DEFINE_DEPTHWISE(3, 2)
DEFINE_DEPTHWISE(5, 1)

static void depthwise_last_channels(const depthwise_work *work, const tap_rows *line, ptrdiff_t x, size_t point,
                                    size_t points) {
    size_t channels = work->conv->in_channels;
    tile_place at = {point, points, channels / LANES * LANES, channels % LANES};
    depthwise_tiles(work, line, x, at, channels, 0, 0);
}

static depthwise_fn depthwise_for(const conv_shape *conv) {
    if (conv->dilations[1] == 1 && conv->taps[1] == 3 && conv->strides[1] <= 2) {
        return conv->strides[1] == 1 ? depthwise_3_1 : depthwise_3_2;
    }
    return conv->dilations[1] == 1 && conv->taps[1] == 5 && conv->strides[1] == 1 ? depthwise_5_1 : depthwise_0_0;
}

static tap_rows rows_of_line(const depthwise_work *work, size_t y) {
    const conv_shape *conv = work->conv;
    size_t top = y * conv->strides[0];
    size_t skipped = conv_taps_before(conv, 0, top, conv->pads[0]);
    tap_rows rows = {.image = work->image, .point_stride = work->strides.point, .weight_stride = work->weight_stride};
    rows.count = conv_taps_before(conv, 0, top, conv->pads[0] + conv->in_size[0]) - skipped;
    rows.line_stride = (ptrdiff_t)conv->dilations[0] * work->strides.line;
    rows.weight_line_stride = conv->taps[1] * work->weight_stride;
    rows.weights = work->weights && rows.count ? work->weights + skipped * rows.weight_line_stride : work->weights;
    size_t line = top + skipped * conv->dilations[0] - conv->pads[0];
    rows.line = (ptrdiff_t)(work->ring_lines ? line % work->ring_lines : line) * work->strides.line;
    rows.ring_size = work->ring_lines ? (ptrdiff_t)work->ring_lines * work->strides.line : PTRDIFF_MAX;
    return rows;
}

static void depthwise(const depthwise_work *work) {
    const conv_shape *conv = work->conv;
    const image_block block = work->block;
    const depthwise_fn run_tiles = work->weights ? depthwise_for(conv) : pool_channels;
    for (size_t line = 0; line < block.lines; line++) {
        const tap_rows rows = rows_of_line(work, block.y + line);
        for (size_t done = 0; done < block.width; done += TILE_POINTS) {
            ptrdiff_t x = (ptrdiff_t)((block.x + done) * conv->strides[1] - conv->pads[1]);
            size_t points = smaller(TILE_POINTS, block.width - done);
            run_tiles(work, &rows, x, line * block.width + done, points);
            if (work->weights && conv->in_channels % LANES) {
                depthwise_last_channels(work, &rows, x, line * block.width + done, points);
            }
        }
    }
}
