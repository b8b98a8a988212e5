#include "gpu/ops/segmented_reduce.h"

#include "gpu/epilogue.h"
#include "gpu/ops/operands.h"
#include "gpu/sources.h"

#define GROUP_BITS 8   /* all three as powers of two */
#define ABREAST_BITS 4 /* 16 floats fill two memory transactions, and leave 16 threads for each line */
#define SHARE_BITS 2   /* a thread takes about four elements before its team grows */

static bool is_among(unsigned axes, int axis) {
    return axes >> axis & 1U;
}

/* The first axis is taken for the batch. It stays the slowest, and its size decides nothing, so that neither a line's
 * result nor any source depends on it. */
static bool is_usable(const miai_node *x, const int *order, unsigned axes, bool in_sequence) {
    int latest = -1; /* of the lines' axes so far */
    bool ended = false;
    for (int place = 0; place < x->rank; place++) {
        int axis = order[place];
        if (axis > 0 && x->shape[axis] == 1) {
            continue;
        }
        if (!is_among(axes, axis)) {
            ended = latest >= 0;
        } else if (ended || (in_sequence && axis < latest)) {
            return false;
        } else {
            latest = axis;
        }
    }
    return x->rank == 0 || order[0] == 0;
}

static void put_lines_last(int rank, unsigned axes, int *order) {
    int place = 0;
    for (int along = 0; along < 2; along++) {
        for (int axis = 0; axis < rank; axis++) {
            if (is_among(axes, axis) == along) {
                order[place++] = axis;
            }
        }
    }
}

gpu_lines gpu_lines_of(gpu_builder *b, const miai_node *x, unsigned axes, bool in_sequence) {
    gpu_lines lines = {.outer = 1, .length = 1, .inner = 1};
    gpu_order_of(b, x, lines.order);
    if (!is_usable(x, lines.order, axes, in_sequence)) {
        put_lines_last(x->rank, axes, lines.order);
    }
    lines.view = gpu_dense(b, x, lines.order);
    for (int place = 0; place < x->rank; place++) {
        int axis = lines.order[place];
        size_t *kept = lines.length == 1 ? &lines.outer : &lines.inner;
        *(is_among(axes, axis) ? &lines.length : kept) *= (size_t)x->shape[axis];
    }
    return lines;
}

/* The logarithm of `count`, rounded down, but at most `most`. */
static unsigned bits_within(size_t count, unsigned most) {
    unsigned bits = 0;
    while (bits < most && count >> (bits + 1) > 0) {
        bits++;
    }
    return bits;
}

gpu_grid gpu_pass_lines(gpu_call *call, const gpu_lines *lines) {
    const gpu_limits *limits = &call->builder->device->limits;
    size_t count = lines->outer * lines->inner;
    gpu_define(call, "TEAMS", !limits->is_cpu);
    text_add(&call->definitions, "%s", gpu_source_segmented_reduce);
    gpu_pass_input(call, "x", lines->view);
    gpu_pass_uint(call, "lines", (int64_t)count);
    gpu_pass_uint(call, "length", (int64_t)lines->length);
    gpu_pass_divisor(call, "inner", (int64_t)lines->inner);
    if (limits->is_cpu) {
        return gpu_line(call->builder, count);
    }
    unsigned group_bits = bits_within(limits->group_size, GROUP_BITS);
    unsigned abreast_bits = bits_within(lines->inner, group_bits < ABREAST_BITS ? group_bits : ABREAST_BITS);
    unsigned team_bits = bits_within(lines->length >> SHARE_BITS, group_bits - abreast_bits);
    gpu_pass_uint(call, "abreast_bits", abreast_bits);
    gpu_pass_uint(call, "team_bits", team_bits);
    return (gpu_grid){{divide_up(count, (size_t)1 << (group_bits - team_bits)), 1, 1}, (size_t)1 << group_bits, 1};
}

void gpu_pass_flat_epilogue(gpu_call *call, const miai_node *result, const int order[MIAI_MAX_RANK]) {
    gpu_pass_divisor(call, "columns", result->rank ? result->shape[order[result->rank - 1]] : 1);
    gpu_pass_epilogue(call, order);
}
