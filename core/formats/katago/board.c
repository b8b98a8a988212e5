#include "core/formats/katago/board.h"

#include "core/base/error.h"

#include <math.h>

static const miai_node *coordinates(katago_net *net, int axis, miai_ints shape) {
    graph *g = net->g;
    const miai_node *bounds[3];
    bounds[0] = build_scalar(g, MIAI_I64, 0);
    bounds[1] = build_gather(g, net->board.shape, build_scalar(g, MIAI_I64, axis), 0);
    bounds[2] = build_scalar(g, MIAI_I64, 1);
    return build_reshape(g, build_cast(g, graph_add(g, MIAI_OP_RANGE, bounds, 3, NULL), MIAI_F32), shape);
}

void katago_describe_board(katago_net *net, const miai_node *spatial) {
    graph *g = net->g;
    katago_board *board = &net->board;
    g->scope = "board";
    board->shape = build_unary(g, MIAI_OP_SHAPE, spatial);
    board->mask = graph_name(g, build_slice(g, spatial, 1, 0, 1, 1), "board/mask", NULL);
    board->area = build_reduce(g, MIAI_OP_REDUCE_SUM, board->mask, INTS(2, 3), false);
    graph_name(g, board->area, "board/area", NULL);
    const miai_node *excess = build_with_scalar(g, MIAI_OP_SUB, build_unary(g, MIAI_OP_SQRT, board->area), 14);
    board->size_factor = build_with_scalar(g, MIAI_OP_DIV, excess, 10);
}

const miai_node *katago_mask(katago_net *net, const miai_node *planes) {
    katago_board *board = &net->board;
    /* The input is zero off the board by contract. */
    if (!planes || planes->op == MIAI_OP_INPUT) {
        return planes;
    }
    for (size_t i = 0; i < COUNT_OF(board->masked); i++) {
        const miai_node *product = board->masked[i];
        if (product && (product == planes || product->inputs[0] == planes)) {
            return product;
        }
    }
    board->masked[1] = board->masked[0];
    board->masked[0] = build_binary(net->g, MIAI_OP_MUL, planes, board->mask);
    return board->masked[0];
}

const miai_node *katago_key_mask(katago_net *net) {
    graph *g = net->g;
    katago_board *board = &net->board;
    if (!board->key_mask) {
        const miai_node *flat = build_reshape(g, board->mask, INTS(0, 1, 1, -1));
        const miai_node *off_board = build_with_scalar(g, MIAI_OP_EQUAL, flat, 0);
        const miai_node *hidden = build_scalar(g, MIAI_F32, -INFINITY);
        board->key_mask = build_where(g, off_board, hidden, build_scalar(g, MIAI_F32, 0));
        graph_name(g, board->key_mask, "board/key_mask", NULL);
    }
    return board->key_mask;
}

const miai_node *katago_angles(katago_net *net, const float *per_column, const float *per_row, int64_t count) {
    graph *g = net->g;
    katago_board *board = &net->board;
    if (!board->rows) {
        board->rows = graph_name(g, coordinates(net, 2, INTS(-1, 1, 1)), "board/rows", NULL);
        board->columns = graph_name(g, coordinates(net, 3, INTS(-1, 1)), "board/columns", NULL);
    }
    const miai_node *across =
        build_binary(g, MIAI_OP_MUL, board->columns, graph_constant(g, MIAI_F32, 1, &count, per_column));
    const miai_node *down = build_binary(g, MIAI_OP_MUL, board->rows, graph_constant(g, MIAI_F32, 1, &count, per_row));
    return build_reshape(g, build_binary(g, MIAI_OP_ADD, across, down), INTS(1, -1, count));
}

/* ---- Pooling ---- */

const miai_node *katago_average(katago_net *net, const miai_node *planes) {
    const miai_node *sum = build_reduce(net->g, MIAI_OP_REDUCE_SUM, katago_mask(net, planes), INTS(2, 3), false);
    return build_binary(net->g, MIAI_OP_DIV, sum, net->board.area);
}

/* The largest value on the board, but at least -1. Of the activations only the identity goes below -1. */
static const miai_node *largest(katago_net *net, const miai_node *planes, miai_op activation) {
    graph *g = net->g;
    katago_board *board = &net->board;
    planes = katago_mask(net, planes);
    /* The zeros off the board could win, unless the planes come from ReLU. */
    if (activation != MIAI_OP_RELU) {
        if (!board->mask_less_one) {
            board->mask_less_one = build_with_scalar(g, MIAI_OP_SUB, board->mask, 1);
        }
        planes = build_binary(g, MIAI_OP_ADD, planes, board->mask_less_one);
    }
    const miai_node *top = build_reduce(g, MIAI_OP_REDUCE_MAX, planes, INTS(2, 3), false);
    return activation == MIAI_OP_IDENTITY ? build_with_scalar(g, MIAI_OP_MAX, top, -1) : top;
}

static const miai_node *join_pools(katago_net *net, const miai_node *average, const miai_node *third) {
    const miai_node *parts[] = {average, build_binary(net->g, MIAI_OP_MUL, average, net->board.size_factor), third};
    return build_concat(net->g, parts, 3, 1);
}

const miai_node *katago_pool(katago_net *net, const miai_node *planes, miai_op activation) {
    const miai_node *average = katago_average(net, planes);
    return join_pools(net, average, largest(net, planes, activation));
}

const miai_node *katago_value_pool(katago_net *net, const miai_node *planes) {
    graph *g = net->g;
    const miai_node *square = build_binary(g, MIAI_OP_MUL, net->board.size_factor, net->board.size_factor);
    const miai_node *factor = build_with_scalar(g, MIAI_OP_SUB, square, 0.1);
    const miai_node *average = katago_average(net, planes);
    return join_pools(net, average, build_binary(g, MIAI_OP_MUL, average, factor));
}

/* ---- Layouts ---- */

const miai_node *katago_add_vector(katago_net *net, const miai_node *planes, const miai_node *vector) {
    return build_binary(net->g, MIAI_OP_ADD, planes, build_reshape(net->g, vector, INTS(0, 0, 1, 1)));
}

const miai_node *katago_as_planes(katago_net *net, katago_stream *stream) {
    graph *g = net->g;
    katago_board *board = &net->board;
    if (!stream->as_tokens) {
        return stream->node;
    }
    if (!board->planes_shape) {
        const miai_node *parts[2];
        parts[0] = build_ints(g, INTS(0, 0));
        parts[1] = build_slice(g, board->shape, 0, 2, 4, 1);
        board->planes_shape = graph_name(g, build_concat(g, parts, 2, 0), "board/planes_shape", NULL);
    }
    stream->node =
        build_binary(g, MIAI_OP_RESHAPE, build_transpose(g, stream->node, INTS(0, 2, 1)), board->planes_shape);
    stream->as_tokens = false;
    return stream->node;
}

const miai_node *katago_as_tokens(katago_net *net, katago_stream *stream) {
    if (!stream->as_tokens) {
        stream->node = build_transpose(net->g, build_reshape(net->g, stream->node, INTS(0, 0, -1)), INTS(0, 2, 1));
        stream->as_tokens = true;
    }
    return stream->node;
}
