/* The pools. Maxima and means are separable, so a 3-D pool is two of miai's 2-D ones. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/window.h"

#include <math.h>

typedef struct pool {
    miai_op op;
    window w;
    bool ceil_mode;
    bool count_include_pad;
} pool;

static bool read_pool(onnx_call *call, miai_op op, pool *p) {
    *p = (pool){.op = op};
    if (!window_read(call, NULL, &p->w)) {
        return false;
    }
    /* ONNX Runtime refuses a MaxPool in which it would skip elements. */
    p->w.same = op == MIAI_OP_MAX_POOL ? SAME_AS_WRITTEN : SAME_FOR_POOL;
    /* ONNX's text ignores ceil_mode under VALID, but ONNX Runtime does not. SAME leaves nothing to round. */
    p->ceil_mode = onnx_flag(call, "ceil_mode", false) && p->w.padding < AUTO_PAD_SAME_UPPER;
    return true;
}

static bool need_floats(onnx_call *call) {
    if (!miai_dtype_is_float(call->inputs[0]->dtype)) {
        onnx_refuse(call, "type %s is not supported", miai_dtype_name(call->inputs[0]->dtype));
    }
    return !onnx_failed(call);
}

static const miai_node *pool_plane(graph *g, const pool *p, const miai_node *x, int height, int width) {
    plane sides = window_plane(&p->w, height, width);
    miai_attrs attrs = plane_attrs(&sides);
    attrs.ceil_mode = p->ceil_mode;
    attrs.count_include_pad = p->count_include_pad;
    return graph_add(g, p->op, &x, 1, &attrs);
}

static const miai_node *pool_volume(graph *g, const pool *p, const miai_node *x) {
    const miai_node *in[MIAI_MAX_RANK];
    const miai_node *out[MIAI_MAX_RANK];
    sizes_of(g, x, in);
    const miai_node *layers = reshape_to(g, widened(g, x), NODES(in[0], size_product(g, x, 1, 3), in[3], in[4]));
    layers = pool_plane(g, p, layers, 1, 2);
    sizes_of(g, layers, out);
    const miai_node *area = build_binary(g, MIAI_OP_MUL, out[2], out[3]);
    const miai_node *y = pool_plane(g, p, reshape_to(g, layers, NODES(in[0], in[1], in[2], area)), 0, -1);
    return as_type(g, reshape_to(g, y, NODES(shape_between(g, y, 0, 3), out[2], out[3])), x->dtype);
}

/* window_settle must have been called. */
static const miai_node *build_pool(graph *g, const pool *p, const miai_node *x) {
    if (!x) {
        return NULL;
    }
    if (p->w.sides == 1) {
        return remove_axis(g, pool_plane(g, p, insert_axes(g, x, 2, 1), -1, 0), 2);
    }
    return p->w.sides == 2 ? pool_plane(g, p, x, 0, 1) : pool_volume(g, p, x);
}

/* The flat index of each element of x, in row-major order or with the spatial axes in column-major order. */
static const miai_node *number_elements(graph *g, const miai_node *x, bool column_major) {
    int64_t order[MIAI_MAX_RANK];
    const miai_node *sizes[MIAI_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        order[axis] = column_major && axis >= 2 ? x->rank + 1 - axis : axis;
        sizes[axis] = size_of(g, x, (int)order[axis]);
    }
    const miai_node *numbers = reshape_to(g, count_up(g, size_product(g, x, 0, x->rank)), sizes, (size_t)x->rank);
    return build_transpose(g, numbers, (miai_ints){(size_t)x->rank, order});
}

/* The flat index in x of the first largest element of each window. `y` is the pool's result. */
static const miai_node *find_maxima(onnx_call *call, const window *w, const miai_node *x, const miai_node *y) {
    graph *g = call->g;
    const miai_node *nowhere = size_number(g, INT64_MAX);
    const miai_node *lowest = build_scalar(g, x->dtype, -INFINITY);
    const miai_node *places = number_elements(g, x, false);
    for (int side = w->sides - 1; side >= 0 && !onnx_failed(call); side--) {
        int axis = 2 + side;
        const miai_node *pads[2];
        window_pads(g, w, x, side, pads);
        pads[1] = build_with_scalar(g, MIAI_OP_ADD, pads[1], (double)w->strides[side] - 1); /* for ceil_mode */
        const miai_node *taps = window_taps(g, w, side, size_of(g, y, axis));
        const miai_node *values = build_gather(g, pad_axis(call, x, axis, pads[0], pads[1], lowest), taps, axis);
        places = build_gather(g, pad_axis(call, places, axis, pads[0], pads[1], nowhere), taps, axis);
        x = build_reduce(g, MIAI_OP_REDUCE_MAX, values, INTS(axis + 1), false);
        const miai_node *largest = build_binary(g, MIAI_OP_EQUAL, values, insert_axes(g, x, axis + 1, 1));
        places = build_where(g, build_binary(g, MIAI_OP_BITWISE_OR, largest, is_nan(g, values)), places, nowhere);
        places = build_reduce(g, MIAI_OP_REDUCE_MIN, places, INTS(axis + 1), false);
    }
    return places;
}

static void convert_max_pool(onnx_call *call) {
    graph *g = call->g;
    miai_dtype dtype = call->inputs[0]->dtype;
    bool short_integer = miai_dtype_is_integer(dtype) && miai_dtype_size(dtype) <= 2; /* which f32 holds exactly */
    bool column_major = onnx_flag(call, "storage_order", false);
    pool p;
    if (!read_pool(call, MIAI_OP_MAX_POOL, &p) || !(short_integer || need_floats(call))) {
        return;
    }
    window stated = p.w;
    const miai_node *x = as_type(g, call->inputs[0], short_integer ? MIAI_F32 : dtype);
    const miai_node *y = build_pool(g, &p, window_settle(call, &p.w, x, -INFINITY));
    call->outputs[0] = as_type(g, y, dtype);
    if (y && onnx_wants_output(call, 1)) {
        const miai_node *places = find_maxima(call, &stated, x, y);
        call->outputs[1] =
            column_major ? build_gather(g, build_reshape(g, number_elements(g, x, true), INTS(-1)), places, 0) : places;
    }
}

static void convert_average_pool(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    pool p;
    if (!read_pool(call, MIAI_OP_AVERAGE_POOL, &p) || !need_floats(call)) {
        return;
    }
    p.count_include_pad = onnx_flag(call, "count_include_pad", false);
    window stated = p.w;
    const miai_node *padded = window_settle(call, &p.w, x, 0);
    if (padded == x || p.count_include_pad) {
        call->outputs[0] = build_pool(g, &p, padded);
        return;
    }
    /* Zeros were added that must not count: divide by the share of each window that the input covers. */
    const miai_node *ones = expand_to(g, build_scalar(g, working_type(x->dtype), 1),
                                      NODES(build_ints(g, INTS(1, 1)), shape_between(g, x, 2, x->rank)));
    const miai_node *covered = build_pool(g, &p, window_settle(call, &stated, ones, 0));
    const miai_node *mean = build_pool(g, &p, widened(g, padded));
    call->outputs[0] = as_type(g, build_binary(g, MIAI_OP_DIV, mean, covered), x->dtype);
}

/* The sum of each window: the mean of one that counts every tap, times the taps. */
static const miai_node *sum_windows(graph *g, const pool *p, const miai_node *x) {
    pool whole = {MIAI_OP_AVERAGE_POOL, p->w, .count_include_pad = true};
    double taps = 1;
    for (int side = 0; side < p->w.sides; side++) {
        whole.w.after[side] += p->ceil_mode ? p->w.strides[side] - 1 : 0;
        taps *= (double)p->w.kernel[side];
    }
    const miai_node *means = build_pool(g, &whole, x);
    const miai_node *sized = p->ceil_mode ? build_pool(g, p, x) : NULL; /* only its shape is used */
    for (int axis = 2; sized && axis < sized->rank; axis++) {
        means = slice_between(g, means, axis, size_number(g, 0), size_of(g, sized, axis));
    }
    return build_with_scalar(g, MIAI_OP_MUL, means, taps);
}

static const miai_node *reduce_space(onnx_call *call, miai_op op, const miai_node *x) {
    static const int64_t axes[] = {2, 3, 4, 5, 6, 7};
    if (!x || x->rank < 2) {
        return onnx_refuse(call, "the input has no channel axis");
    }
    return x->rank == 2 ? x : build_reduce(call->g, op, x, (miai_ints){(size_t)x->rank - 2, axes}, true);
}

static void convert_global_pool(onnx_call *call) {
    call->outputs[0] = reduce_space(call, (miai_op)call->variant, call->inputs[0]);
}

enum {
    LP_WINDOWS,
    LP_GLOBAL
};

static void convert_lp_pool(onnx_call *call) {
    graph *g = call->g;
    double power = call->opset < 2 ? onnx_real(call, "p", 2) : (double)onnx_int(call, "p", 2);
    pool p;
    if (!(power >= 1)) {
        onnx_refuse(call, "p must be at least 1");
    }
    if (!need_floats(call) || (call->variant == LP_WINDOWS && !read_pool(call, MIAI_OP_AVERAGE_POOL, &p))) {
        return;
    }
    const miai_node *x = build_unary(g, MIAI_OP_ABS, widened(g, call->inputs[0]));
    x = power == 2 ? build_binary(g, MIAI_OP_MUL, x, x) : build_with_scalar(g, MIAI_OP_POW, x, power);
    x = call->variant == LP_WINDOWS ? sum_windows(g, &p, window_settle(call, &p.w, x, 0))
                                    : reduce_space(call, MIAI_OP_REDUCE_SUM, x);
    x = power == 2 ? build_unary(g, MIAI_OP_SQRT, x) : build_with_scalar(g, MIAI_OP_POW, x, 1 / power);
    call->outputs[0] = as_type(g, x, call->inputs[0]->dtype);
}

const onnx_op onnx_pool_ops[] = {
    {"AveragePool", 1, 1, 1, convert_average_pool, 0, false},
    {"GlobalAveragePool", 1, 1, 1, convert_global_pool, MIAI_OP_REDUCE_MEAN, false},
    {"GlobalLpPool", 1, 1, 1, convert_lp_pool, LP_GLOBAL, false},
    {"GlobalMaxPool", 1, 1, 1, convert_global_pool, MIAI_OP_REDUCE_MAX, false},
    {"LpPool", 1, 1, 1, convert_lp_pool, LP_WINDOWS, false},
    {"MaxPool", 1, 1, 1, convert_max_pool, 0, false},
    {0},
};
