/* The attention and feed-forward blocks of a KataGo network, and its RMS norms. */
#ifndef MIAI_FORMATS_KATAGO_TRANSFORMER_H
#define MIAI_FORMATS_KATAGO_TRANSFORMER_H

#include "core/formats/katago/net.h"

/* Both give what the block adds to the stream. */
const miai_node *katago_attention(katago_net *net, katago_stream *stream);
const miai_node *katago_feed_forward(katago_net *net, katago_stream *stream);

/* The trunk's last norm and activation, as planes. */
const miai_node *katago_rms_tip(katago_net *net, katago_stream *stream);

#endif
