/*
 * Runs an elementwise node from its scalar definition, on one thread. This lets a new op run before it has a vector
 * kernel.
 */
#include "cpu/reference/reference.h"
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/ops.h"

typedef struct scalar_plan {
    const miai_node *node;
    bool reproducible;
} scalar_plan;

static void run_scalar(const job *run, size_t task, void *scratch) {
    (void)task;
    (void)scratch;
    const scalar_plan *plan = run->plan;
    (void)reference_evaluate(plan->node, run->inputs, run->output, plan->reproducible); /* it allocates nothing */
}

void plan_scalar(builder *b, const miai_node *node) {
    scalar_plan plan = {node, b->device->host->reproducible};
    step *made = step_new(b, "scalar_fallback", run_scalar, 1, &plan, sizeof plan);
    for (size_t i = 0; i < node->input_count; i++) {
        made->inputs[i] = value_packed(b, node->inputs[i], ROW_MAJOR).at;
    }
    step_emit_node(b, made, node, ROW_MAJOR);
}
