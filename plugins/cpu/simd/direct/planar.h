/* Template: direct convolution with points in the lanes, for layers whose output channels would not fill a vector. */

#define PLANAR_CHANNELS 4
#define PLANAR_VECTORS 8
#define VECTORS_BESIDE(channels) ((channels) == 1 ? PLANAR_VECTORS : VECTOR_REGISTERS == 32 ? 6 : 12 / (channels))

typedef vec planar_sums[PLANAR_CHANNELS][PLANAR_VECTORS];

/* Whichever operand has fewer vectors is held in registers. */
INLINE void add_planar_step(planar_sums sums, const float *const *windows, ptrdiff_t offset, const float *weights,
                            size_t k_size, size_t channels, size_t vectors) {
    const bool holds_weights = channels < vectors;
    vec held[PLANAR_CHANNELS];
    UNROLLED (i, smaller(channels, vectors)) {
        held[i] = holds_weights ? vec_splat(weights[i * k_size]) : vec_load(windows[i] + offset);
        KEEP_IN_REGISTER(held[i]);
    }
    UNROLLED (j, larger(channels, vectors)) {
        vec other = holds_weights ? vec_load(windows[j] + offset) : vec_splat(weights[j * k_size]);
        KEEP_IN_REGISTER(other);
        UNROLLED (i, smaller(channels, vectors)) {
            vec *sum = holds_weights ? &sums[i][j] : &sums[j][i];
            *sum = vec_fma(held[i], other, *sum);
            KEEP_IN_REGISTER(*sum);
        }
    }
}

INLINE void planar_tile(planar_sums totals, const window_grid *grid, const float *const *windows, const float *filters,
                        size_t channels, size_t vectors) {
    for (size_t start = 0; start < grid->k_size; start += SUM_BLOCK) {
        planar_sums sums;
        UNROLLED (c, channels) {
            UNROLLED (v, vectors) {
                sums[c][v] = vec_zero();
            }
        }
        for (size_t k = start, end = smaller(start + SUM_BLOCK, grid->k_size); k < end; k++) {
            add_planar_step(sums, windows, grid->offsets[k], filters + k, grid->k_size, channels, vectors);
        }
        UNROLLED (c, channels) {
            UNROLLED (v, vectors) {
                totals[c][v] = start == 0 ? sums[c][v] : totals[c][v] + sums[c][v];
            }
        }
    }
}

/* Vectors are stored in order, so each line overwrites what the one before wrote past its end. */
INLINE void planar_channels(const planar_work *work, const float *image, size_t channel, size_t channels,
                            size_t vectors) {
    const window_grid grid = work->windows;
    for (size_t y = 0, x = 0; y < grid.lines;) {
        const float *windows[PLANAR_VECTORS];
        size_t points[PLANAR_VECTORS];
        UNROLLED (v, vectors) {
            bool is_spare = v > 0 && y == grid.lines;
            windows[v] = is_spare ? windows[v - 1] : image + (ptrdiff_t)y * grid.line_stride + x;
            points[v] = is_spare ? points[v - 1] : y * grid.width + x;
            x = x + LANES < grid.width ? x + LANES : 0;
            y += !is_spare && x == 0;
        }
        planar_sums totals;
        planar_tile(totals, &grid, windows, work->filters + channel * grid.k_size, channels, vectors);
        for (size_t c = 0; c < channels; c++) {
            for (size_t v = 0; v < vectors; v++) {
                vec_store(work->result + (channel + c) * work->result_stride + points[v], totals[c][v]);
            }
        }
    }
}

#define DEFINE_PLANAR(channels)                                                                                        \
    static void planar_##channels(const planar_work *work, const float *image, size_t channel) {                       \
        planar_channels(work, image, channel, channels, VECTORS_BESIDE(channels));                                     \
    }
DEFINE_PLANAR(1)
DEFINE_PLANAR(2)
DEFINE_PLANAR(3)
DEFINE_PLANAR(4)

static void planar(const planar_work *work) {
    static void (*const by_channels[])(const planar_work *, const float *, size_t) = {planar_1, planar_2, planar_3,
                                                                                      planar_4};
    for (size_t group = 0; group < work->groups; group++) {
        const float *image = work->windows.first + (ptrdiff_t)group * work->windows.group_stride;
        for (size_t done = 0, parts = divide_up(work->columns, PLANAR_CHANNELS); parts > 0; parts--) {
            size_t channels = (work->columns - done) / parts;
            by_channels[channels - 1](work, image, group * work->columns + done);
            done += channels;
        }
    }
}
