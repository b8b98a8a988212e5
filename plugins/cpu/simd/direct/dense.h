/* Template: direct convolution with output channels in the lanes. A table of offsets takes the place of im2col. */

#define RUN_POINTS 24 /* share a panel while it is in L1; a multiple of each tile's height */
#define DENSE_ROWS(vectors) (VECTOR_REGISTERS == 32 || (vectors) == 1 ? TILE_POINTS : 12 / (vectors))

/* One panel of filters over a few windows. */
typedef struct dense_run {
    const float *windows[RUN_POINTS]; /* the last one repeats, to fill the last tile */
    tile_place place;
    const float *panel;
    ptrdiff_t group_offset;
    uintptr_t prefetch;
    size_t prefetch_step; /* bytes for each step of K */
} dense_run;

INLINE void add_dense_step(tile_sums sums, const float *const *windows, ptrdiff_t offset, const float *weights,
                           size_t rows, size_t vectors) {
    vec right[TILE_VECTORS];
    UNROLLED (v, vectors) {
        right[v] = vec_load(weights + v * LANES);
        KEEP_IN_REGISTER(right[v]);
    }
    UNROLLED (row, rows) {
        vec factor = vec_splat(windows[row][offset]);
        UNROLLED (v, vectors) {
            sums[row][v] = vec_fma(factor, right[v], sums[row][v]);
            KEEP_IN_REGISTER(sums[row][v]);
        }
    }
}

INLINE void add_dense_steps(tile_sums sums, const dense_work *work, dense_run *run, size_t first, size_t rows,
                            size_t vectors) {
    const float *windows[TILE_POINTS];
    UNROLLED (row, rows) {
        windows[row] = run->windows[first + row] + run->group_offset;
        OPAQUE(windows[row]);
    }
    const float *weights = run->panel;
    const int32_t *offset = work->windows.offsets;
    const int32_t *end = offset + work->windows.k_size;
    const size_t step = run->prefetch_step;
    uintptr_t ahead = run->prefetch;
    do {
        prefetch_into_l2(ahead);
        add_dense_step(sums, windows, *offset, weights, rows, vectors);
        weights += vectors * LANES;
        ahead += step;
    } while (++offset != end);
    run->prefetch = ahead;
}

INLINE void dense_tiles(const dense_work *work, dense_run *run, size_t rows, size_t vectors) {
    for (size_t first = 0; first < run->place.points; first += rows) {
        tile_place at = run->place;
        at.point += first;
        at.points = smaller(rows, at.points - first);
        tile_sums sums;
        clear_tile(sums, rows, vectors);
        if (at.points > rows / 2) {
            add_dense_steps(sums, work, run, first, rows, vectors);
        } else if (at.points > 1 || vectors == 1) {
            add_dense_steps(sums, work, run, first, rows / 2, vectors);
        } else {
            add_dense_steps(sums, work, run, first, 1, vectors);
        }
        finish_tile(sums, &work->output, at, rows, vectors);
    }
}

#define DEFINE_DENSE_TILES(vectors)                                                                                    \
    static void dense_tiles_##vectors(const dense_work *work, dense_run *run) {                                        \
        dense_tiles(work, run, DENSE_ROWS(vectors), vectors);                                                          \
    }
DEFINE_DENSE_TILES(1)
DEFINE_DENSE_TILES(2)
DEFINE_DENSE_TILES(3)

static void run_panels(const dense_work *work, dense_run *run, size_t group, size_t panel) {
    static void (*const by_vectors[])(const dense_work *, dense_run *) = {dense_tiles_1, dense_tiles_2, dense_tiles_3};
    const filter_panels *shape = &work->panels;
    for (size_t left = work->end_panel - work->first_panel; left > 0; left--) {
        size_t start = filter_panel_start(shape, panel);
        size_t last = smaller(filter_panel_start(shape, panel + 1), shape->columns) - start - 1;
        run->place.column = group * shape->columns + start;
        run->place.last_lanes = last % LANES + 1;
        run->panel = work->weights + (group * shape->padded_columns + start) * work->windows.k_size;
        run->group_offset = (ptrdiff_t)group * work->windows.group_stride;
        if (work->has_cold_weights && run->place.point == 0) {
            run->prefetch = (uintptr_t)(run->panel + (last / LANES + 1) * LANES * work->windows.k_size);
            run->prefetch_step = sizeof(vec) * DENSE_ROWS(last / LANES + 1) * (last / LANES + 1) / RUN_POINTS;
        }
        by_vectors[last / LANES](work, run);
        if (++panel == shape->count) {
            panel = 0;
            group++;
        }
    }
}

static void dense(const dense_work *work) {
    const window_grid grid = work->windows;
    const size_t total = grid.lines * grid.width;
    const size_t group = work->first_panel / work->panels.count;
    const size_t panel = work->first_panel % work->panels.count;
    /* The steps of K that pass while the next windows are fetched, if those are just the rows that follow. */
    const size_t tiles = (work->end_panel - work->first_panel) * (RUN_POINTS / TILE_POINTS);
    const size_t step = grid.point_stride == (ptrdiff_t)grid.k_size ? divide_up(RUN_POINTS * sizeof(float), tiles) : 0;
    dense_run run;
    ptrdiff_t line = 0;
    size_t x = 0;
    for (run.place.point = 0; run.place.point < total; run.place.point += RUN_POINTS) {
        const size_t count = smaller(RUN_POINTS, total - run.place.point);
        if (count == RUN_POINTS && x + RUN_POINTS < grid.width) {
            UNROLLED (i, RUN_POINTS) {
                run.windows[i] = grid.first + (line + (ptrdiff_t)(x + i) * grid.point_stride);
            }
            x += RUN_POINTS;
        } else {
            for (size_t i = 0; i < count; i++) {
                run.windows[i] = grid.first + (line + (ptrdiff_t)x * grid.point_stride);
                if (++x == grid.width) {
                    x = 0;
                    line += grid.line_stride;
                }
            }
            for (size_t i = count; i < RUN_POINTS; i++) {
                run.windows[i] = run.windows[count - 1];
            }
        }
        run.place.points = count;
        run.prefetch = (uintptr_t)run.windows[RUN_POINTS - 1] + grid.k_size * sizeof(float);
        run.prefetch_step = step;
        run_panels(work, &run, group, panel);
    }
}

static void scale_columns(strided_rows from, size_t rows, size_t columns, const float *factors, float *to) {
    const size_t whole = columns / LANES * LANES;
    for (size_t row = 0; row < rows; row++, to += columns) {
        const float *source = row_of(from, row);
        for (size_t at = 0; at < whole; at += LANES) {
            vec_store(to + at, vec_load(source + at) * vec_load(factors + at));
        }
        if (whole < columns) {
            vec x = vec_load_part(source + whole, columns - whole, 0.0F);
            vec_store_part(to + whole, columns - whole, x * vec_load_part(factors + whole, columns - whole, 0.0F));
        }
    }
}
