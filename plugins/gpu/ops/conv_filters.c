#include "gpu/ops/conv_filters.h"

#include "gpu/ops/operands.h"

static float filter_element(const miai_node *weights, const gpu_gemm *gemm, size_t group, size_t k, size_t column) {
    size_t filter = group * gemm->columns + column;
    return (
        (const float *)weights->data)[(filter * gemm->channels + k % gemm->channels) * gemm->taps + k / gemm->channels];
}

gpu_gemm gpu_conv_as_gemm(const miai_node *conv, size_t count) {
    const miai_node *weights = conv->inputs[1];
    return (gpu_gemm){
        .batch = count,
        .rows = miai_node_count(conv) / (size_t)conv->shape[1],
        .columns = (size_t)conv->shape[1] / count,
        .taps = miai_shape_count(2, weights->shape + 2),
        .channels = (size_t)weights->shape[1],
        .order = gpu_nhwc,
        .bias = conv->input_count > 2 ? conv->inputs[2] : NULL,
    };
}

void gpu_conv_filters(gpu_builder *b, gpu_gemm *gemm, const miai_node *weights, bool as_half) {
    static const int hwio[] = {2, 3, 1, 0};
    if (weights->data) {
        gpu_gemm_pack_rhs(b, gemm, gemm->batch, weights, filter_element, "conv");
        return;
    }
    gemm->rhs = gpu_dense_operand(b, weights, hwio, as_half);
    gemm->rhs_row_stride = (size_t)weights->shape[0];
    gemm->rhs_batch_stride = gemm->columns;
}
