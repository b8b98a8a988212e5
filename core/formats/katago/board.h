/* Whatever depends on the board: its mask, pooling over it, and the change between planes and tokens. */
#ifndef MIAI_FORMATS_KATAGO_BOARD_H
#define MIAI_FORMATS_KATAGO_BOARD_H

#include "core/formats/katago/net.h"

void katago_describe_board(katago_net *net, const miai_node *spatial);

/* The planes with zeros off the board. */
const miai_node *katago_mask(katago_net *net, const miai_node *planes);

/* [N,1,1,T]: 0 on the board and -inf off it. */
const miai_node *katago_key_mask(katago_net *net);

/* [1,T,count]: x * per_column + y * per_row at each point. */
const miai_node *katago_angles(katago_net *net, const float *per_column, const float *per_row, int64_t count);

/* The mean over the board of each plane: [N,C]. */
const miai_node *katago_average(katago_net *net, const miai_node *planes);

/* Both give [N,3C]. `activation` is the op that made the planes. */
const miai_node *katago_pool(katago_net *net, const miai_node *planes, miai_op activation);
const miai_node *katago_value_pool(katago_net *net, const miai_node *planes);

/* Adds a vector [N,C] at every point. */
const miai_node *katago_add_vector(katago_net *net, const miai_node *planes, const miai_node *vector);

/* These convert the stream to the named layout, and return its node. */
const miai_node *katago_as_planes(katago_net *net, katago_stream *stream);
const miai_node *katago_as_tokens(katago_net *net, katago_stream *stream);

#endif
