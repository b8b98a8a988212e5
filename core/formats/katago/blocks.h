/* The residual blocks of a KataGo network's trunk. */
#ifndef MIAI_FORMATS_KATAGO_BLOCKS_H
#define MIAI_FORMATS_KATAGO_BLOCKS_H

#include "core/formats/katago/net.h"

typedef struct katago_pooled {
    const miai_node *planes; /* activated, and not masked */
    int64_t width;
    const miai_node *pool;
    int64_t pool_width;
} katago_pooled;

/* Two convolutions of `x`, of which the second is pooled and biases the first: in blocks and in the policy head. */
katago_pooled katago_pooled_conv(katago_net *net, const miai_node *x, int64_t width);

/* Reads a batch norm and its activation, and applies them to the stream, as planes. */
const miai_node *katago_preactivate(katago_net *net, katago_stream *stream);
void katago_blocks(katago_net *net, katago_stream *trunk, int64_t count);

#endif
