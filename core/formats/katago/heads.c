#include "core/formats/katago/heads.h"

#include "core/formats/katago/blocks.h"
#include "core/formats/katago/board.h"
#include "core/formats/katago/layers.h"

#include <inttypes.h>

#define OUTCOMES 3 /* win, loss, no result */

/* The input is masked whatever the kernel, so that a pointwise output is zero off the board. */
static const miai_node *output_planes(katago_net *net, const miai_node *x, int64_t inputs, int64_t outputs) {
    katago_linear conv = katago_read_conv(net, inputs, outputs);
    return katago_apply(net, &conv, katago_mask(net, x));
}

static int64_t read_policy_channels(katago_net *net) {
    if (net->version < 12) {
        return 1;
    }
    if (net->version < 17) {
        return net->version == 16 ? 4 : 2;
    }
    int64_t channels = katago_integer(&net->in, "the number of policy channels");
    if (channels != 2 && channels != 4) {
        katago_fail(&net->in, MIAI_ERROR_MODEL, "the number of policy channels is %" PRId64 ", but must be 2 or 4",
                    channels);
        return 0;
    }
    katago_reserved(&net->in, 3);
    return channels;
}

int64_t katago_policy_head(katago_net *net, const miai_node *trunk, int64_t width) {
    katago_enter(&net->in, "policy head");
    katago_label(net);
    int64_t channels = read_policy_channels(net);
    katago_pooled inner = katago_pooled_conv(net, trunk, width);
    graph_add_result(net->g, "policy", output_planes(net, inner.planes, inner.width, channels));

    const miai_node *pass = inner.pool;
    int64_t pass_width = inner.pool_width;
    if (net->version >= 15) {
        pass = katago_dense(net, pass, &pass_width, inner.width);
    }
    graph_add_result(net->g, "policy_pass", katago_matrix(net, pass, pass_width, channels));
    return channels;
}

static void add_affine_result(katago_net *net, const char *name, const miai_node *x, int64_t inputs, int64_t outputs) {
    graph_add_result(net->g, name, katago_affine(net, x, &inputs, outputs));
}

int64_t katago_value_head(katago_net *net, const miai_node *trunk, int64_t width) {
    katago_enter(&net->in, "value head");
    katago_label(net);
    if (net->version >= 17) {
        katago_reserved(&net->in, 3);
    }
    const miai_node *planes = katago_conv_norm(net, trunk, &width, NULL);
    int64_t hidden_width = 3 * width;
    const miai_node *hidden = katago_dense(net, katago_value_pool(net, planes), &hidden_width, KATAGO_ANY_WIDTH);
    int64_t score_channels = net->version >= 9 ? 6 : 4;
    add_affine_result(net, "value", hidden, hidden_width, OUTCOMES);
    add_affine_result(net, "score_value", hidden, hidden_width, score_channels);
    graph_add_result(net->g, "ownership", output_planes(net, planes, width, 1));
    return score_channels;
}
