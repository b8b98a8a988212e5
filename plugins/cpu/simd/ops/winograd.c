#include "cpu/simd/ops/winograd.h"
#include "cpu/simd/int16/format.h"
#include "cpu/simd/ops/direct_tile.h"
#include "cpu/simd/paired/format.h"
#include "cpu/simd/winograd/winograd.h"

#include <stdio.h>

#define MAX_LANES 16
#define MIN_CHANNELS 8
/* Tiles in a pass. Short passes stay in L2 and share out evenly; long ones hide the time to fetch large weights. */
#define STARVED_PASS 4 /* with fewer, a thread mostly waits for the weights */
#define FEWEST_TILES 16
#define SHORT_PASS 24
#define LONG_PASS 32
#define SHARED_PASS 48                   /* for each thread */
#define SHARED_TASKS 8                   /* for each thread, so that the last tasks leave little idle time */
#define SHARED_WEIGHTS ((size_t)1 << 17) /* floats; a smaller layer is not worth three barriers */
#define LARGE_WEIGHTS ((size_t)1 << 20)  /* floats */
#define WIDE_LAYER ((size_t)1 << 15)     /* input channels times output channels */
#define PAIRED_COLUMNS 96                /* with fewer, scaling the rows costs what pairing saves */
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
    size_t row_blocks;    /* then: tasks that share a frequency's GEMM, besides the column blocks */
} winograd_choice;

typedef struct winograd_plan {
    conv_shape conv;
    winograd_choice choice;
    const tile_kernels *transforms;
    panels right;
    size_t frequencies;
    size_t tiles_across, sample_tiles;
    bool is_cut[2];    /* the last tile of a column, and of a row, reaches past the image */
    size_t row_stride; /* within a slot */
    size_t slot_stride;
    int16_format int16;
    paired_format paired;
    size_t left_stride;   /* of a slot's rows as the GEMM's left operand */
    size_t mark_floats;   /* room before the slots for a mark on each tile of a run */
    size_t result_offset; /* from shared slots to their results; 0 if one task has a whole slot, and overwrites it */
    const float *filters;
    bool reproducible;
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

/*
 * The last frequency along a side serves only the last output, which a cut tile does not need. A pass's rows hold its
 * tiles in this order of kinds, so that each frequency's GEMM has one range of rows.
 */
typedef enum tile_kind {
    CUT_RIGHT,
    WHOLE,
    CUT_BELOW,
    CUT_BOTH,
    TILE_KINDS
} tile_kind;

typedef struct tile_pass {
    size_t first, count;
    size_t starts[TILE_KINDS + 1]; /* each kind's first row */
    size_t before[TILE_KINDS];     /* each kind's tiles in earlier passes */
} tile_pass;

static void count_kinds_before(const winograd_plan *plan, size_t index, size_t *counts) {
    size_t sample = index / plan->sample_tiles;
    size_t within = index % plan->sample_tiles;
    size_t last_line = plan->sample_tiles - plan->tiles_across;
    size_t right = plan->is_cut[1] ? index / plan->tiles_across : 0;
    size_t below = plan->is_cut[0] ? sample * plan->tiles_across + larger(within, last_line) - last_line : 0;
    counts[CUT_BOTH] = plan->is_cut[0] && plan->is_cut[1] ? sample : 0;
    counts[CUT_RIGHT] = right - counts[CUT_BOTH];
    counts[CUT_BELOW] = below - counts[CUT_BOTH];
    counts[WHOLE] = index - right - counts[CUT_BELOW];
}

static tile_pass pass_of(const winograd_plan *plan, size_t index) {
    size_t total = plan->conv.samples * plan->sample_tiles;
    tile_pass pass = {.first = part_start(total, index, plan->choice.passes)};
    pass.count = part_start(total, index + 1, plan->choice.passes) - pass.first;
    size_t after[TILE_KINDS];
    count_kinds_before(plan, pass.first, pass.before);
    count_kinds_before(plan, pass.first + pass.count, after);
    for (size_t kind = 0; kind < TILE_KINDS; kind++) {
        pass.starts[kind + 1] = pass.starts[kind] + after[kind] - pass.before[kind];
    }
    return pass;
}

/* Walks over a pass's tiles in the image's order. */
typedef struct tile_walk {
    tile_position at;
    bool is_cut[2];
    size_t row;   /* stays on the pass's last tile once the walk has passed that */
    size_t ahead; /* tiles left in the pass */
    size_t next_rows[TILE_KINDS];
} tile_walk;

static void walk_to(const winograd_plan *plan, tile_walk *walk, tile_position at) {
    static const tile_kind kinds[2][2] = {{WHOLE, CUT_RIGHT}, {CUT_BELOW, CUT_BOTH}};
    walk->at = at;
    walk->is_cut[0] = at.y + plan->choice.tile > plan->conv.out_size[0];
    walk->is_cut[1] = at.x + plan->choice.tile > plan->conv.out_size[1];
    if (walk->ahead > 0) {
        walk->ahead--;
        walk->row = walk->next_rows[kinds[walk->is_cut[0]][walk->is_cut[1]]]++;
    }
}

static tile_walk walk_from(const winograd_plan *plan, const tile_pass *pass, size_t skipped) {
    tile_walk walk = {.ahead = pass->count - skipped};
    count_kinds_before(plan, pass->first + skipped, walk.next_rows);
    for (size_t kind = 0; kind < TILE_KINDS; kind++) {
        walk.next_rows[kind] += pass->starts[kind] - pass->before[kind];
    }
    walk_to(plan, &walk, position_of(plan, pass->first + skipped));
    return walk;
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

/* An ordinary run trusts the kernel's estimate. */
static bool confirms_outlier(const winograd_plan *plan, tile_position at, const float *const *points) {
    const size_t *size = plan->conv.out_size;
    size_t tile = plan->choice.tile;
    return !plan->reproducible || tile_needs_direct(winograd_tiling_of(tile, 0, plan->conv.in_channels), points,
                                                    smaller(tile, size[0] - at.y), smaller(tile, size[1] - at.x));
}

static void transform_inputs(const job *run, tile_walk walk, size_t count, float *zeros, float *slots, bool *marks) {
    const winograd_plan *plan = run->plan;
    const int16_format *int16 = &plan->int16;
    const size_t channels = plan->conv.in_channels;
    float *unquantised = zeros + plan->row_stride;
    const float *points[2][WINOGRAD_MAX_SPAN * WINOGRAD_MAX_SPAN];
    memset(zeros, 0, channels * sizeof *zeros);
    locate_points(run, walk.at, zeros, points[0]);
    for (size_t i = 0; i < count; i++) {
        tile_walk now = walk;
        walk_to(plan, &walk, position_after(plan, now.at));
        locate_points(run, walk.at, zeros, points[(i + 1) % 2]);
        float *row = slots + now.row * plan->left_stride;
        float *next_row = slots + walk.row * plan->left_stride;
        winograd_tile tile = {row, next_row, plan->slot_stride, channels, {now.is_cut[0], now.is_cut[1]}};
        if (int16->kernels) {
            tile = (winograd_tile){unquantised, unquantised, odd_cache_lines(channels), channels, {false, false}};
        }
        unsigned inaccurate = plan->transforms->input(&tile, points[i % 2], points[(i + 1) % 2]);
        marks[now.row] =
            inaccurate && (inaccurate & cores_in_use(plan, now.at)) && confirms_outlier(plan, now.at, points[i % 2]);
        if (int16->kernels) {
            int16->kernels->quantise_rows((strided_rows){unquantised, (ptrdiff_t)tile.stride}, plan->frequencies,
                                          channels, row, plan->slot_stride);
        }
    }
}

/* A frequency's GEMM, or a block of it. */
typedef struct frequency_work {
    size_t frequency;
    size_t first_row, rows;
    size_t first_panel, end_panel;
    float *left; /* at the first row */
} frequency_work;

static frequency_work rows_of_frequency(const winograd_plan *plan, const tile_pass *pass, size_t frequency,
                                        float *slots) {
    size_t span = plan->choice.tile + 2;
    bool is_last_line = frequency + span >= plan->frequencies;
    bool is_last_column = (unsigned)(frequency + 1) % (unsigned)span == 0;
    size_t first = is_last_column ? pass->starts[WHOLE] : 0;
    size_t end = pass->starts[is_last_line ? CUT_BELOW : is_last_column ? CUT_BOTH : TILE_KINDS];
    float *left = slots + frequency * plan->slot_stride + first * plan->left_stride;
    return (frequency_work){frequency, first, end - first, 0, plan->right.count, left};
}

static prefetch_range weights_of(const job *run, size_t frequency, size_t panel) {
    const winograd_plan *plan = run->plan;
    size_t k_count = stored_k(&plan->int16, plan->right.k_size);
    size_t start = panel_start(&plan->right, panel);
    return (prefetch_range){(const float *)run->inputs[1] + (frequency * plan->right.padded_columns + start) * k_count,
                            (panel_start(&plan->right, panel + 1) - start) * k_count * sizeof(float)};
}

/* Where one GEMM writes. */
typedef struct frequency_memory {
    float *result; /* the slot, at the first column */
    float *left;   /* where a paired GEMM puts its scaled rows; may be their own memory */
    paired_row *rows;
} frequency_memory;

/* The operands of `next`, which may be NULL, are prefetched meanwhile. */
static void gemm_for_frequency(const job *run, const frequency_work *now, const frequency_work *next,
                               frequency_memory memory) {
    const winograd_plan *plan = run->plan;
    const panels *right = &plan->right;
    size_t slot_share = next ? next->rows * plan->left_stride / (now->end_panel - now->first_panel) : 0;
    gemm_args work = {.left = now->left, .left_stride = plan->left_stride, .rows = now->rows, .k_size = right->k_size};
    work.result = memory.result + now->first_row * plan->row_stride;
    work.result_stride = plan->row_stride;
    paired_terms terms = {0};
    if (plan->paired.kernels) {
        terms = paired_terms_at(&plan->paired, now->frequency, 0);
        plan->paired.kernels->prepare_rows(&work, &terms, memory.left, plan->left_stride, memory.rows);
    }
    work.prefetch[0] = weights_of(run, now->frequency, now->first_panel);
    for (size_t panel = now->first_panel; panel < now->end_panel; panel++) {
        size_t columns = panel_start(right, panel + 1) - panel_start(right, panel);
        work.panel = work.prefetch[0].start;
        work.vectors = (unsigned)columns / (unsigned)run->kernels->lanes;
        work.prefetch[0] = panel + 1 < now->end_panel ? weights_of(run, now->frequency, panel + 1)
                           : next                     ? weights_of(run, next->frequency, next->first_panel)
                                                      : (prefetch_range){0};
        if (next) {
            work.prefetch[1] =
                (prefetch_range){next->left + (panel - now->first_panel) * slot_share, slot_share * sizeof(float)};
        }
        if (plan->paired.kernels) {
            plan->paired.kernels->gemm(&work, memory.rows, terms.crosses + panel_start(right, panel));
        } else if (work.k_size > SUM_BLOCK && !plan->int16.kernels) {
            gemm_in_blocks(run->kernels, &work);
        } else {
            gemm_in_format(&plan->int16, run->kernels, &work);
        }
        work.result += columns;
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

/* `line` gives the columns, and `slots` start at the first of them. */
static void transform_outputs(const job *run, tile_walk walk, size_t count, float *slots, const bool *marks, patch line,
                              float *points) {
    const winograd_plan *plan = run->plan;
    const size_t *size = plan->conv.out_size;
    size_t tile = plan->choice.tile;
    line.stride = round_up(line.column_count, run->kernels->lanes);
    while (count-- > 0) {
        const tile_walk now = walk;
        const tile_position at = now.at;
        walk_to(plan, &walk, position_after(plan, at));
        line.sample = at.sample;
        line.point_count = smaller(tile, size[1] - at.x);
        line.points_ahead = ((walk.at.sample - at.sample) * size[0] + walk.at.y - at.y) * size[1] + walk.at.x - at.x;
        if (marks[now.row]) {
            convolve_directly(run, at, &line, points);
        } else {
            float *row = slots + now.row * plan->row_stride;
            float *next_row = slots + walk.row * plan->row_stride;
            winograd_tile from = {row, next_row, plan->slot_stride, line.column_count, {now.is_cut[0], now.is_cut[1]}};
            plan->transforms->output(&from, points, line.stride);
        }
        for (size_t i = 0; i < tile && at.y + i < size[0]; i++) {
            line.values = points + i * tile * line.stride;
            line.point = (at.y + i) * size[1] + at.x;
            run->kernels->run_epilogue(run->stages, run->step->epilogue.count, &line);
        }
    }
}

static size_t first_panel_of(const winograd_plan *plan, size_t column_block) {
    return part_start(plan->right.count, column_block, plan->choice.column_blocks);
}

static patch columns_of(const winograd_plan *plan, size_t column_block) {
    patch line = {.column = panel_start(&plan->right, first_panel_of(plan, column_block))};
    size_t end = panel_start(&plan->right, first_panel_of(plan, column_block + 1));
    line.column_count = smaller(end, plan->right.columns) - line.column;
    return line;
}

static void run_winograd(const job *run, size_t task, void *memory) {
    const winograd_plan *plan = run->plan;
    bool *marks = memory;
    float *results = (float *)memory + plan->mark_floats;
    float *slots = results + plan->slot_stride;
    float *spare = slots + plan->frequencies * plan->slot_stride;
    size_t column_block = task % plan->choice.column_blocks;
    size_t first_panel = first_panel_of(plan, column_block);
    size_t end_panel = first_panel_of(plan, column_block + 1);
    tile_pass pass = pass_of(plan, task / plan->choice.column_blocks);
    tile_walk walk = walk_from(plan, &pass, 0);

    transform_inputs(run, walk, pass.count, spare, slots, marks);
    frequency_work next = rows_of_frequency(plan, &pass, 0, slots);
    for (size_t frequency = 0; frequency < plan->frequencies; frequency++) {
        bool is_last = frequency + 1 == plan->frequencies;
        frequency_work now = next;
        next = is_last ? now : rows_of_frequency(plan, &pass, frequency + 1, slots);
        now.first_panel = next.first_panel = first_panel;
        now.end_panel = end_panel;
        gemm_for_frequency(run, &now, is_last ? NULL : &next,
                           (frequency_memory){results + frequency * plan->slot_stride, now.left, (paired_row *)spare});
    }
    transform_outputs(run, walk, pass.count, results, marks, columns_of(plan, column_block), spare);
}

static frequency_work shared_block(const job *run, const tile_pass *pass, size_t task) {
    const winograd_plan *plan = run->plan;
    const winograd_choice *choice = &plan->choice;
    size_t row_block = task % choice->row_blocks;
    size_t column_block = task / choice->row_blocks % choice->column_blocks;
    size_t frequency = task / choice->row_blocks / choice->column_blocks;
    frequency_work work = rows_of_frequency(plan, pass, frequency, (float *)run->output + plan->mark_floats);
    size_t skipped = part_start(work.rows, row_block, choice->row_blocks);
    work.rows = part_start(work.rows, row_block + 1, choice->row_blocks) - skipped;
    work.first_row += skipped;
    work.left += skipped * plan->left_stride;
    work.first_panel = first_panel_of(plan, column_block);
    work.end_panel = first_panel_of(plan, column_block + 1);
    return work;
}

static void gemm_on_shared_slot(const job *run, const tile_pass *pass, size_t task, float *copy) {
    const winograd_plan *plan = run->plan;
    frequency_work now = shared_block(run, pass, task);
    frequency_work next = run->next_task == NO_TASK ? now : shared_block(run, pass, run->next_task);
    float *result = (float *)run->output + plan->mark_floats + plan->result_offset + now.frequency * plan->slot_stride;
    if (plan->result_offset == 0 && !plan->paired.kernels) {
        now.left = memcpy(copy, now.left, now.rows * plan->left_stride * sizeof *copy);
    }
    gemm_for_frequency(run, &now, run->next_task == NO_TASK ? NULL : &next,
                       (frequency_memory){result + panel_start(&plan->right, now.first_panel), copy,
                                          (paired_row *)(copy + plan->slot_stride)});
}

/* There is one task for each block of each frequency. In the two transforms, the same tasks divide the tiles instead.
 */
static void run_winograd_together(const job *run, size_t task, void *scratch) {
    const winograd_plan *plan = run->plan;
    tile_pass pass = pass_of(plan, run->phase / PHASES);
    if (run->phase % PHASES == PHASE_GEMMS) {
        gemm_on_shared_slot(run, &pass, task, scratch);
        return;
    }
    /* The input transform needs all channels of a tile, to find its outliers. */
    size_t column_blocks = run->phase % PHASES == PHASE_INPUTS ? 1 : plan->choice.column_blocks;
    size_t parts = run->step->task_count / column_blocks;
    size_t skipped = pass.count * (task % parts) / parts;
    size_t count = pass.count * (task % parts + 1) / parts - skipped;
    float *slots = (float *)run->output + plan->mark_floats;
    if (count > 0 && run->phase % PHASES == PHASE_INPUTS) {
        transform_inputs(run, walk_from(plan, &pass, skipped), count, scratch, slots, run->output);
    } else if (count > 0) {
        patch line = columns_of(plan, task / parts);
        transform_outputs(run, walk_from(plan, &pass, skipped), count, slots + plan->result_offset + line.column,
                          run->output, line, scratch);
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
            work->plan->transforms->filters(taps, to, panels_floats(right));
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
    size_t enough = weights > 2 * LARGE_WEIGHTS ? SHARED_PASS : SHORT_PASS;
    bool starves_threads = tiles < STARVED_PASS * b->threads && weights * b->threads >= 4 * SHARED_WEIGHTS;
    bool repays_barriers = weights >= SHARED_WEIGHTS || starves_threads;
    return b->threads != 1 && repays_barriers && tiles < enough * b->threads;
}

/* Many threads need more tasks than there are frequencies. Blocks of columns come first, as they share no weights. */
static void split_frequencies(const builder *b, winograd_choice *choice, size_t panel_count, size_t rows) {
    size_t wanted = divide_up(SHARED_TASKS * b->threads, (choice->tile + 2) * (choice->tile + 2));
    choice->column_blocks = divide_up(panel_count, larger(panel_count / wanted, 1));
    choice->row_blocks = smaller(divide_up(wanted, choice->column_blocks), larger(rows / FEWEST_TILES, 1));
}

static winograd_choice choose_blocking(const builder *b, const conv_shape *conv, cpu_knobs knobs) {
    winograd_choice choice = {knobs.winograd_tile, 1, 1, false, 1};
    size_t panel_count = panels_of(b->kernels, conv->in_channels, conv->out_channels).count;
    size_t total = conv->samples * tiles_per_sample(conv, choice.tile);
    size_t weights = (choice.tile + 2) * (choice.tile + 2) * conv->in_channels * conv->out_channels;
    size_t pass_tiles = weights > LARGE_WEIGHTS ? LONG_PASS : SHORT_PASS;
    if (works_together(b, knobs, total, weights)) {
        choice.together = true;
        choice.passes = divide_up(total, knobs.tiles_per_pass ? knobs.tiles_per_pass : SHARED_PASS * b->threads);
        split_frequencies(b, &choice, panel_count, total / choice.passes);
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
    plan.transforms = &b->kernels->winograd[tile];
    plan.right = panels_of(b->kernels, conv->in_channels, conv->out_channels);
    plan.int16 = int16_format_for_winograd(b, node, &plan.right);
    plan.tiles_across = divide_up(conv->out_size[1], tile);
    plan.sample_tiles = tiles_per_sample(conv, tile);
    plan.is_cut[0] = conv->out_size[0] % tile != 0;
    plan.is_cut[1] = conv->out_size[1] % tile != 0;
    size_t widest = round_up(larger(conv->in_channels, conv->out_channels), MAX_LANES);
    plan.row_stride = widest % 256 ? widest : odd_cache_lines(widest);
    plan.left_stride = plan.int16.kernels ? plan.int16.row_stride : plan.row_stride;
    size_t run_tiles = divide_up(conv->samples * plan.sample_tiles, choice.passes);
    plan.slot_stride = odd_cache_lines(run_tiles * plan.row_stride);
    plan.mark_floats = round_up(run_tiles * sizeof(bool), MIAI_ALIGNMENT) / sizeof(float);
    plan.filters = filters->data;
    plan.reproducible = b->device->host->reproducible;
    size_t blocks = choice.row_blocks * choice.column_blocks;
    plan.result_offset = choice.together && blocks > 1 ? plan.frequencies * plan.slot_stride : 0;
    size_t slot_floats = plan.mark_floats + plan.frequencies * plan.slot_stride;

    step *made = step_new(b, "", run_winograd, choice.passes * choice.column_blocks, &plan, sizeof plan);
    made->scratch_floats = slot_floats + plan.slot_stride + (tile * tile + 1) * plan.row_stride;
    made->scratch_floats += larger(plan.int16.kernels ? plan.frequencies * odd_cache_lines(conv->in_channels) : 0,
                                   direct_tile_scratch(b->kernels, conv->out_channels));
    made->scratch_floats += paired_row_floats(run_tiles);
    if (choice.together) {
        made->scratch_floats -= slot_floats;
        made->run = run_winograd_together;
        made->task_count = plan.frequencies * blocks;
        made->phase_count = PHASES * choice.passes;
        view slots = {.element_size = sizeof(float), .rank = 1, .shape = {slot_floats + plan.result_offset}};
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
    bool repays_pairing = conv->out_channels >= PAIRED_COLUMNS && conv->in_channels <= MAX_PAIRED_K;
    if (repays_pairing && !plan.int16.kernels && may_pair(b, node, &plan.right)) {
        plan.paired = paired_format_for_winograd(b, &plan.right, plan.frequencies, made->weights);
        ((winograd_plan *)made->plan)->paired = plan.paired;
    }
    (void)snprintf(made->kernel, sizeof made->kernel, "conv_winograd_f%dx%d%s%s", (int)tile, (int)tile,
                   int16_suffix(&plan.int16), paired_suffix(&plan.paired));
    return made;
}
