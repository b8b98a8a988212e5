#include "cpu/reference/defined/attention.h"

#include "common/math/scalar.h"
#include "common/sizes.h"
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
    float *sums, *earlier_sums;
} query;

static size_t scratch_floats(const attention *a) {
    return a->key_size + 2 * (a->value_size + 1);
}

static float defined_dot(const float *a, size_t a_step, const float *b, size_t b_step, size_t count) {
    const size_t block_terms = 512;
    const size_t group_terms = 32 * block_terms;
    float total = 0;
    float group = 0;
    for (size_t first = 0; first < count; first += block_terms) {
        size_t end = smaller(first + block_terms, count);
        float block = 0;
        for (size_t i = first; i < end; i++) {
            block = fmaf(a[i * a_step], b[i * b_step], block);
        }
        group += block;
        if (end % group_terms == 0 || end == count) {
            total += group;
            group = 0;
        }
    }
    return total;
}

static float score(const attention *a, const query *q, size_t key) {
    const reference_job *job = a->job;
    const float *keys = job->inputs[1];
    size_t first = (q->first_row + key * a->key_heads) * a->key_size;
    float sum = a->key_size > 0 ? defined_dot(q->scaled, 1, keys + first, 1, a->key_size) : 0;
    if (job->node->input_count < 4) {
        return sum;
    }
    float mask = ((const float *)job->inputs[3])[q->mask_row + (int64_t)key * a->mask.along[3]];
    return mask > HIDING_MASK ? sum + mask : mask;
}

static void add_block(const attention *a, query *q, size_t first_key, size_t count) {
    float weights[BLOCK_KEYS];
    float old_maximum = q->maximum;
    for (size_t i = 0; i < count; i++) {
        weights[i] = score(a, q, first_key + i);
        q->maximum = weights[i] > q->maximum ? weights[i] : q->maximum;
    }
    float total = 0;
    for (size_t i = 0; i < count; i++) {
        weights[i] = exp_of_score(weights[i] - q->maximum);
        total += weights[i];
    }
    float rescale = exp_of_score(old_maximum - q->maximum);
    const float *values = (const float *)a->job->inputs[2] + (q->first_row + first_key * a->key_heads) * a->value_size;
    for (size_t d = 0; d < a->value_size; d++) {
        float sum = defined_dot(weights, 1, values + d, a->key_heads * a->value_size, count);
        q->sums[d] = fmaf(q->sums[d], rescale, sum);
    }
    q->sums[a->value_size] = fmaf(q->sums[a->value_size], rescale, total);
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
    q.sums = q.scaled + a->key_size;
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
