#include "gpu/ops/gemm_operands.h"

#include "gpu/ops/operands.h"
#include "gpu/sources.h"

void gpu_pass_gemm_scales(gpu_call *call, const gpu_gemm *gemm) {
    gpu_define(call, "SCALED", gemm->scales.storage != NULL);
    if (gemm->scales.storage) {
        gpu_pass_input(call, "scales", gemm->scales);
        gpu_pass_uint(call, "scale_batch_stride", gemm->rhs_batch_stride ? (int64_t)gemm->rhs_row_stride : 0);
    }
}

void gpu_pass_gemm(gpu_call *call, const gpu_gemm *gemm) {
    gpu_pass_input(call, "lhs", gemm->lhs);
    gpu_pass_input(call, "rhs", gemm->rhs);
    gpu_pass_gemm_scales(call, gemm);
    gpu_pass_uint(call, "rows", (int64_t)gemm->rows);
    gpu_pass_uint(call, "columns", (int64_t)gemm->columns);
    gpu_pass_uint(call, "k_size", (int64_t)gpu_gemm_k(gemm));
    gpu_pass_uint(call, "taps", gpu_gemm_k(gemm) ? (int64_t)gemm->taps : 0);
    gpu_pass_divisor(call, "channels", (int64_t)gemm->channels);
    gpu_pass_uint(call, "lhs_row_stride", (int64_t)gemm->lhs_row_stride);
    gpu_pass_uint(call, "lhs_batch_stride", (int64_t)gemm->lhs_batch_stride);
    gpu_pass_uint(call, "rhs_row_stride", (int64_t)gemm->rhs_row_stride);
    gpu_pass_uint(call, "rhs_batch_stride", (int64_t)gemm->rhs_batch_stride);
    gpu_define(call, "IM2COL", gemm->im2col_of != NULL);
    if (gemm->im2col_of) {
        text_add(&call->definitions, "%s", gpu_source_im2col);
        gpu_pass_windows(call, gemm->im2col_of);
    }
}

void gpu_pass_gemm_result(gpu_call *call, const gpu_gemm *gemm) {
    gpu_builder *b = call->builder;
    const miai_node *node = gpu_step_node(b);
    gpu_define(call, "HAS_EPILOGUE", !gemm->result.storage);
    if (gemm->result.storage) {
        gpu_pass_output(call, "result", gemm->result);
        return;
    }
    bool is_conv = node->op == MIAI_OP_CONV;
    bool is_vector = node->inputs[1]->rank == 1;
    gpu_define(call, "IS_VECTOR", is_vector);
    if (is_vector) {
        gpu_pass_divisor(call, "result_length", node->rank ? node->shape[node->rank - 1] : 1);
    }
    gpu_pass_bias(call, gpu_bias_view(b, gemm->bias));
    gpu_pass_uint(call, "result_rows", is_conv ? 0 : (int64_t)gemm->rows);
    gpu_pass_uint(call, "result_columns", is_conv ? (int64_t)gemm->columns : 0);
}
