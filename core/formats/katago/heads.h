/* The policy and value heads of a KataGo network. */
#ifndef MIAI_FORMATS_KATAGO_HEADS_H
#define MIAI_FORMATS_KATAGO_HEADS_H

#include "core/formats/katago/net.h"

/* Both add their results to the graph, and give the width of `policy` or of `score_value`. */
int64_t katago_policy_head(katago_net *net, const miai_node *trunk, int64_t width);
int64_t katago_value_head(katago_net *net, const miai_node *trunk, int64_t width);

#endif
