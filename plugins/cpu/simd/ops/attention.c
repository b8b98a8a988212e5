/* Attention, in blocks of queries and keys so that the scores never leave L1; and unfused RotaryEmbedding. */
#include "cpu/simd/ops/attention.h"

#include <float.h>
#include <math.h>

#include "common/math/scalar.h"
#include "cpu/scalar/sums.h"
#include "cpu/simd/copy.h"
#include "cpu/simd/fusion.h"
#include "cpu/simd/int16/format.h"
#include "cpu/simd/ops/ops.h"
#include "cpu/simd/paired/head.h"

/* Longer sums add up groups of this many keys, with compensation. */
#define GROUP_KEYS ((size_t)64 * ATTEND_KEYS)

typedef struct attention_plan {
    size_t heads, key_heads;
    size_t queries, keys;
    size_t key_size, value_size;
    size_t query_blocks; /* tasks that share a key head */
    float scale;
    int64_t mask_strides[3];
    int16_head int16; /* its scratch comes first */
    const paired_kernels *paired;
} attention_plan;

/* The first three are in the order of the node's inputs. */
enum {
    HEAD_QUERIES,
    HEAD_KEYS,
    HEAD_VALUES,
    HEAD_RESULTS,
    HEAD_PARTS
};

/* One task's state. The pointers point into the worker's scratch. */
typedef struct head_work {
    size_t sample, head;
    float *keys, *values, *queries;
    float *quantised;
    key_block block;
    float *carried; /* the maxima, totals and weighted values of earlier groups of keys */
    bool may_skip;  /* hidden blocks, since no value would turn a weight of 0 into NaN */
    bool is_paired;
    paired_head paired;
} head_work;

static size_t padded_value_size(const attention_plan *plan) {
    return round_up(plan->value_size, ATTEND_PADDING);
}

static size_t scratch_floats(const attention_plan *plan, size_t width) {
    size_t sizes = plan->key_size + padded_value_size(plan);
    size_t carried = width * (padded_value_size(plan) + 2);
    size_t crosses =
        plan->paired ? divide_up(plan->keys, ATTEND_KEYS) * paired_block_floats(padded_value_size(plan)) : 0;
    return crosses + plan->int16.floats + round_up(plan->keys, ATTEND_KEYS) * sizes +
           width * (sizes + ATTEND_KEYS + 2) + carried;
}

static head_work work_in(const attention_plan *plan, size_t width, float *scratch) {
    head_work work = {.quantised = scratch,
                      .keys = scratch + plan->int16.floats,
                      .block = {.key_size = plan->key_size, .value_size = padded_value_size(plan)}};
    work.values = work.keys + round_up(plan->keys, ATTEND_KEYS) * plan->key_size;
    work.block.queries = work.queries = work.values + round_up(plan->keys, ATTEND_KEYS) * work.block.value_size;
    work.block.scores = work.queries + width * plan->key_size;
    work.block.maxima = work.block.scores + width * ATTEND_KEYS;
    work.block.totals = work.block.maxima + width;
    work.block.weighted = work.block.totals + width;
    work.carried = work.block.weighted + width * work.block.value_size;
    work.paired.crosses = work.carried + width * (work.block.value_size + 2);
    return work;
}

/* Transposes into rows of `width` floats, and zeroes the padding: stale floats could be subnormal, which is slow. */
static void transpose_padded(const kernels *with, strided_rows from, size_t rows, size_t columns, float *to,
                             size_t width) {
    with->transpose(from, rows, columns, to, width);
    if (rows < width) {
        with->copy_rows((strided_rows){NULL, 0}, columns, width - rows, to + rows, width);
    }
}

/* The columns of one query head, or of its key head, in one sample. */
static block_of_rows rows_of_head(const job *run, size_t part, size_t sample, size_t head) {
    const attention_plan *plan = run->plan;
    bool of_keys = part == HEAD_KEYS || part == HEAD_VALUES;
    size_t heads = of_keys ? plan->key_heads : plan->heads;
    size_t count = of_keys ? plan->keys : plan->queries;
    size_t floats = part < HEAD_VALUES ? plan->key_size : plan->value_size;
    const float *tensor = part == HEAD_RESULTS ? run->output : run->inputs[part];
    const float *first = tensor + (sample * count * heads + head / (plan->heads / heads)) * floats;
    return (block_of_rows){{first, (ptrdiff_t)(heads * floats)}, count, floats};
}

static block_of_rows rows_after(block_of_rows block, size_t skipped) {
    if (skipped >= block.count) {
        return (block_of_rows){0};
    }
    return (block_of_rows){{row_of(block.rows, skipped), block.rows.stride}, block.count - skipped, block.floats};
}

static void pack_head(const job *run, const head_work *work) {
    const attention_plan *plan = run->plan;
    const kernels *with = run->kernels;
    strided_rows keys = rows_of_head(run, HEAD_KEYS, work->sample, work->head).rows;
    strided_rows values = rows_of_head(run, HEAD_VALUES, work->sample, work->head).rows;
    for (size_t key = 0; key < plan->keys; key += ATTEND_KEYS) {
        transpose_padded(with, (strided_rows){row_of(keys, key), keys.stride}, smaller(ATTEND_KEYS, plan->keys - key),
                         plan->key_size, work->keys + key * plan->key_size, ATTEND_KEYS);
    }
    size_t padded = work->block.value_size;
    with->copy_rows(values, plan->keys, plan->value_size, work->values, padded);
    if (padded > plan->value_size) {
        with->copy_rows((strided_rows){NULL, 0}, plan->keys, padded - plan->value_size, work->values + plan->value_size,
                        padded);
    }
    key_block all = work->block;
    all.keys = work->keys;
    all.values = work->values;
    quantise_head(&plan->int16, all, plan->keys, work->quantised);
}

static key_block block_at(const attention_plan *plan, const head_work *work, key_block block, size_t key) {
    block.count = smaller(ATTEND_KEYS, plan->keys - key);
    block.keys = work->keys + key * block.key_size;
    block.values = work->values + key * block.value_size;
    return block;
}

static float *crosses_at(const head_work *work, size_t key) {
    return work->paired.crosses + key / ATTEND_KEYS * paired_block_floats(work->block.value_size);
}

/* All the queries of the key head count, so that the choice does not depend on how tasks divide them. */
static bool pair_head(const job *run, head_work *work) {
    const attention_plan *plan = run->plan;
    float energy = 0;
    for (size_t i = 0; i < plan->heads / plan->key_heads && !isnan(energy); i++) {
        block_of_rows queries = rows_of_head(run, HEAD_QUERIES, work->sample, work->head + i);
        float most = plan->paired->measure_rows(&queries).most;
        energy = most < energy ? energy : most;
    }
    block_of_rows keys = rows_of_head(run, HEAD_KEYS, work->sample, work->head);
    block_of_rows values = {{work->values, (ptrdiff_t)work->block.value_size}, plan->keys, plan->value_size};
    if (!choose_head_scales(plan->paired, energy * plan->scale * plan->scale, &keys, &values, &work->paired)) {
        return false;
    }
    for (size_t key = 0; key < plan->keys; key += ATTEND_KEYS) {
        key_block block = block_at(plan, work, work->block, key);
        plan->paired->prepare_keys(&block, &work->paired, crosses_at(work, key));
    }
    return true;
}

/* After a group of keys, the block keeps only what rounding took from `carried`. After the last, it gets the sums. */
void carry_attention_sums(const key_block *block, size_t width, size_t done, size_t keys, float *carried) {
    if (keys <= GROUP_KEYS || (done % GROUP_KEYS != 0 && done < keys)) {
        return;
    }
    bool is_first = done == GROUP_KEYS;
    for (size_t query = 0; query < block->query_count; query++) {
        float rescale = is_first ? 0 : exp_of_score(carried[query] - block->maxima[query]);
        carried[query] = block->maxima[query];
        for (size_t at = query; at < (1 + block->value_size) * width; at += width) {
            compensated sum = two_sum(is_first ? 0 : carried[width + at] * rescale, block->totals[at]);
            carried[width + at] = sum.total;
            block->totals[at] = done == keys ? sum.total : sum.error;
        }
    }
}

/* Whether every weight of the block is 0. A finite mask hides a key only from a query that has seen another. */
static bool is_hidden(const kernels *with, const key_block *block, strided_rows mask) {
    bool is_infinite = true;
    for (size_t query = mask.stride ? block->query_count : 1; query-- > 0;) {
        const float *row = row_of(mask, query);
        float highest = *row <= HIDING_MASK ? with->reduce_row(REDUCE_MAX, row, block->count) : 0;
        if (!(highest <= HIDING_MASK)) {
            return false;
        }
        is_infinite &= highest == -INFINITY;
    }
    return is_infinite || with->reduce_row(REDUCE_MIN, block->maxima, block->query_count) > HIDING_MASK;
}

/* `mask` starts at the block's first query and key, or has no rows. */
static void attend_to_block(const job *run, const head_work *work, size_t key, strided_rows mask, key_block *block) {
    const attention_plan *plan = run->plan;
    if (work->may_skip && is_hidden(run->kernels, block, mask)) {
        return;
    }
    block->scores_hold_mask = mask.stride != 0;
    if (block->scores_hold_mask) {
        transpose_padded(run->kernels, mask, block->query_count, block->count, block->scores,
                         run->kernels->query_width);
    } else {
        block->key_mask = mask.first;
    }
    if (work->is_paired) {
        plan->paired->attend(block, &work->paired, crosses_at(work, key));
    } else if (!attend_in_int16(&plan->int16, block, key, work->quantised)) {
        run->kernels->attend(block);
    }
}

static void attend_to_keys(const job *run, const head_work *work, size_t first_query, key_block block) {
    const attention_plan *plan = run->plan;
    const int64_t *strides = plan->mask_strides;
    const float *mask = run->inputs[3];
    ptrdiff_t offset =
        (ptrdiff_t)work->sample * strides[0] + (ptrdiff_t)work->head * strides[1] + (ptrdiff_t)first_query * strides[2];
    const block_of_rows prefetch = block.prefetch;
    for (size_t key = 0; key < plan->keys; key += ATTEND_KEYS) {
        block = block_at(plan, work, block, key);
        block.prefetch = rows_after(prefetch, key);
        attend_to_block(run, work, key, (strided_rows){mask ? mask + offset + key : NULL, strides[2]}, &block);
        carry_attention_sums(&block, run->kernels->query_width, key + block.count, plan->keys, work->carried);
    }
}

static void attend_queries(const job *run, const head_work *work, size_t first, size_t count) {
    const attention_plan *plan = run->plan;
    const kernels *with = run->kernels;
    size_t width = with->query_width;
    strided_rows queries = rows_after(rows_of_head(run, HEAD_QUERIES, work->sample, work->head), first).rows;
    transpose_padded(with, queries, count, plan->key_size, work->queries, width);
    float scale = work->is_paired ? plan->scale * work->paired.query_scale : plan->scale;
    with->scale_row(work->queries, plan->key_size * width, scale, work->queries);
    key_block block = work->block;
    block.query_count = count;
    quantise_head_queries(&plan->int16, &block, work->quantised);
    for (size_t i = 0; i < width; i++) {
        block.maxima[i] = -FLT_MAX;
        block.totals[i] = 0;
    }
    memset(block.weighted, 0, block.value_size * width * sizeof *block.weighted);
    attend_to_keys(run, work, first, block);

    size_t item = (work->sample * plan->queries + first) * plan->heads + work->head;
    float *result = (float *)run->output + item * plan->value_size;
    size_t stride = plan->heads * plan->value_size;
    with->transpose((strided_rows){block.weighted, (ptrdiff_t)width}, plan->value_size, count, result, stride);
    for (size_t i = 0; i < count; i++, result += stride) {
        if (block.totals[i] == 0) {
            memset(result, 0, plan->value_size * sizeof *result);
        } else {
            with->scale_row(result, plan->value_size, 1 / block.totals[i], result);
        }
    }
}

/* What to prefetch. A head's rows are short and far apart, so the hardware prefetcher misses them. */
static block_of_rows part_of_next_task(const job *run, size_t part) {
    const attention_plan *plan = run->plan;
    if (run->next_task == NO_TASK || part >= HEAD_PARTS) {
        return (block_of_rows){0};
    }
    size_t matrix = run->next_task / plan->query_blocks;
    return rows_of_head(run, part, matrix / plan->key_heads,
                        matrix % plan->key_heads * (plan->heads / plan->key_heads));
}

static void run_attention(const job *run, size_t task, void *scratch) {
    const attention_plan *plan = run->plan;
    size_t width = run->kernels->query_width;
    size_t key_head = task / plan->query_blocks % plan->key_heads;
    head_work work = work_in(plan, width, scratch);
    work.sample = task / plan->query_blocks / plan->key_heads;
    size_t sharing = plan->heads / plan->key_heads;
    work.head = key_head * sharing;
    pack_head(run, &work);
    work.is_paired = plan->paired && pair_head(run, &work);
    work.may_skip = run->inputs[3] && plan->keys > ATTEND_KEYS &&
                    isfinite(run->kernels->reduce_row(REDUCE_SUM, work.values, plan->keys * work.block.value_size));

    /* A query has the same neighbours at any thread count, and so skips the same blocks. */
    size_t blocks = divide_up(plan->queries, width);
    size_t start = part_start(blocks, task % plan->query_blocks, plan->query_blocks) * width;
    size_t end = smaller(part_start(blocks, task % plan->query_blocks + 1, plan->query_blocks) * width, plan->queries);
    for (size_t part = 0; work.head < (key_head + 1) * sharing; work.head++) {
        for (size_t first = start; first < end; first += width) {
            work.block.prefetch = part_of_next_task(run, part++);
            attend_queries(run, &work, first, smaller(width, end - first));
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
    plan.queries = (size_t)node->shape[1];
    plan.keys = (size_t)node->inputs[1]->shape[1];
    plan.key_size = (size_t)node->inputs[0]->shape[2] / plan.heads;
    plan.value_size = (size_t)node->shape[2] / plan.heads;
    plan.scale = (float)node->attrs->scale;
    size_t matrices = (size_t)node->shape[0] * plan.key_heads;
    bool divides = matrices % b->threads == 0 || matrices >= 4 * b->threads;
    plan.query_blocks = divides ? 1 : smaller(b->threads, divide_up(plan.queries, b->kernels->query_width));
    plan.int16 = int16_head_for(b, node, plan.key_size, padded_value_size(&plan));
    plan.paired = plan.int16.kernels ? NULL : paired_kernels_for_attention(b, node);
    place mask = node->input_count > 3 ? prepare_mask(b, node, &plan) : (place){PLACE_NONE, 0, NULL, 0};

    step *made = step_new(b, "attention", run_attention, matrices * plan.query_blocks, &plan, sizeof plan);
    for (size_t i = 0; i < 3; i++) {
        made->inputs[i] = value_packed(b, node->inputs[i], ROW_MAJOR).at;
    }
    step_name_add(made, plan.int16.kernels ? "_i16" : plan.paired ? "_paired" : "");
    made->inputs[3] = mask;
    made->scratch_floats = scratch_floats(&plan, b->kernels->query_width);
    step_emit_node(b, made, node, ROW_MAJOR);
}

typedef struct rotary_plan {
    size_t rows;
    size_t table_rows[2];
    size_t heads, pairs;
    bool interleaved;
} rotary_plan;

static void run_rotary_embedding(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const rotary_plan *plan = run->plan;
    size_t spacing = plan->interleaved ? 2 : 1;
    size_t partner = plan->interleaved ? 1 : plan->pairs;
    size_t end = part_start(plan->rows, task + 1, run->step->task_count);
    for (size_t row = part_start(plan->rows, task, run->step->task_count); row < end; row++) {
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

void plan_rotary_embedding(builder *b, const miai_node *node) {
    if (fuse_rotary_embedding(b, node)) {
        return;
    }
    rotary_plan plan = {.rows = miai_shape_count(2, node->shape), .heads = (size_t)node->attrs->num_heads};
    plan.table_rows[0] = miai_shape_count(2, node->inputs[1]->shape);
    plan.table_rows[1] = miai_shape_count(2, node->inputs[2]->shape);
    plan.pairs = (size_t)node->shape[2] / plan.heads / 2;
    plan.interleaved = node->attrs->interleaved != 0;
    size_t tasks = task_count_for(b, plan.rows, 2 * (size_t)node->shape[2]);
    step *made = step_new(b, "rotary_embedding", run_rotary_embedding, tasks, &plan, sizeof plan);
    for (size_t i = 0; i < 3; i++) {
        made->inputs[i] = value_packed(b, node->inputs[i], ROW_MAJOR).at;
    }
    step_emit_node(b, made, node, ROW_MAJOR);
}
