/*
 * What the converters of attention share. Tensors here are [batch, heads, tokens, depth]. Planning removes the
 * transposes into and out of that layout where they cancel.
 */
#ifndef MIAI_FORMATS_ONNX_HEADS_H
#define MIAI_FORMATS_ONNX_HEADS_H

#include "core/formats/onnx/convert.h"

#define WIDEST_WINDOW ((int64_t)1 << 40) /* wider than any sequence, and far from overflow */

/* The steps from queries and keys to weights, in the order of ONNX's qk_matmul_output_mode. */
enum {
    SHOW_MATMUL,
    SHOW_CAPPED,
    SHOW_BIASED,
    SHOW_WEIGHTS,
    STAGE_COUNT
};

/* All tensors are f32. */
typedef struct attention {
    const miai_node *q;
    const miai_node *k;
    const miai_node *v;
    const miai_node *bias; /* of rank 4, or NULL */
    bool has_scale;
    double scale;
    double softcap;
} attention;

/* Splits [batch, tokens, heads * depth], and passes on a tensor of rank 4. `count_name` is the attribute that counts
 * the heads, and `position` the input that messages name. */
const miai_node *split_heads(onnx_call *call, const miai_node *x, size_t position, const char *count_name);
const miai_node *join_heads(graph *g, const miai_node *x);
const miai_node *swap_heads_and_tokens(graph *g, const miai_node *x);

/* The positions of `count` queries, as [1, 1, count, 1]. Those of keys need no axes to broadcast against them. */
const miai_node *query_positions(graph *g, const miai_node *count);

/* `bias`, or 0 if that is NULL, with -inf where a key is not visible. */
const miai_node *hide_unless(graph *g, const miai_node *visible, const miai_node *bias);

/* `stages` is NULL, or receives STAGE_COUNT tensors at the cost of the fused op. */
const miai_node *attend(onnx_call *call, const attention *a, const miai_node **stages);

/* Replaces the two tables, of cosines and sines, by their rows at `positions`. */
void look_up_angles(onnx_call *call, const miai_node *tables[2], const miai_node *positions);

/* Rotates the first `turned` elements of each head, or all for 0, by angles of [batch or 1, tokens, pairs]. */
const miai_node *rotate_heads(onnx_call *call, const miai_node *x, const miai_node *const tables[2], int64_t turned,
                              bool interleaved);

#endif
