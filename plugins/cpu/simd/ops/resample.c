#include "cpu/simd/ops/resample.h"

#include "cpu/simd/copy.h"

#define RUN_FLOATS 4096 /* of results, which stay in L1 until the epilogue has passed */
#define MOST_TAPS 64
#define MOST_REPRODUCIBLE_TAPS 4 /* with more, the kernel's order is not that of a ReduceSum */
#define LONGEST_PATTERN 8        /* nodes from the Gather to the ReduceSum, with the constants between them */
#define LEAST_CHANNELS 4

typedef struct rows_plan {
    /* Writes `count` rows of the result, from row `first` on. */
    void (*fill)(const job *run, size_t first, size_t count, float *rows);
    const direct_kernels *direct;
    view source;      /* of depth to space: the rows, in the result's order */
    blend_work blend; /* of resampling: the sizes */
} rows_plan;

static void run_rows(const job *run, size_t task, void *scratch) {
    const rows_plan *plan = run->plan;
    const step_epilogue *epilogue = &run->step->epilogue;
    const stage *store = run->stages;
    size_t columns = epilogue->columns;
    size_t first = part_start(epilogue->samples * epilogue->points, task, run->step->task_count);
    size_t end = part_start(epilogue->samples * epilogue->points, task + 1, run->step->task_count);
    bool is_packed = (epilogue->points == 1 || store->point_stride == (ptrdiff_t)columns) &&
                     (epilogue->samples == 1 || store->sample_stride == (ptrdiff_t)(epilogue->points * columns));
    if (epilogue->count == 1 && store->kind == STAGE_STORE && is_packed) {
        plan->fill(run, first, end - first, store->data + first * columns);
        return;
    }
    patch rows = {.values = scratch, .stride = columns, .column_count = columns};
    for (rows.point = first; rows.point < end; rows.point += rows.point_count) {
        rows.point_count = smaller(divide_up(RUN_FLOATS, columns), end - rows.point);
        plan->fill(run, rows.point, rows.point_count, scratch);
        job_run_epilogue(run, rows);
    }
}

/* The rows are the last axis of `order`. */
static step *open_rows(builder *b, const char *kernel, const rows_plan *plan, const miai_node *node, layout order) {
    size_t columns = (size_t)node->shape[order.axes[node->rank - 1]];
    size_t tasks = task_count_for(b, miai_node_count(node) / columns, columns / 2 + 8);
    step *made = step_new(b, kernel, run_rows, tasks, plan, sizeof *plan);
    made->scratch_floats = RUN_FLOATS + columns + MIAI_ALIGNMENT;
    step_open(b, made, node, (frame){order, 1, node->rank - 1});
    return made;
}

/* The result is outer x `tap_stride` x `table_stride` floats, and the rows may start and end anywhere in that. */
static void fill_resampled(const job *run, size_t first, size_t count, float *rows) {
    const rows_plan *plan = run->plan;
    blend_work work = plan->blend;
    size_t inner = work.table_stride;
    size_t at = first * run->step->epilogue.columns;
    size_t end = at + count * run->step->epilogue.columns;
    for (work.result = rows; at < end; at += work.rows * work.columns, work.result += work.rows * work.columns) {
        size_t position = at / inner % work.tap_stride;
        work.table = (const float *)run->inputs[0] + at / inner / work.tap_stride * work.choices * inner + at % inner;
        work.indices = (const int64_t *)run->inputs[1] + position;
        work.weights = run->inputs[2] ? (const float *)run->inputs[2] + position : NULL;
        work.columns = smaller(inner - at % inner, end - at);
        work.rows = work.columns < inner ? 1 : smaller((end - at) / inner, work.tap_stride - position);
        plan->direct->blend(&work);
    }
}

/* `weights` is NULL if `node` is the Gather itself. */
static void open_resampling(builder *b, const miai_node *node, const miai_node *gather, const miai_node *weights) {
    int axis = (int)gather->attrs->axis;
    view image = value_view(b, gather->inputs[0]);
    layout order = layout_like(b, node, &image);
    image = ensure_packed(b, image, order);
    rows_plan plan = {.fill = fill_resampled, .direct = b->device->direct};
    plan.blend.choices = image.shape[axis];
    plan.blend.table_stride = view_extent(&image, order, order.axes[axis] == axis ? axis + 1 : axis, image.rank);
    plan.blend.tap_stride = (size_t)node->shape[axis];
    plan.blend.taps = miai_node_count(gather->inputs[1]) / plan.blend.tap_stride;
    place indices = value_packed(b, gather->inputs[1], ROW_MAJOR).at;
    place factors = weights ? value_packed(b, weights, ROW_MAJOR).at : (place){0};
    step *made = open_rows(b, "resample", &plan, node, order);
    made->inputs[0] = image.at;
    made->inputs[1] = indices;
    made->inputs[2] = factors;
}

static bool gathers_points(const miai_node *node, int index_rank) {
    return node->op == MIAI_OP_GATHER && node->dtype == MIAI_F32 && node->attrs->axis > 1 &&
           node->inputs[1]->dtype == MIAI_I64 && node->inputs[1]->rank == index_rank && miai_node_count(node) > 0;
}

static bool is_private(const builder *b, const miai_node *node) {
    return node->use_count == 1 && b->values[node->index].output_number == 0;
}

/* Whether the node is ReduceSum(Mul(Gather(x, indices), weights)) over the taps, with a weight for each index. */
static bool sums_weighted_taps(const builder *b, const miai_node *node) {
    if (node->op != MIAI_OP_REDUCE_SUM || node->inputs[0]->op != MIAI_OP_MUL || node->attrs->keepdims) {
        return false;
    }
    const miai_node *product = node->inputs[0];
    const miai_node *gather = product->inputs[0];
    const miai_node *weights = product->inputs[1];
    if (!gathers_points(gather, 2) || !is_private(b, gather) || !is_private(b, product) ||
        node->index - gather->index > LONGEST_PATTERN || product->rank != gather->rank) {
        return false;
    }
    int64_t axis = gather->attrs->axis;
    const miai_node *indices = gather->inputs[1];
    int64_t most_taps = b->device->host->reproducible ? MOST_REPRODUCIBLE_TAPS : MOST_TAPS;
    return node->attrs->axes.count == 1 && node->attrs->axes.items[0] == axis && indices->shape[0] <= most_taps &&
           weights->rank == gather->rank - axis && miai_node_count(weights) == miai_node_count(indices) &&
           weights->shape[0] == indices->shape[0] && weights->shape[1] == indices->shape[1];
}

static bool awaits_sum(const builder *b, const miai_node *node) {
    for (size_t i = node->index + 1; i < smaller(node->index + LONGEST_PATTERN + 1, b->graph->node_count); i++) {
        const miai_node *later = b->graph->nodes[i];
        if (sums_weighted_taps(b, later) && (later->inputs[0] == node || later->inputs[0]->inputs[0] == node)) {
            return true;
        }
    }
    return false;
}

bool plan_if_resampling(builder *b, const miai_node *node) {
    if (sums_weighted_taps(b, node)) {
        open_resampling(b, node, node->inputs[0]->inputs[0], node->inputs[0]->inputs[1]);
        return true;
    }
    if (gathers_points(node, 1)) {
        view image = value_view(b, node->inputs[0]);
        if (layout_like(b, node, &image).axes[1] != 1 && node->shape[1] >= LEAST_CHANNELS) {
            open_resampling(b, node, node, NULL);
            return true;
        }
    }
    const miai_node *gather = node->op == MIAI_OP_MUL ? node->inputs[0] : node;
    return gathers_points(gather, 2) && awaits_sum(b, node);
}

/* The last three axes of the source are a line's points, their phases and the channels. */
static void fill_interleaved(const job *run, size_t first, size_t count, float *rows) {
    const view *source = &((const rows_plan *)run->plan)->source;
    int outer = source->rank - 3;
    size_t phases = source->shape[outer + 1];
    size_t width = source->shape[outer] * phases;
    size_t columns = source->shape[outer + 2];
    for (size_t end = first + count, length; first < end; first += length, rows += length * columns) {
        const float *line = (const float *)run->inputs[0] + view_offset(source, outer, first / width);
        length = smaller(end - first, width - first % width);
        for (size_t i = 0; i < smaller(phases, length); i++) {
            size_t x = first % width + i;
            strided_rows from = {line + ((ptrdiff_t)(x / phases) * source->strides[outer] +
                                         (ptrdiff_t)(x % phases) * source->strides[outer + 1]),
                                 source->strides[outer]};
            run->kernels->copy_rows(from, divide_up(length - i, phases), columns, rows + i * columns, phases * columns);
        }
    }
}

bool open_depth_to_space(builder *b, const miai_node *node, const view *source) {
    if (node->dtype != MIAI_F32 || node->rank < 3 || source->rank < 4 || node->shape[1] < LEAST_CHANNELS ||
        memcmp(node->shape, node->inputs[0]->shape, 2 * sizeof(int64_t)) != 0 ||
        layout_like(b, node, source).axes[1] == 1) {
        return false;
    }
    layout order = layout_channels_last(source->rank);
    rows_plan plan = {.fill = fill_interleaved, .source = *source};
    for (int i = 0; i < source->rank; i++) {
        plan.source.shape[i] = source->shape[order.axes[i]];
        plan.source.strides[i] = source->strides[order.axes[i]];
    }
    open_rows(b, "depth_to_space", &plan, node, layout_channels_last(node->rank))->inputs[0] = source->at;
    return true;
}
