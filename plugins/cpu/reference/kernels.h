/* The ops that `reference` shares with no other backend. Sums are in double, and each result is rounded once. */
#ifndef MIAI_CPU_REFERENCE_KERNELS_H
#define MIAI_CPU_REFERENCE_KERNELS_H

#include "cpu/scalar/values.h"
#include "cpu/scalar/walk.h"

#include <stdlib.h>

/* One node to compute. The node is not empty, though its inputs may be. */
typedef struct reference_job {
    const miai_host *host; /* NULL without a device */
    const miai_node *node;
    const void *const *inputs;
    void *output;
    bool reproducible; /* f32 arithmetic follows docs/arithmetic.md, and is not done in double */
    size_t part;       /* without a host, reference_for runs only this one of `part_count` parts; all if that is 0 */
    size_t part_count;
    void *scratch; /* may be NULL */
} reference_job;

/* Each kernel returns false if memory runs out. */
bool reference_reduce(const reference_job *job);
bool reference_pool(const reference_job *job);
bool reference_matmul(const reference_job *job);
bool reference_matmul_compressed(const reference_job *job);
bool reference_conv(const reference_job *job);
bool reference_softmax(const reference_job *job);
bool reference_batch_normalization(const reference_job *job);
bool reference_row_normalization(const reference_job *job);
bool reference_rotary_embedding(const reference_job *job);
bool reference_attention(const reference_job *job);
bool reference_recurrent(const reference_job *job);
bool reference_cumulative_sum(const reference_job *job);
bool reference_arg_sort(const reference_job *job);
bool reference_scatter(const reference_job *job);
bool reference_dft(const reference_job *job);
bool reference_determinant(const reference_job *job);
bool reference_roi_align(const reference_job *job);

/* With this much `scratch` and no host, reference_recurrent allocates nothing. */
size_t reference_recurrent_scratch_bytes(const miai_node *node);

static inline scalar_source reference_input(const reference_job *job, size_t position) {
    return scalar_input(job->node, job->inputs, position);
}

/*
 * Runs tasks on the host's threads, or on the calling thread if there is no host. No sum is split between tasks, so
 * both give the same bits.
 */
static inline void reference_for(const reference_job *job, size_t count, miai_task_fn task, const void *user) {
    if (job->host) {
        job->host->parallel_for(job->host, count, task, (void *)user);
        return;
    }
    for (size_t i = job->part; i < count; i += job->part_count ? job->part_count : 1) {
        task((void *)user, i, 0);
    }
}

/* Room for `floats` for each worker of reference_for. The caller frees it. */
static inline float *reference_scratch(const reference_job *job, size_t floats) {
    return calloc((job->host ? job->host->thread_count : 1) * floats + 1, sizeof(float));
}

/* GEMV: sums[count] += factors[terms] * values[terms][count]. Each sum takes its terms in order. */
void reference_add_gemv(double *restrict sums, const double *factors, const double *values, size_t terms, size_t count);

#endif
