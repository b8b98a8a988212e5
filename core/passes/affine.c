#include "core/passes/affine.h"

#include "core/graph/build.h"
#include "core/passes/fold.h"
#include "core/passes/rewrite.h"

#include <math.h>
#include <stdlib.h>

/* x * scale + shift, for each channel. */
typedef struct channel_map {
    double scale;
    double shift;
} channel_map;

static const float *floats(const miai_node *constant) {
    return constant->data;
}

static bool has_constant_parameters(const miai_node *node) {
    bool constant = node->dtype == MIAI_F32 && node->rank != RANK_UNKNOWN;
    for (size_t i = 1; i < node->input_count; i++) {
        constant = constant && node->inputs[i]->data;
    }
    return constant;
}

/* The axis of a Conv's or MatMul's result along which its weights can absorb a scale and shift, or -1. */
static int absorbing_axis(const graph *g, const miai_node *producer) {
    bool has_weights =
        producer->op == MIAI_OP_CONV || (producer->op == MIAI_OP_MATMUL && producer->inputs[1]->rank == 2);
    if (!has_weights || !has_constant_parameters(producer) ||
        !fold_can_afford(g, miai_node_bytes(producer->inputs[1]))) {
        return -1;
    }
    return producer->op == MIAI_OP_CONV ? 1 : producer->rank - 1;
}

static bool all_finite(const channel_map *maps, size_t channels) {
    bool finite = true;
    for (size_t c = 0; c < channels; c++) {
        finite = finite && isfinite(maps[c].scale) && isfinite(maps[c].shift);
    }
    return finite;
}

static const miai_node *scaled_weights(graph *g, const miai_node *producer, const channel_map *maps, size_t channels) {
    const miai_node *weights = producer->inputs[1];
    bool unchanged = true;
    for (size_t c = 0; c < channels; c++) {
        unchanged = unchanged && maps[c].scale == 1;
    }
    if (unchanged) {
        return weights;
    }
    size_t count = miai_node_count(weights);
    size_t run = producer->op == MIAI_OP_CONV ? count / channels : 1;
    blob *values = blob_new(count * sizeof(float));
    for (size_t at = 0, c = 0; values && at < count; c = c + 1 == channels ? 0 : c + 1) {
        for (size_t end = at + run; at < end; at++) {
            ((float *)values->data)[at] = (float)(floats(weights)[at] * maps[c].scale);
        }
    }
    g->pages_out = g->pages_out && !node_page_out(weights);
    return rewrite_keep_names(g, fold_constant(g, MIAI_F32, weights->rank, weights->shape, values), weights);
}

/* The maps applied to `x`, or to 0 if that is NULL, as a constant of shape [channels, 1, ...]. */
static const miai_node *mapped_vector(graph *g, const float *x, const channel_map *maps, size_t channels, int rank) {
    blob *values = blob_new(channels * sizeof(float));
    for (size_t c = 0; values && c < channels; c++) {
        ((float *)values->data)[c] = (float)(x ? x[c] * maps[c].scale + maps[c].shift : maps[c].shift);
    }
    return fold_constant(g, MIAI_F32, rank, (const int64_t[]){(int64_t)channels, 1, 1, 1, 1, 1, 1, 1}, values);
}

/* Rebuilds `producer` with the maps folded into its weights. For a MatMul all shifts are 0. The title is kept. */
static const miai_node *absorb(graph *g, const miai_node *producer, const channel_map *maps, size_t channels) {
    const miai_node *inputs[] = {producer->inputs[0], scaled_weights(g, producer, maps, channels), NULL};
    size_t input_count = 2;
    if (producer->op == MIAI_OP_CONV) {
        const float *bias = producer->input_count > 2 ? floats(producer->inputs[2]) : NULL;
        inputs[input_count++] = mapped_vector(g, bias, maps, channels, 1);
    }
    return graph_name(g, graph_add(g, producer->op, inputs, input_count, producer->attrs), NULL, node_title(producer));
}

static channel_map *new_maps(graph *g, size_t channels) {
    channel_map *maps = calloc(channels + 1, sizeof *maps);
    if (!maps) {
        graph_no_memory(g);
    }
    return maps;
}

static const miai_node *multiply_then_add(graph *g, const miai_node *x, channel_map *maps, size_t channels) {
    const miai_node *shift = mapped_vector(g, NULL, maps, channels, x->rank - 1);
    for (size_t c = 0; c < channels; c++) {
        maps[c].shift = maps[c].scale;
    }
    const miai_node *scale = mapped_vector(g, NULL, maps, channels, x->rank - 1);
    return build_binary(g, MIAI_OP_ADD, build_binary(g, MIAI_OP_MUL, x, scale), shift);
}

static const miai_node *fold_batch_norm(graph *g, const miai_node *old, const miai_node *const *inputs) {
    size_t channels = miai_node_count(inputs[1]);
    channel_map *maps = new_maps(g, channels);
    if (!maps) {
        return NULL;
    }
    for (size_t c = 0; c < channels; c++) {
        maps[c].scale = floats(inputs[1])[c] / sqrt(floats(inputs[4])[c] + old->attrs->epsilon);
        maps[c].shift = floats(inputs[2])[c] - maps[c].scale * floats(inputs[3])[c];
    }
    const miai_node *x = inputs[0];
    const miai_node *result = NULL;
    if (!all_finite(maps, channels)) {
        result = graph_add_like(g, old, inputs);
    } else if (x->op == MIAI_OP_CONV && absorbing_axis(g, x) == 1 && old->inputs[0]->use_count == 1) {
        result = graph_name(g, absorb(g, x, maps, channels), old->name, NULL);
    } else {
        result = rewrite_keep_names(g, multiply_then_add(g, x, maps, channels), old);
    }
    free(maps);
    return result;
}

static bool varies_only_along(const miai_node *constant, const miai_node *x, int axis) {
    bool fits = constant->data && constant->rank <= x->rank;
    for (int own = 0; fits && own < constant->rank; own++) {
        bool is_axis = own + x->rank - constant->rank == axis;
        fits = constant->shape[own] == 1 || (is_axis && constant->shape[own] == x->shape[axis]);
    }
    return fits;
}

/* For a Mul or an Add; NULL if it does not fold. */
static const miai_node *fold_operand(graph *g, const miai_node *old, const miai_node *x, const miai_node *constant) {
    int axis = absorbing_axis(g, x);
    bool multiplies = old->op == MIAI_OP_MUL;
    if (axis < 0 || !varies_only_along(constant, x, axis) || (x->op == MIAI_OP_MATMUL && !multiplies)) {
        return NULL;
    }
    size_t channels = (size_t)x->shape[axis];
    channel_map *maps = new_maps(g, channels);
    for (size_t c = 0; maps && c < channels; c++) {
        double value = floats(constant)[miai_node_count(constant) == 1 ? 0 : c];
        maps[c] = multiplies ? (channel_map){value, 0} : (channel_map){1, value};
    }
    const miai_node *result = maps && all_finite(maps, channels) ? absorb(g, x, maps, channels) : NULL;
    free(maps);
    return graph_name(g, result, old->name, NULL);
}

static const miai_node *fold_affine(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    (void)user;
    /* With a symbolic channel count the norm stays, since Mul and Add would broadcast a count that the norm refuses. */
    if (old->op == MIAI_OP_BATCH_NORMALIZATION && has_constant_parameters(old) && dim_is_number(inputs[0]->shape[1]) &&
        fold_can_afford(g, 2 * miai_node_bytes(inputs[1]))) {
        return fold_batch_norm(g, old, inputs);
    }
    const miai_node *folded = NULL;
    if (old->op == MIAI_OP_MUL || old->op == MIAI_OP_ADD) {
        size_t side = inputs[0]->data ? 1 : 0;
        folded = old->inputs[side]->use_count == 1 ? fold_operand(g, old, inputs[side], inputs[1 - side]) : NULL;
    }
    return folded ? folded : graph_add_like(g, old, inputs);
}

graph *pass_fold_affine(const graph *from, miai_error *error) {
    return graph_rewrite(from, &(rewrite){.visit = fold_affine}, error);
}
