/* The layers of a KataGo file: convolutions, matrices, biases, batch norms and activations. */
#ifndef MIAI_FORMATS_KATAGO_LAYERS_H
#define MIAI_FORMATS_KATAGO_LAYERS_H

#include "core/formats/katago/net.h"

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

/* For a width that the layer itself sets. */
#define KATAGO_ANY_WIDTH (-1)

/* Reads a layer's name, which errors and the following nodes then use. */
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

/* Adds the layer to the graph. A convolution larger than 1x1 masks its input first. */
const miai_node *katago_apply(katago_net *net, const katago_linear *layer, const miai_node *x);
const miai_node *katago_activate(katago_net *net, katago_activation activation, const miai_node *x);
const miai_node *katago_normalise(katago_net *net, const katago_norm *norm, const miai_node *planes);

/* These read layers and apply them: a matrix; a matrix and a bias; a matrix, a bias and an activation. `*width` goes in
 * as the width of x, and comes back as that of the result. */
const miai_node *katago_matrix(katago_net *net, const miai_node *x, int64_t inputs, int64_t outputs);
const miai_node *katago_affine(katago_net *net, const miai_node *x, int64_t *width, int64_t outputs);
const miai_node *katago_dense(katago_net *net, const miai_node *x, int64_t *width, int64_t outputs);

/* A convolution, a norm and an activation. The activation's op is stored, unless `activation` is NULL. */
const miai_node *katago_conv_norm(katago_net *net, const miai_node *x, int64_t *width, miai_op *activation);

#endif
