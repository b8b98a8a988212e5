/* Products, windows, norms and reductions of float64. The loops of `reference` compute in that type, so they serve. */
#include "cpu/reference/kernels.h"
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/ops.h"

typedef bool (*kernel_fn)(const reference_job *job);

typedef struct float64_plan {
    const miai_node *node;
    kernel_fn kernel;
} float64_plan;

/* With scratch memory, none of these can fail. The core lowers the other compound ops. */
static kernel_fn kernel_for(const miai_node *node) {
    switch (node->op) {
    case MIAI_OP_MATMUL:
        return reference_matmul;
    case MIAI_OP_CONV:
        return reference_conv;
    case MIAI_OP_MAX_POOL:
    case MIAI_OP_AVERAGE_POOL:
        return reference_pool;
    case MIAI_OP_SOFTMAX:
        return reference_softmax;
    case MIAI_OP_LAYER_NORMALIZATION:
    case MIAI_OP_RMS_NORMALIZATION:
        return reference_row_normalization;
    case MIAI_OP_LSTM:
    case MIAI_OP_GRU:
    case MIAI_OP_RNN:
        return reference_recurrent;
    default:
        return node->family == MIAI_FAMILY_REDUCTION ? reference_reduce : NULL;
    }
}

bool has_float64_kernel(const miai_node *node) {
    return kernel_for(node) != NULL;
}

static void run_float64(const job *run, size_t task, void *scratch) {
    const float64_plan *plan = run->plan;
    plan->kernel(&(reference_job){.node = plan->node,
                                  .inputs = run->inputs,
                                  .output = run->output,
                                  .part = task,
                                  .part_count = run->step->task_count,
                                  .scratch = scratch});
}

/* Only the products can be computed in parts. */
static size_t task_count_of(const builder *b, const miai_node *node) {
    if (node->op != MIAI_OP_MATMUL && node->op != MIAI_OP_CONV) {
        return 1;
    }
    const miai_node *left = node->inputs[0];
    size_t terms = node->op == MIAI_OP_MATMUL ? (size_t)left->shape[left->rank - 1]
                                              : scalar_span(node->inputs[1], 1, node->inputs[1]->rank);
    return task_count_for(b, miai_node_count(node), terms);
}

void plan_float64(builder *b, const miai_node *node) {
    bool keeps_order = b->device->host->reproducible && node->op == MIAI_OP_REDUCE_SUM;
    if (node->family == MIAI_FAMILY_REDUCTION && b->integer[MIAI_F64]->reductions[node->op] && !keeps_order) {
        plan_reduction(b, node);
        return;
    }
    float64_plan plan = {node, kernel_for(node)};
    step *made = step_new(b, "scalar_f64", run_float64, task_count_of(b, node), &plan, sizeof plan);
    if (plan.kernel == reference_recurrent) {
        made->scratch_floats = reference_recurrent_scratch_bytes(node) / sizeof(float);
    }
    for (size_t i = 0; i < node->input_count; i++) {
        made->inputs[i] = value_packed(b, node->inputs[i], ROW_MAJOR).at;
    }
    step_emit_node(b, made, node, ROW_MAJOR);
}
