#include "gpu/ops/conv_filters.h"

#include "gpu/ops/operands.h"

static float filter_element(const miai_node *weights, const product *work, size_t group, size_t term, size_t column) {
    size_t filter = group * work->columns + column;
    return ((const float *)
                weights->data)[(filter * work->channels + term % work->channels) * work->taps + term / work->channels];
}

product gpu_conv_sizes(const miai_node *conv, size_t count) {
    const miai_node *weights = conv->inputs[1];
    return (product){
        .count = count,
        .rows = miai_node_count(conv) / (size_t)conv->shape[1],
        .columns = (size_t)conv->shape[1] / count,
        .taps = miai_shape_count(2, weights->shape + 2),
        .channels = (size_t)weights->shape[1],
        .order = gpu_channels_last,
        .bias = conv->input_count > 2 ? conv->inputs[2] : NULL,
    };
}

void gpu_conv_filters(gpu_builder *b, product *work, const miai_node *weights) {
    static const int filters_last[] = {2, 3, 1, 0};
    if (weights->data) {
        gpu_product_pack(b, work, work->count, weights, filter_element, "conv");
        return;
    }
    work->right = gpu_dense(b, weights, filters_last);
    work->right_row = (size_t)weights->shape[0];
    work->right_matrix = work->columns;
}
