/* The network for boards that fill their tensor. */
#ifndef MIAI_FORMATS_KATAGO_FULL_BOARD_H
#define MIAI_FORMATS_KATAGO_FULL_BOARD_H

#include "core/formats/katago/net.h"

/* A copy of the finished graph without its masking, which refuses a padded board. The two share their weights. */
graph *katago_full_board_graph(const katago_net *net, miai_error *error);

#endif
