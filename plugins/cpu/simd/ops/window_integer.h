/* Windows that slide over each channel of an 8-bit NHWC image alone. */
#ifndef MIAI_CPU_SIMD_OPS_WINDOW_INTEGER_H
#define MIAI_CPU_SIMD_OPS_WINDOW_INTEGER_H

#include "cpu/simd/builder.h"
#include "cpu/simd/ops/conv_shape.h"

/* How many of `count` positions, from `start` on and `spacing` apart, lie before `limit`. */
static inline size_t steps_before(size_t start, size_t spacing, size_t limit, size_t count) {
    size_t room = larger(limit, start) - start;
    return smaller(count, spacing == 1 ? room : divide_up(room, spacing));
}

/* The step of a depthwise ConvInteger, for the caller to open. */
step *depthwise_integer_step(builder *b, const miai_node *node, const conv_shape *conv, place image);

/* Emits the step that computes `result`, the Cast to 8 bits of a MaxPool of `bytes` as floats. */
void emit_byte_max_pool(builder *b, const miai_node *bytes, const miai_node *result);

#endif
