/* Concat: parts that are empty, and zeros that pad the input of a Conv. */
#include "core/passes/patterns/arithmetic.h"
#include "core/passes/patterns/rules.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST_PAD 1024 /* well within Conv's limit */
#define MOST_PADDINGS 6  /* each side of each axis but the batch */

const miai_node *fuse_empty_parts(matcher *r, const miai_node *node) {
    if (node->op != MIAI_OP_CONCAT) {
        return NULL;
    }
    const miai_node **parts = calloc(node->input_count, sizeof(miai_node *));
    if (!parts) {
        return graph_no_memory(r->g);
    }
    size_t count = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        parts[count] = node->inputs[i];
        count += miai_node_count(node->inputs[i]) > 0;
    }
    const miai_node *result = count == 1 ? parts[0] : NULL;
    if (count > 1 && count < node->input_count) {
        graph_node shorter = node_draft(node);
        shorter.node.input_count = count;
        result = graph_add_copy(r->g, &shorter.node, parts);
    }
    free(parts);
    return result;
}

/* If a Concat has only zeros around one part, returns that part and counts the zeros before and after it. */
static const miai_node *padded_part(const matcher *r, const miai_node *node, int64_t zeros[2]) {
    const miai_node *part = NULL;
    zeros[0] = zeros[1] = 0;
    for (size_t i = 0; node->op == MIAI_OP_CONCAT && node->input_count <= 3 && i < node->input_count; i++) {
        int64_t length = node->inputs[i]->shape[node->attrs->axis];
        if (is_filled_with(node->inputs[i], 0) && !size_varies(r->primes, length)) {
            zeros[part != NULL] += length;
        } else if (part) {
            return NULL;
        } else {
            part = node->inputs[i];
        }
    }
    return part;
}

/* Zero times a weight that is not finite would be NaN, so such a channel cannot be dropped. */
static bool is_finite_constant(const miai_node *node) {
    bool finite = node->data != NULL;
    for (size_t i = 0, count = miai_node_count(node); finite && i < count; i++) {
        finite = isfinite(element_get(node->data, node->dtype, i));
    }
    return finite;
}

/* Moves one Concat into the pads or the weights. */
static bool absorb_padding(matcher *r, const miai_node **inputs, int64_t group, int64_t pads[4]) {
    int64_t zeros[2];
    const miai_node *part = padded_part(r, inputs[0], zeros);
    int64_t axis = part ? inputs[0]->attrs->axis : 0;
    /* Fewer channels change the order of the sums, and whether zeros are seen as such follows the batch size. */
    bool may_drop_channels = group == 1 && !r->g->reproducible;
    if (axis == 1 && may_drop_channels && !size_varies(r->primes, part->shape[1]) && is_finite_constant(inputs[1])) {
        inputs[1] = matcher_fold(r, build_slice(r->g, inputs[1], 1, zeros[0], zeros[0] + part->shape[1], 1));
    } else if (axis > 1 && pads[axis - 2] + zeros[0] <= LARGEST_PAD && pads[axis] + zeros[1] <= LARGEST_PAD) {
        pads[axis - 2] += zeros[0];
        pads[axis] += zeros[1];
    } else {
        return false;
    }
    inputs[0] = part;
    return inputs[1] != NULL;
}

const miai_node *fuse_padded_conv(matcher *r, const miai_node *node) {
    if (node->op != MIAI_OP_CONV) {
        return NULL;
    }
    const miai_node *inputs[3] = {node->inputs[0], node->inputs[1], node->input_count > 2 ? node->inputs[2] : NULL};
    int64_t pads[4];
    memcpy(pads, node->attrs->pads.items, sizeof pads);
    int absorbed = 0;
    while (absorbed < MOST_PADDINGS && absorb_padding(r, inputs, node->attrs->group, pads)) {
        absorbed++;
    }
    miai_attrs attrs = *node->attrs;
    attrs.pads = (miai_ints){4, pads};
    graph_node padded = node_draft(node);
    padded.node.attrs = &attrs;
    return absorbed > 0 ? graph_add_copy(r->g, &padded.node, inputs) : NULL;
}
