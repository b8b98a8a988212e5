#include "cpu/simd/ops/quantised_rows.h"

#include "cpu/simd/copy.h"
#include "cpu/simd/fusion.h"

#define CHUNK_FLOATS 2048 /* of whole rows, which stay in the first cache until the epilogue has passed */

typedef struct rows_plan {
    bool is_softmax, keeps_tiny_results;
    norm_row norm; /* Softmax uses only the count */
    stage read;    /* STAGE_LOAD if the input has floats */
    size_t stride; /* of rows in scratch memory */
    size_t chunk_rows;
} rows_plan;

/* Returns the rows as floats: in place, or written to `spare`. */
static strided_rows read_rows(const job *run, size_t first, size_t count, float *spare) {
    const rows_plan *plan = run->plan;
    ptrdiff_t length = (ptrdiff_t)plan->norm.count;
    if (plan->read.kind == STAGE_LOAD) {
        return (strided_rows){(const float *)run->inputs[0] + first * plan->norm.count, length};
    }
    stage stages[] = {plan->read, {.kind = STAGE_STORE, .data = spare, .point_stride = (ptrdiff_t)plan->stride}};
    stages[0].data = (void *)((const uint8_t *)run->inputs[0] + first * plan->norm.count);
    stages[0].point_stride = length;
    run->kernels->run_epilogue(stages, 2, &(patch){.point_count = count, .column_count = plan->norm.count});
    return (strided_rows){spare, (ptrdiff_t)plan->stride};
}

static void run_rows(const job *run, size_t task, void *scratch) {
    const rows_plan *plan = run->plan;
    norm_row norm = plan->norm;
    norm.scale = run->inputs[1];
    norm.bias = run->inputs[2];
    size_t rows = run->step->epilogue.samples * run->step->epilogue.points;
    size_t end = part_start(rows, task + 1, run->step->task_count);
    float *results = scratch;
    patch chunk = {.values = results, .stride = plan->stride, .column_count = norm.count};
    for (chunk.point = part_start(rows, task, run->step->task_count); chunk.point < end;
         chunk.point += plan->chunk_rows) {
        chunk.point_count = smaller(plan->chunk_rows, end - chunk.point);
        strided_rows from = read_rows(run, chunk.point, chunk.point_count, results + plan->chunk_rows * plan->stride);
        for (size_t row = 0; row < chunk.point_count; row++) {
            float *result = results + row * plan->stride;
            if (plan->is_softmax) {
                float sum =
                    run->kernels->exponentiate_row(row_of(from, row), norm.count, plan->keeps_tiny_results, result);
                run->kernels->scale_row(result, norm.count, 1 / sum, result);
            } else {
                run->kernels->normalize_row(&norm, row_of(from, row), result);
            }
        }
        job_run_epilogue(run, chunk);
    }
}

bool plan_quantised_rows(builder *b, const miai_node *node) {
    const decoding *from = pending_decoding(b, node->inputs[0]);
    rows_plan plan = {.is_softmax = node->op == MIAI_OP_SOFTMAX, .norm.count = (size_t)node->shape[node->rank - 1]};
    if (plan.is_softmax && b->sensitive[node->index] != INSENSITIVE) {
        return false;
    }
    plan.keeps_tiny_results = b->device->host->reproducible;
    plan.norm.centred = node->op == MIAI_OP_LAYER_NORMALIZATION;
    plan.norm.epsilon = (float)node->attrs->epsilon;
    plan.read = from ? decoding_stage(from, STAGE_LOAD) : (stage){.kind = STAGE_LOAD};
    plan.stride = round_up(plan.norm.count, b->kernels->lanes);
    plan.chunk_rows = larger(CHUNK_FLOATS / plan.stride, 1);
    size_t tasks = task_count_for(b, miai_node_count(node) / plan.norm.count, 2 * plan.norm.count + 64);
    const char *name = plan.is_softmax ? "softmax" : plan.norm.centred ? "layer_norm" : "rms_norm";
    step *made = step_new(b, name, run_rows, tasks, &plan, sizeof plan);
    for (size_t i = 0; i < node->input_count; i++) {
        made->inputs[i] = value_packed(b, i == 0 && from ? from->bytes : node->inputs[i], ROW_MAJOR).at;
    }
    made->scratch_floats = 2 * plan.chunk_rows * plan.stride;
    step_open(b, made, node, (frame){ROW_MAJOR, node->rank > 2, node->rank - 1});
    return true;
}
