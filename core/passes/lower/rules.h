/* The lowerings that lowering_for chooses from; each is a lowering_fn. Floats reach them only as f32. */
#ifndef MIAI_PASSES_LOWER_RULES_H
#define MIAI_PASSES_LOWER_RULES_H

#include "core/graph/build.h"

const miai_node *lower_neg(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_abs(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_relu(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_sigmoid(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_softplus(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_silu(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_mish(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_gelu(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_greater(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_greater_or_equal(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_less_or_equal(graph *g, const miai_node *node, const miai_node *const *inputs);

const miai_node *lower_logic(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_bitwise_reduction(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_through_words(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_trailing_zeros(graph *g, const miai_node *node, const miai_node *const *inputs);

const miai_node *lower_reduce_mean(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_softmax(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_batch_normalization(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_row_normalization(graph *g, const miai_node *node, const miai_node *const *inputs);

const miai_node *lower_rotary_embedding(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_attention(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_recurrent(graph *g, const miai_node *node, const miai_node *const *inputs);

const miai_node *lower_conv(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_conv_integer(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_max_pool(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_average_pool(graph *g, const miai_node *node, const miai_node *const *inputs);

const miai_node *lower_matmul_compressed(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_matmul_integer(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_matmul_integer_without_floats(graph *g, const miai_node *node, const miai_node *const *inputs);

const miai_node *lower_reduce_prod(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_cumulative_sum(graph *g, const miai_node *node, const miai_node *const *inputs);

const miai_node *lower_threefry(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_dft(graph *g, const miai_node *node, const miai_node *const *inputs);
const miai_node *lower_determinant(graph *g, const miai_node *node, const miai_node *const *inputs);

/* The largest power of two up to 1 / count: it scales exactly, and keeps a sum of `count` scaled terms finite. */
double lower_sum_scale(double count);

#endif
