/*
 * What the parts of the KataGo importer share. They read the file in order and add nodes as they go.
 *
 * Failure is sticky, as in graph.h and reader.h: sizes become 0, and nodes and arrays NULL.
 */
#ifndef MIAI_FORMATS_KATAGO_NET_H
#define MIAI_FORMATS_KATAGO_NET_H

#include "core/formats/katago/reader.h"
#include "core/graph/build.h"

/* What follows from the board's size and mask. */
typedef struct katago_board {
    const miai_node *shape;       /* of the input */
    const miai_node *mask;        /* [N,1,H,W] */
    const miai_node *area;        /* [N,1] */
    const miai_node *size_factor; /* (sqrt(area) - 14) / 10 */

    /* Made when first needed, and then shared. */
    const miai_node *mask_less_one;
    const miai_node *key_mask;
    const miai_node *planes_shape; /* turns [N,C,T] into [N,C,H,W] */
    const miai_node *rows;         /* [H,1,1]: each point's y */
    const miai_node *columns;      /* [W,1]: each point's x */
    const miai_node *masked[2];    /* the last two masked tensors; a pooling block reuses one */
} katago_board;

typedef struct katago_net {
    katago_reader in;
    graph *g;
    int64_t version;
    katago_board board;
    arena memory; /* labels and vectors */
    blob **blobs; /* weights */
    size_t blob_count;
    size_t blob_capacity;
} katago_net;

/* A residual stream: planes [N,C,H,W], or between transformer blocks tokens [N,T,C]. */
typedef struct katago_stream {
    const miai_node *node;
    int64_t width;
    bool as_tokens;
} katago_stream;

#endif
