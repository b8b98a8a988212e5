#include "core/formats/onnx/window.h"

/* As in miai's ops: small enough that no sum or product of window parameters overflows. */
#define LARGEST_VALUE 65536

bool window_list(onnx_call *call, const char *name, int count, int64_t least, int64_t *values) {
    miai_ints list = onnx_ints(call, name);
    bool valid = list.count == 0 || list.count == (size_t)count;
    for (int i = 0; valid && i < count; i++) {
        values[i] = list.count ? list.items[i] : least;
        valid = values[i] >= least && values[i] <= LARGEST_VALUE;
    }
    if (!valid) {
        onnx_refuse(call, "%s must be %d numbers from %lld to %d", name, count, (long long)least, LARGEST_VALUE);
    }
    return !onnx_failed(call);
}

bool window_read_steps(onnx_call *call, int sides, window *w) {
    *w = (window){.sides = sides};
    if (sides < 1 || sides > MAX_SIDES) {
        onnx_refuse(call, "only 1 to %d spatial axes are supported", MAX_SIDES);
        return false;
    }
    int64_t pads[2 * MAX_SIDES] = {0};
    bool valid = window_list(call, "strides", sides, 1, w->strides) &&
                 window_list(call, "dilations", sides, 1, w->dilations) &&
                 window_list(call, "pads", 2 * sides, 0, pads);
    for (int side = 0; side < sides; side++) {
        w->before[side] = pads[side];
        w->after[side] = pads[sides + side];
    }
    return valid;
}

static void read_kernel(onnx_call *call, const miai_node *weights, window *w) {
    bool stated = onnx_ints(call, "kernel_shape").count > 0;
    if (stated) {
        window_list(call, "kernel_shape", w->sides, 1, w->kernel);
    } else if (!weights) {
        onnx_refuse(call, "kernel_shape is required");
    }
    if (weights && weights->rank != w->sides + 2) {
        onnx_refuse(call, "the weights must have the rank of the input, %d", w->sides + 2);
    }
    for (int side = 0; weights && side < w->sides && !onnx_failed(call); side++) {
        int64_t size = weights->shape[2 + side];
        if (stated) {
            const miai_node *actual = size_of(call->g, weights, 2 + side);
            onnx_require(call, build_with_scalar(call->g, MIAI_OP_EQUAL, actual, (double)w->kernel[side]),
                         "kernel_shape differs from the shape of the weights");
        } else if (dim_is_number(size) && (size < 1 || size > LARGEST_VALUE)) {
            onnx_refuse(call, "the kernel's sizes must be from 1 to %d", LARGEST_VALUE);
        } else if (dim_is_number(size)) {
            w->kernel[side] = size;
        }
    }
}

bool window_read(onnx_call *call, const miai_node *weights, window *w) {
    static const char *const paddings[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
    if (!window_read_steps(call, call->inputs[0]->rank - 2, w)) {
        return false;
    }
    w->padding = (auto_pad)onnx_choice(call, "auto_pad", paddings, AUTO_PAD_NOTSET);
    for (int side = 0; side < w->sides; side++) {
        if (w->padding != AUTO_PAD_NOTSET && (w->before[side] || w->after[side])) {
            onnx_refuse(call, "pads cannot be given together with auto_pad");
        }
    }
    read_kernel(call, weights, w);
    return !onnx_failed(call);
}

bool window_need_kernel(onnx_call *call, const window *w) {
    for (int side = 0; side < w->sides; side++) {
        if (w->kernel[side] == 0) {
            onnx_refuse(call, "the kernel's sizes must be fixed, or be given by kernel_shape");
        }
    }
    return !onnx_failed(call);
}

int64_t window_extent(const window *w, int side) {
    return (w->kernel[side] - 1) * w->dilations[side] + 1;
}

const miai_node *window_share_before(graph *g, const window *w, const miai_node *total) {
    total = build_with_scalar(g, MIAI_OP_MAX, total, 0);
    const miai_node *half = build_with_scalar(g, MIAI_OP_DIV, total, 2);
    return w->padding == AUTO_PAD_SAME_UPPER ? half : build_binary(g, MIAI_OP_SUB, total, half);
}

/* ONNX Runtime refuses a dilated Conv with SAME, and gives a dilated pool another size than it infers itself. */
static bool is_dilated(const window *w) {
    bool dilated = false;
    for (int side = 0; side < w->sides; side++) {
        dilated = dilated || w->dilations[side] > 1;
    }
    return dilated;
}

/* How many elements come before the first window. `total` is negative by as many as SAME leaves over. */
static const miai_node *skipped_elements(graph *g, const window *w, int side, const miai_node *total) {
    int64_t slack = (w->padding == AUTO_PAD_SAME_LOWER) + (w->same == SAME_FOR_CONV);
    if (w->same == SAME_AS_WRITTEN || is_dilated(w) || w->strides[side] - w->kernel[side] - slack < 2) {
        return size_number(g, 0);
    }
    const miai_node *spare = build_binary(g, MIAI_OP_SUB, size_number(g, -slack), total);
    return build_with_scalar(g, MIAI_OP_DIV, build_with_scalar(g, MIAI_OP_MAX, spare, 0), 2);
}

void window_pads(graph *g, const window *w, const miai_node *x, int side, const miai_node *pads[2]) {
    if (w->padding < AUTO_PAD_SAME_UPPER) {
        pads[0] = size_number(g, w->before[side]);
        pads[1] = size_number(g, w->after[side]);
        return;
    }
    /* The last window starts this far before the last element. */
    const miai_node *last = build_with_scalar(g, MIAI_OP_SUB, size_of(g, x, 2 + side), 1);
    const miai_node *inside =
        w->strides[side] == 1 ? size_number(g, 0) : build_with_scalar(g, MIAI_OP_MOD, last, (double)w->strides[side]);
    int64_t span = window_extent(w, side);
    const miai_node *total = build_binary(g, MIAI_OP_SUB, size_number(g, span - 1), inside);
    const miai_node *added = span == 1 ? size_number(g, 0) : build_with_scalar(g, MIAI_OP_MAX, total, 0);
    const miai_node *before = window_share_before(g, w, added);
    pads[0] = build_binary(g, MIAI_OP_SUB, before, skipped_elements(g, w, side, total));
    pads[1] = build_binary(g, MIAI_OP_SUB, added, before);
}

const miai_node *window_settle_with(onnx_call *call, window *w, const miai_node *x, const miai_node *fill) {
    if (w->padding < AUTO_PAD_SAME_UPPER || !window_need_kernel(call, w)) {
        return x;
    }
    for (int side = 0; x && side < w->sides; side++) {
        const miai_node *pads[2];
        window_pads(call->g, w, x, side, pads);
        if (!size_is_fixed(pads[1], &w->after[side]) || !size_is_fixed(pads[0], &w->before[side]) ||
            w->before[side] < 0) {
            w->before[side] = w->after[side] = 0;
            x = pad_axis(call, x, 2 + side, pads[0], pads[1], fill);
        }
    }
    w->padding = AUTO_PAD_NOTSET;
    return x;
}

const miai_node *window_settle(onnx_call *call, window *w, const miai_node *x, double fill) {
    return x ? window_settle_with(call, w, x, build_scalar(call->g, x->dtype, fill)) : NULL;
}

const miai_node *window_taps(graph *g, const window *w, int side, const miai_node *places) {
    const miai_node *starts = build_with_scalar(g, MIAI_OP_MUL, count_up(g, places), (double)w->strides[side]);
    const miai_node *taps = count_up(g, size_number(g, w->kernel[side]));
    return build_binary(g, MIAI_OP_ADD, insert_axes(g, starts, 1, 1),
                        build_with_scalar(g, MIAI_OP_MUL, taps, (double)w->dilations[side]));
}

plane window_plane(const window *w, int height, int width) {
    plane p = {{1, 1}, {1, 1}, {1, 1}, {0}};
    const int sides[] = {height, width};
    for (int i = 0; i < 2; i++) {
        if (sides[i] >= 0) {
            p.kernel[i] = w->kernel[sides[i]];
            p.strides[i] = w->strides[sides[i]];
            p.dilations[i] = w->dilations[sides[i]];
            p.pads[i] = w->before[sides[i]];
            p.pads[2 + i] = w->after[sides[i]];
        }
    }
    return p;
}

miai_attrs plane_attrs(const plane *p) {
    return (miai_attrs){.kernel_shape = {p->kernel[0] && p->kernel[1] ? 2 : 0, p->kernel},
                        .strides = {2, p->strides},
                        .dilations = {2, p->dilations},
                        .pads = {4, p->pads}};
}
