#include "cpu/simd/ops/winograd.h"
#include "cpu/simd/int16/format.h"
#include "cpu/simd/ops/direct_tile.h"

#include <stdio.h>

#define MAX_LANES 16
#define MIN_CHANNELS 8
/* Tiles in a pass. Short passes stay in L2 and share out evenly; long ones hide the time to fetch large weights. */
#define FEWEST_TILES 16
#define SHORT_PASS 24
#define LONG_PASS 32
#define SHARED_PASS 48                   /* for each thread */
#define SHARED_WEIGHTS ((size_t)1 << 17) /* floats; a smaller layer is not worth three barriers */
#define LARGE_WEIGHTS ((size_t)1 << 20)  /* floats */
#define WIDE_LAYER ((size_t)1 << 15)     /* input channels times output channels */
#define WORTH_A_COPY 1.1                 /* the gain for which a layer's weights are packed for a second tile */

enum {
    PHASE_INPUTS,
    PHASE_GEMMS,
    PHASE_OUTPUTS,
    PHASES
};

typedef struct winograd_choice {
    size_t tile;          /* outputs along a side of a tile */
    size_t passes;        /* runs that the batch's tiles are split into; each reads all weights once */
    size_t column_blocks; /* tasks that share a run of tiles, each with its own output channels */
    bool together;        /* all threads share each run, and divide its frequencies */
} winograd_choice;

typedef struct winograd_plan {
    conv_shape conv;
    winograd_choice choice;
    panels right;
    size_t frequencies;
    size_t tiles_across, sample_tiles;
    size_t row_stride; /* within a slot */
    size_t slot_stride;
    int16_format int16;
    size_t left_stride; /* of a slot's rows as the GEMM's left operand */
    size_t mark_floats; /* room before the slots for a mark on each tile of a run */
    const float *filters;
} winograd_plan;

typedef struct tile_position {
    size_t sample, y, x;
} tile_position;

static size_t tiles_per_sample(const conv_shape *conv, size_t tile) {
    return divide_up(conv->out_size[0], tile) * divide_up(conv->out_size[1], tile);
}

static tile_position position_of(const winograd_plan *plan, size_t index) {
    size_t within = index % plan->sample_tiles;
    size_t tile = plan->choice.tile;
    return (tile_position){index / plan->sample_tiles, within / plan->tiles_across * tile,
                           within % plan->tiles_across * tile};
}

static tile_position position_after(const winograd_plan *plan, tile_position at) {
    const size_t *size = plan->conv.out_size;
    size_t tile = plan->choice.tile;
    if (at.x + tile < size[1]) {
        return (tile_position){at.sample, at.y, at.x + tile};
    }
    return at.y + tile < size[0] ? (tile_position){at.sample, at.y + tile, 0} : (tile_position){at.sample + 1, 0, 0};
}

static void locate_points(const job *run, tile_position at, const float *zeros, const float **points) {
    const winograd_plan *plan = run->plan;
    const conv_shape conv = plan->conv;
    const float *image = run->inputs[0];
    size_t span = plan->choice.tile + 2;
    for (size_t i = 0; i < span; i++) {
        size_t y = at.y + i - conv.pads[0]; /* wraps around in the padding */
        size_t width = at.sample < conv.samples && y < conv.in_size[0] ? conv.in_size[1] : 0;
        size_t x = at.x - conv.pads[1];
        size_t offset = conv_point(&conv, at.sample, y, x) * conv.in_channels;
        for (size_t j = 0; j < span; j++, x++, offset += conv.in_channels) {
            *points++ = x < width ? image + offset : zeros;
        }
    }
}

/* The cores whose outputs lie on the image. */
static unsigned cores_in_use(const winograd_plan *plan, tile_position at) {
    const size_t *size = plan->conv.out_size;
    unsigned cores = 0;
    for (size_t y = 0; y < WINOGRAD_MAX_CORES && at.y + 2 * y < size[0]; y++) {
        for (size_t x = 0; x < WINOGRAD_MAX_CORES && at.x + 2 * x < size[1]; x++) {
            cores |= 1U << (y * WINOGRAD_MAX_CORES + x);
        }
    }
    return cores;
}

static void transform_inputs(const job *run, tile_position at, size_t rows, float *zeros, float *slot, bool *marks) {
    const winograd_plan *plan = run->plan;
    const int16_format *int16 = &plan->int16;
    float *unquantised = zeros + plan->row_stride;
    const float *points[2][WINOGRAD_MAX_SPAN * WINOGRAD_MAX_SPAN];
    locate_points(run, at, zeros, points[0]);
    for (size_t row = 0; row < rows; row++) {
        tile_position next = position_after(plan, at);
        locate_points(run, next, zeros, points[(row + 1) % 2]);
        unsigned inaccurate = run->kernels->winograd[plan->choice.tile].input(
            points[row % 2], points[(row + 1) % 2], plan->conv.in_channels,
            int16->kernels ? unquantised : slot + row * plan->row_stride,
            int16->kernels ? odd_cache_lines(plan->conv.in_channels) : plan->slot_stride);
        marks[row] = inaccurate && (inaccurate & cores_in_use(plan, at));
        at = next;
        if (int16->kernels) {
            int16->kernels->quantise_rows(
                (strided_rows){unquantised, (ptrdiff_t)odd_cache_lines(plan->conv.in_channels)}, plan->frequencies,
                plan->conv.in_channels, slot + row * int16->row_stride, plan->slot_stride);
        }
    }
}

/* One frequency's GEMM, and the next one, whose operands are prefetched meanwhile. */
typedef struct frequency_work {
    size_t rows;
    size_t first_panel, end_panel;
    size_t frequency, next_frequency;
    const float *slot;
    const float *next_slot; /* NULL if none follows */
    float *result;
} frequency_work;

static void gemm_for_frequency(const job *run, const frequency_work *now) {
    const winograd_plan *plan = run->plan;
    const panels *right = &plan->right;
    const float *matrices = run->inputs[1];
    size_t first_column = panel_start(right, now->first_panel);
    size_t k_count = stored_k(&plan->int16, right->k_size);
    size_t matrix_floats = stored_floats(&plan->int16, right);
    size_t slot_share = now->rows * plan->left_stride / (now->end_panel - now->first_panel);
    gemm_args work = {.left = now->slot, .left_stride = plan->left_stride, .rows = now->rows, .k_size = right->k_size};
    work.result_stride = plan->row_stride;
    for (size_t panel = now->first_panel; panel < now->end_panel; panel++) {
        size_t start = panel_start(right, panel);
        size_t next = panel + 1 < now->end_panel ? panel + 1 : now->first_panel;
        size_t next_start = panel_start(right, next);
        size_t next_bytes = (panel_start(right, next + 1) - next_start) * k_count * sizeof(float);
        work.panel = matrices + now->frequency * matrix_floats + start * k_count;
        work.vectors = (unsigned)(panel_start(right, panel + 1) - start) / (unsigned)run->kernels->lanes;
        work.result = now->result + start - first_column;
        work.prefetch[0] = work.prefetch[1] = (prefetch_range){NULL, 0};
        if (next > panel || now->next_slot) {
            const float *matrix = matrices + (next > panel ? now->frequency : now->next_frequency) * matrix_floats;
            work.prefetch[0] = (prefetch_range){matrix + next_start * k_count, next_bytes};
        }
        if (now->next_slot) {
            work.prefetch[1] =
                (prefetch_range){now->next_slot + (panel - now->first_panel) * slot_share, slot_share * sizeof(float)};
        }
        if (work.k_size > (size_t)2 * SUM_BLOCK && !plan->int16.kernels) {
            gemm_in_blocks(run->kernels, &work);
        } else {
            gemm_in_format(&plan->int16, run->kernels, &work);
        }
    }
}

/* Replaces the output transform for a marked tile. The memory after the tile's results serves as scratch. */
static void convolve_directly(const job *run, tile_position at, const patch *line, float *result) {
    const winograd_plan *plan = run->plan;
    size_t tile = plan->choice.tile;
    size_t channels = plan->conv.in_channels;
    float *zeros = result + tile * tile * plan->row_stride;
    const float *points[WINOGRAD_MAX_SPAN * WINOGRAD_MAX_SPAN];
    memset(result, 0, (tile * tile + 1) * plan->row_stride * sizeof *result);
    locate_points(run, at, zeros, points);
    const float *filters = plan->filters + line->column * channels * 9;
    direct_tile work = {{tile, tile}, {3, 3}, points, channels, filters, line->column_count, result, line->stride};
    convolve_tile(run->kernels, &work, zeros + plan->row_stride);
}

/* `line` gives the columns. */
static void transform_outputs(const job *run, tile_position at, size_t rows, const float *slot, const bool *marks,
                              patch line, float *points) {
    const winograd_plan *plan = run->plan;
    const size_t *size = plan->conv.out_size;
    size_t tile = plan->choice.tile;
    line.stride = round_up(line.column_count, run->kernels->lanes);
    for (size_t row = 0; row < rows; row++, slot += plan->row_stride) {
        tile_position next = position_after(plan, at);
        line.sample = at.sample;
        line.point_count = smaller(tile, size[1] - at.x);
        line.points_ahead = ((next.sample - at.sample) * size[0] + next.y - at.y) * size[1] + next.x - at.x;
        if (marks[row]) {
            convolve_directly(run, at, &line, points);
        } else {
            run->kernels->winograd[tile].output(slot, plan->slot_stride, line.column_count, points, line.stride);
        }
        for (size_t i = 0; i < tile && at.y + i < size[0]; i++) {
            line.values = points + i * tile * line.stride;
            line.point = (at.y + i) * size[1] + at.x;
            run->kernels->run_epilogue(run->stages, run->step->epilogue.count, &line);
        }
        at = next;
    }
}

static void run_winograd(const job *run, size_t task, void *memory) {
    const winograd_plan *plan = run->plan;
    bool *marks = memory;
    float *scratch = (float *)memory + plan->mark_floats;
    const winograd_choice *choice = &plan->choice;
    size_t total = plan->conv.samples * plan->sample_tiles;
    size_t first = part_start(total, task / choice->column_blocks, choice->passes);
    size_t rows = part_start(total, task / choice->column_blocks + 1, choice->passes) - first;
    size_t first_panel = part_start(plan->right.count, task % choice->column_blocks, choice->column_blocks);
    size_t end_panel = part_start(plan->right.count, task % choice->column_blocks + 1, choice->column_blocks);
    float *spare = scratch + (plan->frequencies + 1) * plan->slot_stride;

    memset(spare, 0, plan->conv.in_channels * sizeof *spare);
    transform_inputs(run, position_of(plan, first), rows, spare, scratch + plan->slot_stride, marks);
    for (size_t frequency = 0; frequency < plan->frequencies; frequency++) {
        float *result = scratch + frequency * plan->slot_stride;
        const float *slot = result + plan->slot_stride;
        const float *next_slot = frequency + 1 < plan->frequencies ? slot + plan->slot_stride : NULL;
        gemm_for_frequency(
            run, &(frequency_work){rows, first_panel, end_panel, frequency, frequency + 1, slot, next_slot, result});
    }
    patch line = {.column = panel_start(&plan->right, first_panel)};
    line.column_count = smaller(panel_start(&plan->right, end_panel), plan->right.columns) - line.column;
    transform_outputs(run, position_of(plan, first), rows, scratch, marks, line, spare);
}

static void gemm_on_shared_slot(const job *run, size_t frequency, size_t rows, float *copy) {
    const winograd_plan *plan = run->plan;
    float *slots = (float *)run->output + plan->mark_floats;
    frequency_work work = {
        rows, 0, plan->right.count, frequency, run->next_task, copy, NULL, slots + frequency * plan->slot_stride};
    work.next_slot = run->next_task == NO_TASK ? NULL : slots + run->next_task * plan->slot_stride;
    memcpy(copy, work.result, rows * plan->left_stride * sizeof *copy);
    gemm_for_frequency(run, &work);
}

/* There is one task for each frequency. In the two transforms, the same tasks divide the tiles instead. */
static void run_winograd_together(const job *run, size_t task, void *scratch) {
    const winograd_plan *plan = run->plan;
    size_t total = plan->conv.samples * plan->sample_tiles;
    size_t first = part_start(total, run->phase / PHASES, plan->choice.passes);
    size_t rows = part_start(total, run->phase / PHASES + 1, plan->choice.passes) - first;
    size_t row = rows * task / plan->frequencies;
    size_t count = rows * (task + 1) / plan->frequencies - row;
    bool *marks = (bool *)run->output + row;
    float *slots = (float *)run->output + plan->mark_floats;
    if (run->phase % PHASES == PHASE_GEMMS) {
        gemm_on_shared_slot(run, task, rows, scratch);
    } else if (count > 0 && run->phase % PHASES == PHASE_INPUTS) {
        memset(scratch, 0, plan->conv.in_channels * sizeof(float));
        transform_inputs(run, position_of(plan, first + row), count, scratch, slots + row * plan->left_stride, marks);
    } else if (count > 0) {
        patch line = {.column_count = plan->right.columns};
        transform_outputs(run, position_of(plan, first + row), count, slots + row * plan->row_stride, marks, line,
                          scratch);
    }
}

typedef struct filter_pack {
    const winograd_plan *plan;
    const kernels *kernels;
    const float *filters;
    float *packed;
} filter_pack;

static void pack_filters(void *user, size_t panel, size_t worker) {
    (void)worker;
    const filter_pack *work = user;
    const panels *right = &work->plan->right;
    size_t lanes = work->kernels->lanes;
    size_t start = panel_start(right, panel);
    size_t end = panel_start(right, panel + 1);
    float *to = work->packed + start * right->k_size;
    for (size_t k = 0; k < right->k_size; k++) {
        for (size_t column = start; column < end; column += lanes, to += lanes) {
            float taps[9 * MAX_LANES] = {0};
            for (size_t lane = 0; lane < lanes && column + lane < right->columns; lane++) {
                const float *filter = work->filters + ((column + lane) * right->k_size + k) * 9;
                for (size_t tap = 0; tap < 9; tap++) {
                    taps[tap * lanes + lane] = filter[tap];
                }
            }
            work->kernels->winograd[work->plan->choice.tile].filters(taps, to, panels_floats(right));
        }
    }
}

bool winograd_applies(const conv_shape *conv) {
    for (int side = 0; side < 2; side++) {
        if (conv->taps[side] != 3 || conv->strides[side] != 1 || conv->dilations[side] != 1) {
            return false;
        }
    }
    return conv->groups == 1 && conv->in_channels >= MIN_CHANNELS && conv->out_channels >= MIN_CHANNELS;
}

/* The multiply-adds of one sample, for each pair of channels. A tile of 0 stands for im2col. */
static size_t products_per_sample(const conv_shape *conv, size_t tile) {
    return tile ? (tile + 2) * (tile + 2) * tiles_per_sample(conv, tile) : 9 * conv->out_size[0] * conv->out_size[1];
}

/*
 * In multiply-adds for each pair of channels. Loading a weight costs as much as several uses of it. A wide layer's
 * weights come from main memory, which sets a least cost however few the uses are.
 */
static double cost_of_batch(const conv_shape *conv, size_t tile, size_t samples) {
    const size_t prefetch_cost = 8;
    const size_t least_uses = conv->in_channels * conv->out_channels >= WIDE_LAYER ? 20 : 0;
    size_t weights = tile ? (tile + 2) * (tile + 2) : 9;
    size_t uses = samples * (products_per_sample(conv, tile) / weights);
    return (double)weights * (double)larger(uses + prefetch_cost, least_uses);
}

/*
 * A large batch takes the tile with the fewest products. A small one may do better with fewer weights to load. Each
 * tile needs its own packed weights, so all batch sizes share two choices, and the second is one of the two smallest.
 */
size_t winograd_default_tile(const builder *b, const conv_shape *conv) {
    size_t large = 0;
    for (size_t tile = 2; tile <= WINOGRAD_MAX_TILE; tile++) {
        if (b->kernels->winograd[tile].input && products_per_sample(conv, tile) < products_per_sample(conv, large)) {
            large = tile;
        }
    }
    size_t small = cost_of_batch(conv, 2, 1) < cost_of_batch(conv, 0, 1) ? 2 : 0;
    double gain = cost_of_batch(conv, large, conv->samples) / cost_of_batch(conv, small, conv->samples);
    return gain > WORTH_A_COPY ? small : large;
}

/* With few tiles, threads that worked alone would each read all the weights, or each transform all the inputs. */
static bool works_together(const builder *b, cpu_knobs knobs, size_t tiles, size_t weights) {
    if (knobs.threads_per_pass != SHARING_AUTO) {
        return knobs.threads_per_pass == SHARING_ALL;
    }
    size_t enough = weights > LARGE_WEIGHTS ? SHARED_PASS : LONG_PASS;
    return b->threads > 1 && weights >= SHARED_WEIGHTS && tiles <= enough * b->threads;
}

static winograd_choice choose_blocking(const builder *b, const conv_shape *conv, cpu_knobs knobs) {
    winograd_choice choice = {knobs.winograd_tile, 1, 1, false};
    size_t panel_count = panels_of(b->kernels, conv->in_channels, conv->out_channels).count;
    size_t total = conv->samples * tiles_per_sample(conv, choice.tile);
    size_t weights = (choice.tile + 2) * (choice.tile + 2) * conv->in_channels * conv->out_channels;
    size_t pass_tiles = weights > LARGE_WEIGHTS ? LONG_PASS : SHORT_PASS;
    if (works_together(b, knobs, total, weights)) {
        choice.together = true;
        choice.passes = divide_up(total, knobs.tiles_per_pass ? knobs.tiles_per_pass : SHARED_PASS * b->threads);
        return choice;
    }
    choice.passes = divide_up(total, knobs.tiles_per_pass ? knobs.tiles_per_pass : pass_tiles);
    size_t even_passes = round_up(choice.passes, b->threads);
    if (total / even_passes >= (knobs.tiles_per_pass ? knobs.tiles_per_pass / 2 : FEWEST_TILES)) {
        choice.passes = even_passes;
    } else if (!knobs.tiles_per_pass && even_passes > b->threads && total <= (even_passes - b->threads) * LONG_PASS) {
        choice.passes = even_passes - b->threads;
    } else {
        choice.column_blocks = smaller(choice.passes % b->threads ? b->threads : 1, panel_count);
        choice.passes = smaller(larger(choice.passes, b->threads / choice.column_blocks), total);
    }
    if (knobs.column_blocks) {
        choice.column_blocks = smaller(knobs.column_blocks, panel_count);
    }
    return choice;
}

step *winograd_step(builder *b, const conv_shape *conv, cpu_knobs knobs, place image, const miai_node *node) {
    const miai_node *filters = node->inputs[1];
    winograd_choice choice = choose_blocking(b, conv, knobs);
    size_t tile = choice.tile;
    winograd_plan plan = {.conv = *conv, .choice = choice, .frequencies = (tile + 2) * (tile + 2)};
    plan.right = panels_of(b->kernels, conv->in_channels, conv->out_channels);
    plan.int16 = int16_format_for_winograd(b, node, &plan.right);
    plan.tiles_across = divide_up(conv->out_size[1], tile);
    plan.sample_tiles = tiles_per_sample(conv, tile);
    size_t widest = round_up(larger(conv->in_channels, conv->out_channels), MAX_LANES);
    plan.row_stride = widest % 256 ? widest : odd_cache_lines(widest);
    plan.left_stride = plan.int16.kernels ? plan.int16.row_stride : plan.row_stride;
    size_t run_tiles = divide_up(conv->samples * plan.sample_tiles, choice.passes);
    plan.slot_stride = odd_cache_lines(run_tiles * plan.row_stride);
    plan.mark_floats = round_up(run_tiles * sizeof(bool), MIAI_ALIGNMENT) / sizeof(float);
    plan.filters = filters->data;
    size_t slot_floats = plan.mark_floats + plan.frequencies * plan.slot_stride;

    step *made = step_new(b, "", run_winograd, choice.passes * choice.column_blocks, &plan, sizeof plan);
    (void)snprintf(made->kernel, sizeof made->kernel, "conv_winograd_f%zux%zu%s", tile, tile,
                   int16_suffix(&plan.int16));
    made->scratch_floats = slot_floats + plan.slot_stride + (tile * tile + 1) * plan.row_stride;
    made->scratch_floats += larger(plan.int16.kernels ? plan.frequencies * odd_cache_lines(conv->in_channels) : 0,
                                   direct_tile_scratch(b->kernels, conv->out_channels));
    if (choice.together) {
        made->scratch_floats -= slot_floats;
        made->run = run_winograd_together;
        made->task_count = plan.frequencies;
        made->phase_count = PHASES * choice.passes;
        view slots = {.element_size = sizeof(float), .rank = 1, .shape = {slot_floats}};
        made->output = view_in_workspace(b, slots, ROW_MAJOR).at;
    }
    made->inputs[0] = image;
    weights_key key = {filters->content_id, MIAI_OP_CONV, 1, tile, plan.int16.kernels != NULL};
    made->weights =
        b->failed ? NULL : weights_acquire(b->device, key, plan.frequencies * stored_floats(&plan.int16, &plan.right));
    if (!made->weights) {
        b->failed = true;
        return made;
    }
    made->inputs[1] = (place){PLACE_CONSTANT, 0, made->weights->data, 0};
    if (made->weights->entry.references == 1) {
        float *packed = packing_begin(b, &plan.int16, plan.frequencies * panels_floats(&plan.right), made->weights);
        filter_pack work = {&plan, b->kernels, filters->data, packed};
        b->device->host->parallel_for(b->device->host, packed ? plan.right.count : 0, pack_filters, &work);
        packing_end(b, &plan.int16, &plan.right, plan.frequencies, packed, made->weights);
    }
    return made;
}
