/* Each query of each head is two GEMVs with a softmax between them. */
#include "cpu/simd/ops/attention_decode.h"

#include "cpu/simd/copy.h"

#define MOST_QUERIES 4 /* more repay the packing of keys and values */
#define OPERANDS 3

typedef struct decode_plan {
    size_t items; /* samples x heads x queries */
    size_t heads, sharing;
    size_t queries, keys;
    size_t key_size, value_size;
    float scale;
    int64_t strides[OPERANDS][3]; /* of the samples, tokens and heads of q, k and v */
    int64_t mask_strides[4];
} decode_plan;

static strided_rows rows_of(const job *run, size_t operand, size_t sample, size_t head) {
    const int64_t *strides = ((const decode_plan *)run->plan)->strides[operand];
    const float *first = run->inputs[operand];
    return (strided_rows){first + (ptrdiff_t)sample * strides[0] + (ptrdiff_t)head * strides[2], strides[1]};
}

static void apply_mask(const float *mask, ptrdiff_t stride, size_t count, float *scores) {
    for (size_t key = 0; key < count; key++) {
        float term = mask[(ptrdiff_t)key * stride];
        scores[key] = term > HIDING_MASK ? scores[key] + term : term;
    }
}

/* The scratch holds the totals in double, one vector of a head's size, and the scores. */
static size_t head_floats(const decode_plan *plan) {
    return round_up(larger(plan->key_size, plan->value_size), MIAI_ALIGNMENT / sizeof(float));
}

static void attend_one(const job *run, size_t sample, size_t head, size_t query, void *scratch) {
    const decode_plan *plan = run->plan;
    const kernels *with = run->kernels;
    double *totals = scratch;
    float *vector = (float *)(totals + head_floats(plan));
    float *scores = vector + head_floats(plan);
    with->scale_row(row_of(rows_of(run, 0, sample, head), query), plan->key_size, plan->scale, vector);
    with->dot_rows(&(block_of_rows){rows_of(run, 1, sample, head / plan->sharing), plan->keys, plan->key_size}, vector,
                   scores);
    if (run->inputs[3]) {
        const int64_t *strides = plan->mask_strides;
        ptrdiff_t at = (ptrdiff_t)sample * strides[0] + (ptrdiff_t)head * strides[1] + (ptrdiff_t)query * strides[2];
        apply_mask((const float *)run->inputs[3] + at, strides[3], plan->keys, scores);
    }
    double sum = with->exponentiate_row(scores, plan->keys, scores);

    strided_rows values = rows_of(run, 2, sample, head / plan->sharing);
    memset(totals, 0, head_floats(plan) * sizeof *totals);
    for (size_t key = 0; key < plan->keys; key += SUM_BLOCK) {
        block_of_rows block = {
            {row_of(values, key), values.stride}, smaller(SUM_BLOCK, plan->keys - key), plan->value_size};
        with->weigh_rows(&block, scores + key, vector);
        with->add_to_totals(vector, round_up(plan->value_size, with->lanes), totals);
    }
    float *result = (float *)run->output + ((sample * plan->queries + query) * plan->heads + head) * plan->value_size;
    double factor = sum == 0 ? 0 : 1 / sum;
    for (size_t i = 0; i < plan->value_size; i++) {
        result[i] = sum == 0 ? 0 : (float)(totals[i] * factor);
    }
}

static void run_decode(const job *run, size_t task, void *scratch) {
    const decode_plan *plan = run->plan;
    size_t end = part_start(plan->items, task + 1, run->step->task_count);
    for (size_t item = part_start(plan->items, task, run->step->task_count); item < end; item++) {
        size_t matrix = item / plan->queries;
        attend_one(run, matrix / plan->heads, matrix % plan->heads, item % plan->queries, scratch);
    }
}

bool is_decode_attention(const miai_node *node) {
    return node->op == MIAI_OP_ATTENTION && node->dtype == MIAI_F32 && node->shape[1] <= MOST_QUERIES &&
           miai_node_count(node->inputs[1]) > 0;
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
    made->scratch_floats = 3 * head_floats(&plan) + round_up(plan.keys, b->kernels->lanes);
    step_emit_node(b, made, node, ROW_MAJOR);
}
