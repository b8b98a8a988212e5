#include "core/formats/katago/blocks.h"

#include "core/formats/katago/board.h"
#include "core/formats/katago/layers.h"
#include "core/formats/katago/transformer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Where a block stands: "block 3", and within that one "block 3.2". */
typedef struct block_place {
    char text[sizeof(((katago_reader *)NULL)->section)];
    int depth;
} block_place;

static void read_blocks(katago_net *net, katago_stream *stream, int64_t count, const block_place *parent);

const miai_node *katago_preactivate(katago_net *net, katago_stream *stream) {
    const miai_node *planes = katago_as_planes(net, stream);
    katago_norm norm = katago_read_norm(net, stream->width);
    return katago_normalise(net, &norm, planes);
}

static const miai_node *convolve(katago_net *net, const miai_node *x, int64_t inputs, int64_t outputs) {
    katago_linear conv = katago_read_conv(net, inputs, outputs);
    return katago_apply(net, &conv, x);
}

katago_pooled katago_pooled_conv(katago_net *net, const miai_node *x, int64_t width) {
    katago_linear conv = katago_read_conv(net, width, KATAGO_ANY_WIDTH);
    miai_op activation = MIAI_OP_IDENTITY;
    const miai_node *side = katago_conv_norm(net, x, &width, &activation);
    katago_pooled result = {.width = conv.outputs, .pool_width = 3 * width};
    result.pool = katago_pool(net, side, activation);

    katago_linear mix = katago_read_matrix(net, result.pool_width, conv.outputs);
    katago_norm norm = katago_read_norm(net, conv.outputs);
    katago_fold(&conv, norm.scale, norm.shift);
    katago_fold(&mix, norm.scale, NULL);
    const miai_node *bias = katago_apply(net, &mix, result.pool);
    const miai_node *sum = katago_add_vector(net, katago_apply(net, &conv, x), bias);
    result.planes = katago_activate(net, norm.activation, graph_name(net->g, sum, norm.label, NULL));
    return result;
}

static const miai_node *ordinary_block(katago_net *net, katago_stream *stream) {
    int64_t width = stream->width;
    const miai_node *inner = katago_conv_norm(net, katago_preactivate(net, stream), &width, NULL);
    return convolve(net, inner, width, stream->width);
}

static const miai_node *pooling_block(katago_net *net, katago_stream *stream) {
    katago_pooled inner = katago_pooled_conv(net, katago_preactivate(net, stream), stream->width);
    return convolve(net, inner.planes, inner.width, stream->width);
}

/* NOLINTBEGIN(misc-no-recursion): blocks nest, up to KATAGO_LIMIT_NESTING. */
static const miai_node *nested_block(katago_net *net, katago_stream *stream, const block_place *place) {
    if (place->depth > KATAGO_LIMIT_NESTING) {
        katago_fail(&net->in, MIAI_ERROR_LIMIT, "blocks are nested past the limit of %d levels", KATAGO_LIMIT_NESTING);
    }
    int64_t count = katago_size(&net->in, "the number of inner blocks", KATAGO_LIMIT_BLOCKS);
    const miai_node *x = katago_preactivate(net, stream);
    katago_linear down = katago_read_conv(net, stream->width, KATAGO_ANY_WIDTH);
    katago_stream inner = {.node = katago_apply(net, &down, x), .width = down.outputs};
    read_blocks(net, &inner, count, place);
    katago_enter(&net->in, place->text);
    return convolve(net, katago_preactivate(net, &inner), inner.width, stream->width);
}

static void read_block(katago_net *net, katago_stream *stream, const block_place *place) {
    katago_enter(&net->in, place->text);
    const char *kind = katago_token(&net->in, "the kind of block");
    const miai_node *(*read_branch)(katago_net *, katago_stream *) = NULL;
    if (strcmp(kind, "ordinary_block") == 0) {
        read_branch = ordinary_block;
    } else if (strcmp(kind, "gpool_block") == 0) {
        read_branch = pooling_block;
    } else if (strcmp(kind, "transformer_attention_block") == 0) {
        read_branch = katago_attention;
    } else if (strcmp(kind, "transformer_ffn_block") == 0) {
        read_branch = katago_feed_forward;
    } else if (strcmp(kind, "nested_bottleneck_block") != 0) {
        katago_fail(&net->in, MIAI_ERROR_MODEL,
                    "unknown kind of block \"%.40s\": the file is damaged, or needs a newer miai", kind);
    }
    const char *label = katago_label(net);
    /* Reading the branch may change the stream's layout, so read it before taking the stream's node. */
    const miai_node *branch = read_branch ? read_branch(net, stream) : nested_block(net, stream, place);
    stream->node = graph_name(net->g, build_binary(net->g, MIAI_OP_ADD, stream->node, branch), label, NULL);
}

static void read_blocks(katago_net *net, katago_stream *stream, int64_t count, const block_place *parent) {
    for (int64_t number = 1; number <= count && !katago_failed(&net->in); number++) {
        block_place place = {.depth = parent->depth + 1};
        (void)snprintf(place.text, sizeof place.text, "%.130s%c%" PRId64, parent->text, parent->depth ? '.' : ' ',
                       number);
        read_block(net, stream, &place);
    }
}
/* NOLINTEND(misc-no-recursion) */

void katago_blocks(katago_net *net, katago_stream *trunk, int64_t count) {
    read_blocks(net, trunk, count, &(block_place){.text = "block"});
}
