/*
 * What the parts of the KataGo importer share. They read the file in order and add nodes as they go.
 *
 * Failure is sticky, as in graph.h and katago_reader.h: sizes become 0, and nodes and arrays NULL.
 */
#ifndef MIAI_FORMATS_KATAGO_KATAGO_H
#define MIAI_FORMATS_KATAGO_KATAGO_H

#include "core/base/json.h"
#include "core/formats/katago/reader.h"
#include "core/graph/build.h"

/* For a width that the layer itself sets. */
#define KATAGO_ANY_WIDTH (-1)

/* What follows from the board's size and mask. */
typedef struct katago_board {
    const miai_node *shape;       /* of the input */
    const miai_node *mask;        /* [N,1,H,W]; NULL on a full board */
    const miai_node *area;        /* [N,1]; a scalar on a full board */
    const miai_node *size_factor; /* (sqrt(area) - 14) / 10 */

    /* Made when first needed, and then shared. */
    const miai_node *mask_less_one;
    const miai_node *key_mask;
    const miai_node *planes_shape; /* turns [N,C,T] into [N,C,H,W] */
    const miai_node *rows;         /* [H,1,1]: each point's y */
    const miai_node *columns;      /* [W,1]: each point's x */
    const miai_node *masked[2];    /* the latest products with the mask: a pooling block goes back one */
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

/* A convolution or a matrix that is read but not yet in the graph, so that a later norm can still be folded in. */
typedef struct katago_linear {
    const char *label;
    int64_t inputs;
    int64_t outputs;
    int64_t kernel[2]; /* zeros for a matrix */
    int64_t dilation[2];
    blob *weights;     /* [outputs, inputs, height, width], or for a matrix [inputs, outputs] */
    const float *bias; /* may be NULL */
} katago_linear;

typedef struct katago_activation {
    const char *label;
    miai_op op; /* may be MIAI_OP_IDENTITY */
} katago_activation;

/* A batch norm, reduced to x * scale + shift, and the activation behind it. */
typedef struct katago_norm {
    const char *label;
    int64_t width;
    float *scale;
    float *shift;
    katago_activation activation;
} katago_norm;

/* A residual stream: planes [N,C,H,W], or between transformer blocks tokens [N,T,C]. */
typedef struct katago_stream {
    const miai_node *node;
    int64_t width;
    bool as_tokens;
} katago_stream;

/* ---- katago_layers.c ---- */

/* Reads a label, which then names the place of errors and the nodes that follow. */
const char *katago_label(katago_net *net);

/* `count` zeros, which last as long as `net`. */
float *katago_vector(katago_net *net, int64_t count);
float *katago_read_vector(katago_net *net, const char *what, int64_t count);

katago_linear katago_read_conv(katago_net *net, int64_t inputs, int64_t outputs);
katago_linear katago_read_matrix(katago_net *net, int64_t inputs, int64_t outputs);
katago_activation katago_read_activation(katago_net *net);
katago_norm katago_read_norm(katago_net *net, int64_t width);

/* Multiplies each output of a layer by its element of `scale`, and gives the layer this bias. */
void katago_fold(katago_linear *layer, const float *scale, const float *bias);

/* A convolution masks its input if it looks at neighbours. */
const miai_node *katago_apply(katago_net *net, const katago_linear *layer, const miai_node *x);
const miai_node *katago_activate(katago_net *net, katago_activation activation, const miai_node *x);
const miai_node *katago_normalise(katago_net *net, const katago_norm *norm, const miai_node *planes);

/*
 * Each of the rest reads layers and applies them: a matrix; that and a bias; those and an activation.
 * `*width` goes in as x's width and comes back as the result's.
 */
const miai_node *katago_matrix(katago_net *net, const miai_node *x, int64_t inputs, int64_t outputs);
const miai_node *katago_affine(katago_net *net, const miai_node *x, int64_t *width, int64_t outputs);
const miai_node *katago_dense(katago_net *net, const miai_node *x, int64_t *width, int64_t outputs);

/* A convolution, a norm and an activation. The activation's op is stored, unless `activation` is NULL. */
const miai_node *katago_conv_norm(katago_net *net, const miai_node *x, int64_t *width, miai_op *activation);

/* ---- katago_board.c ---- */

void katago_describe_board(katago_net *net, const miai_node *spatial, bool full_board);

/* The planes with zeros off the board. */
const miai_node *katago_mask(katago_net *net, const miai_node *planes);

/* [N,1,1,T]: 0 on the board and -inf off it. NULL on a full board. */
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

/* Both put the stream into that layout and return its node. */
const miai_node *katago_as_planes(katago_net *net, katago_stream *stream);
const miai_node *katago_as_tokens(katago_net *net, katago_stream *stream);

/* ---- katago_blocks.c ---- */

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

/* ---- katago_transformer.c. The first two give what the block adds to the stream. ---- */

const miai_node *katago_attention(katago_net *net, katago_stream *stream);
const miai_node *katago_feed_forward(katago_net *net, katago_stream *stream);

/* The trunk's last norm and activation, as planes. */
const miai_node *katago_rms_tip(katago_net *net, katago_stream *stream);

/* ---- katago_heads.c. Both add their results, and give the width of `policy` or of `score_value`. ---- */

int64_t katago_policy_head(katago_net *net, const miai_node *trunk, int64_t width);
int64_t katago_value_head(katago_net *net, const miai_node *trunk, int64_t width);

/* ---- katago_readouts.c ---- */

/* Adds "readouts" to `hints`, which is metadata.miai. */
void katago_add_readouts(json_builder *json, cJSON *hints, double score_multiplier, double lead_multiplier);

#endif
