/* What follows the projection in com.microsoft's Attention, which its quantised form shares. */
#ifndef MIAI_FORMATS_ONNX_OPS_TRANSFORMER_H
#define MIAI_FORMATS_ONNX_OPS_TRANSFORMER_H

#include "core/formats/onnx/convert.h"

typedef struct projected_attention {
    const miai_node *q; /* these three are f32, and [batch, tokens, heads * depth] */
    const miai_node *k;
    const miai_node *v;
    const miai_node *mask; /* the rest are the op's optional inputs, or NULL */
    const miai_node *past;
    const miai_node *bias;
    const miai_node *past_length;
} projected_attention;

/* Reads the attributes, and gives both outputs in `dtype`. */
void attend_projected(onnx_call *call, const projected_attention *given, miai_dtype dtype);

#endif
