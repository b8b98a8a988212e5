/* Classification losses. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/sizes.h"

enum {
    FROM_LOG_PROBABILITIES,
    FROM_SCORES
};
enum {
    LOSS_EACH,
    LOSS_SUM,
    LOSS_MEAN
};

/* The weight of each label. `counts` becomes true where the label is not ignore_index. */
static const miai_node *weigh_labels(onnx_call *call, const miai_node *labels, const miai_node **counts) {
    graph *g = call->g;
    const miai_node *ignored = build_scalar(g, MIAI_BOOL, 0);
    if (onnx_has_attr(call, "ignore_index")) {
        const miai_node *label = build_scalar_bits(g, MIAI_I64, (uint64_t)onnx_int(call, "ignore_index", 0));
        ignored = build_binary(g, MIAI_OP_EQUAL, labels, label);
    }
    const miai_node *classes = size_of(g, call->inputs[0], 1);
    const miai_node *valid = build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, labels, 0);
    valid = both(g, valid, build_binary(g, MIAI_OP_LESS, labels, classes));
    onnx_require(call, build_binary(g, MIAI_OP_BITWISE_OR, valid, ignored), "a label is not one of the classes");
    *counts = both(g, valid, build_unary(g, MIAI_OP_BITWISE_NOT, ignored));
    if (!onnx_input(call, 2)) {
        return build_cast(g, *counts, working_type(call->inputs[0]->dtype));
    }
    const miai_node *weights = reshape_to(g, as_single(g, call->inputs[2]), NODES(classes));
    weights = build_gather(g, weights, labels, 0);
    return build_where(g, *counts, weights, scalar_like(g, weights, 0));
}

/* For each label, the element of x in that class. */
static const miai_node *pick_classes(graph *g, const miai_node *x, const miai_node *labels) {
    const miai_node *column = insert_axes(g, build_cast(g, labels, MIAI_I32), 1, 1);
    const miai_node *matches = build_binary(g, MIAI_OP_EQUAL, column, positions_along(g, x, 1));
    return build_reduce(g, MIAI_OP_REDUCE_SUM, build_where(g, matches, x, scalar_like(g, x, 0)), INTS(1), false);
}

static void convert_loss(onnx_call *call) {
    graph *g = call->g;
    miai_dtype dtype = call->inputs[0]->dtype;
    const miai_node *labels = call->inputs[1];
    int reduction = onnx_choice(call, "reduction", (const char *const[]){"none", "sum", "mean", NULL}, LOSS_MEAN);
    if (labels->rank < 1 || labels->rank != call->inputs[0]->rank - 1 || !miai_dtype_is_signed(labels->dtype)) {
        onnx_refuse(call, "the labels must be signed integers, with each axis of the input but the classes");
        return;
    }
    const miai_node *x = as_single(g, call->inputs[0]);
    if (call->variant == FROM_SCORES) {
        x = log_softmax_along(g, x, 1);
        if (onnx_wants_output(call, 1)) {
            call->outputs[1] = as_type(g, x, dtype);
        }
    }
    const miai_node *counts = NULL;
    const miai_node *weights = weigh_labels(call, as_type(g, labels, MIAI_I64), &counts);
    const miai_node *loss = build_unary(g, MIAI_OP_NEG, times(g, pick_classes(g, x, labels), weights));
    loss = build_where(g, counts, loss, scalar_like(g, loss, 0));
    if (reduction != LOSS_EACH) {
        loss = reduce_over(g, MIAI_OP_REDUCE_SUM, loss, NULL, false);
    }
    if (reduction == LOSS_MEAN) {
        loss = over(g, loss, reduce_over(g, MIAI_OP_REDUCE_SUM, weights, NULL, false));
    }
    call->outputs[0] = as_type(g, loss, dtype);
}

const onnx_op onnx_loss_ops[] = {
    {"NegativeLogLikelihoodLoss", 12, 2, 3, convert_loss, FROM_LOG_PROBABILITIES, false},
    {"SoftmaxCrossEntropyLoss", 12, 2, 3, convert_loss, FROM_SCORES, false},
    {0},
};
