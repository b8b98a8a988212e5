#include "core/formats/katago/full_board.h"

#include "core/passes/rewrite.h"

static const char padded_board[] =
    "katago.full_board is true, but plane 0 of \"spatial\" is not all ones, so a board is smaller than its tensor; "
    "make the tensor the size of the board, or run the KataGo file without katago.full_board";

/* The mask's only use that remains is this check. */
static const miai_node *require_full(graph *g, const miai_node *mask) {
    g->scope = "board";
    const miai_node *is_full = build_with_scalar(g, MIAI_OP_EQUAL, mask, 1);
    graph_add_requirement(g, graph_name(g, is_full, "board/is_full", NULL), padded_board);
    return mask;
}

/* A scalar, where the masked graph has one area for each position. */
static const miai_node *area_of(graph *g, const miai_node *spatial) {
    g->scope = "board";
    const miai_node *shape = build_unary(g, MIAI_OP_SHAPE, spatial);
    const miai_node *height = build_gather(g, shape, build_scalar(g, MIAI_I64, 2), 0);
    const miai_node *width = build_gather(g, shape, build_scalar(g, MIAI_I64, 3), 0);
    return build_cast(g, build_binary(g, MIAI_OP_MUL, height, width), MIAI_F32);
}

static const miai_node *unmask(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    const katago_board *board = user;
    if (old == board->mask) {
        return require_full(g, graph_add_like(g, old, inputs));
    }
    if (old == board->area) {
        return rewrite_keep_names(g, area_of(g, g->inputs[0]), old);
    }
    if (old->op == MIAI_OP_ATTENTION) {
        return rewrite_keep_names(g, graph_add(g, MIAI_OP_ATTENTION, inputs, 3, old->attrs), old);
    }
    bool times_one = old->op == MIAI_OP_MUL && old->inputs[1] == board->mask;
    bool plus_zero = old->op == MIAI_OP_ADD && old->inputs[1] == board->mask_less_one;
    return times_one || plus_zero ? inputs[0] : graph_add_like(g, old, inputs);
}

graph *katago_full_board_graph(const katago_net *net, miai_error *error) {
    return graph_rewrite(net->g, &(rewrite){.visit = unmask, .user = (void *)&net->board}, error);
}
