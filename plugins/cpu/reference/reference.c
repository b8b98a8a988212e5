#include "cpu/reference/reference.h"

#include "cpu/reference/defined/elementwise.h"
#include "cpu/reference/kernels.h"
#include "cpu/scalar/scalar.h"

#include <stdio.h>

typedef bool (*kernel_fn)(const reference_job *job);

static bool run_scalar(const reference_job *job) {
    if (job->reproducible && has_defined_elementwise(job->node)) {
        defined_elementwise(job);
    } else {
        scalar_run(job->node, job->inputs, job->output);
    }
    return true;
}

static kernel_fn kernel_for(const miai_node *node) {
    switch (node->op) {
    case MIAI_OP_REDUCE_SUM:
    case MIAI_OP_REDUCE_MEAN:
    case MIAI_OP_REDUCE_PROD:
    case MIAI_OP_REDUCE_MIN:
    case MIAI_OP_REDUCE_MAX:
    case MIAI_OP_REDUCE_AND:
    case MIAI_OP_REDUCE_OR:
    case MIAI_OP_REDUCE_XOR:
        return reference_reduce;
    case MIAI_OP_MAX_POOL:
    case MIAI_OP_AVERAGE_POOL:
        return reference_pool;
    case MIAI_OP_MATMUL:
    case MIAI_OP_MATMUL_INTEGER:
        return reference_matmul;
    case MIAI_OP_MATMUL_COMPRESSED:
        return reference_matmul_compressed;
    case MIAI_OP_CONV:
    case MIAI_OP_CONV_INTEGER:
        return reference_conv;
    case MIAI_OP_SOFTMAX:
        return reference_softmax;
    case MIAI_OP_BATCH_NORMALIZATION:
        return reference_batch_normalization;
    case MIAI_OP_LAYER_NORMALIZATION:
    case MIAI_OP_RMS_NORMALIZATION:
        return reference_row_normalization;
    case MIAI_OP_ROTARY_EMBEDDING:
        return reference_rotary_embedding;
    case MIAI_OP_ATTENTION:
        return reference_attention;
    case MIAI_OP_LSTM:
    case MIAI_OP_GRU:
    case MIAI_OP_RNN:
        return reference_recurrent;
    case MIAI_OP_CUM_SUM:
        return reference_cumulative_sum;
    case MIAI_OP_ARG_SORT:
        return reference_arg_sort;
    case MIAI_OP_SCATTER_ELEMENTS:
        return reference_scatter;
    case MIAI_OP_DFT:
        return reference_dft;
    case MIAI_OP_DET:
        return reference_determinant;
    case MIAI_OP_ROI_ALIGN:
        return reference_roi_align;
    default:
        return scalar_supports(node) ? run_scalar : NULL;
    }
}

/* The device is just the host, for its threads. */
static miai_status open_device(const miai_host *host, const miai_open_args *args, miai_opened *opened,
                               miai_error *error) {
    (void)args;
    (void)error;
    opened->device = (void *)host;
    (void)snprintf(opened->arithmetic, sizeof opened->arithmetic, "%s", host->reproducible ? "f32" : "f64 sums");
    return MIAI_OK;
}

static bool supports(void *device, const miai_node *node) {
    (void)device;
    return kernel_for(node) != NULL;
}

bool reference_evaluate(const miai_node *node, const void *const *inputs, void *output, bool reproducible) {
    kernel_fn kernel = kernel_for(node);
    return kernel &&
           kernel(&(reference_job){.node = node, .inputs = inputs, .output = output, .reproducible = reproducible});
}

/* There may be no host, so host->fail cannot be used. */
static miai_status fail(miai_error *error, miai_status status, const char *message) {
    if (error) {
        error->status = status;
        (void)snprintf(error->message, sizeof error->message, "%s", message);
    }
    return status;
}

static miai_status run_node(void *device, const miai_node *node, const void *const *inputs, void *output,
                            miai_error *error) {
    reference_job job = {.host = device, .node = node, .inputs = inputs, .output = output};
    job.reproducible = job.host && job.host->reproducible;
    kernel_fn kernel = kernel_for(node);
    if (!kernel) {
        return fail(error, MIAI_ERROR_UNSUPPORTED, "there is no kernel for this op");
    }
    return miai_node_count(node) == 0 || kernel(&job) ? MIAI_OK : fail(error, MIAI_ERROR_MEMORY, "out of memory");
}

const miai_backend reference_backend = {
    MIAI_BACKEND_HEADER,
    .name = "reference",
    .description = "the definition of every op, in scalar loops with float64 sums",
    .open = open_device,
    .supports = supports,
    .run_node = run_node,
    .newer_dtypes = MIAI_DTYPE_BIT(MIAI_F64),
    .arithmetic_version = MIAI_ARITHMETIC_VERSION,
};
