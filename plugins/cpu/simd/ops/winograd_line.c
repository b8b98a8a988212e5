/*
 * F(4, 4) gives four outputs of a filter of four taps from seven products. A longer filter is cut into pieces of four
 * taps, and piece j meets the input tile that lies j tiles ahead. So each tile is transformed once, and one GEMM for
 * each frequency sums over pieces and channels, with left rows that overlap.
 * A filter of five taps would waste most of its second piece, and takes F(3, 5) instead.
 *
 * With dilation d, the points that are equal modulo d form d separate lines, each of which is convolved undilated.
 */
#include "cpu/simd/ops/winograd_line.h"

#include "cpu/simd/ops/direct_tile.h"
#include "cpu/simd/paired/format.h"
#include "cpu/simd/panels.h"

#define MAX_LANES 16
#define MOST_TAPS 32
#define MOST_POINTS (MOST_TAPS + LINE_TILE - 1) /* under a tile's windows */
#define MIN_CHANNELS 16
#define PASS_TILES 54
#define RESULT_TILES 8                 /* that go through the epilogue together */
#define PAIRED_COLUMNS 96              /* with fewer, scaling the rows costs what pairing saves */
#define FEWEST_TILES 8                 /* in a line; fewer leave the GEMM's register tile half empty */
#define WIDEST_LAYER ((size_t)1 << 17) /* input times output channels; more take longer to fetch than to multiply */

typedef struct line_plan {
    conv_shape conv;
    panels right; /* of one frequency */
    size_t tile;  /* outputs */
    size_t pieces, piece_taps;
    size_t tiles;  /* of the longest line */
    size_t passes; /* for each line */
    size_t slot_stride, energy_floats;
    paired_format paired; /* of the frequencies that have all the pieces */
    size_t paired_floats; /* of scratch, for the scaled rows */
    const float *filters;
    bool reproducible;
} line_plan;

/* Some tiles of one line. */
typedef struct line_pass {
    const job *run;
    const line_plan *plan;
    size_t sample;
    size_t first; /* output point */
    size_t tiles;
    float *energies; /* of each input point */
    float *slots;    /* frequency f goes from slot f + 1 through its GEMM to slot f */
    float *zeros;    /* one point */
    float *scaled;   /* the rows of a paired GEMM, and then what is known about each */
    float *results;  /* RESULT_TILES tiles, followed by scratch for direct convolution */
} line_pass;

static void locate_points(const line_pass *pass, size_t tile, size_t count, const float **points) {
    const conv_shape *conv = &pass->plan->conv;
    const float *image = (const float *)pass->run->inputs[0] + conv_point(conv, pass->sample, 0, 0) * conv->in_channels;
    size_t x =
        pass->first + tile * pass->plan->tile * conv->dilations[1] - conv->pads[1]; /* wraps around in the padding */
    for (size_t i = 0; i < count; i++, x += conv->dilations[1]) {
        points[i] = x < conv->in_size[1] ? image + x * conv->in_channels : pass->zeros;
    }
}

/* The GEMMs do not read the last of these tiles, which only gives energies. */
static void transform_inputs(const line_pass *pass) {
    const line_plan *plan = pass->plan;
    size_t channels = plan->conv.in_channels;
    for (size_t tile = 0; tile < pass->tiles + plan->pieces; tile++) {
        const float *points[LINE_SPAN + LINE_TILE];
        locate_points(pass, tile, LINE_SPAN + LINE_TILE, points);
        pass->run->kernels->winograd_line.input(points, channels, pass->slots + plan->slot_stride + tile * channels,
                                                plan->slot_stride, pass->energies + tile * plan->tile);
    }
}

/* The last frequency holds only each piece's last tap, which a short last piece lacks. */
static void multiply_frequency(const line_pass *pass, size_t frequency) {
    const line_plan *plan = pass->plan;
    const panels *right = &plan->right;
    size_t pieces = frequency + 1 < LINE_SPAN ? plan->pieces : plan->conv.taps[1] / plan->piece_taps;
    const float *matrices = pass->run->inputs[1];
    float *result = pass->slots + frequency * plan->slot_stride;
    gemm_args work = {.left = result + plan->slot_stride, .left_stride = plan->conv.in_channels, .rows = pass->tiles};
    work.k_size = pieces * plan->conv.in_channels;
    work.result_stride = right->padded_columns;
    const paired_kernels *paired = pieces == plan->pieces ? plan->paired.kernels : NULL;
    paired_row *rows = paired ? (paired_row *)(pass->scaled + pass->tiles * odd_cache_lines(work.k_size)) : NULL;
    paired_terms terms = paired ? paired_terms_at(&plan->paired, frequency, 0) : (paired_terms){0};
    if (paired) {
        paired->prepare_rows(&work, &terms, pass->scaled, odd_cache_lines(work.k_size), rows);
    }
    for (size_t panel = 0; panel < right->count; panel++) {
        size_t start = panel_start(right, panel);
        size_t width = panel_start(right, panel + 1) - start;
        size_t offset = frequency * panels_floats(right) + start * right->k_size;
        size_t next = (offset + width * right->k_size) % (LINE_SPAN * panels_floats(right));
        work.panel = matrices + offset;
        work.vectors = width / right->lanes;
        work.result = result + start;
        work.prefetch[0] = (prefetch_range){matrices + next, width * right->k_size * sizeof(float)};
        if (paired) {
            paired->gemm(&work, rows, terms.crosses + start);
        } else if (work.k_size > SUM_BLOCK) {
            gemm_in_blocks(pass->run->kernels, &work);
        } else {
            pass->run->kernels->gemm(&work);
        }
    }
}

/* A quick estimate of the rule in common/winograd.h, which clears no tile that the rule does not. */
static bool is_surely_accurate(const line_pass *pass, size_t tile, size_t outputs) {
    const line_plan *plan = pass->plan;
    const float *energies = pass->energies + tile * plan->tile;
    float total = 0;
    for (size_t i = 0; i < plan->pieces * plan->piece_taps + plan->tile - 1; i++) {
        total += energies[i];
    }
    total *= WINOGRAD_MARGIN;
    for (size_t i = 0; i < outputs; i++) {
        float window = 0;
        for (size_t tap = 0; tap < plan->conv.taps[1] && !(total < window * WINOGRAD_ENERGY_RATIO); tap++) {
            window += energies[i + tap];
        }
        window = winograd_least_core(window, plan->conv.taps[1] * plan->conv.in_channels);
        if (!(total < window * WINOGRAD_ENERGY_RATIO)) {
            return false;
        }
    }
    return true;
}

static bool is_accurate(const line_pass *pass, size_t tile, size_t outputs) {
    const line_plan *plan = pass->plan;
    bool is_sure = is_surely_accurate(pass, tile, outputs);
    if (is_sure || !plan->reproducible) {
        return is_sure;
    }
    winograd_tiling tiling = winograd_tiling_of(plan->tile, plan->conv.taps[1], plan->conv.in_channels);
    const float *points[MOST_POINTS];
    locate_points(pass, tile, tiling.reach[1], points);
    return !tile_needs_direct(tiling, points, 1, outputs);
}

static void convolve_directly(const line_pass *pass, size_t tile, float *results) {
    const line_plan *plan = pass->plan;
    size_t stride = plan->right.padded_columns;
    const float *points[MOST_POINTS];
    locate_points(pass, tile, plan->conv.taps[1] + plan->tile - 1, points);
    memset(results, 0, plan->tile * stride * sizeof(float));
    direct_tile work = {{1, plan->tile}, {1, plan->conv.taps[1]}, points,  plan->conv.in_channels,
                        plan->filters,   plan->right.columns,     results, stride};
    convolve_tile(pass->run->kernels, &work, pass->results + (size_t)RESULT_TILES * LINE_TILE * stride);
}

/* The step's stages, for which point i is the pass's output i, however far the dilation sets those apart. */
static void stages_of_pass(const line_pass *pass, stage *stages) {
    for (size_t i = 0; i < pass->run->step->epilogue.count; i++) {
        stage *each = &stages[i];
        *each = pass->run->stages[i];
        bool has_bytes = each->kind == STAGE_READ_BYTES || each->kind == STAGE_STORE_BYTES;
        if (each->point_stride != 0) {
            ptrdiff_t bytes = (ptrdiff_t)(pass->first * (has_bytes ? 1 : sizeof(float))) * each->point_stride;
            each->data = (float *)((char *)each->data + bytes);
            each->point_stride *= (ptrdiff_t)pass->plan->conv.dilations[1];
        }
    }
}

static void transform_outputs(const line_pass *pass) {
    const line_plan *plan = pass->plan;
    const job *run = pass->run;
    size_t total =
        smaller(pass->tiles * plan->tile, divide_up(plan->conv.out_size[1] - pass->first, plan->conv.dilations[1]));
    stage stages[MAX_STAGES];
    stages_of_pass(pass, stages);
    patch line = {.values = pass->results, .stride = plan->right.padded_columns, .sample = pass->sample};
    line.column_count = plan->right.columns;
    line.points_ahead = RESULT_TILES * plan->tile;
    for (size_t tile = 0; tile < pass->tiles; tile++) {
        size_t outputs = smaller(plan->tile, total - tile * plan->tile);
        float *results = pass->results + line.point_count * line.stride;
        if (is_accurate(pass, tile, outputs)) {
            run->kernels->winograd_line.output(pass->slots + tile * line.stride, plan->slot_stride, plan->tile,
                                               line.stride, results);
        } else {
            convolve_directly(pass, tile, results);
        }
        line.point_count += outputs;
        if ((tile + 1) % RESULT_TILES == 0 || tile + 1 == pass->tiles) {
            run->kernels->run_epilogue(stages, run->step->epilogue.count, &line);
            line.point += line.point_count;
            line.point_count = 0;
        }
    }
}

/* Consecutive passes take the same stretch of each line, so that they share pages and cache lines. */
static void run_line_pass(line_pass *pass, size_t index) {
    const line_plan *plan = pass->plan;
    size_t dilation = plan->conv.dilations[1];
    size_t stretch = index / dilation % plan->passes;
    size_t first_tile = part_start(plan->tiles, stretch, plan->passes);
    pass->sample = index / dilation / plan->passes;
    pass->first = first_tile * plan->tile * dilation + index % dilation;
    if (pass->first >= plan->conv.out_size[1]) {
        return;
    }
    pass->tiles = smaller(part_start(plan->tiles, stretch + 1, plan->passes) - first_tile,
                          divide_up(plan->conv.out_size[1] - pass->first, plan->tile * dilation));
    transform_inputs(pass);
    for (size_t frequency = 0; frequency < LINE_SPAN; frequency++) {
        multiply_frequency(pass, frequency);
    }
    transform_outputs(pass);
}

static void run_line(const job *run, size_t task, void *scratch) {
    const line_plan *plan = run->plan;
    line_pass pass = {.run = run, .plan = plan, .energies = scratch};
    pass.slots = pass.energies + plan->energy_floats;
    pass.zeros = pass.slots + (LINE_SPAN + 1) * plan->slot_stride;
    pass.scaled = pass.zeros + round_up(plan->conv.in_channels, MAX_LANES);
    pass.results = pass.scaled + plan->paired_floats;
    memset(pass.zeros, 0, plan->conv.in_channels * sizeof(float));
    size_t count = plan->conv.samples * plan->passes * plan->conv.dilations[1];
    size_t end = part_start(count, task + 1, run->step->task_count);
    for (size_t index = part_start(count, task, run->step->task_count); index < end; index++) {
        run_line_pass(&pass, index);
    }
}

typedef struct line_pack {
    const line_plan *plan;
    const kernels *kernels;
    float *packed;
} line_pack;

static void pack_pieces(void *user, size_t panel, size_t worker) {
    (void)worker;
    const line_pack *work = user;
    const panels *right = &work->plan->right;
    size_t channels = work->plan->conv.in_channels;
    size_t length = work->plan->conv.taps[1];
    float *to = work->packed + panel_start(right, panel) * right->k_size;
    for (size_t k = 0; k < right->k_size; k++) {
        size_t first_tap = k / channels * LINE_TILE;
        for (size_t column = panel_start(right, panel); column < panel_start(right, panel + 1);
             column += right->lanes) {
            float taps[(LINE_TILE + 1) * MAX_LANES] = {0};
            for (size_t lane = 0; lane < right->lanes && column + lane < right->columns; lane++) {
                const float *filter = work->plan->filters + ((column + lane) * channels + k % channels) * length;
                for (size_t tap = first_tap; tap < smaller(first_tap + work->plan->piece_taps, length); tap++) {
                    taps[(tap - first_tap) * right->lanes + lane] = filter[tap];
                }
            }
            work->kernels->winograd_line.filters(taps, work->plan->tile, to, panels_floats(right));
            to += right->lanes;
        }
    }
}

bool winograd_line_applies(const conv_shape *conv) {
    bool is_line = conv->in_size[0] == 1 && conv->out_size[0] == 1 && conv->taps[0] == 1 && conv->pads[0] == 0;
    return is_line && conv->taps[1] >= 3 && conv->taps[1] <= MOST_TAPS && conv->strides[1] == 1 && conv->groups == 1 &&
           conv->in_channels >= MIN_CHANNELS;
}

static size_t tile_for(const conv_shape *conv) {
    return conv->taps[1] == LINE_TILE + 1 ? LINE_TILE - 1 : LINE_TILE;
}

static size_t tiles_in_line(const conv_shape *conv) {
    return divide_up(conv->out_size[1], tile_for(conv) * conv->dilations[1]);
}

/* The length hardly enters, since a choice that followed it would pack the weights twice. */
size_t winograd_line_default_tile(const builder *b, const conv_shape *conv) {
    bool pays = conv->in_channels * conv->out_channels <= WIDEST_LAYER && tiles_in_line(conv) >= FEWEST_TILES;
    return pays && !(b->device->int16 && b->device->int16->beats_line_winograd) ? LINE_TILE : 0;
}

static size_t count_passes(const builder *b, const line_plan *plan, size_t pass_tiles) {
    size_t lines = plan->conv.samples * plan->conv.dilations[1];
    size_t passes = divide_up(plan->tiles, pass_tiles ? pass_tiles : PASS_TILES);
    while (lines * passes % b->threads != 0 && plan->tiles / (passes + 1) >= FEWEST_TILES) {
        passes++;
    }
    return passes;
}

step *winograd_line_step(builder *b, const conv_shape *conv, cpu_knobs knobs, place image, const miai_node *node) {
    const miai_node *filters = node->inputs[1];
    line_plan plan = {.conv = *conv, .tile = tile_for(conv), .filters = filters->data};
    plan.reproducible = b->device->host->reproducible;
    plan.piece_taps = LINE_SPAN + 1 - plan.tile;
    plan.pieces = divide_up(conv->taps[1], plan.piece_taps);
    plan.right = panels_of(b->kernels, plan.pieces * conv->in_channels, conv->out_channels);
    plan.tiles = tiles_in_line(conv);
    plan.passes = count_passes(b, &plan, knobs.tiles_per_pass);
    size_t rows = divide_up(plan.tiles, plan.passes) + plan.pieces;
    plan.slot_stride = odd_cache_lines(rows * larger(conv->in_channels, plan.right.padded_columns));
    plan.energy_floats = round_up(rows * LINE_TILE, MAX_LANES);
    bool pairs =
        conv->out_channels >= PAIRED_COLUMNS && plan.right.k_size <= MAX_PAIRED_K && may_pair(b, node, &plan.right);
    plan.paired_floats = pairs ? rows * odd_cache_lines(plan.right.k_size) + paired_row_floats(rows) : 0;

    size_t cycles = rows * LINE_SPAN * panels_floats(&plan.right) / plan.right.lanes;
    size_t tasks = task_count_for(b, conv->samples * conv->dilations[1] * plan.passes, cycles);
    step *made = step_new(b, "conv_winograd", run_line, tasks, &plan, sizeof plan);
    step_name_add_number(made, "_f", plan.tile);
    made->scratch_floats = plan.energy_floats + (LINE_SPAN + 1) * plan.slot_stride +
                           round_up(conv->in_channels, MAX_LANES) + plan.paired_floats +
                           (size_t)RESULT_TILES * LINE_TILE * plan.right.padded_columns +
                           direct_tile_scratch(b->kernels, conv->out_channels);
    made->inputs[0] = image;
    weights_key key = {filters->content_id, MIAI_OP_CONV, 1, LINE_TILE, false};
    made->weights = b->failed ? NULL : weights_acquire(b->device, key, LINE_SPAN * panels_floats(&plan.right));
    b->failed |= !made->weights;
    if (made->weights && made->weights->entry.references == 1) {
        line_pack work = {&plan, b->kernels, made->weights->data};
        b->device->host->parallel_for(b->device->host, plan.right.count, pack_pieces, &work);
    }
    if (pairs && !b->failed) {
        size_t frequencies = conv->taps[1] % plan.piece_taps == 0 ? LINE_SPAN : LINE_SPAN - 1;
        plan.paired = paired_format_for_winograd(b, &plan.right, frequencies, made->weights);
        ((line_plan *)made->plan)->paired = plan.paired;
        step_name_add(made, paired_suffix(&plan.paired));
    }
    made->inputs[1] = (place){PLACE_CONSTANT, 0, made->weights ? made->weights->data : NULL, 0};
    return made;
}
