/* LayerNormalization, RMSNormalization and Softmax, which work on whole rows. */
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/column_norm.h"
#include "cpu/simd/ops/ops.h"

typedef struct row_plan {
    size_t rows;
    norm_row norm;           /* Softmax uses only the count */
    bool keeps_tiny_results; /* which slow down a GEMM, but which a logarithm needs */
} row_plan;

static void run_norm(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const row_plan *plan = run->plan;
    norm_row norm = plan->norm;
    norm.scale = run->inputs[1];
    norm.bias = run->inputs[2];
    size_t end = part_start(plan->rows, task + 1, run->step->task_count);
    for (size_t row = part_start(plan->rows, task, run->step->task_count); row < end; row++) {
        run->kernels->normalize_row(&norm, (const float *)run->inputs[0] + row * norm.count,
                                    (float *)run->output + row * norm.count);
    }
}

void plan_norm(builder *b, const miai_node *node) {
    if (plan_column_norm(b, node)) {
        return;
    }
    row_plan plan = {.rows = miai_shape_count((int)node->attrs->axis, node->shape)};
    plan.norm.count = miai_node_count(node) / plan.rows;
    plan.norm.centred = node->op == MIAI_OP_LAYER_NORMALIZATION;
    plan.norm.epsilon = (float)node->attrs->epsilon;
    size_t tasks = task_count_for(b, plan.rows, plan.norm.count + 64);
    step *made = step_new(b, plan.norm.centred ? "layer_norm" : "rms_norm", run_norm, tasks, &plan, sizeof plan);
    for (size_t i = 0; i < node->input_count; i++) {
        made->inputs[i] = value_packed(b, node->inputs[i], ROW_MAJOR).at;
    }
    step_emit_node(b, made, node, ROW_MAJOR);
}

static void run_softmax(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const row_plan *plan = run->plan;
    size_t count = plan->norm.count;
    size_t end = part_start(plan->rows, task + 1, run->step->task_count);
    for (size_t row = part_start(plan->rows, task, run->step->task_count); row < end; row++) {
        float *result = (float *)run->output + row * count;
        const float *logits = (const float *)run->inputs[0] + row * count;
        float sum = run->kernels->exponentiate_row(logits, count, plan->keeps_tiny_results, result);
        run->kernels->scale_row(result, count, 1 / sum, result);
    }
}

void plan_softmax(builder *b, const miai_node *node) {
    view source = value_view(b, node->inputs[0]);
    layout order = view_layout(&source);
    for (int position = 0; position + 1 < node->rank; position++) {
        if (order.axes[position] == node->attrs->axis) {
            order.axes[position] = order.axes[position + 1];
            order.axes[position + 1] = (int)node->attrs->axis;
        }
    }
    row_plan plan = {.norm.count = (size_t)node->shape[node->attrs->axis]};
    plan.rows = miai_node_count(node) / plan.norm.count;
    plan.keeps_tiny_results = b->device->host->reproducible || b->sensitive[node->index] != INSENSITIVE;
    step *made =
        step_new(b, "softmax", run_softmax, task_count_for(b, plan.rows, plan.norm.count + 64), &plan, sizeof plan);
    made->inputs[0] = ensure_packed(b, source, order).at;
    step_emit_node(b, made, node, order);
}
