/* Dft, Det and RoiAlign run the scalar kernels of `reference`. Threads divide the signals, matrices or bins. */
#include "cpu/scalar/determinant.h"
#include "cpu/scalar/fourier.h"
#include "cpu/scalar/regions.h"
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/ops.h"

#include <stdlib.h>

#define CYCLES_PER_BIN 30     /* of a Dft */
#define CYCLES_PER_CHANNEL 20 /* of a bin of RoiAlign */

typedef struct shared_plan {
    const miai_node *node;
    size_t items;
    bool reproducible;
} shared_plan;

static size_t first_item(const job *run, size_t items, size_t task) {
    return part_start(items, task, run->step->task_count);
}

static void run_dft(const job *run, size_t task, void *scratch) {
    size_t signals = scalar_fourier_signals(run->plan);
    scalar_fourier_run(run->plan, run->inputs, run->output, first_item(run, signals, task),
                       first_item(run, signals, task + 1), scratch);
}

void plan_dft(builder *b, const miai_node *node) {
    size_t bytes = 0;
    scalar_fourier *plan = scalar_fourier_new(node, b->device->host->reproducible, &bytes);
    if (!plan) {
        b->failed = true;
        return;
    }
    size_t cycles = CYCLES_PER_BIN * (size_t)node->shape[node->rank - 2];
    step *made = step_new(b, "fft", run_dft, task_count_for(b, scalar_fourier_signals(plan), cycles), plan, bytes);
    made->scratch_floats = scalar_fourier_scratch_bytes(plan) / sizeof(float);
    free(plan);
    for (size_t i = 0; i < node->input_count; i++) {
        made->inputs[i] = value_packed(b, node->inputs[i], ROW_MAJOR).at;
    }
    step_emit_node(b, made, node, ROW_MAJOR);
}

static void run_determinant(const job *run, size_t task, void *scratch) {
    const shared_plan *plan = run->plan;
    scalar_determinants(plan->node, plan->reproducible, run->inputs[0], run->output, first_item(run, plan->items, task),
                        first_item(run, plan->items, task + 1), scratch);
}

void plan_determinant(builder *b, const miai_node *node) {
    shared_plan plan = {node, miai_node_count(node), b->device->host->reproducible};
    size_t side = (size_t)node->inputs[0]->shape[node->rank];
    size_t tasks = task_count_for(b, plan.items, (side + 3) * (side + 3) * (side + 3));
    step *made = step_new(b, "determinant", run_determinant, tasks, &plan, sizeof plan);
    made->scratch_floats = scalar_determinant_scratch_bytes(node) / sizeof(float);
    made->inputs[0] = value_packed(b, node->inputs[0], ROW_MAJOR).at;
    step_emit_node(b, made, node, ROW_MAJOR);
}

static void run_roi_align(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const shared_plan *plan = run->plan;
    scalar_regions_fn pool = scalar_regions_kernel(plan->node, plan->reproducible);
    pool(plan->node, run->inputs, run->output, true, first_item(run, plan->items, task),
         first_item(run, plan->items, task + 1));
}

void plan_roi_align(builder *b, const miai_node *node) {
    size_t channels = (size_t)node->shape[1];
    shared_plan plan = {node, miai_node_count(node) / channels, b->device->host->reproducible};
    size_t tasks = task_count_for(b, plan.items, CYCLES_PER_CHANNEL * (channels + 8));
    step *made = step_new(b, "roi_align", run_roi_align, tasks, &plan, sizeof plan);
    for (size_t i = 0; i < node->input_count; i++) {
        made->inputs[i] = value_packed(b, node->inputs[i], i == 0 ? NHWC : ROW_MAJOR).at;
    }
    step_emit_node(b, made, node, NHWC);
}
