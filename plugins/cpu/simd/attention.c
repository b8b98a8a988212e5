/* Attention, a strip of queries at a time, so that scores never leave L1; and RotaryEmbedding where it is not fused. */
#include "cpu/simd/builder.h"
#include "cpu/simd/panels.h"

typedef struct attention_plan {
    size_t heads, key_heads;
    size_t queries;
    size_t query_blocks; /* tasks that share a key head */
    panels keys;         /* head size x keys */
    panels values;       /* keys x value size */
    float scale;
    ptrdiff_t mask_strides[3];
} attention_plan;

/* What one task works on. */
typedef struct head_work {
    size_t sample, head;
    float *keys, *values, *scores, *mixed, *factors;
} head_work;

static void pack_matrix(const kernels *with, const panels *shape, matrix_source source, float *packed) {
    for (size_t panel = 0; panel < shape->count; panel++) {
        panel_pack(with, shape, panel, &source, packed);
    }
}

static void attend_strip(const job *run, const head_work *work, size_t first, size_t rows) {
    const attention_plan *plan = run->plan;
    const kernels *with = run->kernels;
    size_t score_stride = plan->keys.padded_columns;
    size_t item = (work->sample * plan->queries + first) * plan->heads + work->head;
    product strip = {.rows = rows, .result = work->scores, .result_stride = score_stride};
    strip.left = (const float *)run->inputs[0] + item * plan->keys.depth;
    strip.left_stride = plan->heads * plan->keys.depth;
    panels_multiply(with, &plan->keys, work->keys, strip);
    for (size_t row = 0; row < rows; row++) {
        const ptrdiff_t *strides = plan->mask_strides;
        const float *mask = run->inputs[3];
        ptrdiff_t offset = (ptrdiff_t)work->sample * strides[0] + (ptrdiff_t)work->head * strides[1] +
                           (ptrdiff_t)(first + row) * strides[2];
        float *scores = work->scores + row * score_stride;
        float sum =
            with->exponentiate_row(scores, plan->keys.columns, plan->scale, mask ? mask + offset : NULL, scores);
        work->factors[row] = sum == 0 ? 0 : 1 / sum;
    }
    strip = (product){.left = work->scores, .left_stride = score_stride, .rows = rows, .result = work->mixed};
    strip.result_stride = plan->values.padded_columns;
    panels_multiply(with, &plan->values, work->values, strip);
    for (size_t row = 0; row < rows; row++) {
        float *result = (float *)run->output + (item + row * plan->heads) * plan->values.columns;
        if (work->factors[row] == 0) {
            memset(result, 0, plan->values.columns * sizeof *result);
        } else {
            with->scale_row(work->mixed + row * strip.result_stride, plan->values.columns, work->factors[row], result);
        }
    }
}

static void run_attention(const job *run, size_t task, void *memory) {
    float *scratch = memory;
    const attention_plan *plan = run->plan;
    size_t strip_rows = run->kernels->strip_rows;
    size_t key_head = task / plan->query_blocks % plan->key_heads;
    head_work work = {.sample = task / plan->query_blocks / plan->key_heads};
    work.keys = scratch;
    work.values = work.keys + panels_floats(&plan->keys);
    work.scores = work.values + panels_floats(&plan->values);
    work.mixed = work.scores + strip_rows * plan->keys.padded_columns;
    work.factors = work.mixed + strip_rows * plan->values.padded_columns;

    size_t item = work.sample * plan->keys.columns * plan->key_heads + key_head;
    const float *keys = (const float *)run->inputs[1] + item * plan->keys.depth;
    const float *values = (const float *)run->inputs[2] + item * plan->values.columns;
    pack_matrix(run->kernels, &plan->keys,
                (matrix_source){keys, (ptrdiff_t)(plan->key_heads * plan->keys.depth), 1, 1, 0}, work.keys);
    pack_matrix(run->kernels, &plan->values,
                (matrix_source){values, 1, (ptrdiff_t)(plan->key_heads * plan->values.columns), 1, 0}, work.values);

    size_t sharing = plan->heads / plan->key_heads;
    size_t end = share(plan->queries, task % plan->query_blocks + 1, plan->query_blocks);
    for (work.head = key_head * sharing; work.head < (key_head + 1) * sharing; work.head++) {
        size_t first = share(plan->queries, task % plan->query_blocks, plan->query_blocks);
        for (size_t strips = divide_up(end - first, strip_rows); strips > 0; strips--) {
            size_t rows = divide_up(end - first, strips);
            attend_strip(run, &work, first, rows);
            first += rows;
        }
    }
}

/* Each query's mask must be one contiguous row. */
static place prepare_mask(builder *b, const miai_node *node, attention_plan *plan) {
    view mask = value_view(b, node->inputs[3]);
    int64_t shape[4] = {(int64_t)mask.shape[0], (int64_t)mask.shape[1], (int64_t)mask.shape[2],
                        node->inputs[1]->shape[1]};
    mask = view_broadcast(mask, 4, shape);
    if (mask.strides[3] != 1) {
        mask = view_broadcast(ensure_packed(b, mask, ROW_MAJOR), 4, shape);
    }
    memcpy(plan->mask_strides, mask.strides, sizeof plan->mask_strides);
    return mask.at;
}

void plan_attention(builder *b, const miai_node *node) {
    attention_plan plan = {.heads = (size_t)node->attrs->q_num_heads, .key_heads = (size_t)node->attrs->kv_num_heads};
    size_t key_count = (size_t)node->inputs[1]->shape[1];
    size_t strip_rows = b->kernels->strip_rows;
    plan.queries = (size_t)node->shape[1];
    plan.keys = panels_of(b->kernels, (size_t)node->inputs[0]->shape[2] / plan.heads, key_count);
    plan.values = panels_of(b->kernels, key_count, (size_t)node->shape[2] / plan.heads);
    plan.scale = (float)node->attrs->scale;
    size_t matrices = (size_t)node->shape[0] * plan.key_heads;
    bool divides = matrices % b->threads == 0 || matrices >= 4 * b->threads;
    plan.query_blocks = divides ? 1 : smaller(b->threads, divide_up(plan.queries, 4 * strip_rows));
    place mask = node->input_count > 3 ? prepare_mask(b, node, &plan) : (place){PLACE_NONE, 0, NULL, 0};

    step *made = step_new(b, "attention", run_attention, matrices * plan.query_blocks, &plan, sizeof plan);
    for (size_t i = 0; i < 3; i++) {
        made->inputs[i] = value_packed(b, node->inputs[i], ROW_MAJOR).at;
    }
    made->inputs[3] = mask;
    made->scratch_floats = panels_floats(&plan.keys) + panels_floats(&plan.values) +
                           strip_rows * (plan.keys.padded_columns + plan.values.padded_columns + 1);
    step_emit_node(b, made, node, ROW_MAJOR);
}

typedef struct rotation_plan {
    size_t rows;
    size_t table_rows[2];
    size_t heads, pairs;
    bool interleaved;
} rotation_plan;

static void run_rotation(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const rotation_plan *plan = run->plan;
    size_t spacing = plan->interleaved ? 2 : 1;
    size_t partner = plan->interleaved ? 1 : plan->pairs;
    size_t end = share(plan->rows, task + 1, run->step->task_count);
    for (size_t row = share(plan->rows, task, run->step->task_count); row < end; row++) {
        const float *cosines = (const float *)run->inputs[1] + row % plan->table_rows[0] * plan->pairs;
        const float *sines = (const float *)run->inputs[2] + row % plan->table_rows[1] * plan->pairs;
        for (size_t head = row * plan->heads; head < (row + 1) * plan->heads; head++) {
            const float *from = (const float *)run->inputs[0] + head * 2 * plan->pairs;
            float *to = (float *)run->output + head * 2 * plan->pairs;
            for (size_t pair = 0, i = 0; pair < plan->pairs; pair++, i += spacing) {
                to[i] = from[i] * cosines[pair] - from[i + partner] * sines[pair];
                to[i + partner] = from[i] * sines[pair] + from[i + partner] * cosines[pair];
            }
        }
    }
}

void plan_rotation(builder *b, const miai_node *node) {
    if (fuse_rotation(b, node)) {
        return;
    }
    rotation_plan plan = {.rows = miai_shape_count(2, node->shape), .heads = (size_t)node->attrs->num_heads};
    plan.table_rows[0] = miai_shape_count(2, node->inputs[1]->shape);
    plan.table_rows[1] = miai_shape_count(2, node->inputs[2]->shape);
    plan.pairs = (size_t)node->shape[2] / plan.heads / 2;
    plan.interleaved = node->attrs->interleaved != 0;
    size_t tasks = task_count_for(b, plan.rows, 2 * (size_t)node->shape[2]);
    step *made = step_new(b, "rotation", run_rotation, tasks, &plan, sizeof plan);
    for (size_t i = 0; i < 3; i++) {
        made->inputs[i] = value_packed(b, node->inputs[i], ROW_MAJOR).at;
    }
    step_emit_node(b, made, node, ROW_MAJOR);
}
