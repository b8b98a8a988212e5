/* One step finds each column's statistics. An elementwise step applies them, and stays open for the ops that follow. */
#include "cpu/simd/ops/column_norm.h"

#include "cpu/scalar/sums.h"
#include "cpu/simd/fusion.h"

#include <math.h>

#define FEWEST_COLUMNS 8

/* The mean is kept in two parts, as in norm_moments. */
enum {
    MEAN,
    MEAN_REST,
    FACTOR,
    STATISTICS
};

/* Phases take blocks and columns in turn. */
typedef void (*phase_fn)(const job *run, size_t index);

typedef struct column_plan {
    const phase_fn *phases;
    size_t samples, points, columns;
    size_t blocks; /* of a sample's points */
    bool centred;
    double epsilon;
} column_plan;

/* The step's output holds a block's sums and then its sums of squares, for each block; and then the statistics. */
static size_t sum_bytes(const column_plan *plan) {
    return plan->samples * plan->blocks * 2 * plan->columns * sizeof(double);
}

/* One of the statistics, for each column of each sample. */
static float *statistic(const job *run, size_t which) {
    const column_plan *plan = run->plan;
    return (float *)((char *)run->output + sum_bytes(plan)) + which * plan->samples * plan->columns;
}

static const float *sample_at(const job *run, size_t sample) {
    const column_plan *plan = run->plan;
    return (const float *)run->inputs[0] + sample * plan->points * plan->columns;
}

/* ---- One pass in double ---- */

/* Sums are taken about the sample's first point, so that a large mean does not swamp the variance. */
static void sum_block(const job *run, size_t index) {
    const column_plan *plan = run->plan;
    const float *sample = sample_at(run, index / plan->blocks);
    size_t first = part_start(plan->points, index % plan->blocks, plan->blocks);
    size_t count = part_start(plan->points, index % plan->blocks + 1, plan->blocks) - first;
    run->kernels->column_moments(sample + first * plan->columns, count, plan->columns, plan->centred ? sample : NULL,
                                 (double *)run->output + index * 2 * plan->columns);
}

static void finish_column(const job *run, size_t index) {
    const column_plan *plan = run->plan;
    size_t sample = index / plan->columns;
    const double *sums =
        (const double *)run->output + sample * plan->blocks * 2 * plan->columns + index % plan->columns;
    double sum = 0;
    double squares = 0;
    for (size_t block = 0; block < plan->blocks; block++, sums += 2 * plan->columns) {
        sum += sums[0];
        squares += sums[plan->columns];
    }
    double shift = plan->centred ? sum / (double)plan->points : 0;
    double variance = squares / (double)plan->points - shift * shift;
    double mean = sample_at(run, sample)[index % plan->columns] + shift;
    statistic(run, MEAN)[index] = (float)mean;
    statistic(run, MEAN_REST)[index] = (float)(mean - (float)mean);
    statistic(run, FACTOR)[index] = (float)(1 / sqrt((variance < 0 ? 0 : variance) + plan->epsilon));
}

/* ---- Two passes in float32, which give the bits of normalize_row ---- */

static block_of_rows block_at(const job *run, size_t index) {
    const column_plan *plan = run->plan;
    size_t first = index % plan->blocks * REDUCED_BLOCK;
    strided_rows rows = {sample_at(run, index / plan->blocks) + first * plan->columns, (ptrdiff_t)plan->columns};
    return (block_of_rows){rows, smaller(REDUCED_BLOCK, plan->points - first), plan->columns};
}

static float *sums_of_block(const job *run, size_t index) {
    return (float *)run->output + index * 2 * ((const column_plan *)run->plan)->columns;
}

static float mean_over_blocks(const job *run, size_t index, bool of_squares) {
    const column_plan *plan = run->plan;
    size_t first = index / plan->columns * plan->blocks;
    size_t at = index % plan->columns + (of_squares ? plan->columns : 0);
    compensated sum = {0};
    for (size_t block = first; block < first + plan->blocks; block++) {
        sum = add_compensated(sum, sums_of_block(run, block)[at]);
    }
    return sum.total / (float)plan->points;
}

static void sum_values(const job *run, size_t index) {
    block_of_rows block = block_at(run, index);
    run->kernels->sum_columns(&block, NULL, false, sums_of_block(run, index));
}

static void find_mean(const job *run, size_t index) {
    statistic(run, MEAN)[index] = mean_over_blocks(run, index, false);
}

static void sum_distances(const job *run, size_t index) {
    const column_plan *plan = run->plan;
    block_of_rows block = block_at(run, index);
    const float *means = plan->centred ? statistic(run, MEAN) + index / plan->blocks * plan->columns : NULL;
    if (means) {
        run->kernels->sum_columns(&block, means, false, sums_of_block(run, index));
    }
    run->kernels->sum_columns(&block, means, true, sums_of_block(run, index) + plan->columns);
}

static void find_factor(const job *run, size_t index) {
    const column_plan *plan = run->plan;
    norm_moments moments = {.mean_square = mean_over_blocks(run, index, true)};
    if (plan->centred) {
        moments.mean = statistic(run, MEAN)[index];
        statistic(run, MEAN_REST)[index] = moments.rest = mean_over_blocks(run, index, false);
    }
    float_line column = {sample_at(run, index / plan->columns) + index % plan->columns, plan->columns, plan->points};
    statistic(run, FACTOR)[index] = scalar_norm_factor(&column, &moments, (float)plan->epsilon);
}

/* ---- Planning ---- */

static void run_statistics(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const column_plan *plan = run->plan;
    size_t count = plan->samples * (run->phase % 2 == 0 ? plan->blocks : plan->columns);
    size_t end = part_start(count, task + 1, run->step->task_count);
    for (size_t index = part_start(count, task, run->step->task_count); index < end; index++) {
        plan->phases[run->phase](run, index);
    }
}

/* Returns where the statistics are. Blocks do not depend on the threads, so neither do the bits. */
static place emit_statistics(builder *b, column_plan *plan, place source) {
    static const phase_fn in_double[] = {sum_block, finish_column};
    static const phase_fn in_float[] = {sum_values, find_mean, sum_distances, find_factor};
    plan->phases = !b->device->host->reproducible ? in_double : plan->centred ? in_float : in_float + 2;
    plan->blocks = divide_up(plan->points, REDUCED_BLOCK);
    size_t tasks = task_count_for(b, plan->samples * plan->blocks, plan->points / plan->blocks * plan->columns / 2);
    step *made = step_new(b, "norm_statistics", run_statistics, tasks, plan, sizeof *plan);
    size_t bytes = sum_bytes(plan) + STATISTICS * plan->samples * plan->columns * sizeof(float);
    made->phase_count = plan->phases == in_float ? 4 : 2;
    made->inputs[0] = source;
    made->output = view_in_workspace(b, (view){.element_size = 1, .rank = 1, .shape = {bytes}}, ROW_MAJOR).at;
    step_emit(b, made);
    place statistics = made->output;
    statistics.offset += (ptrdiff_t)sum_bytes(plan);
    return statistics;
}

/* The frame whose points are the normalised axes, and whose columns are the axes inside them in memory. */
static bool find_frame(const view *source, int axis, frame *cut) {
    layout own = view_layout(source);
    int inner = source->rank;
    while (inner > 0 && own.axes[inner - 1] < axis) {
        inner--;
    }
    *cut = (frame){own, 0, inner};
    for (int position = 0; position < inner; position++) {
        if (own.axes[position] < axis) {
            cut->order.axes[cut->first_point++] = own.axes[position];
        }
    }
    for (int position = cut->first_point; position < inner; position++) {
        cut->order.axes[position] = axis + position - cut->first_point;
    }
    return view_extent(source, own, inner, source->rank) >= FEWEST_COLUMNS && view_is_packed(source, cut->order);
}

static bool is_all_ones(const miai_node *scale) {
    bool ones = scale->data != NULL;
    for (size_t i = 0, count = miai_node_count(scale); ones && i < count; i++) {
        ones = ((const float *)scale->data)[i] == 1;
    }
    return ones;
}

bool plan_column_norm(builder *b, const miai_node *node) {
    view source = value_view(b, node->inputs[0]);
    frame cut;
    if (!find_frame(&source, (int)node->attrs->axis, &cut)) {
        return false;
    }
    column_plan plan = {.centred = node->op == MIAI_OP_LAYER_NORMALIZATION, .epsilon = node->attrs->epsilon};
    plan.samples = view_extent(&source, cut.order, 0, cut.first_point);
    plan.points = view_extent(&source, cut.order, cut.first_point, cut.first_column);
    plan.columns = view_extent(&source, cut.order, cut.first_column, source.rank);
    place statistics = emit_statistics(b, &plan, source.at);
    step *made = open_elementwise(b, node, cut, source);
    for (size_t i = plan.centred ? MEAN : FACTOR; i < STATISTICS; i++) {
        place at = statistics;
        at.offset += (ptrdiff_t)(i * plan.samples * plan.columns * sizeof(float));
        step_add_stage(made, i == FACTOR ? STAGE_MUL : STAGE_SUB, at, (frame_strides){(int64_t)plan.columns, 0, 1});
    }
    for (size_t i = is_all_ones(node->inputs[1]) ? 2 : 1; i < node->input_count; i++) {
        step_add_operand(b, made, node, i == 1 ? STAGE_MUL : STAGE_ADD, value_view(b, node->inputs[i]));
    }
    return true;
}
