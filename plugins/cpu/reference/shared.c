/* The ops whose scalar kernels `cpu` runs too, and which need scratch memory or a layout. */
#include "cpu/reference/defined/fourier.h"
#include "cpu/reference/kernels.h"
#include "cpu/scalar/determinant.h"
#include "cpu/scalar/fourier.h"
#include "cpu/scalar/regions.h"

#include <stdlib.h>

bool reference_dft(const reference_job *job) {
    if (job->reproducible && scalar_fourier_is_direct(job->node)) {
        return defined_direct_dft(job);
    }
    size_t bytes = 0;
    scalar_fourier *plan = scalar_fourier_new(job->node, job->reproducible, &bytes);
    void *scratch = plan ? malloc(scalar_fourier_scratch_bytes(plan)) : NULL;
    if (!scratch) {
        free(plan);
        return false;
    }
    scalar_fourier_run(plan, job->inputs, job->output, 0, scalar_fourier_signals(plan), scratch);
    free(scratch);
    free(plan);
    return true;
}

bool reference_determinant(const reference_job *job) {
    void *scratch = malloc(scalar_determinant_scratch_bytes(job->node) + 1);
    if (!scratch) {
        return false;
    }
    scalar_determinants(job->node, job->reproducible, job->inputs[0], job->output, 0, miai_node_count(job->node),
                        scratch);
    free(scratch);
    return true;
}

static void pool_box(void *user, size_t box, size_t worker) {
    (void)worker;
    const reference_job *job = user;
    size_t bins = miai_shape_count(2, job->node->shape + 2);
    scalar_regions_kernel(job->node, job->reproducible)(job->node, job->inputs, job->output, false, box * bins,
                                                        (box + 1) * bins);
}

bool reference_roi_align(const reference_job *job) {
    reference_for(job, (size_t)job->node->shape[0], pool_box, job);
    return true;
}
