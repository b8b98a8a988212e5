#include "core/formats/katago/transformer.h"

#include "core/formats/katago/board.h"
#include "core/formats/katago/layers.h"
#include "plugins/common/math64.h"

#include <inttypes.h>
#include <math.h>

typedef struct attention_shape {
    int64_t query_heads;
    int64_t key_heads;
    int64_t key_size;
    int64_t value_size;
    bool rotary;
    bool learned;
} attention_shape;

typedef struct rotation {
    const miai_node *cos;
    const miai_node *sin;
} rotation;

/* ---- RMS norms ---- */

static double read_rms_header(katago_net *net, int64_t width) {
    katago_label(net);
    katago_expect(&net->in, "the number of channels", width);
    double epsilon = katago_positive_real(&net->in, "epsilon");
    if (epsilon > 1) {
        katago_fail(&net->in, MIAI_ERROR_MODEL, "epsilon is %g, but must be at most 1", epsilon);
    }
    return epsilon;
}

static const miai_node *read_constant(katago_net *net, const char *what, miai_ints shape) {
    int rank = (int)shape.count;
    const float *values = katago_array(&net->in, what, (int64_t)miai_shape_count(rank, shape.items));
    return graph_constant(net->g, MIAI_F32, rank, shape.items, values);
}

static const miai_node *normalise_tokens(katago_net *net, katago_stream *stream, double epsilon) {
    graph *g = net->g;
    const miai_node *inputs[2];
    inputs[0] = katago_as_tokens(net, stream);
    inputs[1] = read_constant(net, "the scales", INTS(stream->width));
    miai_attrs attrs = op_default_attrs(MIAI_OP_RMS_NORMALIZATION);
    attrs.axis = 2;
    attrs.epsilon = epsilon;
    return graph_name(g, graph_add(g, MIAI_OP_RMS_NORMALIZATION, inputs, 2, &attrs), net->in.layer, NULL);
}

static const miai_node *rms_norm(katago_net *net, katago_stream *stream) {
    return normalise_tokens(net, stream, read_rms_header(net, stream->width));
}

/* One mean square for each position, over all its channels and points. */
static const miai_node *normalise_board(katago_net *net, katago_stream *stream, double epsilon) {
    graph *g = net->g;
    const miai_node *planes = katago_as_planes(net, stream);
    const miai_node *squares = katago_average(net, build_binary(g, MIAI_OP_MUL, planes, planes));
    const miai_node *mean = build_reduce(g, MIAI_OP_REDUCE_MEAN, squares, INTS(1), true);
    const miai_node *root = build_unary(g, MIAI_OP_SQRT, build_with_scalar(g, MIAI_OP_ADD, mean, epsilon));
    planes = build_binary(g, MIAI_OP_DIV, planes, build_reshape(g, root, INTS(0, 1, 1, 1)));
    return build_binary(g, MIAI_OP_MUL, planes, read_constant(net, "the scales", INTS(1, stream->width, 1, 1)));
}

const miai_node *katago_rms_tip(katago_net *net, katago_stream *stream) {
    int64_t width = stream->width;
    double epsilon = read_rms_header(net, width);
    bool whole_board = katago_flag(&net->in, "the flag for a norm over the whole board");
    katago_reserved(&net->in, 1);
    const miai_node *x = whole_board ? normalise_board(net, stream, epsilon) : normalise_tokens(net, stream, epsilon);
    const miai_node *bias = read_constant(net, "the biases", whole_board ? INTS(1, width, 1, 1) : INTS(width));
    x = build_binary(net->g, MIAI_OP_ADD, x, bias);
    stream->node = katago_activate(net, katago_read_activation(net), x);
    return katago_as_planes(net, stream);
}

/* ---- Rotary position embedding ---- */

/* Each gives [key_heads, key_size / 2, 2]: the angle by which a pair turns for one step in x, and in y. */
static const float *read_learned_frequencies(katago_net *net, const attention_shape *shape) {
    katago_expect(&net->in, "the number of key heads", shape->key_heads);
    katago_expect(&net->in, "the number of pairs", shape->key_size / 2);
    katago_expect(&net->in, "the number of axes", 2);
    return katago_read_vector(net, "the frequencies", shape->key_heads * shape->key_size);
}

static const float *read_fixed_frequencies(katago_net *net, const attention_shape *shape) {
    double theta = katago_positive_real(&net->in, "theta");
    int64_t pairs = shape->key_size / 2;
    int64_t row_pairs = pairs / 2;
    float *frequencies = katago_vector(net, shape->key_heads * shape->key_size);
    for (int64_t i = 0; frequencies && i < shape->key_heads * pairs; i++) {
        int64_t pair = i % pairs;
        bool follows_y = pair < row_pairs;
        int64_t step = follows_y ? pair : pair - row_pairs;
        frequencies[2 * i + follows_y] = (float)math64_pow(theta, -2.0 * (double)step / (double)pairs);
    }
    return frequencies;
}

/* Heads may have their own frequencies, so the tables span all of them, and the op sees one wide head. */
static rotation make_rotation(katago_net *net, const attention_shape *shape, const float *frequencies, int64_t heads) {
    int64_t pairs = shape->key_size / 2;
    int64_t count = heads * pairs;
    float *per_column = katago_vector(net, count);
    float *per_row = katago_vector(net, count);
    if (!frequencies || !per_column || !per_row) {
        return (rotation){NULL, NULL};
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t key_head = i / pairs / (heads / shape->key_heads);
        const float *pair = frequencies + 2 * (key_head * pairs + i % pairs);
        per_column[i] = pair[0];
        per_row[i] = pair[1];
    }
    const miai_node *angles = katago_angles(net, per_column, per_row, count);
    const miai_node *cos = build_unary(net->g, MIAI_OP_COS, angles);
    return (rotation){cos, build_unary(net->g, MIAI_OP_SIN, angles)};
}

static const miai_node *rotate(katago_net *net, const miai_node *x, rotation by) {
    const miai_node *inputs[] = {x, by.cos, by.sin};
    miai_attrs attrs = op_default_attrs(MIAI_OP_ROTARY_EMBEDDING);
    attrs.num_heads = 1;
    attrs.interleaved = 1;
    return graph_add(net->g, MIAI_OP_ROTARY_EMBEDDING, inputs, 3, &attrs);
}

static void read_rotation(katago_net *net, const attention_shape *shape, const miai_node **query,
                          const miai_node **key) {
    katago_label(net);
    const float *frequencies =
        shape->learned ? read_learned_frequencies(net, shape) : read_fixed_frequencies(net, shape);
    rotation tables = make_rotation(net, shape, frequencies, shape->key_heads);
    *key = rotate(net, *key, tables);
    if (shape->query_heads != shape->key_heads) {
        tables = make_rotation(net, shape, frequencies, shape->query_heads);
    }
    *query = rotate(net, *query, tables);
}

/* ---- Blocks ---- */

static attention_shape read_attention_shape(katago_reader *in) {
    attention_shape shape;
    shape.query_heads = katago_size(in, "the number of query heads", KATAGO_LIMIT_WIDTH);
    shape.key_heads = katago_size(in, "the number of key heads", KATAGO_LIMIT_WIDTH);
    if (shape.key_heads && shape.query_heads % shape.key_heads) {
        katago_fail(in, MIAI_ERROR_MODEL, "%" PRId64 " query heads are not a multiple of %" PRId64 " key heads",
                    shape.query_heads, shape.key_heads);
    }
    int64_t size_limit = KATAGO_LIMIT_WIDTH / (shape.query_heads ? shape.query_heads : 1);
    shape.key_size = katago_size(in, "the size of a key", size_limit);
    shape.value_size = katago_size(in, "the size of a value", size_limit);
    shape.rotary = katago_flag(in, "the flag for rotary embedding");
    shape.learned = katago_flag(in, "the flag for learned frequencies");
    if (shape.rotary && shape.key_size % 2) {
        katago_fail(in, MIAI_ERROR_MODEL, "the size of a key is %" PRId64 ", but rotary embedding needs an even one",
                    shape.key_size);
    }
    return shape;
}

const miai_node *katago_attention(katago_net *net, katago_stream *stream) {
    const char *label = net->in.layer;
    attention_shape shape = read_attention_shape(&net->in);
    const miai_node *x = rms_norm(net, stream);
    const miai_node *inputs[4];
    inputs[0] = katago_matrix(net, x, stream->width, shape.query_heads * shape.key_size);
    inputs[1] = katago_matrix(net, x, stream->width, shape.key_heads * shape.key_size);
    inputs[2] = katago_matrix(net, x, stream->width, shape.key_heads * shape.value_size);
    katago_linear output = katago_read_matrix(net, shape.query_heads * shape.value_size, stream->width);
    if (shape.rotary) {
        read_rotation(net, &shape, &inputs[0], &inputs[1]);
    }
    net->g->scope = label;
    inputs[3] = katago_key_mask(net);
    miai_attrs attrs = op_default_attrs(MIAI_OP_ATTENTION);
    attrs.q_num_heads = shape.query_heads;
    attrs.kv_num_heads = shape.key_heads;
    return katago_apply(net, &output, graph_add(net->g, MIAI_OP_ATTENTION, inputs, 4, &attrs));
}

const miai_node *katago_feed_forward(katago_net *net, katago_stream *stream) {
    katago_expect(&net->in, "the number of channels", stream->width);
    int64_t hidden = katago_size(&net->in, "the number of hidden channels", KATAGO_LIMIT_WIDTH);
    if (!katago_flag(&net->in, "the flag for a gate")) {
        katago_fail(&net->in, MIAI_ERROR_MODEL,
                    "a feed-forward block without a gate cannot be run: the file does not name its activation");
    }
    const miai_node *x = rms_norm(net, stream);
    const miai_node *gate = build_unary(net->g, MIAI_OP_SILU, katago_matrix(net, x, stream->width, hidden));
    const miai_node *product = build_binary(net->g, MIAI_OP_MUL, gate, katago_matrix(net, x, stream->width, hidden));
    return katago_matrix(net, product, hidden, stream->width);
}
