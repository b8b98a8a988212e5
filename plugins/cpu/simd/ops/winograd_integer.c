/*
 * A task transforms a pass of tiles, and then takes its filters a chunk at a time: a GEMM for each frequency, and the
 * output transform. A chunk's packed filters are each filter's sum, and then the panels of each frequency.
 */
#include "cpu/simd/ops/winograd_integer.h"

#include "cpu/simd/int8/pack.h"
#include "cpu/simd/ops/integer_step.h"

#define CHUNK_COLUMNS 64
#define PASS_TILES 24
#define RUN_TILES 4 /* of one line, whose points go through the epilogue together */
#define LEAST_CHANNELS 16
/* The packed filters are eight times as large as the bytes. This many tiles for each `pair_cost` repay that. */
#define LEAST_TILES 16
#define INPUT_COST 100  /* of transforming one vector of a tile, in vector products */
#define OUTPUT_COST 150 /* likewise */

typedef struct winograd_plan {
    const int8_kernels *with;
    conv_shape conv;
    miai_dtype image_type;
    size_t tiles_across, tiles_down, tiles;
    size_t passes, pass_tiles, column_parts;
    size_t channel_pairs;
    size_t chunk_columns;  /* padded */
    size_t input_stride;   /* words between frequencies, in the transformed tiles */
    size_t product_stride; /* and in their products */
    bool is_in_place; /* a task has one chunk, and each frequency's products replace the inputs of the one before */
} winograd_plan;

typedef struct tile_position {
    size_t sample, y, x;
} tile_position;

/* A worker's scratch memory. */
typedef struct pass_memory {
    uint32_t *inputs;
    uint32_t *products;
    uint32_t *points;
    uint8_t *padding; /* a pixel */
} pass_memory;

static size_t run_words(const winograd_plan *plan) {
    return plan->chunk_columns * RUN_TILES * INT8_TILE * INT8_TILE;
}

static size_t frequency_words(const winograd_plan *plan) {
    return plan->is_in_place ? (INT8_FREQUENCIES + 1) * plan->input_stride
                             : INT8_FREQUENCIES * (plan->input_stride + plan->product_stride);
}

static pass_memory pass_memory_in(const winograd_plan *plan, uint32_t *scratch) {
    pass_memory memory = {.products = scratch, .points = scratch + frequency_words(plan)};
    memory.inputs = memory.points - INT8_FREQUENCIES * plan->input_stride;
    memory.padding = (uint8_t *)(memory.points + run_words(plan));
    return memory;
}

/* What one packed filter takes, with its sum. */
static size_t filter_words(const winograd_plan *plan) {
    return 1 + INT8_FREQUENCIES * plan->channel_pairs;
}

static tile_position position_of(const winograd_plan *plan, size_t tile) {
    size_t line = tile / plan->tiles_across;
    return (tile_position){line / plan->tiles_down, line % plan->tiles_down * INT8_TILE,
                           tile % plan->tiles_across * INT8_TILE};
}

static void transform_inputs(const job *run, size_t first, size_t count, const pass_memory *memory) {
    const winograd_plan *plan = run->plan;
    const conv_shape conv = plan->conv;
    const uint8_t *image = run->inputs[INPUT_LEFT];
    const uint8_t *points[INT8_FREQUENCIES];
    for (size_t tile = 0; tile < count; tile++) {
        tile_position at = position_of(plan, first + tile);
        for (size_t down = 0; down < INT8_SPAN; down++) {
            size_t y = at.y + down - conv.pads[0]; /* wraps around in the padding */
            size_t width = y < conv.in_size[0] ? conv.in_size[1] : 0;
            size_t line = conv_point(&conv, at.sample, y, 0);
            for (size_t across = 0, x = at.x - conv.pads[1]; across < INT8_SPAN; across++, x++) {
                points[down * INT8_SPAN + across] = x < width ? image + (line + x) * conv.in_channels : memory->padding;
            }
        }
        plan->with->winograd.input(points, conv.in_channels, int8_flip(plan->image_type, MIAI_U8),
                                   (uint8_t *)(memory->inputs + tile * plan->channel_pairs),
                                   plan->input_stride * sizeof(uint32_t));
    }
}

/* Prefetches the pixels that a tile does not share with the one before it. */
static void prefetch_tile(const job *run, size_t tile) {
    const winograd_plan *plan = run->plan;
    const conv_shape *conv = &plan->conv;
    tile_position at = position_of(plan, tile);
    size_t x = smaller(larger(at.x + 2, conv->pads[1]) - conv->pads[1], conv->in_size[1]);
    size_t bytes = smaller(INT8_TILE, conv->in_size[1] - x) * conv->in_channels;
    for (size_t down = 0, y = at.y - conv->pads[0]; down < INT8_SPAN; down++, y++) {
        size_t start = conv_point(conv, at.sample, y, x) * conv->in_channels;
        for (size_t done = 0; y < conv->in_size[0] && done < bytes; done += MIAI_ALIGNMENT) {
            __builtin_prefetch((const uint8_t *)run->inputs[INPUT_LEFT] + start + done, 0, 2);
        }
    }
}

/* Meanwhile, the pixels of as many tiles from `next` on are prefetched. */
static void multiply_frequencies(const job *run, size_t tiles, size_t next, size_t columns, const uint32_t *panels,
                                 const pass_memory *memory) {
    const winograd_plan *plan = run->plan;
    size_t row_offsets[2 * PASS_TILES];
    for (size_t tile = 0; tile < tiles; tile++) {
        row_offsets[tile] = tile * plan->channel_pairs * sizeof(uint32_t);
    }
    int8_gemm_args work = {tiles, columns, 1, plan->conv.in_channels, .row_offsets = row_offsets};
    work.sums_stride = plan->chunk_columns;
    for (size_t frequency = 0; frequency < INT8_FREQUENCIES; frequency++) {
        work.left = (const uint8_t *)(memory->inputs + frequency * plan->input_stride);
        work.panels = (const uint8_t *)(panels + frequency * plan->channel_pairs * columns);
        work.sums = memory->products + frequency * plan->product_stride;
        plan->with->winograd.gemm(&work);
        if (frequency < tiles && next + frequency < plan->tiles) {
            prefetch_tile(run, next + frequency);
        }
    }
}

/* `chunk` gives the columns. */
static void transform_outputs(const integer_epilogue *epilogue, size_t first, size_t count, int8_sums chunk,
                              const uint32_t *filter_sums, const pass_memory *memory) {
    const winograd_plan *plan = epilogue->run->plan;
    const size_t *size = plan->conv.out_size;
    uint32_t zero = memory->padding[0] ^ int8_flip(plan->image_type, MIAI_U8);
    size_t line_stride = run_words(plan) / INT8_TILE;
    for (size_t done = 0, tiles = 0; done < count; done += tiles) {
        tile_position at = position_of(plan, first + done);
        tiles = smaller(smaller(RUN_TILES, count - done), plan->tiles_across - at.x / INT8_TILE);
        for (size_t i = 0; i < tiles; i++) {
            chunk.first = memory->points + i * INT8_TILE * chunk.stride;
            plan->with->winograd.output(memory->products + (done + i) * plan->chunk_columns, plan->product_stride,
                                        filter_sums, zero, &chunk, line_stride);
        }
        chunk.point_count = smaller(tiles * INT8_TILE, size[1] - at.x);
        for (size_t down = 0; down < INT8_TILE && at.y + down < size[0]; down++) {
            chunk.first = memory->points + down * line_stride;
            chunk.point = (at.sample * size[0] + at.y + down) * size[1] + at.x;
            integer_epilogue_run(epilogue, &chunk);
        }
    }
}

static size_t pass_start(const winograd_plan *plan, size_t pass) {
    size_t unit = plan->with->tile_rows;
    return smaller(part_start(divide_up(plan->tiles, unit), pass, plan->passes) * unit, plan->tiles);
}

static void run_pass(const integer_epilogue *epilogue, size_t pass, size_t part, const pass_memory *memory) {
    const winograd_plan *plan = epilogue->run->plan;
    size_t first = pass_start(plan, pass);
    size_t tiles = pass_start(plan, pass + 1) - first;
    size_t chunks = divide_up(plan->conv.out_channels, CHUNK_COLUMNS);
    size_t end = part_start(chunks, part + 1, plan->column_parts);
    transform_inputs(epilogue->run, first, tiles, memory);
    for (size_t index = part_start(chunks, part, plan->column_parts); index < end; index++) {
        int8_sums chunk = {.stride = plan->chunk_columns, .column = index * CHUNK_COLUMNS};
        chunk.column_count = smaller(CHUNK_COLUMNS, plan->conv.out_channels - chunk.column);
        size_t padded = round_up(chunk.column_count, plan->with->lanes);
        const uint32_t *filters =
            (const uint32_t *)epilogue->run->inputs[INPUT_RIGHT] + chunk.column * filter_words(plan);
        multiply_frequencies(epilogue->run, tiles, index + 1 == end ? first + tiles : plan->tiles, padded,
                             filters + padded, memory);
        transform_outputs(epilogue, first, tiles, chunk, filters, memory);
    }
}

static void run_winograd(const job *run, size_t task, void *scratch) {
    const winograd_plan *plan = run->plan;
    pass_memory memory = pass_memory_in(plan, scratch);
    integer_epilogue epilogue = integer_epilogue_of(run, plan->with);
    memset(memory.padding, *(const uint8_t *)run->inputs[INPUT_LEFT_ZERO], plan->conv.in_channels);
    size_t count = plan->passes * plan->column_parts;
    size_t end = part_start(count, task + 1, run->step->task_count);
    for (size_t item = part_start(count, task, run->step->task_count); item < end; item++) {
        run_pass(&epilogue, item / plan->column_parts, item % plan->column_parts, &memory);
    }
}

/* ---- Filters ---- */

static int32_t zero_of_filter(const miai_node *node, size_t filter) {
    const miai_node *zeros = node->inputs[3];
    return int8_value_as(((const uint8_t *)zeros->data)[miai_node_count(zeros) > 1 ? filter : 0], zeros->dtype,
                         MIAI_U8);
}

/* Whether the transformed filters fit 16 bits, and the results of any image fit what the sums leave them. */
static bool stays_exact(const miai_node *node, const conv_shape *conv) {
    const uint8_t *weights = node->inputs[1]->data;
    const uint8_t flip = int8_flip(node->inputs[1]->dtype, MIAI_U8);
    for (size_t filter = 0; filter < conv->out_channels; filter++) {
        int32_t zero = zero_of_filter(node, filter);
        int64_t sum = 0;
        int64_t magnitudes = 0;
        int32_t largest = 0;
        for (size_t i = 0; i < conv->in_channels * 9; i++) {
            int32_t weight = (*weights++ ^ flip) - zero;
            int32_t magnitude = weight < 0 ? -weight : weight;
            sum += weight;
            magnitudes += magnitude;
            largest = magnitude > largest ? magnitude : largest;
        }
        int64_t of_one_sign = (magnitudes + (sum < 0 ? -sum : sum)) / 2;
        if (largest > INT8_WINOGRAD_WEIGHT || of_one_sign * UINT8_MAX > INT8_WINOGRAD_SUM) {
            return false;
        }
    }
    return true;
}

/* Three taps become six frequencies, times 24. The last one gets its remaining factor of 4 in the output transform. */
static void transform_taps(int32_t first, int32_t middle, int32_t last, int32_t *frequencies) {
    frequencies[0] = 6 * first;
    frequencies[1] = -4 * (first + middle + last);
    frequencies[2] = -4 * (first - middle + last);
    frequencies[3] = first + 2 * middle + 4 * last;
    frequencies[4] = first - 2 * middle + 4 * last;
    frequencies[5] = 6 * last;
}

/* Returns the sum of the nine weights. */
static int32_t transform_filter(const uint8_t *taps, uint8_t flip, int32_t zero, int16_t *to, size_t stride) {
    int32_t lines[3][INT8_SPAN];
    for (size_t down = 0; down < 3; down++, taps += 3) {
        transform_taps((taps[0] ^ flip) - zero, (taps[1] ^ flip) - zero, (taps[2] ^ flip) - zero, lines[down]);
    }
    for (size_t across = 0; across < INT8_SPAN; across++) {
        int32_t column[INT8_SPAN];
        transform_taps(lines[0][across], lines[1][across], lines[2][across], column);
        for (size_t down = 0; down < INT8_SPAN; down++) {
            to[(across * INT8_SPAN + down) * stride] = (int16_t)column[down];
        }
    }
    return (lines[0][1] + lines[1][1] + lines[2][1]) / -4;
}

typedef struct filter_pack {
    const winograd_plan *plan;
    const miai_node *node;
    uint32_t *packed;
} filter_pack;

/* One pair of channels is transformed for a whole panel, and then copied to each frequency. */
static void pack_panel(void *user, size_t panel, size_t worker) {
    (void)worker;
    const filter_pack *work = user;
    const winograd_plan *plan = work->plan;
    const miai_node *filters = work->node->inputs[1];
    size_t channels = plan->conv.in_channels;
    size_t first = panel * plan->with->tile_vectors * plan->with->lanes;
    size_t count = smaller(plan->with->tile_vectors * plan->with->lanes, plan->conv.out_channels - first);
    size_t width = round_up(count, plan->with->lanes);
    size_t chunk = first - first % CHUNK_COLUMNS;
    size_t chunk_width = round_up(smaller(CHUNK_COLUMNS, plan->conv.out_channels - chunk), plan->with->lanes);
    uint32_t *start = work->packed + chunk * filter_words(plan);
    uint32_t *sums = memset(start + first - chunk, 0, width * sizeof *sums);
    uint32_t *to = start + chunk_width + (first - chunk) * plan->channel_pairs;
    int16_t pairs[INT8_FREQUENCIES][2 * CHUNK_COLUMNS] = {{0}};
    for (size_t pair = 0; pair < plan->channel_pairs; pair++, to += width) {
        for (size_t i = 0; i < 2 * count; i++) {
            const uint8_t *taps = (const uint8_t *)filters->data + ((first + i / 2) * channels + 2 * pair + i % 2) * 9;
            sums[i / 2] += (uint32_t)transform_filter(taps, int8_flip(filters->dtype, MIAI_U8),
                                                      zero_of_filter(work->node, first + i / 2), &pairs[0][0] + i,
                                                      (size_t)2 * CHUNK_COLUMNS);
        }
        for (size_t frequency = 0; frequency < INT8_FREQUENCIES; frequency++) {
            memcpy(to + frequency * plan->channel_pairs * chunk_width, pairs[frequency], width * sizeof *to);
        }
    }
}

/* NULL if the results would not be exact. Filters that an earlier plan packed have passed that test. */
static packed_weights *pack_filters(builder *b, const miai_node *node, const winograd_plan *plan) {
    const miai_host *host = b->device->host;
    size_t bytes = round_up(plan->conv.out_channels, plan->with->lanes) * filter_words(plan) * sizeof(uint32_t);
    weights_key key = int8_key(node->inputs[1], INT8_WINOGRAD_PANELS, node->inputs[3]->content_id);
    packed_weights *weights = weights_find(b->device, key);
    if (weights || !stays_exact(node, &plan->conv)) {
        return weights;
    }
    weights = int8_acquire(b, key, bytes);
    if (!weights) {
        return NULL;
    }
    size_t panels = divide_up(plan->conv.out_channels, plan->with->tile_vectors * plan->with->lanes);
    host->parallel_for(host, panels, pack_panel, &(filter_pack){plan, node, (void *)weights->data});
    return weights;
}

/* ---- Planning ---- */

static bool applies(const miai_node *node, const conv_shape *conv, size_t lanes) {
    bool fits = node->inputs[1]->data && node->inputs[3]->data && conv->groups == 1;
    for (int side = 0; side < 2; side++) {
        fits = fits && conv->taps[side] == 3 && conv->strides[side] == 1 && conv->dilations[side] == 1;
    }
    return fits && conv->in_channels % 2 == 0 && conv->in_channels >= larger(2 * lanes, LEAST_CHANNELS);
}

/* In vector products of 16-bit pairs. */
static size_t tile_cost(const winograd_plan *plan) {
    size_t vectors = divide_up(plan->conv.out_channels, plan->with->lanes);
    return vectors * (INT8_FREQUENCIES * plan->channel_pairs + OUTPUT_COST) +
           divide_up(plan->channel_pairs, plan->with->lanes) * INPUT_COST;
}

static bool is_faster(const winograd_plan *plan) {
    const conv_shape *conv = &plan->conv;
    double products = (double)(divide_up(conv->out_channels, plan->with->lanes) * 9 * plan->channel_pairs);
    double direct = (double)(conv->out_size[0] * conv->out_size[1]) * products / (double)plan->with->pair_cost;
    return plan->tiles >= LEAST_TILES * plan->with->pair_cost &&
           (double)(plan->tiles_down * plan->tiles_across) * (double)tile_cost(plan) < direct;
}

/* Each pass reads all its filters, so a few tiles are better shared out by columns. */
static void choose_passes(winograd_plan *plan, size_t threads) {
    size_t unit = plan->with->tile_rows;
    size_t chunks = divide_up(plan->conv.out_channels, CHUNK_COLUMNS);
    plan->passes = larger((plan->tiles + PASS_TILES / 2) / PASS_TILES, 1);
    plan->column_parts = plan->passes < 2 * threads ? smaller(threads, chunks) : 1;
    size_t sharing = divide_up(threads, plan->column_parts);
    plan->passes = smaller(round_up(plan->passes, sharing), divide_up(plan->tiles, unit));
    plan->pass_tiles = pass_start(plan, 1);
    plan->input_stride = odd_cache_lines(plan->pass_tiles * plan->channel_pairs);
    plan->product_stride = odd_cache_lines(plan->pass_tiles * plan->chunk_columns);
    plan->is_in_place = plan->column_parts == chunks;
    if (plan->is_in_place) {
        plan->input_stride = plan->product_stride = larger(plan->input_stride, plan->product_stride);
    }
}

step *winograd_integer_step(builder *b, const miai_node *node, const conv_shape *conv, place image) {
    winograd_plan plan = {b->device->int8, *conv, node->inputs[0]->dtype, .channel_pairs = conv->in_channels / 2};
    plan.tiles_across = divide_up(conv->out_size[1], INT8_TILE);
    plan.tiles_down = divide_up(conv->out_size[0], INT8_TILE);
    plan.tiles = conv->samples * plan.tiles_down * plan.tiles_across;
    plan.chunk_columns = smaller(CHUNK_COLUMNS, round_up(conv->out_channels, plan.with->lanes));
    packed_weights *weights =
        applies(node, conv, plan.with->lanes) && is_faster(&plan) ? pack_filters(b, node, &plan) : NULL;
    if (!weights) {
        return NULL;
    }
    choose_passes(&plan, b->threads);
    size_t tasks =
        task_count_for(b, plan.passes * plan.column_parts, plan.pass_tiles * tile_cost(&plan) / plan.column_parts);
    step *made = step_new(b, "conv_winograd_i8", run_winograd, tasks, &plan, sizeof plan);
    step_keep_weights(b, made, weights);
    made->inputs[INPUT_LEFT] = image;
    made->inputs[INPUT_RIGHT] = (place){PLACE_CONSTANT, 0, b->failed ? NULL : weights->data, 0};
    made->inputs[INPUT_LEFT_ZERO] = value_view(b, node->inputs[2]).at;
    made->scratch_floats = frequency_words(&plan) + run_words(&plan) + divide_up(conv->in_channels, sizeof(float));
    return made;
}
