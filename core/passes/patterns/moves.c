#include "core/passes/patterns/moves.h"

#include "core/base/error.h"
#include "core/passes/patterns/rules.h"

#include <math.h>
#include <string.h>

#define LONGEST_CHAIN 12

static void set_shape(moves *of, miai_ints shape) {
    of->rank = (int)shape.count;
    for (int axis = 0; axis < of->rank; axis++) {
        of->shape[axis] = shape.items[axis];
    }
}

static void append(moves *to, digit next) {
    if (to->count == (int)COUNT_OF(to->digits)) {
        to->base = NULL;
    } else if (next.size > 1) {
        to->digits[to->count++] = next;
    }
}

static void append_axis(moves *to, int axis, const moves *from, int from_axis) {
    for (int i = 0; i < from->count; i++) {
        if (from->digits[i].axis == from_axis) {
            append(to, (digit){from->digits[i].size, from->digits[i].stride, axis});
        }
    }
}

/* Merges neighbouring digits that are contiguous in the base. The result's digits no longer belong to axes. */
static moves merged(moves from) {
    int count = 0;
    for (int i = 0; i < from.count; i++) {
        digit next = from.digits[i];
        if (count > 0 && from.digits[count - 1].stride == next.stride * next.size) {
            next.size *= from.digits[--count].size;
        }
        from.digits[count++] = next;
    }
    from.count = count;
    return from;
}

moves moves_none(const miai_node *node) {
    if (!node || miai_node_count(node) == 0) {
        return (moves){0};
    }
    moves whole = {.base = node, .factor = 1};
    append(&whole, (digit){(int64_t)miai_node_count(node), 1, 0});
    return moves_reshape(whole, shape_as_ints(node));
}

moves moves_reshape(moves from, miai_ints shape) {
    moves to = from = merged(from);
    to.count = 0;
    set_shape(&to, shape);
    int at = 0;
    for (int axis = 0; axis < to.rank; axis++) {
        for (int64_t left = to.shape[axis]; to.base && left > 1;) {
            digit *next = &from.digits[at];
            int64_t taken = at == from.count || next->size > left ? left : next->size;
            if (at == from.count || left % taken != 0 || next->size % taken != 0) {
                return (moves){0};
            }
            left /= taken;
            next->size /= taken;
            append(&to, (digit){taken, next->stride * next->size, axis});
            at += next->size == 1;
        }
    }
    return at == from.count ? to : (moves){0};
}

moves moves_transpose(moves from, miai_ints perm) {
    moves to = from;
    to.count = 0;
    for (int axis = 0; axis < (int)perm.count; axis++) {
        to.shape[axis] = from.shape[perm.items[axis]];
        append_axis(&to, axis, &from, (int)perm.items[axis]);
    }
    return to;
}

moves moves_swap_last(moves from) {
    if (from.rank < 2) {
        return (moves){0};
    }
    int64_t perm[] = {0, 1, 2, 3, 4, 5, 6, 7};
    perm[from.rank - 2]++;
    perm[from.rank - 1]--;
    return moves_transpose(from, (miai_ints){(size_t)from.rank, perm});
}

moves moves_expand(moves from, miai_ints shape) {
    moves to = from;
    to.count = 0;
    set_shape(&to, shape);
    for (int axis = 0; axis < to.rank; axis++) {
        int own = axis - (to.rank - from.rank);
        if (own >= 0 && from.shape[own] != 1) {
            append_axis(&to, axis, &from, own);
        } else {
            append(&to, (digit){to.shape[axis], 0, axis});
        }
    }
    return to;
}

moves moves_unrepeat(moves from, int axis) {
    moves to = from;
    to.count = 0;
    to.shape[axis] = 1;
    for (int i = 0; i < from.count; i++) {
        if (from.digits[i].axis != axis) {
            append(&to, from.digits[i]);
        } else if (from.digits[i].stride != 0) {
            return from;
        }
    }
    return to;
}

digit moves_outer(const moves *of, int axis) {
    for (int i = 0; i < of->count; i++) {
        if (of->digits[i].axis == axis) {
            return of->digits[i];
        }
    }
    return (digit){1, 0, axis};
}

digit moves_inner(const moves *of, int axis) {
    for (int i = of->count; i-- > 0;) {
        if (of->digits[i].axis == axis) {
            return of->digits[i];
        }
    }
    return (digit){1, 0, axis};
}

bool moves_keep_order(const moves *of) {
    moves whole = merged(*of);
    return whole.base && (whole.count == 0 || (whole.count == 1 && whole.digits[0].stride == 1));
}

int64_t gathered_position(const miai_node *gather, size_t i) {
    const miai_node *indices = gather->inputs[1];
    double index = element_get(indices->data, indices->dtype, i);
    int64_t size = gather->inputs[0]->shape[gather->attrs->axis];
    return fabs(index) > (double)size ? -1 : (int64_t)index + (index < 0 ? size : 0);
}

/*
 * A Gather may cut its axis into runs, and repeat each equally often: 0 0 1 1 has runs of 1, and 0 1 0 1 a run of 2.
 * Returns the length of a run, or 0 for any other node.
 */
static int64_t repeated_run(const miai_node *node) {
    if (node->op != MIAI_OP_GATHER || !node->inputs[1]->data || miai_node_count(node) == 0) {
        return 0;
    }
    int64_t size = node->inputs[0]->shape[node->attrs->axis];
    int64_t count = (int64_t)miai_node_count(node->inputs[1]);
    if (size == 0 || count % size != 0) {
        return 0;
    }
    int64_t run = 1;
    while (run < size && gathered_position(node, (size_t)run) == run) {
        run++;
    }
    bool repeats = size % run == 0;
    for (int64_t i = 0; repeats && i < count; i++) {
        repeats = gathered_position(node, (size_t)i) == i / (count / size * run) * run + i % run;
    }
    return repeats ? run : 0;
}

/* The moves of a node, after those that made its input. */
static moves moved_by(moves chain, const miai_node *node, int64_t run) {
    if (node->op == MIAI_OP_TRANSPOSE) {
        return moves_transpose(chain, node->attrs->perm);
    }
    if (node->op == MIAI_OP_EXPAND) {
        return moves_expand(chain, shape_as_ints(node));
    }
    if (node->op == MIAI_OP_GATHER && chain.base) {
        const miai_node *data = node->inputs[0];
        int after = (int)node->attrs->axis + 1;
        int64_t inner = run * (int64_t)miai_shape_count(data->rank - after, data->shape + after);
        int64_t outer = (int64_t)miai_node_count(data) / inner;
        int64_t repeats = (int64_t)(miai_node_count(node) / miai_node_count(data));
        chain = moves_expand(moves_reshape(chain, INTS(outer, 1, inner)), INTS(outer, repeats, inner));
    }
    return moves_reshape(chain, shape_as_ints(node));
}

static moves follow(const matcher *r, const miai_node *node, bool with_factors, int depth) {
    double factor = 1;
    const miai_node *input = with_factors ? scaled_operand(node, &factor) : NULL;
    int64_t run = repeated_run(node);
    if (node->op == MIAI_OP_RESHAPE || node->op == MIAI_OP_TRANSPOSE || node->op == MIAI_OP_EXPAND || run > 0) {
        input = node->inputs[0];
    }
    if (!input || depth == LONGEST_CHAIN) {
        return moves_none(node);
    }
    moves chain = moved_by(follow(r, input, with_factors, depth + 1), node, run);
    chain.factor *= factor;
    chain.shared |= readers_of(r, node) > 1;
    return chain.base ? chain : moves_none(node);
}

moves moves_behind(const matcher *r, const miai_node *node, bool with_factors) {
    return follow(r, node, with_factors, 0);
}

static const miai_node *reshaped(matcher *r, const miai_node *node, miai_ints shape) {
    if (node && node->rank == (int)shape.count &&
        memcmp(node->shape, shape.items, shape.count * sizeof(int64_t)) == 0) {
        return node;
    }
    return matcher_fold(r, build_reshape_exact(r->g, node, (int)shape.count, shape.items));
}

/* Gives each digit an axis: the base is cut up in the order of the strides, transposed, and then repeated. */
static const miai_node *reordered(matcher *r, const moves *from) {
    int64_t cut[MIAI_MAX_RANK];
    int64_t perm[MIAI_MAX_RANK];
    int64_t full[MIAI_MAX_RANK];
    bool repeats = false;
    for (int i = 0; i < from->count; i++) {
        const digit *own = &from->digits[i];
        perm[i] = 0;
        for (int k = 0; k < from->count; k++) {
            perm[i] += from->digits[k].stride > own->stride || (from->digits[k].stride == own->stride && k < i);
        }
        cut[perm[i]] = own->stride == 0 ? 1 : own->size;
        full[i] = own->size;
        repeats |= own->stride == 0;
    }
    size_t rank = (size_t)from->count;
    const miai_node *node = reshaped(r, from->base, (miai_ints){rank, cut});
    node = matcher_fold(r, build_transpose(r->g, node, (miai_ints){rank, perm}));
    return repeats ? matcher_fold(r, build_expand(r->g, node, (miai_ints){rank, full})) : node;
}

const miai_node *moves_build(matcher *r, moves from, miai_ints shape) {
    from = merged(from);
    if (!from.base || from.count > MIAI_MAX_RANK) {
        return NULL;
    }
    return reshaped(r, moves_keep_order(&from) ? from.base : reordered(r, &from), shape);
}

/* Removes moves that undo each other, such as those after an Attention and the model's own merging of the heads. */
const miai_node *fuse_round_trip(matcher *r, const miai_node *node) {
    if (node->op != MIAI_OP_RESHAPE && node->op != MIAI_OP_TRANSPOSE) {
        return NULL;
    }
    moves chain = moves_behind(r, node, false);
    bool is_shorter = chain.base != node && chain.base != node->inputs[0];
    return is_shorter && moves_keep_order(&chain) ? reshaped(r, chain.base, shape_as_ints(node)) : NULL;
}
