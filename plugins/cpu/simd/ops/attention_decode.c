/*
 * Each query of each head is two GEMVs with a softmax between them. In reproducible mode they go block by block, in the
 * order of the step `attention`, so a new token gets the bits that it would have among many.
 */
#include "cpu/simd/ops/attention_decode.h"

#include "cpu/simd/copy.h"
#include "cpu/simd/ops/attention.h"

#include <float.h>

#define MOST_QUERIES 4 /* more repay the packing of keys and values */
#define LARGEST_HEAD ((int64_t)2 * SUM_BLOCK)
#define OPERANDS 3

typedef struct decode_plan {
    size_t items; /* samples x heads x queries */
    size_t heads, sharing;
    size_t queries, keys;
    size_t key_size, value_size;
    float scale;
    bool is_reproducible;
    int64_t strides[OPERANDS][3]; /* of the samples, tokens and heads of q, k and v */
    int64_t mask_strides[4];
} decode_plan;

static strided_rows rows_of(const job *run, size_t operand, size_t sample, size_t head) {
    const int64_t *strides = ((const decode_plan *)run->plan)->strides[operand];
    const float *first = run->inputs[operand];
    return (strided_rows){first + (ptrdiff_t)sample * strides[0] + (ptrdiff_t)head * strides[2], strides[1]};
}

/* One query of one head. */
typedef struct decoded_query {
    const float *query;
    strided_rows keys, values;
    const float *mask; /* may be NULL */
    float *result;
} decoded_query;

static decoded_query query_at(const job *run, size_t item) {
    const decode_plan *plan = run->plan;
    size_t query = item % plan->queries;
    size_t head = item / plan->queries % plan->heads;
    size_t sample = item / plan->queries / plan->heads;
    const int64_t *strides = plan->mask_strides;
    ptrdiff_t at = (ptrdiff_t)sample * strides[0] + (ptrdiff_t)head * strides[1] + (ptrdiff_t)query * strides[2];
    return (decoded_query){
        .query = row_of(rows_of(run, 0, sample, head), query),
        .keys = rows_of(run, 1, sample, head / plan->sharing),
        .values = rows_of(run, 2, sample, head / plan->sharing),
        .mask = run->inputs[3] ? (const float *)run->inputs[3] + at : NULL,
        .result = (float *)run->output + ((sample * plan->queries + query) * plan->heads + head) * plan->value_size,
    };
}

static void apply_mask(const decode_plan *plan, const float *mask, size_t first_key, size_t count, float *scores) {
    for (size_t i = 0; mask && i < count; i++) {
        float term = mask[(ptrdiff_t)(first_key + i) * plan->mask_strides[3]];
        scores[i] = term > HIDING_MASK ? scores[i] + term : term;
    }
}

static size_t head_floats(const decode_plan *plan) {
    return round_up(larger(plan->key_size, plan->value_size), MIAI_ALIGNMENT / sizeof(float));
}

/* The scratch holds the totals in double, one vector of a head's size, and the scores. */
static void attend_at_once(const job *run, const decoded_query *one, void *scratch) {
    const decode_plan *plan = run->plan;
    const kernels *with = run->kernels;
    double *totals = scratch;
    float *vector = (float *)(totals + head_floats(plan));
    float *scores = vector + head_floats(plan);
    with->scale_row(one->query, plan->key_size, plan->scale, vector);
    with->dot_rows(&(block_of_rows){one->keys, plan->keys, plan->key_size}, vector, scores);
    apply_mask(plan, one->mask, 0, plan->keys, scores);
    double sum = with->exponentiate_row(scores, plan->keys, false, scores);

    memset(totals, 0, head_floats(plan) * sizeof *totals);
    for (size_t key = 0; key < plan->keys; key += SUM_BLOCK) {
        block_of_rows block = {
            {row_of(one->values, key), one->values.stride}, smaller(SUM_BLOCK, plan->keys - key), plan->value_size};
        with->weigh_rows(&block, scores + key, vector);
        with->add_to_totals(vector, round_up(plan->value_size, with->lanes), totals);
    }
    double factor = sum == 0 ? 0 : 1 / sum;
    for (size_t i = 0; i < plan->value_size; i++) {
        one->result[i] = sum == 0 ? 0 : (float)(totals[i] * factor);
    }
}

/* `spare` has room for the block's keys, which are transposed so that each lane sums one score in order. */
static void score_block(const kernels *with, const key_block *block, strided_rows keys, float *spare) {
    memset(block->scores, 0, ATTEND_KEYS * sizeof *block->scores);
    for (size_t first = 0; first < block->key_size; first += SUM_BLOCK) {
        size_t terms = smaller(SUM_BLOCK, block->key_size - first);
        float sums[ATTEND_KEYS] = {0};
        with->transpose((strided_rows){keys.first + first, keys.stride}, block->count, terms, spare, ATTEND_KEYS);
        with->weigh_rows(&(block_of_rows){{spare, ATTEND_KEYS}, terms, block->count}, block->queries + first, sums);
        for (size_t key = 0; key < ATTEND_KEYS; key++) {
            block->scores[key] += sums[key];
        }
    }
}

static size_t spare_floats(const decode_plan *plan) {
    return larger(ATTEND_KEYS * plan->key_size, head_floats(plan));
}

/* The scratch holds spare memory, the scores, the query, the running sums and the carried ones. */
static void attend_in_blocks(const job *run, const decoded_query *one, float *spare) {
    const decode_plan *plan = run->plan;
    const kernels *with = run->kernels;
    key_block block = {.query_count = 1, .key_size = plan->key_size, .value_size = plan->value_size};
    block.scores = spare + spare_floats(plan);
    float *query = block.scores + ATTEND_KEYS;
    block.queries = query;
    block.maxima = query + head_floats(plan);
    block.totals = block.maxima + 1;
    block.weighted = block.totals + 1;
    with->scale_row(one->query, plan->key_size, plan->scale, query);
    *block.maxima = -FLT_MAX;
    memset(block.totals, 0, (1 + plan->value_size) * sizeof *block.totals);
    for (size_t key = 0; key < plan->keys; key += ATTEND_KEYS) {
        block.count = smaller(ATTEND_KEYS, plan->keys - key);
        score_block(with, &block, (strided_rows){row_of(one->keys, key), one->keys.stride}, spare);
        apply_mask(plan, one->mask, key, block.count, block.scores);
        block_of_rows values = {{row_of(one->values, key), one->values.stride}, block.count, plan->value_size};
        with->attend_alone(&block, &values, spare);
        carry_attention_sums(&block, 1, key + block.count, plan->keys, block.weighted + plan->value_size);
    }
    if (*block.totals == 0) {
        memset(one->result, 0, plan->value_size * sizeof *one->result);
    } else {
        with->scale_row(block.weighted, plan->value_size, 1 / *block.totals, one->result);
    }
}

static size_t scratch_floats(const decode_plan *plan, size_t lanes) {
    if (plan->is_reproducible) {
        return spare_floats(plan) + ATTEND_KEYS + head_floats(plan) + 2 * (plan->value_size + 2);
    }
    return 3 * head_floats(plan) + round_up(plan->keys, lanes);
}

static void run_decode(const job *run, size_t task, void *scratch) {
    const decode_plan *plan = run->plan;
    size_t end = part_start(plan->items, task + 1, run->step->task_count);
    for (size_t item = part_start(plan->items, task, run->step->task_count); item < end; item++) {
        decoded_query one = query_at(run, item);
        if (plan->is_reproducible) {
            attend_in_blocks(run, &one, scratch);
        } else {
            attend_at_once(run, &one, scratch);
        }
    }
}

bool is_decode_attention(const miai_node *node) {
    return node->op == MIAI_OP_ATTENTION && node->dtype == MIAI_F32 && node->shape[1] <= MOST_QUERIES &&
           miai_node_count(node->inputs[1]) > 0 && node->inputs[0]->shape[2] / node->attrs->q_num_heads <= LARGEST_HEAD;
}

static size_t heads_of(const miai_node *node, size_t position) {
    return (size_t)(position == 0 ? node->attrs->q_num_heads : node->attrs->kv_num_heads);
}

/* A cache has its heads outside its tokens, so joining the heads would copy all of it. */
bool decode_attention_skips(const miai_node *node, size_t position) {
    const miai_node *joined = node->inputs[position];
    return position < OPERANDS && joined->op == MIAI_OP_RESHAPE && joined->use_count == 1;
}

static place find_operand(builder *b, const miai_node *node, size_t position, int64_t *strides) {
    const miai_node *input = node->inputs[position];
    int64_t heads = (int64_t)heads_of(node, position);
    const miai_node *read = decode_attention_skips(node, position) ? input->inputs[0] : input;
    miai_node split = {.op = MIAI_OP_RESHAPE,
                       .dtype = MIAI_F32,
                       .rank = 4,
                       .input_count = 1,
                       .inputs = &read,
                       .shape = {input->shape[0], input->shape[1], heads, input->shape[2] / heads}};
    view source = value_view(b, read);
    view found;
    if (!view_through(&source, &split, &found) || (found.strides[3] != 1 && found.shape[3] > 1)) {
        source = ensure_packed(b, source, ROW_MAJOR);
        view_through(&source, &split, &found);
    }
    memcpy(strides, found.strides, 3 * sizeof *strides);
    return found.at;
}

void plan_decode_attention(builder *b, const miai_node *node) {
    decode_plan plan = {.heads = heads_of(node, 0), .sharing = heads_of(node, 0) / heads_of(node, 1)};
    plan.queries = (size_t)node->shape[1];
    plan.keys = (size_t)node->inputs[1]->shape[1];
    plan.items = (size_t)node->shape[0] * plan.heads * plan.queries;
    plan.key_size = (size_t)node->inputs[0]->shape[2] / plan.heads;
    plan.value_size = (size_t)node->shape[2] / plan.heads;
    plan.scale = (float)node->attrs->scale;
    plan.is_reproducible = b->device->host->reproducible;
    place inputs[OPERANDS + 1] = {0};
    for (size_t i = 0; i < OPERANDS; i++) {
        inputs[i] = find_operand(b, node, i, plan.strides[i]);
    }
    if (node->input_count > OPERANDS) {
        const int64_t shape[] = {node->shape[0], (int64_t)plan.heads, node->shape[1], (int64_t)plan.keys};
        view mask = view_broadcast(value_view(b, node->inputs[OPERANDS]), 4, shape);
        memcpy(plan.mask_strides, mask.strides, sizeof plan.mask_strides);
        inputs[OPERANDS] = mask.at;
    }
    size_t cycles = plan.keys * (plan.key_size + plan.value_size) * sizeof(float) / BYTES_PER_CYCLE;
    step *made = step_new(b, "attention_decode", run_decode, task_count_for(b, plan.items, cycles), &plan, sizeof plan);
    memcpy(made->inputs, inputs, sizeof inputs);
    made->scratch_floats = scratch_floats(&plan, b->kernels->lanes);
    step_emit_node(b, made, node, ROW_MAJOR);
}
