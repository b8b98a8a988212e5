/* Conv by Winograd's method. A task takes a run of tiles, and has one product for each frequency. */
#include "cpu/reference/defined/winograd.h"

#include "common/winograd_scalar.h"
#include "cpu/reference/defined/dot.h"

#define RUN_TILES 32

typedef struct winograd_job {
    const reference_job *job;
    winograd_layer layer;
    size_t tiles; /* of the whole batch */
    size_t frequencies;
    size_t terms;   /* pieces times channels */
    float *weights; /* [frequency][filter][term] */
    float *scratch; /* for each worker: inputs [frequency][term][tile], products [frequency][filter][tile], a window */
    size_t scratch_floats;
} winograd_job;

/* The first output of a tile, and how many of its outputs lie in the result. */
typedef struct tile_place {
    size_t sample, y, x;
    size_t down, across;
} tile_place;

static tile_place place_of(const winograd_layer *layer, size_t tile) {
    const size_t *size = layer->tiling.tile;
    size_t band = tile / layer->tiles_across % layer->bands;
    tile_place at = {.sample = tile / layer->tiles_across / layer->bands};
    at.y = layer->tiling.is_line ? 0 : band * size[0];
    at.x = tile % layer->tiles_across * size[1] * layer->dilation + (layer->tiling.is_line ? band : 0);
    at.down = smaller(size[0], layer->out_size[0] - at.y);
    at.across = at.x < layer->out_size[1] ? smaller(size[1], divide_up(layer->out_size[1] - at.x, layer->dilation)) : 0;
    return at;
}

/* The first channel of the tile's input point (y, x), or NULL in the padding. */
static const float *input_point(const winograd_job *work, tile_place at, size_t y, size_t x) {
    const winograd_layer *layer = &work->layer;
    size_t row = at.y + y - layer->pads[0]; /* wraps around in the padding */
    size_t column = at.x + x * layer->dilation - layer->pads[1];
    size_t first_row = at.sample * layer->tiling.channels * layer->in_size[0];
    return row < layer->in_size[0] && column < layer->in_size[1]
               ? (const float *)work->job->inputs[0] + (first_row + row) * layer->in_size[1] + column
               : NULL;
}

static float input_at(const winograd_job *work, tile_place at, size_t y, size_t x, size_t channel) {
    const float *point = input_point(work, at, y, x);
    return point ? point[channel * work->layer.in_size[0] * work->layer.in_size[1]] : 0;
}

static float *output_at(const winograd_job *work, tile_place at, size_t y, size_t x, size_t filter) {
    const winograd_layer *layer = &work->layer;
    size_t row = (at.sample * layer->filters + filter) * layer->out_size[0] + at.y + y;
    return (float *)work->job->output + row * layer->out_size[1] + at.x + x * layer->dilation;
}

static void transform_filter(void *user, size_t filter, size_t worker) {
    (void)worker;
    const winograd_job *work = user;
    const winograd_tiling *tiling = &work->layer.tiling;
    for (size_t term = 0; term < work->terms; term++) {
        size_t pair = filter * tiling->channels + term % tiling->channels;
        const float *taps = (const float *)work->job->inputs[1] + pair * tiling->taps[0] * tiling->taps[1];
        for (size_t frequency = 0; frequency < work->frequencies; frequency++) {
            work->weights[(frequency * work->layer.filters + filter) * work->terms + term] =
                winograd_weight(tiling, taps, term / tiling->channels, frequency);
        }
    }
}

/* Columns first, then rows. */
static void transform_input(const winograd_job *work, tile_place at, size_t term, float *frequencies) {
    const winograd_tiling *tiling = &work->layer.tiling;
    size_t first_x = term / tiling->channels * tiling->piece_taps;
    float rows[WINOGRAD_MOST_SPAN][WINOGRAD_MOST_SPAN] = {0};
    for (size_t x = 0; x < tiling->span[1]; x++) {
        float column[WINOGRAD_MOST_SPAN] = {0};
        float transformed[WINOGRAD_MOST_SPAN] = {0};
        for (size_t y = 0; y < tiling->span[0]; y++) {
            transformed[y] = column[y] = input_at(work, at, y, first_x + x, term % tiling->channels);
        }
        if (!tiling->is_line) {
            input_line(tiling->tile[0], column, transformed);
        }
        for (size_t y = 0; y < tiling->span[0]; y++) {
            rows[y][x] = transformed[y];
        }
    }
    for (size_t y = 0; y < tiling->span[0]; y++) {
        input_line(tiling->span[1] - 2, rows[y], frequencies + y * tiling->span[1]);
    }
}

/* The filter's frequencies lie `stride` apart. */
static void transform_output(const winograd_job *work, tile_place at, size_t filter, const float *frequencies,
                             size_t stride) {
    const winograd_tiling *tiling = &work->layer.tiling;
    float rows[WINOGRAD_MOST_SPAN][WINOGRAD_MOST_SPAN] = {0};
    for (size_t x = 0; x < tiling->span[1]; x++) {
        float column[WINOGRAD_MOST_SPAN] = {0};
        float transformed[WINOGRAD_MOST_SPAN] = {0};
        for (size_t y = 0; y < tiling->span[0]; y++) {
            transformed[y] = column[y] = frequencies[(y * tiling->span[1] + x) * stride];
        }
        if (!tiling->is_line) {
            output_line(tiling->tile[0], column, transformed);
        }
        for (size_t y = 0; y < at.down; y++) {
            rows[y][x] = transformed[y];
        }
    }
    for (size_t y = 0; y < at.down; y++) {
        float outputs[WINOGRAD_MOST_SPAN] = {0};
        (tiling->is_line ? output_of_long_filter : output_line)(tiling->tile[1], rows[y], outputs);
        for (size_t x = 0; x < at.across; x++) {
            *output_at(work, at, y, x, filter) = outputs[x];
        }
    }
}

static bool needs_direct(const winograd_job *work, tile_place at) {
    const winograd_tiling *tiling = &work->layer.tiling;
    size_t plane = work->layer.in_size[0] * work->layer.in_size[1];
    float energies[WINOGRAD_MOST_REACH] = {0};
    for (size_t i = 0; i < tiling->reach[0] * tiling->reach[1]; i++) {
        const float *point = input_point(work, at, i / tiling->reach[1], i % tiling->reach[1]);
        energies[i] = point ? winograd_energy_of_point(point, plane, tiling->channels) : 0;
    }
    return winograd_needs_direct(tiling, energies, at.down, at.across);
}

/* The terms are in the order of the model's weights. */
static void convolve_point(const winograd_job *work, tile_place at, size_t y, size_t x, float *window) {
    const winograd_tiling *tiling = &work->layer.tiling;
    size_t taps = tiling->taps[0] * tiling->taps[1];
    size_t terms = tiling->channels * taps;
    for (size_t k = 0; k < terms; k++) {
        window[k] = input_at(work, at, y + k % taps / tiling->taps[1], x + k % tiling->taps[1], k / taps);
    }
    defined_gemm(&(defined_product){work->job->inputs[1], window, output_at(work, at, y, x, 0), terms, 1,
                                    work->layer.out_size[0] * work->layer.out_size[1], work->layer.filters, terms, 1});
}

static void finish_tile(const winograd_job *work, tile_place at, const float *products, float *window) {
    if (needs_direct(work, at)) {
        for (size_t i = 0; i < at.down * at.across; i++) {
            convolve_point(work, at, i / at.across, i % at.across, window);
        }
        return;
    }
    for (size_t filter = 0; filter < work->layer.filters; filter++) {
        transform_output(work, at, filter, products + filter * RUN_TILES, work->layer.filters * RUN_TILES);
    }
}

static void convolve_run(void *user, size_t run, size_t worker) {
    const winograd_job *work = user;
    size_t filters = work->layer.filters;
    size_t count = smaller(RUN_TILES, work->tiles - run * RUN_TILES);
    float *inputs = work->scratch + worker * work->scratch_floats;
    float *products = inputs + work->frequencies * work->terms * RUN_TILES;
    for (size_t i = 0; i < count * work->terms; i++) {
        float frequencies[WINOGRAD_MOST_SPAN * WINOGRAD_MOST_SPAN] = {0};
        transform_input(work, place_of(&work->layer, run * RUN_TILES + i % count), i / count, frequencies);
        for (size_t frequency = 0; frequency < work->frequencies; frequency++) {
            inputs[(frequency * work->terms + i / count) * RUN_TILES + i % count] = frequencies[frequency];
        }
    }
    for (size_t frequency = 0; frequency < work->frequencies; frequency++) {
        defined_gemm(&(defined_product){work->weights + frequency * filters * work->terms,
                                        inputs + frequency * work->terms * RUN_TILES,
                                        products + frequency * filters * RUN_TILES, work->terms, RUN_TILES, RUN_TILES,
                                        filters, work->terms, count});
    }
    for (size_t i = 0; i < count; i++) {
        finish_tile(work, place_of(&work->layer, run * RUN_TILES + i), products + i,
                    products + work->frequencies * filters * RUN_TILES);
    }
}

bool defined_winograd(const reference_job *job) {
    winograd_job work = {.job = job, .layer = winograd_layer_of(job->node)};
    const winograd_tiling *tiling = &work.layer.tiling;
    work.tiles = (size_t)job->node->shape[0] * work.layer.bands * work.layer.tiles_across;
    work.frequencies = tiling->span[0] * tiling->span[1];
    work.terms = tiling->pieces * tiling->channels;
    work.scratch_floats =
        work.frequencies * (work.terms + work.layer.filters) * RUN_TILES + scalar_span(job->node->inputs[1], 1, 4);
    work.weights = malloc(work.frequencies * work.layer.filters * work.terms * sizeof(float));
    work.scratch = reference_scratch(job, work.scratch_floats);
    bool has_memory = work.weights && work.scratch;
    if (has_memory) {
        reference_for(job, work.layer.filters, transform_filter, &work);
        reference_for(job, divide_up(work.tiles, RUN_TILES), convolve_run, &work);
    }
    free(work.weights);
    free(work.scratch);
    return has_memory;
}
