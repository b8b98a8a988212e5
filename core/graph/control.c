#include "core/graph/control.h"

#include "core/graph/build.h"

#include <stdlib.h>

static const miai_node *or_true(graph *g, const miai_node *condition) {
    return condition ? condition : build_scalar(g, MIAI_BOOL, 1);
}

const miai_node *build_loop_index(graph *g, const miai_node *trips, const miai_node *start) {
    trips = trips ? trips : build_scalar_bits(g, MIAI_I64, INT64_MAX);
    return build_binary(g, MIAI_OP_LOOP_INDEX, trips, or_true(g, start));
}

const miai_node *build_loop_value(graph *g, const miai_node *index, const miai_node *initial, loop_varies varies) {
    return graph_add(g, MIAI_OP_LOOP_VALUE, (const miai_node *[]){index, initial}, 2, &(miai_attrs){.varies = varies});
}

const miai_node *build_loop(graph *g, const loop_parts *parts) {
    const miai_node **inputs = calloc(2 + 2 * parts->carried_count + parts->scanned_count, sizeof(miai_node *));
    if (!inputs) {
        return graph_no_memory(g);
    }
    size_t count = 0;
    inputs[count++] = parts->index;
    inputs[count++] = or_true(g, parts->go_on);
    for (size_t i = 0; i < parts->carried_count; i++) {
        inputs[count++] = parts->values[i];
        inputs[count++] = parts->nexts[i];
    }
    for (size_t i = 0; i < parts->scanned_count; i++) {
        inputs[count++] = parts->scanned[i];
    }
    const miai_node *loop =
        graph_add(g, MIAI_OP_LOOP, inputs, count, &(miai_attrs){.carried = (int64_t)parts->carried_count});
    free(inputs);
    return loop;
}

const miai_node *build_loop_result(graph *g, const miai_node *loop, size_t position) {
    return graph_add(g, MIAI_OP_LOOP_RESULT, &loop, 1, &(miai_attrs){.position = (int64_t)position});
}

/* Element k of the result is the number of elements that come before the mask's (k + 1)th true one. Those are the
 * elements whose running count is at most k, so the result is the running sum of a histogram of the running counts. */
const miai_node *build_true_positions(graph *g, const miai_node *mask) {
    const miai_node *ones = build_cast(g, mask, MIAI_I32);
    const miai_node *count = build_cast(g, build_reduce(g, MIAI_OP_REDUCE_SUM, ones, INTS(0), true), MIAI_I64);
    const miai_node *length = build_unary(g, MIAI_OP_SHAPE, mask);
    const miai_node *bins = build_with_scalar(g, MIAI_OP_ADD, length, 1);
    const miai_node *operands[3];
    operands[0] = build_binary(g, MIAI_OP_EXPAND, build_scalar(g, MIAI_I32, 0), bins);
    operands[1] = build_unary(g, MIAI_OP_CUM_SUM, ones);
    operands[2] = build_binary(g, MIAI_OP_EXPAND, build_scalar(g, MIAI_I32, 1), length);
    const miai_node *histogram =
        graph_add(g, MIAI_OP_SCATTER_ELEMENTS, operands, 3, &(miai_attrs){.reduction = MIAI_REDUCTION_ADD});
    const miai_node *first = build_ints(g, INTS(0));
    const miai_node *kept = graph_add(g, MIAI_OP_SLICE, (const miai_node *[]){histogram, first, count}, 3, NULL);
    return build_cast(g, build_unary(g, MIAI_OP_CUM_SUM, kept), MIAI_I64);
}
