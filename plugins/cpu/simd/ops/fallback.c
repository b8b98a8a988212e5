/* Nodes without a vector kernel: Mod and Pow of floats, and the rarer casts of 16-bit floats. */
#include "cpu/scalar/scalar.h"
#include "cpu/simd/builder.h"

typedef struct plain_plan {
    const miai_node *node;
} plain_plan;

static void run_plain(const job *run, size_t task, void *scratch) {
    (void)task;
    (void)scratch;
    const plain_plan *plan = run->plan;
    plain_run(plan->node, run->inputs, run->output);
}

void plan_plain(builder *b, const miai_node *node) {
    plain_plan plan = {node};
    step *made = step_new(b, "plain", run_plain, 1, &plan, sizeof plan);
    for (size_t i = 0; i < node->input_count; i++) {
        made->inputs[i] = value_packed(b, node->inputs[i], ROW_MAJOR).at;
    }
    step_emit_node(b, made, node, ROW_MAJOR);
}
