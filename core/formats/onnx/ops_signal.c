/* Fourier transforms, and the windows and filters that go with them. */
#include "core/formats/onnx/axes.h"
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/places.h"

#define FULL_TURN 6.283185307179586

static const miai_node *positive_integer(onnx_call *call, const miai_node *x, const char *message) {
    const miai_node *value = single_integer(call->g, x);
    onnx_require(call, build_with_scalar(call->g, MIAI_OP_GREATER, value, 0), message);
    return build_with_scalar(call->g, MIAI_OP_MAX, value, 1);
}

/* Cuts an axis of x to `length`, or fills it up with zeros. */
static const miai_node *with_length(onnx_call *call, const miai_node *x, int axis, const miai_node *length) {
    graph *g = call->g;
    const miai_node *more = minus(g, length, size_of(g, x, axis));
    return more ? pad_axis(call, x, axis, size_number(g, 0), more, scalar_like(g, x, 0)) : NULL;
}

static const miai_node *spectrum_of(graph *g, const miai_node *x, bool onesided) {
    return graph_add(g, MIAI_OP_DFT, &x, 1, &(miai_attrs){.onesided = onesided});
}

/* ---- DFT. These functions take the signal on the last axis but one. ---- */

/* A real signal is left as it is. */
static const miai_node *conjugated(graph *g, const miai_node *x) {
    const miai_node *parts = x ? size_of(g, x, x->rank - 1) : NULL;
    const miai_node *signs = slice_between(g, build_ints(g, INTS(1, -1)), 0, size_number(g, 0), parts);
    return x ? times(g, x, as_type(g, signs, x->dtype)) : NULL;
}

static const miai_node *inverse_of(graph *g, const miai_node *x, const miai_node *length) {
    const miai_node *y = conjugated(g, spectrum_of(g, conjugated(g, x), false));
    return y ? over(g, y, as_type(g, length, y->dtype)) : NULL;
}

/* The bins that a one-sided spectrum leaves out mirror the inner ones, and so only double those in the real part. */
static const miai_node *real_inverse_of(onnx_call *call, const miai_node *x, const miai_node *length) {
    graph *g = call->g;
    int axis = x->rank - 2;
    const miai_node *bins = build_with_scalar(g, MIAI_OP_ADD, build_with_scalar(g, MIAI_OP_DIV, length, 2), 1);
    const miai_node *twice = scaled_by(g, along_axis(g, count_up(g, bins), 0, 2), 2);
    const miai_node *is_inner =
        both(g, build_with_scalar(g, MIAI_OP_GREATER, twice, 0), build_binary(g, MIAI_OP_LESS, twice, length));
    const miai_node *weights = build_with_scalar(g, MIAI_OP_ADD, as_type(g, is_inner, x->dtype), 1);
    x = with_length(call, times(g, with_length(call, x, axis, bins), weights), axis, length);
    return build_slice(g, inverse_of(g, x, length), -1, 0, 1, 1);
}

typedef struct dft_form {
    bool inverse;
    bool onesided;
    const miai_node *length; /* NULL keeps the signal's */
} dft_form;

static dft_form read_dft_form(onnx_call *call, const miai_node *size) {
    graph *g = call->g;
    dft_form form = {onnx_flag(call, "inverse", false), onnx_flag(call, "onesided", false), NULL};
    if (onnx_input(call, 1)) {
        form.length = positive_integer(call, call->inputs[1], "dft_length must be positive");
    } else if (form.inverse && form.onesided) {
        form.length = positive_integer(call, scaled_by(g, build_with_scalar(g, MIAI_OP_SUB, size, 1), 2),
                                       "a one-sided spectrum needs two bins, or a dft_length");
    }
    return form;
}

static const miai_node *transform(onnx_call *call, const miai_node *x, const dft_form *form) {
    graph *g = call->g;
    if (!x) {
        return NULL;
    }
    if (form->inverse && form->onesided) {
        return real_inverse_of(call, x, form->length);
    }
    int axis = x->rank - 2;
    const miai_node *length = form->length ? form->length : size_of(g, x, axis);
    x = form->length ? with_length(call, x, axis, length) : x;
    return form->inverse ? inverse_of(g, x, length) : spectrum_of(g, x, form->onesided);
}

static const miai_node *transform_along(onnx_call *call, const miai_node *x, int axis, const dft_form *form) {
    int64_t order[MIAI_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    order[axis] = x->rank - 2;
    order[x->rank - 2] = axis;
    miai_ints swap = {(size_t)x->rank, order};
    return build_transpose(call->g, transform(call, build_transpose(call->g, x, swap), form), swap);
}

/* An axis that only a plan knows chooses among the transforms along all axes. */
static const miai_node *transform_along_any(onnx_call *call, const miai_node *x, const miai_node *axis) {
    graph *g = call->g;
    const miai_node *from_end = build_with_scalar(g, MIAI_OP_ADD, axis, x->rank);
    axis = build_where(g, build_with_scalar(g, MIAI_OP_LESS, axis, 0), from_end, axis);
    require_up_to(call, axis, size_number(g, x->rank - 2), "the axis is out of range, or is the last");
    dft_form form = read_dft_form(call, build_gather(g, shape_of(g, x), axis, 0));
    const miai_node *y = transform_along(call, x, x->rank - 2, &form);
    for (int other = 0; other < x->rank - 2; other++) {
        const miai_node *is_chosen = build_with_scalar(g, MIAI_OP_EQUAL, axis, other);
        y = graph_add(g, MIAI_OP_IF, NODES(is_chosen, transform_along(call, x, other, &form), y), NULL);
    }
    return y;
}

static void convert_dft(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *given = onnx_input(call, 2) ? single_integer(g, call->inputs[2]) : NULL;
    int64_t axis = call->opset < 20 ? onnx_int(call, "axis", 1) : -2;
    if (x->rank < 2 || !miai_dtype_is_float(x->dtype)) {
        onnx_refuse(call, "the input must be floats, with a last axis for the real and imaginary parts");
    } else if (given && !size_is_fixed(given, &axis)) {
        call->outputs[0] = transform_along_any(call, x, given);
    } else if (onnx_axis(call, axis, x->rank) == x->rank - 1) {
        onnx_refuse(call, "the last axis holds the real and imaginary parts, and cannot be transformed");
    } else {
        dft_form form = read_dft_form(call, size_of(g, x, onnx_axis(call, axis, x->rank)));
        call->outputs[0] = transform_along(call, x, onnx_axis(call, axis, x->rank), &form);
    }
}

/* ---- STFT ---- */

/* Gives [batch, frames, length, parts]. A frame is gathered as whole hops, so that the indices stay few. */
static const miai_node *frames_of(onnx_call *call, const miai_node *x, const miai_node *hop, const miai_node *length) {
    graph *g = call->g;
    const miai_node *batch = size_of(g, x, 0);
    const miai_node *samples = size_of(g, x, 1);
    const miai_node *parts = size_of(g, x, 2);
    const miai_node *one = size_number(g, 1);
    onnx_require(call, build_binary(g, MIAI_OP_LESS_OR_EQUAL, length, samples), "the signal is shorter than a frame");
    const miai_node *spare = build_with_scalar(g, MIAI_OP_MAX, minus(g, samples, length), 0);
    const miai_node *frames = plus(g, over(g, spare, hop), one);
    int64_t fixed_hop = 0;
    int64_t fixed_length = 0;
    if (!size_is_fixed(hop, &fixed_hop) || !size_is_fixed(length, &fixed_length) || fixed_hop > fixed_length) {
        hop = build_binary(g, MIAI_OP_MIN, hop, build_binary(g, MIAI_OP_MAX, samples, length)); /* bounds the padding */
    }
    const miai_node *hops = plus(g, over(g, minus(g, length, one), hop), one);
    const miai_node *blocks = minus(g, plus(g, frames, hops), one);
    x = reshape_to(g, with_length(call, x, 1, times(g, blocks, hop)), NODES(batch, blocks, times(g, hop, parts)));
    x = build_gather(g, x, plus(g, along_axis(g, count_up(g, frames), 0, 2), count_up(g, hops)), 1);
    x = reshape_to(g, x, NODES(batch, frames, times(g, hops, hop), parts));
    return slice_between(g, x, 2, size_number(g, 0), length);
}

static void convert_stft(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *window = onnx_input(call, 2);
    bool onesided = onnx_flag(call, "onesided", true);
    x = x->rank == 2 ? insert_axes(g, x, 2, 1) : x; /* ONNX Runtime reads a matrix as real signals */
    if (!x || x->rank != 3 || (window && window->rank != 1)) {
        onnx_refuse(call, "the signal must be [batch, length, 1 or 2], and the window a vector");
        return;
    }
    const miai_node *length = window ? size_of(g, window, 0) : size_of(g, x, 1);
    if (window && onnx_input(call, 3)) {
        require_equal(call, length, single_integer(g, call->inputs[3]),
                      "frame_length differs from the window's length");
    }
    length = !window && onnx_input(call, 3) ? call->inputs[3] : length;
    length = positive_integer(call, length, "a frame must not be empty");
    x = frames_of(call, x, positive_integer(call, call->inputs[1], "frame_step must be positive"), length);
    call->outputs[0] = graph_add(g, MIAI_OP_DFT, (const miai_node *[]){x, window}, window ? 2 : 1,
                                 &(miai_attrs){.onesided = onesided});
}

/* ---- Windows and filters ---- */

enum {
    HANN,
    HAMMING,
    BLACKMAN
};

/* A window is terms[0] - terms[1] * cos(angle) + terms[2] * cos(2 * angle). */
static void convert_window(onnx_call *call) {
    graph *g = call->g;
    static const double all_terms[][3] = {{0.5, 0.5, 0}, {25.0 / 46, 21.0 / 46, 0}, {0.42, 0.5, 0.08}};
    const double *terms = all_terms[call->variant];
    double adjustable[3] = {0};
    if (call->variant == HAMMING && call->opset >= 29) {
        adjustable[0] = onnx_real(call, "alpha", 0.54);
        adjustable[1] = onnx_real(call, "beta", 0.46);
        terms = adjustable;
    }
    miai_dtype dtype = onnx_dtype_attr(call, "output_datatype", MIAI_F32);
    const miai_node *size = single_integer(g, call->inputs[0]);
    onnx_require(call, build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, size, 0), "the size is negative");
    const miai_node *period = build_with_scalar(g, MIAI_OP_SUB, size, !onnx_flag(call, "periodic", true));
    const miai_node *turns =
        over(g, as_type(g, count_up(g, size), working_type(dtype)), as_type(g, period, working_type(dtype)));
    const miai_node *y = scaled_by(g, build_unary(g, MIAI_OP_COS, scaled_by(g, turns, FULL_TURN)), -terms[1]);
    if (terms[2] != 0) {
        y = plus(g, y, scaled_by(g, build_unary(g, MIAI_OP_COS, scaled_by(g, turns, 2 * FULL_TURN)), terms[2]));
    }
    call->outputs[0] = rounded_to(g, build_with_scalar(g, MIAI_OP_ADD, y, terms[0]), dtype);
}

/* Corners are rounded down to bins, so in f32 some would land in the wrong one. */
static const miai_node *as_double(graph *g, const miai_node *x) {
    return as_type(g, x, MIAI_F64);
}

/* The bins of the triangles' corners. ONNX spaces them on the mel scale as if there were one more, at the upper edge.
 */
static const miai_node *mel_corners(graph *g, const miai_node *count, const miai_node *const edges[2],
                                    const miai_node *length, const miai_node *rate) {
    const miai_node *low = build_with_scalar(g, MIAI_OP_ADD, edges[0], 700);
    const miai_node *span = log_one_plus(g, over(g, minus(g, edges[1], edges[0]), low));
    const miai_node *shares = over(g, as_double(g, count_up(g, count)), as_double(g, count));
    const miai_node *hertz = plus(g, edges[0], times(g, low, exp_minus_one(g, times(g, shares, span))));
    const miai_node *scaled = times(g, hertz, as_double(g, build_with_scalar(g, MIAI_OP_ADD, length, 1)));
    return build_unary(g, MIAI_OP_FLOOR, over(g, scaled, as_double(g, rate)));
}

static void convert_mel_weight_matrix(onnx_call *call) {
    graph *g = call->g;
    const miai_node *bands = positive_integer(call, call->inputs[0], "num_mel_bins must be positive");
    const miai_node *length = positive_integer(call, call->inputs[1], "dft_length must be positive");
    const miai_node *rate = positive_integer(call, call->inputs[2], "sample_rate must be positive");
    const miai_node *edges[] = {as_double(g, as_scalar(g, call->inputs[3])),
                                as_double(g, as_scalar(g, call->inputs[4]))};
    const miai_node *corners = mel_corners(g, build_with_scalar(g, MIAI_OP_ADD, bands, 2), edges, length, rate);
    const miai_node *last = build_with_scalar(g, MIAI_OP_DIV, length, 2);
    require_up_to(call, corners, as_double(g, last), "the edges must lie from 0 to half of sample_rate");
    const miai_node *left = build_slice(g, corners, 0, 0, -2, 1);
    const miai_node *peak = build_slice(g, corners, 0, 1, -1, 1);
    const miai_node *right = build_slice(g, corners, 0, 2, INT64_MAX, 1);
    const miai_node *bins = count_up(g, build_with_scalar(g, MIAI_OP_ADD, last, 1));
    const miai_node *offsets = minus(g, along_axis(g, as_double(g, bins), 0, 2), peak);
    const miai_node *is_rising = build_with_scalar(g, MIAI_OP_LESS, offsets, 0);
    const miai_node *widths = build_where(g, is_rising, minus(g, peak, left), minus(g, right, peak));
    widths = build_with_scalar(g, MIAI_OP_MAX, widths, 1);
    const miai_node *heights = build_unary(g, MIAI_OP_RELU, minus(g, widths, build_unary(g, MIAI_OP_ABS, offsets)));
    miai_dtype dtype = onnx_dtype_attr(call, "output_datatype", MIAI_F32);
    heights = over(g, heights, widths);
    call->outputs[0] = rounded_to(g, reshape_to(g, heights, NODES(size_of(g, bins, 0), bands)), dtype);
}

const onnx_op onnx_signal_ops[] = {
    {"DFT", 17, 1, 2, convert_dft, 0, false},
    {"DFT", 20, 1, 3, convert_dft, 0, false},
    {"STFT", 17, 2, 4, convert_stft, 0, false},
    {"HannWindow", 17, 1, 1, convert_window, HANN, false},
    {"HammingWindow", 17, 1, 1, convert_window, HAMMING, false},
    {"BlackmanWindow", 17, 1, 1, convert_window, BLACKMAN, false},
    {"MelWeightMatrix", 17, 5, 5, convert_mel_weight_matrix, 0, false},
    {0},
};
