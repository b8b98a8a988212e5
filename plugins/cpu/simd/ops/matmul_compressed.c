/* A task multiplies a block of rows by a range of groups of columns, one group at a time. */
#include "cpu/simd/ops/matmul_compressed.h"

#include "cpu/simd/compressed/pack.h"
#include "cpu/simd/copy.h"
#include "cpu/simd/knobs.h"
#include "cpu/simd/ops/gemm.h"
#include "cpu/simd/ops/register_epilogue.h"
#include "cpu/simd/paired/format.h"

#include <math.h>

#define LEAST_WEIGHTS 65536 /* fewer f32 weights stay in the cache as they are */
#define LEAST_COLUMNS 32
#define LEAST_DIGIT_K 128                /* an outlier is told from the other blocks of its row */
#define CACHED_BYTES ((size_t)384 << 10) /* of a task's rows, and of the weights that several tasks share */
#define MANY_ROWS 16 /* from here on, the rows repay the widening of integers and the preparation for pairing */
#define LONG_TASK_BYTES ((size_t)2 << 20) /* of weights */
#define MOST_PASSES 3                     /* over 16-bit floats, which take only an instruction or two to widen again */
#define MOST_ROWS 192
#define TASKS_PER_THREAD 2
#define PAGE_FLOATS 1024

typedef enum method {
    IN_REGISTERS, /* few rows: each weight is widened as it is multiplied */
    IN_PANELS,    /* many rows: a chunk of the group is widened into the cache, for the f32 kernel */
    IN_DIGITS     /* the rows are split into bytes, for integer dot products */
} method;

typedef struct compressed_plan {
    const compressed_kernels *kernels;
    weight_format format;
    const char *weights;
    method how;
    size_t digits;
    size_t tile_rows;
    size_t rows, row_stride;
    size_t copy_stride; /* of a row in the scratch; 0 if rows are read in place */
    size_t columns, group_columns, groups;
    size_t chunk_k;
    paired_format paired;
    size_t row_blocks, column_blocks;
} compressed_plan;

typedef struct row_block {
    strided_rows left;
    size_t first_row, rows;
    register_epilogue fused; /* all zeros unless IN_PANELS */
    float *sums;
    float *copies; /* the rows, or their digits in tiles */
    float *panels;
    float *verdicts; /* of a paired GEMM: for each chunk, a paired_row for each row */
    bool needs_floats[MOST_ROWS];
} row_block;

/* ---- Running ---- */

static group_work work_on(const compressed_plan *plan, size_t group) {
    return (group_work){.format = &plan->format, .weights = plan->weights + group * plan->format.group_bytes};
}

static void multiply_in_registers(const compressed_plan *plan, const row_block *block, size_t group, size_t first,
                                  size_t end) {
    group_work work = work_on(plan, group);
    work.left_stride = (size_t)block->left.stride;
    for (; work.k < work.format->k_size; work.k += plan->chunk_k) {
        work.k_count = smaller(plan->chunk_k, work.format->k_size - work.k);
        for (size_t row = first, count; row < end; row += count) {
            count = smaller(end - row, plan->kernels->float_rows);
            work.left = row_of(block->left, row) + work.k;
            work.result = block->sums + row * plan->group_columns;
            plan->kernels->multiply[work.format->type][count - 1](&work);
        }
    }
}

/* The weights that follow a chunk, which the GEMM fetches while it works. */
static prefetch_range weights_after(const compressed_plan *plan, size_t group, size_t k) {
    const weight_format *format = &plan->format;
    bool is_last = group + 1 == plan->groups && k == format->k_size;
    return (prefetch_range){work_on(plan, group).weights + format->group_bytes * k / format->k_size,
                            is_last ? 0 : format->group_bytes * plan->chunk_k / format->k_size};
}

static paired_row *verdicts_of(const row_block *block, size_t chunk) {
    return (paired_row *)(block->verdicts + chunk * paired_row_floats(block->rows));
}

static gemm_args rows_in_chunk(const compressed_plan *plan, const row_block *block, size_t chunk) {
    return (gemm_args){.left = block->left.first + chunk * plan->chunk_k,
                       .left_stride = (size_t)block->left.stride,
                       .rows = block->rows,
                       .k_size = smaller(plan->chunk_k, plan->format.k_size - chunk * plan->chunk_k)};
}

static void write_panels(const void *plan, size_t group, size_t k, size_t k_count, float *to) {
    group_work work = work_on(plan, group);
    work.k = k;
    work.k_count = k_count;
    work.result = to;
    ((const compressed_plan *)plan)->kernels->widen[work.format->type](&work);
}

/* `work` has the rows and the panel. `column` counts from the matrix's first. */
static void multiply_panel(const job *run, const row_block *block, gemm_args work, size_t chunk, size_t column) {
    const compressed_plan *plan = run->plan;
    const register_epilogue *fused = &block->fused;
    bool is_last = (chunk + 1) * plan->chunk_k >= plan->format.k_size;
    size_t width = smaller(work.vectors * run->kernels->lanes, plan->columns - column);
    gemm_extras extras = is_last ? register_epilogue_at(fused, block->first_row, column, width) : (gemm_extras){0};
    work.result = block->sums + column % plan->group_columns;
    work.result_stride = plan->group_columns;
    work.extras = &extras;
    extras.initial = (strided_rows){chunk > 0 ? work.result : NULL, (ptrdiff_t)work.result_stride};
    if (is_last && fused->is_simple) {
        work.result = fused->result + block->first_row * fused->result_stride + column;
        work.result_stride = fused->result_stride;
    }
    if (plan->paired.kernels) {
        const float *crosses = paired_terms_at(&plan->paired, 0, chunk).crosses;
        plan->paired.kernels->gemm(&work, verdicts_of(block, chunk), crosses + column);
    } else {
        run->kernels->gemm(&work);
    }
}

static void multiply_in_panels(const job *run, const row_block *block, size_t group) {
    const compressed_plan *plan = run->plan;
    size_t first = group * plan->group_columns;
    size_t end = smaller(first + plan->group_columns, plan->columns);
    for (size_t chunk = 0, k = 0; k < plan->format.k_size; chunk++, k += plan->chunk_k) {
        gemm_args work = rows_in_chunk(plan, block, chunk);
        write_panels(plan, group, k, work.k_size, block->panels);
        work.vectors = plan->kernels->panel_vectors;
        work.prefetch[0] = weights_after(plan, group, k + work.k_size);
        for (size_t column = first; column < end; column += work.vectors * run->kernels->lanes) {
            work.panel = block->panels + (column - first) * work.k_size;
            multiply_panel(run, block, work, chunk, column);
            work.prefetch[0].bytes = 0;
        }
    }
}

static void multiply_in_digits(const compressed_plan *plan, const row_block *block, size_t group) {
    group_work work = work_on(plan, group);
    const group_fn *tiles = plan->kernels->multiply_digits[work.format->type][plan->digits - 1];
    for (size_t row = 0; row < block->rows; row += plan->tile_rows) {
        work.left = block->copies + row * plan->copy_stride;
        work.result = block->sums + row * plan->group_columns;
        tiles[smaller(plan->tile_rows, block->rows - row) - 1](&work);
    }
    for (size_t row = 0; row < block->rows; row++) {
        if (block->needs_floats[row]) {
            multiply_in_registers(plan, block, group, row, row + 1);
        }
    }
}

/* The rows of a tile take turns, block by block, so that the kernel reads one stream. */
static void split_rows(const compressed_plan *plan, row_block *block) {
    for (size_t first = 0; first < block->rows; first += plan->tile_rows) {
        size_t count = smaller(plan->tile_rows, block->rows - first);
        for (size_t i = 0; i < count; i++) {
            block->needs_floats[first + i] = !plan->kernels->split_row(
                &plan->format, row_of(block->left, first + i), plan->digits,
                block->copies + first * plan->copy_stride + i * DIGIT_FLOATS, count * DIGIT_FLOATS);
        }
    }
}

static void copy_rows(const job *run, row_block *block) {
    const compressed_plan *plan = run->plan;
    for (size_t chunk = 0; chunk < plan->paired.chunks; chunk++) {
        gemm_args work = rows_in_chunk(plan, block, chunk);
        paired_terms terms = paired_terms_at(&plan->paired, 0, chunk);
        plan->paired.kernels->prepare_rows(&work, &terms, block->copies + chunk * plan->chunk_k, plan->copy_stride,
                                           verdicts_of(block, chunk));
    }
    if (!plan->paired.kernels) {
        run->kernels->copy_rows(block->left, block->rows, plan->format.k_size, block->copies, plan->copy_stride);
    }
    block->left = (strided_rows){block->copies, (ptrdiff_t)plan->copy_stride};
}

/* The kernels prefetch only what lies this far ahead of them. */
static void prefetch_start(const compressed_plan *plan, size_t group) {
    const char *first = work_on(plan, group).weights;
    for (size_t at = 0; at < smaller(PREFETCHED_BYTES, plan->format.group_bytes); at += MIAI_ALIGNMENT) {
        __builtin_prefetch(first + at, 0, 2);
    }
}

static size_t panel_floats(const compressed_plan *plan) {
    return plan->how == IN_PANELS ? plan->chunk_k * plan->group_columns : 0;
}

static void start_block(const job *run, size_t index, float *scratch, row_block *block) {
    const compressed_plan *plan = run->plan;
    block->first_row = part_start(plan->rows, index, plan->row_blocks);
    block->rows = part_start(plan->rows, index + 1, plan->row_blocks) - block->first_row;
    block->left.first = (const float *)run->inputs[0] + block->first_row * plan->row_stride;
    block->left.stride = (ptrdiff_t)plan->row_stride;
    block->fused = plan->how == IN_PANELS ? register_epilogue_of(run, plan->columns % plan->group_columns == 0)
                                          : (register_epilogue){0};
    block->panels = scratch;
    block->sums = block->panels + panel_floats(plan);
    block->verdicts = block->sums + block->rows * plan->group_columns;
    block->copies = block->verdicts + plan->paired.chunks * paired_row_floats(block->rows);
    if (plan->how == IN_DIGITS) {
        split_rows(plan, block);
    } else if (plan->copy_stride) {
        copy_rows(run, block);
    }
}

static void run_compressed(const job *run, size_t task, void *scratch) {
    const compressed_plan *plan = run->plan;
    size_t group = part_start(plan->groups, task / plan->row_blocks, plan->column_blocks);
    prefetch_start(plan, group);
    row_block block;
    start_block(run, task % plan->row_blocks, scratch, &block);
    for (size_t end = part_start(plan->groups, task / plan->row_blocks + 1, plan->column_blocks); group < end;
         group++) {
        if (plan->how == IN_DIGITS) {
            multiply_in_digits(plan, &block, group);
        } else if (plan->how == IN_PANELS) {
            multiply_in_panels(run, &block, group);
        } else {
            multiply_in_registers(plan, &block, group, 0, block.rows);
        }
        size_t column = group * plan->group_columns;
        if (!block.fused.is_simple) {
            job_run_epilogue(run, (patch){.values = block.sums,
                                          .stride = plan->group_columns,
                                          .point = block.first_row,
                                          .point_count = block.rows,
                                          .column = column,
                                          .column_count = smaller(plan->group_columns, plan->columns - column)});
        }
    }
}

/* ---- Planning ---- */

/* Only the rows of one sample count, so that the batch size does not change their bits. */
static bool may_pair_rows(const builder *b, const miai_node *node, const compressed_plan *plan) {
    return b->device->paired && node->rank > 2 && plan->rows >= MANY_ROWS * (size_t)node->shape[0];
}

/* 0 if the activations stay floats. */
static size_t digits_for(const builder *b, const miai_node *node, const compressed_plan *plan) {
    const weight_format *format = &plan->format;
    if (!weight_is_integer(format->type) || format->block_k % DIGIT_K != 0 || format->k_size < LEAST_DIGIT_K ||
        !plan->kernels->multiply_digits[format->type][0][0] || b->device->host->reproducible) {
        return 0;
    }
    if (node->attrs->activation_bits != 0) {
        return (size_t)node->attrs->activation_bits / 8;
    }
    if (b->device->int16 && b->sensitive[node->index] == INSENSITIVE) {
        return 2;
    }
    bool gains = plan->kernels->has_dot_product ? !may_pair_rows(b, node, plan) : plan->rows < MANY_ROWS;
    return gains ? MOST_DIGITS : 0;
}

static void choose_method(const builder *b, const miai_node *node, compressed_plan *plan) {
    const weight_format *format = &plan->format;
    size_t passes = divide_up(plan->rows, plan->kernels->float_rows);
    plan->digits = digits_for(b, node, plan);
    plan->how = plan->digits                                                    ? IN_DIGITS
                : passes <= (weight_is_integer(format->type) ? 1 : MOST_PASSES) ? IN_REGISTERS
                                                                                : IN_PANELS;
    plan->chunk_k = gemm_chunk_k(b, format->k_size, DIGIT_K);
    if (plan->how == IN_DIGITS) {
        plan->tile_rows = DIGIT_LINES / plan->digits;
        plan->copy_stride = divide_up(format->k_size, DIGIT_K) * DIGIT_FLOATS;
    } else if (plan->how == IN_PANELS && plan->row_stride % PAGE_FLOATS == 0) {
        plan->copy_stride = odd_cache_lines(format->k_size); /* or all rows would fall into one set of L1 */
    }
}

/* Wherever there are paired kernels, a widened group is one panel. */
static void try_pairing(builder *b, const miai_node *node, packed_weights *weights, compressed_plan *plan) {
    const panels right = {.k_size = plan->format.k_size,
                          .columns = plan->columns,
                          .padded_columns = plan->groups * plan->group_columns,
                          .count = plan->groups,
                          .width = plan->group_columns};
    if (!plan->digits && !b->failed && may_pair_rows(b, node, plan) && may_pair(b, node, &right)) {
        plan->paired = paired_format_of_widened(b, &right, plan->chunk_k, weights, write_panels, plan);
    }
    if (plan->paired.kernels) {
        plan->how = IN_PANELS;
        plan->copy_stride = odd_cache_lines(right.k_size);
    }
}

/* Whether a further block of columns costs next to nothing. */
static bool repeats_nothing(const compressed_plan *plan) {
    return plan->how == IN_PANELS && plan->copy_stride == 0;
}

static size_t wanted_tasks(const builder *b, const compressed_plan *plan) {
    const weight_format *format = &plan->format;
    size_t rows = divide_up(plan->rows, plan->row_blocks);
    size_t cycles = format->group_bytes / 2 + rows * format->k_size * GROUP_VECTORS;
    size_t wanted = task_count_for(b, plan->row_blocks * plan->groups, cycles);
    if (repeats_nothing(plan)) {
        return wanted;
    }
    /* Each task starts a new stream of weights, or prepares its rows anew. So only long ones are cut further. */
    size_t least = plan->paired.kernels ? b->threads : TASKS_PER_THREAD * b->threads;
    return smaller(wanted, larger(least, round_up(plan->groups * format->group_bytes / LONG_TASK_BYTES, b->threads)));
}

/* Each block of rows widens the weights again, and each block of columns prepares the rows again. */
static void split_into_tasks(const builder *b, cpu_knobs knobs, compressed_plan *plan) {
    size_t least_rows = plan->how == IN_DIGITS ? 2 * plan->tile_rows : MOST_ROWS / 3;
    size_t cached_rows = smaller(larger(CACHED_BYTES / sizeof(float) / plan->format.k_size, least_rows), MOST_ROWS);
    plan->row_blocks = divide_up(plan->rows, cached_rows);
    if (b->threads > 1 && plan->row_blocks > b->threads) {
        plan->row_blocks = round_up(plan->row_blocks, b->threads);
    }
    size_t wanted = knobs.tasks_per_thread ? knobs.tasks_per_thread * b->threads : wanted_tasks(b, plan);
    if (plan->how == IN_DIGITS && plan->groups * plan->format.group_bytes <= CACHED_BYTES) {
        plan->row_blocks = larger(plan->row_blocks, smaller(wanted, plan->rows / least_rows));
    }
    size_t column_blocks = knobs.column_blocks ? knobs.column_blocks : divide_up(wanted, plan->row_blocks);
    column_blocks = smaller(column_blocks, plan->groups);
    /* Unequal blocks of a few groups would leave a thread waiting. */
    bool is_uneven = plan->groups % column_blocks != 0 && plan->groups < 4 * column_blocks && !knobs.column_blocks;
    plan->column_blocks = !is_uneven              ? column_blocks
                          : repeats_nothing(plan) ? plan->groups
                                                  : smaller(column_blocks, b->threads);
}

/* The rows must be contiguous, and evenly spaced at rising addresses. */
static place find_rows(builder *b, const miai_node *input, size_t *row_stride) {
    view left = value_view(b, input);
    int last = left.rank - 1;
    int64_t stride = 0;
    if (left.strides[last] != 1 || !view_merge(&left, ROW_MAJOR, 0, last, &stride) || stride < 0) {
        left = ensure_packed(b, left, ROW_MAJOR);
        stride = (int64_t)left.shape[last];
    }
    *row_stride = (size_t)stride;
    return left.at;
}

static void plan_packed(builder *b, const miai_node *node, packed_weights *weights) {
    static const char *const names[WEIGHT_TYPES] = {"gemm_w4", "gemm_w8", "gemm_f16", "gemm_bf16"};
    const compressed_matrix *matrix = (const compressed_matrix *)weights->data;
    compressed_plan plan = {.kernels = b->device->compressed, .format = matrix->format, .weights = matrix->groups};
    place left = find_rows(b, node->inputs[0], &plan.row_stride);
    plan.rows = miai_shape_count(node->rank - 1, node->shape);
    plan.columns = (size_t)node->shape[node->rank - 1];
    plan.group_columns = GROUP_VECTORS * b->kernels->lanes;
    plan.groups = divide_up(plan.columns, plan.group_columns);
    choose_method(b, node, &plan);
    try_pairing(b, node, weights, &plan);
    split_into_tasks(b, choose_gemm_knobs(b, node), &plan);
    step *made =
        step_new(b, names[plan.format.type], run_compressed, plan.row_blocks * plan.column_blocks, &plan, sizeof plan);
    if (plan.digits) {
        step_name_add_number(made, "_a", 8 * plan.digits);
    }
    step_name_add(made, paired_suffix(&plan.paired));
    if (b->failed) {
        weights_release(b->device, weights);
    } else {
        made->weights = weights;
    }
    made->inputs[0] = left;
    size_t rows = divide_up(plan.rows, plan.row_blocks);
    made->scratch_floats = panel_floats(&plan) + rows * (plan.group_columns + plan.copy_stride) +
                           plan.paired.chunks * paired_row_floats(rows);
    step_open(b, made, node, (frame){ROW_MAJOR, node->rank > 2 ? node->rank - 2 : 0, node->rank - 1});
}

/* These kernels add all chunks in order, which the definition does only within a group. */
static bool can_sum(const cpu_device *device, const miai_node *left) {
    return !device->host->reproducible || left->shape[left->rank - 1] <= (int64_t)SUM_BLOCK * MIAI_DOT_GROUP;
}

/* Packing shifts signed weights and their zero points, which is exact only for a whole zero point. */
static bool packs_exactly(const miai_node *node) {
    const miai_node *zeros = node->inputs[1]->dtype == MIAI_I8 ? node->inputs[3] : NULL;
    for (size_t i = 0; zeros && i < miai_node_count(zeros); i++) {
        float zero = ((const float *)zeros->data)[i];
        if (!(fabsf(zero) < 0x1p23F && zero == floorf(zero))) {
            return false;
        }
    }
    return true;
}

/* At half precision, the int16 GEMM is as small as 16-bit floats, and faster than any that multiplies in f32. */
bool takes_matmul_compressed(const cpu_device *device, const miai_node *node) {
    bool takes = node->inputs[0]->shape[node->rank - 1] > 0 && can_sum(device, node->inputs[0]);
    for (size_t i = 1; i < node->input_count; i++) {
        takes = takes && node->inputs[i]->data;
    }
    takes = takes && (!device->host->reproducible || packs_exactly(node));
    bool has_digits = node->input_count > 2 && (node->attrs->bits != 0 || device->compressed->has_dot_product);
    return takes && (!device->int16 || has_digits);
}

void plan_matmul_compressed(builder *b, const miai_node *node) {
    packed_weights *weights = compressed_pack(b, node);
    if (weights) {
        plan_packed(b, node, weights);
    }
}

bool plan_matmul_in_16_bits(builder *b, const miai_node *node) {
    const miai_node *right = node->inputs[1];
    bool may_gain = right->data && right->rank == 2 && miai_node_count(right) >= LEAST_WEIGHTS &&
                    right->shape[1] >= LEAST_COLUMNS && !b->device->int16 && b->device->integer != integer_portable;
    packed_weights *weights = may_gain && can_sum(b->device, node->inputs[0]) ? compressed_pack(b, node) : NULL;
    if (weights) {
        plan_packed(b, node, weights);
    }
    return weights || b->failed;
}
