/* MatMul. */
#include "gpu/epilogue.h"
#include "gpu/ops/gemm.h"
#include "gpu/ops/op.h"
#include "gpu/ops/operands.h"

static float matrix_element(const miai_node *weights, const gpu_gemm *gemm, size_t matrix, size_t k, size_t column) {
    return ((const float *)weights->data)[(matrix * gemm->channels + k) * gemm->columns + column];
}

static void set_operands(gpu_builder *b, const miai_node *node, gpu_gemm *gemm, bool as_half) {
    const miai_node *lhs = node->inputs[0];
    const miai_node *rhs = node->inputs[1];
    gemm->lhs = gpu_stacked(b, node, lhs, gemm->batch, as_half);
    gemm->lhs_row_stride = gemm->channels;
    gemm->lhs_batch_stride = gpu_matrices_of(lhs) > 1 && gemm->batch > 1 ? gemm->rows * gemm->channels : 0;
    if (rhs->data && (gpu_matrices_of(rhs) == 1 || gpu_matrices_of(rhs) == gemm->batch)) {
        gpu_gemm_pack_rhs(b, gemm, gpu_matrices_of(rhs), rhs, matrix_element, "matmul");
    } else {
        gemm->rhs = gpu_stacked(b, node, rhs, gemm->batch, as_half);
        gemm->rhs_row_stride = gemm->columns;
        gemm->rhs_batch_stride = gpu_matrices_of(rhs) > 1 ? gemm->channels * gemm->columns : 0;
    }
}

static void build_matmul(gpu_builder *b, const miai_node *node) {
    const miai_node *lhs = node->inputs[0];
    const miai_node *rhs = node->inputs[1];
    gpu_gemm gemm = {
        .rows = lhs->rank > 1 ? (size_t)lhs->shape[lhs->rank - 2] : 1,
        .columns = rhs->rank > 1 ? (size_t)rhs->shape[rhs->rank - 1] : 1,
        .taps = 1,
        .channels = (size_t)lhs->shape[lhs->rank - 1],
    };
    gemm.batch = miai_node_count(node) / gemm.rows / gemm.columns;
    if (gpu_matrices_of(rhs) == 1) {
        gemm.rows *= gemm.batch;
        gemm.batch = 1;
    }
    gemm_knob_set set;
    gpu_gemm_knobs(b, &gemm, &set);
    /* The tuner gives a lone node float32 inputs. If only the default copied them to float16, it would seem slow. */
    bool default_needs_half = gpu_gemm_needs_half(b, set.values);
    gpu_choose(b, set.knobs, GEMM_KNOB_COUNT, set.values);
    set_operands(b, node, &gemm, default_needs_half || gpu_gemm_needs_half(b, set.values));
    gpu_name_step(b, "matmul_%s", gpu_gemm_algorithm_name(b, set.values));
    gpu_gemm_with_epilogue(b, &gemm, set.values);
}

const gpu_op gpu_matmul_op = {.supports = gpu_is_f32, .build = build_matmul};
