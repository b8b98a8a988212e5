#include "cpu/reference/compressed.h"

#include "cpu/scalar/values.h"

#define STRIP 16 /* columns that are written together, so that each cache line is filled at once */

static float parameter_at(const miai_node *node, const void *const *inputs, size_t position, int64_t k,
                          int64_t column) {
    const int64_t *shape = node->inputs[position]->shape;
    int64_t block = node->attrs->block_size ? k / node->attrs->block_size : 0;
    int64_t outer = shape[0] == 1 ? 0 : node->attrs->transposed ? column : block;
    int64_t inner = shape[1] == 1 ? 0 : node->attrs->transposed ? block : column;
    return ((const float *)inputs[position])[outer * shape[1] + inner];
}

float reference_weight_at(const miai_node *node, const void *const *inputs, int64_t k, int64_t column) {
    const miai_node *weights = node->inputs[1];
    int64_t bits = node->attrs->bits;
    int64_t index = node->attrs->transposed ? column * weights->shape[1] + (bits ? k * bits / 8 : k)
                                            : k * weights->shape[1] + column;
    if (node->input_count == 2) {
        return (float)scalar_real_at(scalar_input(node, inputs, 1), index);
    }
    uint8_t byte = ((const uint8_t *)inputs[1])[index];
    int value = bits ? byte >> k * bits % 8 & ((1 << bits) - 1) : weights->dtype == MIAI_I8 ? (int8_t)byte : byte;
    return ((float)value - parameter_at(node, inputs, 3, k, column)) * parameter_at(node, inputs, 2, k, column);
}

void reference_expand_weights(const miai_node *node, size_t k_size, size_t columns, float *result) {
    const void *inputs[] = {NULL, node->inputs[1]->data, node->inputs[2]->data, node->inputs[3]->data};
    for (size_t first = 0; first < columns; first += STRIP) {
        for (size_t k = 0; k < k_size; k++) {
            for (size_t column = first; column < first + STRIP && column < columns; column++) {
                result[k * columns + column] = reference_weight_at(node, inputs, (int64_t)k, (int64_t)column);
            }
        }
    }
}
