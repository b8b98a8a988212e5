#include "cpu/reference/defined/attention.h"

#include "common/math/scalar.h"
#include "common/sizes.h"
#include "cpu/reference/defined/dot.h"
#include "cpu/scalar/sums.h"

#include <float.h>
#include <stdlib.h>

#define BLOCK_KEYS 64
#define GROUP_KEYS 4096
#define HIDING_MASK (-1e30F)

typedef struct attention {
    const reference_job *job;
    size_t heads, key_heads;
    size_t queries, keys;
    size_t key_size, value_size;
    scalar_strides mask;
    float *scratch;
} attention;

/* One query of one head. Each array of sums has one for each column of the values, and then that of the weights. */
typedef struct query {
    size_t first_row; /* of its keys and values, counting a row for each head */
    int64_t mask_row;
    float maximum, earlier_maximum;
    float *scaled;
    float *block_sums, *sums, *earlier_sums;
} query;

static size_t scratch_floats(const attention *a) {
    return a->key_size + 3 * (a->value_size + 1);
}

static void score_keys(const attention *a, const query *q, size_t first_key, size_t count, float *scores) {
    const float *keys = a->job->inputs[1];
    if (a->key_size > 0) {
        defined_gemm(&(defined_product){.left = keys + (q->first_row + first_key * a->key_heads) * a->key_size,
                                        .right = q->scaled,
                                        .result = scores,
                                        .left_stride = a->key_heads * a->key_size,
                                        .right_stride = 1,
                                        .result_stride = 1,
                                        .rows = count,
                                        .terms = a->key_size,
                                        .columns = 1});
    }
    for (size_t i = 0; i < count && a->job->node->input_count > 3; i++) {
        float mask = ((const float *)a->job->inputs[3])[q->mask_row + (int64_t)(first_key + i) * a->mask.along[3]];
        scores[i] = mask > HIDING_MASK ? scores[i] + mask : mask;
    }
}

static void add_block(const attention *a, query *q, size_t first_key, size_t count) {
    float weights[BLOCK_KEYS] = {0};
    score_keys(a, q, first_key, count, weights);
    float old_maximum = q->maximum;
    for (size_t i = 0; i < count; i++) {
        q->maximum = weights[i] > q->maximum ? weights[i] : q->maximum;
    }
    float total = 0;
    for (size_t i = 0; i < count; i++) {
        weights[i] = exp_of_score(weights[i] - q->maximum);
        total += weights[i];
    }
    const float *values = a->job->inputs[2];
    defined_gemm(&(defined_product){.left = weights,
                                    .right = values + (q->first_row + first_key * a->key_heads) * a->value_size,
                                    .result = q->block_sums,
                                    .right_stride = a->key_heads * a->value_size,
                                    .rows = 1,
                                    .terms = count,
                                    .columns = a->value_size});
    q->block_sums[a->value_size] = total;
    float rescale = exp_of_score(old_maximum - q->maximum);
    for (size_t d = 0; d <= a->value_size; d++) {
        q->sums[d] = fmaf(q->sums[d], rescale, q->block_sums[d]);
    }
}

/* What rounding takes from the earlier sums starts those of the next group. */
static void close_group(const attention *a, query *q) {
    float rescale = exp_of_score(q->earlier_maximum - q->maximum);
    q->earlier_maximum = q->maximum;
    for (size_t d = 0; d <= a->value_size; d++) {
        compensated sum = two_sum(q->earlier_sums[d] * rescale, q->sums[d]);
        q->earlier_sums[d] = sum.total;
        q->sums[d] = sum.error;
    }
}

static void attend(const attention *a, query *q, float *result) {
    for (size_t group = 0; group < a->keys; group += GROUP_KEYS) {
        for (size_t key = group; key < smaller(group + GROUP_KEYS, a->keys); key += BLOCK_KEYS) {
            add_block(a, q, key, smaller(BLOCK_KEYS, a->keys - key));
        }
        close_group(a, q);
    }
    float total = q->earlier_sums[a->value_size];
    for (size_t d = 0; d < a->value_size; d++) {
        result[d] = total == 0 ? 0 : q->earlier_sums[d] * (1 / total);
    }
}

static void compute_query(void *user, size_t task, size_t worker) {
    const attention *a = user;
    const reference_job *job = a->job;
    size_t head = task % a->heads;
    size_t token = task / a->heads % a->queries;
    size_t item = task / a->heads / a->queries;
    const int64_t *along = a->mask.along;
    query q = {.first_row = item * a->keys * a->key_heads + head / (a->heads / a->key_heads),
               .mask_row = (int64_t)item * along[0] + (int64_t)head * along[1] + (int64_t)token * along[2],
               .maximum = -FLT_MAX,
               .earlier_maximum = -FLT_MAX};
    q.scaled = memset(a->scratch + worker * scratch_floats(a), 0, scratch_floats(a) * sizeof(float));
    q.block_sums = q.scaled + a->key_size;
    q.sums = q.block_sums + a->value_size + 1;
    q.earlier_sums = q.sums + a->value_size + 1;
    for (size_t d = 0; d < a->key_size; d++) {
        q.scaled[d] = ((const float *)job->inputs[0])[task * a->key_size + d] * (float)job->node->attrs->scale;
    }
    attend(a, &q, (float *)job->output + task * a->value_size);
}

bool defined_attention(const reference_job *job) {
    const miai_node *node = job->node;
    attention a = {.job = job, .heads = (size_t)node->attrs->q_num_heads};
    a.key_heads = (size_t)node->attrs->kv_num_heads;
    a.queries = (size_t)node->shape[1];
    a.keys = (size_t)node->inputs[1]->shape[1];
    a.key_size = (size_t)node->inputs[0]->shape[2] / a.heads;
    a.value_size = (size_t)node->shape[2] / a.heads;
    if (node->input_count > 3) {
        a.mask = scalar_strides_of(node->inputs[3]->rank, node->inputs[3]->shape, 4);
    }
    a.scratch = calloc(job->host ? job->host->thread_count : 1, scratch_floats(&a) * sizeof(float));
    if (!a.scratch) {
        return false;
    }
    reference_for(job, (size_t)node->shape[0] * a.queries * a.heads, compute_query, &a);
    free(a.scratch);
    return true;
}
