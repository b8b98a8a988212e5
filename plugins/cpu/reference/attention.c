/* Attention and RotaryEmbedding. */
#include "cpu/reference/defined/attention.h"
#include "common/math64.h"
#include "cpu/reference/kernels.h"

#include <math.h>
#include <stdlib.h>

/* Two floats' product is exact in double, and their sum rounds to the float32 sum. */
static double product(const reference_job *job, double a, double b) {
    return job->reproducible && job->node->dtype == MIAI_F32 ? (float)(a * b) : a * b;
}

bool reference_rotary_embedding(const reference_job *job) {
    const miai_node *node = job->node;
    scalar_source x = reference_input(job, 0);
    int64_t heads = node->attrs->num_heads;
    int64_t pairs = node->shape[2] / heads / 2;
    for (int64_t head = 0; head < node->shape[0] * node->shape[1] * heads; head++) {
        int64_t token = head / heads;
        /* A table with a batch size of 1 is broadcast over the batch. */
        int64_t cosines = token % (int64_t)scalar_span(node->inputs[1], 0, 2) * pairs;
        int64_t sines = token % (int64_t)scalar_span(node->inputs[2], 0, 2) * pairs;
        for (int64_t j = 0; j < pairs; j++) {
            int64_t first = head * 2 * pairs + (node->attrs->interleaved ? 2 * j : j);
            int64_t second = first + (node->attrs->interleaved ? 1 : pairs);
            double a = scalar_real_at(x, first);
            double b = scalar_real_at(x, second);
            double cosine = scalar_real_at(reference_input(job, 1), cosines + j);
            double sine = scalar_real_at(reference_input(job, 2), sines + j);
            scalar_store_real(job->output, x.dtype, (size_t)first, product(job, a, cosine) - product(job, b, sine));
            scalar_store_real(job->output, x.dtype, (size_t)second, product(job, a, sine) + product(job, b, cosine));
        }
    }
    return true;
}

typedef struct attention {
    const reference_job *job;
    int64_t heads;
    int64_t key_heads;
    int64_t queries;
    int64_t keys;
    int64_t key_size; /* of one head */
    int64_t value_size;
    scalar_strides mask;
    double *scratch;
    size_t scratch_per_worker;
} attention;

/* One query head of one batch item, with its keys and values in double. */
typedef struct head {
    int64_t item;
    int64_t index;
    double *keys;    /* [key_size][keys] */
    double *values;  /* [keys][value_size] */
    double *query;   /* [key_size] */
    double *weights; /* [keys] */
    double *sums;    /* [value_size] */
} head;

static head load_head(const attention *a, int64_t task, size_t worker) {
    head h = {.item = task / a->heads, .index = task % a->heads, .keys = a->scratch + worker * a->scratch_per_worker};
    h.values = h.keys + a->key_size * a->keys;
    h.query = h.values + a->keys * a->value_size;
    h.weights = h.query + a->key_size;
    h.sums = h.weights + a->keys;
    int64_t first = h.item * a->keys * a->key_heads + h.index / (a->heads / a->key_heads);
    for (int64_t d = 0; d < a->key_size; d++) {
        scalar_load_reals(h.keys + d * a->keys, reference_input(a->job, 1), first * a->key_size + d,
                          a->key_heads * a->key_size, (size_t)a->keys);
    }
    for (int64_t key = 0; key < a->keys; key++) {
        scalar_load_reals(h.values + key * a->value_size, reference_input(a->job, 2),
                          (first + key * a->key_heads) * a->value_size, 1, (size_t)a->value_size);
    }
    return h;
}

/* The mask is added as an Add node would. In float32 a mask of -1e9 then absorbs the score, which models rely on. */
static double masked(miai_dtype dtype, double score, double mask) {
    if (mask <= -1e30) { /* hides even a score that is not finite */
        return mask;
    }
    return mask == 0 || dtype == MIAI_F64 ? score + mask : (float)((float)score + (float)mask);
}

/* Writes scale * q.k + mask to `weights`. Returns the largest score, or NaN if any score is NaN. */
static double score(const attention *a, const head *h, int64_t query) {
    const miai_node *node = a->job->node;
    int64_t first = ((h->item * a->queries + query) * a->heads + h->index) * a->key_size;
    memset(h->weights, 0, (size_t)a->keys * sizeof(double));
    scalar_load_reals(h->query, reference_input(a->job, 0), first, 1, (size_t)a->key_size);
    reference_add_gemv(h->weights, h->query, h->keys, (size_t)a->key_size, (size_t)a->keys);
    const int64_t *along = a->mask.along;
    int64_t mask_row = h->item * along[0] + h->index * along[1] + query * along[2];
    double top = -INFINITY;
    for (int64_t key = 0; key < a->keys; key++) {
        double mask = node->input_count > 3 ? scalar_real_at(reference_input(a->job, 3), mask_row + key * along[3]) : 0;
        h->weights[key] = masked(node->dtype, h->weights[key] * node->attrs->scale, mask);
        top = top > h->weights[key] || isnan(top) ? top : h->weights[key];
    }
    return top;
}

/* Puts the mean of the values, weighted by the softmax of the scores, in `sums`. */
static void attend(const attention *a, const head *h, int64_t query) {
    double top = score(a, h, query);
    memset(h->sums, 0, (size_t)a->value_size * sizeof(double));
    if (top == -INFINITY) { /* every key is masked */
        return;
    }
    double total = 0;
    for (int64_t key = 0; key < a->keys; key++) {
        h->weights[key] = math64_exp(h->weights[key] - top);
        total += h->weights[key];
    }
    for (int64_t key = 0; key < a->keys; key++) { /* before the sum, so that float64 gets the bits of the lowering */
        h->weights[key] /= total;
    }
    reference_add_gemv(h->sums, h->weights, h->values, (size_t)a->keys, (size_t)a->value_size);
}

static void compute_head(void *user, size_t task, size_t worker) {
    const attention *a = user;
    head h = load_head(a, (int64_t)task, worker);
    for (int64_t query = 0; query < a->queries; query++) {
        attend(a, &h, query);
        int64_t first = ((h.item * a->queries + query) * a->heads + h.index) * a->value_size;
        scalar_store_reals(a->job->output, a->job->node->dtype, (size_t)first, h.sums, (size_t)a->value_size);
    }
}

bool reference_attention(const reference_job *job) {
    const miai_node *node = job->node;
    if (job->reproducible && node->dtype == MIAI_F32) {
        return defined_attention(job);
    }
    attention a = {.job = job, .heads = node->attrs->q_num_heads, .key_heads = node->attrs->kv_num_heads};
    a.queries = node->shape[1];
    a.keys = node->inputs[1]->shape[1];
    a.key_size = node->inputs[0]->shape[2] / a.heads;
    a.value_size = node->shape[2] / a.heads;
    if (node->input_count > 3) {
        a.mask = scalar_strides_of(node->inputs[3]->rank, node->inputs[3]->shape, 4);
    }
    a.scratch_per_worker = (size_t)(a.keys * (a.key_size + a.value_size + 1) + a.key_size + a.value_size);
    a.scratch = calloc(job->host ? job->host->thread_count : 1, a.scratch_per_worker * sizeof(double));
    if (!a.scratch) {
        return false;
    }
    reference_for(job, (size_t)(node->shape[0] * a.heads), compute_head, &a);
    free(a.scratch);
    return true;
}
