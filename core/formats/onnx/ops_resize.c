/*
 * Resize and Upsample. Interpolation is separable, so each axis in turn is a Gather, and a weighted sum if it has more
 * than one tap. Indices and weights depend on sizes alone, and fold when a plan is made.
 */
#include "core/formats/onnx/axes.h"
#include "core/formats/onnx/formula.h"

#include "core/base/limit.h"

#include <math.h>

#define TIE_MARGIN 1e-6 /* a position this near to a half counts as one, as in ONNX Runtime */

typedef enum filter {
    FILTER_NEAREST,
    FILTER_LINEAR,
    FILTER_CUBIC
} filter;
typedef enum aspect {
    ASPECT_STRETCH,
    ASPECT_NOT_LARGER,
    ASPECT_NOT_SMALLER
} aspect;

/* The last is that of Upsample and of opset 10: up if the axis shrinks, else down. */
typedef enum rounding {
    ROUND_HALF_DOWN,
    ROUND_HALF_UP,
    ROUND_DOWN,
    ROUND_UP,
    ROUND_BY_SCALE
} rounding;

typedef enum mapping {
    MAP_HALF_PIXEL,
    MAP_PYTORCH_HALF_PIXEL,
    MAP_ALIGN_CORNERS,
    MAP_ASYMMETRIC,
    MAP_CROP,
    MAP_HALF_PIXEL_FOR_NN,
    MAP_HALF_PIXEL_SYMMETRIC,
} mapping;

typedef struct resized_axis {
    int axis;
    const miai_node *in;
    const miai_node *out;
    miai_dtype real; /* the float type of positions and weights */
    const miai_node *scale;
    const miai_node *ratio[2];  /* the scale exactly, as numerator and denominator, if it comes from sizes */
    const miai_node *roi[2];    /* the start and end of the region of interest, for MAP_CROP */
    const miai_node *unchanged; /* bool */
} resized_axis;

typedef struct resize {
    onnx_call *call;
    filter filter;
    rounding rounding;
    mapping mapping;
    bool antialias;
    bool exclude_outside;
    double cubic_a;
    double extrapolation;
    int count;
    resized_axis axes[MIAI_MAX_RANK];
} resize;

/* Where each element of the result lies in the input. */
typedef struct positions {
    const miai_node *whole; /* i64, rounded down */
    const miai_node *fraction;
} positions;

static const miai_node *as_real(graph *g, const resized_axis *a, const miai_node *x) {
    return as_type(g, x, a->real);
}

static const miai_node *real_at(graph *g, const miai_node *list, int index) {
    return build_gather(g, list, size_number(g, index), 0);
}

/* ---- Positions ---- */

/* Computes in integers, so that a whole or half-way position is exact. */
static positions exact_positions(graph *g, mapping mode, const resized_axis *a) {
    const miai_node *doubled = build_with_scalar(g, MIAI_OP_MUL, count_up(g, a->out), 2);
    const miai_node *centres = build_with_scalar(g, MIAI_OP_ADD, doubled, 1);
    const miai_node *divisor = a->ratio[0];
    const miai_node *dividend = NULL; /* over twice the divisor */
    if (mode == MAP_ALIGN_CORNERS) {
        dividend = build_binary(g, MIAI_OP_MUL, doubled, build_with_scalar(g, MIAI_OP_SUB, a->in, 1));
        divisor = build_with_scalar(g, MIAI_OP_SUB, a->out, 1);
    } else if (mode == MAP_HALF_PIXEL_SYMMETRIC) {
        dividend = build_binary(
            g, MIAI_OP_ADD, build_binary(g, MIAI_OP_MUL, build_binary(g, MIAI_OP_SUB, centres, a->out), a->ratio[1]),
            build_binary(g, MIAI_OP_MUL, build_with_scalar(g, MIAI_OP_SUB, a->in, 1), divisor));
    } else {
        dividend = build_binary(g, MIAI_OP_MUL, mode == MAP_ASYMMETRIC ? doubled : centres, a->ratio[1]);
        dividend = mode <= MAP_PYTORCH_HALF_PIXEL ? build_binary(g, MIAI_OP_SUB, dividend, divisor) : dividend;
    }
    divisor = build_with_scalar(g, MIAI_OP_MUL, build_with_scalar(g, MIAI_OP_MAX, divisor, 1), 2);
    const miai_node *rest = build_binary(g, MIAI_OP_MOD, dividend, divisor);
    return (positions){build_binary(g, MIAI_OP_DIV, build_binary(g, MIAI_OP_SUB, dividend, rest), divisor),
                       build_binary(g, MIAI_OP_DIV, as_real(g, a, rest), as_real(g, a, divisor))};
}

static const miai_node *cropped_coordinates(graph *g, const resized_axis *a) {
    const miai_node *last = as_real(g, a, build_with_scalar(g, MIAI_OP_SUB, a->in, 1));
    const miai_node *steps = as_real(g, a, build_with_scalar(g, MIAI_OP_SUB, a->out, 1));
    const miai_node *travel = build_binary(g, MIAI_OP_MUL, as_real(g, a, count_up(g, a->out)),
                                           build_binary(g, MIAI_OP_SUB, a->roi[1], a->roi[0]));
    const miai_node *spread =
        build_binary(g, MIAI_OP_ADD, build_binary(g, MIAI_OP_MUL, a->roi[0], last),
                     build_binary(g, MIAI_OP_DIV, build_binary(g, MIAI_OP_MUL, travel, last), steps));
    const miai_node *middle =
        build_with_scalar(g, MIAI_OP_MUL, build_binary(g, MIAI_OP_ADD, a->roi[0], a->roi[1]), 0.5);
    return build_where(g, build_with_scalar(g, MIAI_OP_GREATER, a->out, 1), spread,
                       build_binary(g, MIAI_OP_MUL, middle, last));
}

/* A scale such as 0.6 is itself rounded to f32, and arithmetic in f32 mostly gives what its author meant. */
static const miai_node *scaled_coordinates(graph *g, mapping mode, const resized_axis *a) {
    const miai_node *x = as_real(g, a, count_up(g, a->out));
    x = build_binary(g, MIAI_OP_DIV, build_with_scalar(g, MIAI_OP_ADD, x, mode == MAP_ASYMMETRIC ? 0 : 0.5), a->scale);
    if (mode == MAP_HALF_PIXEL_SYMMETRIC) {
        const miai_node *uncovered = build_binary(g, MIAI_OP_SUB, as_real(g, a, a->in),
                                                  build_binary(g, MIAI_OP_DIV, as_real(g, a, a->out), a->scale));
        x = build_binary(g, MIAI_OP_ADD, x, build_with_scalar(g, MIAI_OP_MUL, uncovered, 0.5));
    }
    return mode == MAP_ASYMMETRIC || mode == MAP_HALF_PIXEL_FOR_NN ? x : build_with_scalar(g, MIAI_OP_SUB, x, 0.5);
}

/* Which element is nearest can depend on rounding, so that mode repeats the f32 arithmetic of ONNX Runtime. */
static positions find_positions(const resize *r, const resized_axis *a) {
    graph *g = r->call->g;
    mapping mode = r->mapping;
    bool rounds = r->filter == FILTER_NEAREST && mode != MAP_HALF_PIXEL_SYMMETRIC;
    positions p;
    if (mode == MAP_ALIGN_CORNERS || (a->ratio[0] && mode != MAP_CROP && !rounds)) {
        p = exact_positions(g, mode, a);
    } else {
        const miai_node *x = mode == MAP_CROP ? cropped_coordinates(g, a) : scaled_coordinates(g, mode, a);
        const miai_node *whole = build_unary(g, MIAI_OP_FLOOR, x);
        p = (positions){build_cast(g, whole, MIAI_I64), build_binary(g, MIAI_OP_SUB, x, whole)};
    }
    const miai_node *copies = a->unchanged;
    if (mode == MAP_PYTORCH_HALF_PIXEL) {
        copies = build_binary(g, MIAI_OP_BITWISE_OR, copies, build_with_scalar(g, MIAI_OP_EQUAL, a->out, 1));
    }
    return (positions){build_where(g, copies, count_up(g, a->out), p.whole),
                       build_where(g, copies, build_scalar(g, a->real, 0), p.fraction)};
}

/* ---- Filters ---- */

static const miai_node *clamp_to_axis(graph *g, const miai_node *places, const resized_axis *a) {
    return build_binary(g, MIAI_OP_MIN, build_with_scalar(g, MIAI_OP_MAX, places, 0),
                        build_with_scalar(g, MIAI_OP_SUB, a->in, 1));
}

static const miai_node *pick_nearest(const resize *r, const miai_node *x, const resized_axis *a, positions p) {
    graph *g = r->call->g;
    static const double thresholds[] = {0.5 + TIE_MARGIN, 0.5 - TIE_MARGIN, 1, 0, 0};
    const miai_node *up =
        build_with_scalar(g, r->rounding == ROUND_HALF_UP ? MIAI_OP_GREATER_OR_EQUAL : MIAI_OP_GREATER, p.fraction,
                          thresholds[r->rounding]);
    up = r->rounding == ROUND_BY_SCALE ? both(g, up, build_with_scalar(g, MIAI_OP_LESS, a->scale, 1)) : up;
    const miai_node *places = build_binary(g, MIAI_OP_ADD, p.whole, build_cast(g, up, MIAI_I64));
    return build_gather(g, x, clamp_to_axis(g, places, a), a->axis);
}

/* The cubic is factored, so that it is exactly 0 at distances of 1 and 2. */
static const miai_node *filter_weights(const resize *r, const miai_node *distance) {
    graph *g = r->call->g;
    const miai_node *past_one = build_with_scalar(g, MIAI_OP_SUB, distance, 1);
    if (r->filter == FILTER_LINEAR) {
        return build_with_scalar(g, MIAI_OP_MAX, build_unary(g, MIAI_OP_NEG, past_one), 0);
    }
    const miai_node *inner =
        build_with_scalar(g, MIAI_OP_SUB, build_with_scalar(g, MIAI_OP_MUL, distance, r->cubic_a + 2), 1);
    inner = build_with_scalar(g, MIAI_OP_SUB, build_binary(g, MIAI_OP_MUL, inner, distance), 1);
    const miai_node *past_two = build_with_scalar(g, MIAI_OP_MIN, build_with_scalar(g, MIAI_OP_SUB, distance, 2), 0);
    const miai_node *outer =
        build_with_scalar(g, MIAI_OP_MUL, build_binary(g, MIAI_OP_MUL, past_two, past_two), r->cubic_a);
    return build_binary(g, MIAI_OP_MUL, past_one,
                        build_where(g, build_with_scalar(g, MIAI_OP_LESS, distance, 1), inner, outer));
}

/* The i64 column of each tap's offset from the whole position. `narrowing` is the filter's scale. */
static const miai_node *tap_offsets(const resize *r, const resized_axis *a, const miai_node *narrowing) {
    graph *g = r->call->g;
    const miai_node *reach =
        build_binary(g, MIAI_OP_DIV, build_scalar(g, a->real, r->filter == FILTER_LINEAR ? -1 : -2), narrowing);
    reach = build_cast(g, build_unary(g, MIAI_OP_NEG, build_unary(g, MIAI_OP_FLOOR, reach)), MIAI_I64);
    const miai_node *one = size_number(g, 1);
    const miai_node *single =
        build_binary(g, MIAI_OP_BITWISE_OR, a->unchanged, build_with_scalar(g, MIAI_OP_EQUAL, a->out, 0));
    const miai_node *taps = count_up(g, build_where(g, single, one, build_with_scalar(g, MIAI_OP_MUL, reach, 2)));
    const miai_node *first = build_binary(g, MIAI_OP_SUB, one, build_where(g, single, one, reach));
    return insert_axes(g, build_binary(g, MIAI_OP_ADD, taps, first), 1, 1);
}

static const miai_node *interpolate(const resize *r, const miai_node *x, const resized_axis *a, positions p) {
    graph *g = r->call->g;
    const miai_node *narrowing =
        r->antialias ? build_with_scalar(g, MIAI_OP_MIN, a->scale, 1) : build_scalar(g, a->real, 1);
    const miai_node *offsets = tap_offsets(r, a, narrowing);
    const miai_node *distance =
        build_unary(g, MIAI_OP_ABS, build_binary(g, MIAI_OP_SUB, as_real(g, a, offsets), p.fraction));
    const miai_node *weights = filter_weights(r, build_binary(g, MIAI_OP_MUL, distance, narrowing));
    const miai_node *places = build_binary(g, MIAI_OP_ADD, offsets, p.whole);
    const miai_node *inside = clamp_to_axis(g, places, a);
    if (r->exclude_outside) {
        weights = build_where(g, build_binary(g, MIAI_OP_EQUAL, places, inside), weights, build_scalar(g, a->real, 0));
    }
    if (r->exclude_outside || r->antialias) {
        weights = build_binary(g, MIAI_OP_DIV, weights, build_reduce(g, MIAI_OP_REDUCE_SUM, weights, INTS(0), true));
    }
    /* A tap of weight 0 gets an index out of range, for which Gather gives 0. An infinity there would otherwise give
     * NaN. */
    inside = build_where(g, build_with_scalar(g, MIAI_OP_EQUAL, weights, 0), a->in, inside);
    weights = insert_axes(g, weights, 2, x->rank - 1 - a->axis);
    const miai_node *terms = build_binary(g, MIAI_OP_MUL, build_gather(g, x, inside, a->axis), weights);
    return build_reduce(g, MIAI_OP_REDUCE_SUM, terms, INTS(a->axis), false);
}

static const miai_node *extrapolate(const resize *r, const miai_node *y, const resized_axis *a) {
    graph *g = r->call->g;
    const miai_node *x = cropped_coordinates(g, a);
    const miai_node *last = as_real(g, a, build_with_scalar(g, MIAI_OP_SUB, a->in, 1));
    const miai_node *inside =
        both(g, build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, x, 0), build_binary(g, MIAI_OP_LESS_OR_EQUAL, x, last));
    inside = along_axis(g, build_binary(g, MIAI_OP_BITWISE_OR, inside, a->unchanged), a->axis, y->rank);
    return build_where(g, inside, y, build_cast(g, build_scalar(g, MIAI_F32, r->extrapolation), y->dtype));
}

static void build_resize(const resize *r) {
    onnx_call *call = r->call;
    graph *g = call->g;
    const miai_node *y = call->inputs[0];
    miai_dtype dtype = y->dtype;
    bool blends_bytes = r->filter == FILTER_LINEAR && !r->antialias && (dtype == MIAI_U8 || dtype == MIAI_I8);
    if (r->filter != FILTER_NEAREST && !miai_dtype_is_float(dtype) && !blends_bytes) {
        onnx_refuse(call, "integers need mode 'nearest', or 8 bits and mode 'linear' without antialias; the type is %s",
                    miai_dtype_name(dtype));
    }
    y = r->filter == FILTER_NEAREST ? y : as_type(g, y, dtype == MIAI_F64 ? MIAI_F64 : MIAI_F32);
    for (int i = r->count - 1; i >= 0 && !onnx_failed(call); i--) {
        const resized_axis *a = &r->axes[i];
        if (!size_is(a->unchanged, 1)) {
            onnx_require(call,
                         build_binary(g, MIAI_OP_LESS_OR_EQUAL, build_with_scalar(g, MIAI_OP_MIN, a->out, 1), a->in),
                         "an empty axis cannot grow");
            positions p = find_positions(r, a);
            y = r->filter == FILTER_NEAREST ? pick_nearest(r, y, a, p) : interpolate(r, y, a, p);
        }
    }
    for (int i = 0; r->mapping == MAP_CROP && i < r->count && !onnx_failed(call); i++) {
        y = size_is(r->axes[i].unchanged, 1) ? y : extrapolate(r, y, &r->axes[i]);
    }
    call->outputs[0] = as_type(g, y, dtype);
}

/* ---- Sizes and scales ---- */

static const miai_node *scaled_size(graph *g, const resized_axis *a) {
    double scale = a->scale && a->scale->data ? element_get(a->scale->data, a->real, 0) : 0;
    if (scale >= 1 && scale <= (double)LIMIT_DIMENSION && scale == floor(scale)) {
        return build_with_scalar(g, MIAI_OP_MUL, a->in, scale); /* which keeps a symbolic size named */
    }
    const miai_node *length =
        build_binary(g, MIAI_OP_MUL, build_cast(g, a->in, MIAI_F32), as_type(g, a->scale, MIAI_F32));
    return build_where(g, a->unchanged, a->in, build_cast(g, length, MIAI_I64));
}

/* ONNX Runtime copies its input if no size changes, even where a scale is a little above 1. */
static void copy_if_sizes_stay(resize *r) {
    graph *g = r->call->g;
    const miai_node *all_stay = NULL;
    for (int i = 0; i < r->count; i++) {
        const resized_axis *a = &r->axes[i];
        if (!size_is(a->unchanged, 1)) {
            const miai_node *stays = build_binary(g, MIAI_OP_EQUAL, a->in, a->out);
            all_stay = all_stay ? both(g, all_stay, stays) : stays;
        }
    }
    for (int i = 0; i < r->count; i++) {
        resized_axis *a = &r->axes[i];
        a->unchanged =
            size_is(a->unchanged, 1) ? a->unchanged : build_binary(g, MIAI_OP_BITWISE_OR, a->unchanged, all_stay);
    }
}

static void use_scales(resize *r, const miai_node *scales) {
    graph *g = r->call->g;
    scales = list_of_length(r->call, scales, MIAI_F32, r->count, "scales");
    onnx_require(r->call, build_with_scalar(g, MIAI_OP_GREATER, scales, 0), "scales must be above 0");
    for (int i = 0; i < r->count; i++) {
        resized_axis *a = &r->axes[i];
        a->scale = as_real(g, a, real_at(g, scales, i));
        a->unchanged = build_with_scalar(g, MIAI_OP_EQUAL, a->scale, 1);
        a->out = scaled_size(g, a);
    }
    copy_if_sizes_stay(r);
}

/* Gives every axis the smallest ratio, or the largest, and the size that follows from it. */
static void keep_aspect(resize *r, aspect policy) {
    graph *g = r->call->g;
    const miai_node *top = r->axes[0].out;
    const miai_node *bottom = r->axes[0].in;
    for (int i = 1; i < r->count; i++) {
        const resized_axis *a = &r->axes[i];
        const miai_node *better =
            build_binary(g, policy == ASPECT_NOT_LARGER ? MIAI_OP_LESS : MIAI_OP_GREATER,
                         build_binary(g, MIAI_OP_MUL, a->out, bottom), build_binary(g, MIAI_OP_MUL, top, a->in));
        top = build_where(g, better, a->out, top);
        bottom = build_where(g, better, a->in, bottom);
    }
    for (int i = 0; i < r->count; i++) {
        resized_axis *a = &r->axes[i];
        const miai_node *doubled = build_with_scalar(g, MIAI_OP_MUL, build_binary(g, MIAI_OP_MUL, a->in, top), 2);
        a->out = build_binary(g, MIAI_OP_DIV, build_binary(g, MIAI_OP_ADD, doubled, bottom),
                              build_with_scalar(g, MIAI_OP_MUL, bottom, 2));
        a->ratio[0] = top;
        a->ratio[1] = bottom;
    }
}

static void use_sizes(resize *r, const miai_node *sizes, aspect policy) {
    graph *g = r->call->g;
    sizes = list_of_length(r->call, sizes, MIAI_I64, r->count, "sizes");
    onnx_require(r->call, build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, sizes, 0), "sizes must not be negative");
    for (int i = 0; i < r->count; i++) {
        resized_axis *a = &r->axes[i];
        a->ratio[0] = a->out = size_at(g, sizes, i);
        a->ratio[1] = a->in;
    }
    if (policy != ASPECT_STRETCH) {
        keep_aspect(r, policy);
    }
    for (int i = 0; i < r->count; i++) {
        resized_axis *a = &r->axes[i];
        a->scale = build_binary(g, MIAI_OP_DIV, as_real(g, a, a->ratio[0]), as_real(g, a, a->ratio[1]));
        a->unchanged = build_binary(g, MIAI_OP_EQUAL, a->ratio[0], a->ratio[1]);
    }
}

/* As in ONNX Runtime, the region of interest does not apply to an axis whose scale is 1. */
static void use_roi(resize *r, const miai_node *roi) {
    graph *g = r->call->g;
    roi = list_of_length(r->call, roi, r->axes[0].real, 2 * (int64_t)r->count, "roi");
    for (int i = 0; i < r->count; i++) {
        resized_axis *a = &r->axes[i];
        for (int end = 0; end < 2; end++) {
            a->roi[end] = real_at(g, roi, end * r->count + i);
        }
    }
}

/* ---- Attributes ---- */

/* An empty list means every axis. */
static void list_axes(resize *r, miai_ints listed) {
    const miai_node *x = r->call->inputs[0];
    int axes[MIAI_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    if (distinct_axes(r->call, listed, x->rank, axes)) {
        r->count = listed.count ? (int)listed.count : x->rank;
    }
    miai_dtype real = r->filter != FILTER_NEAREST && x->dtype == MIAI_F64 ? MIAI_F64 : MIAI_F32;
    for (int i = 0; i < r->count; i++) {
        r->axes[i] = (resized_axis){.axis = axes[i], .real = real, .in = size_of(r->call->g, x, axes[i])};
    }
}

static const miai_node *upsample_scales(onnx_call *call) {
    if (call->opset >= 7) {
        return call->opset >= 9 ? call->inputs[1] : onnx_reals(call, "scales");
    }
    const float scales[] = {1, 1, (float)onnx_real(call, "height_scale", 0), (float)onnx_real(call, "width_scale", 0)};
    return graph_constant(call->g, MIAI_F32, 1, &(int64_t){4}, scales);
}

/* Upsample, and Resize in opset 10. */
static void convert_upsample(onnx_call *call) {
    resize r = {.call = call, .rounding = ROUND_BY_SCALE, .mapping = MAP_ASYMMETRIC};
    const char *filters[] = {"nearest", call->opset < 7 ? "bilinear" : "linear", NULL};
    r.filter = (filter)onnx_choice(call, "mode", filters, FILTER_NEAREST);
    list_axes(&r, (miai_ints){0});
    use_scales(&r, upsample_scales(call));
    build_resize(&r);
}

/* An empty list stands for one that is left out. */
static const miai_node *list_input(const onnx_call *call, size_t position) {
    const miai_node *list = onnx_input(call, position);
    return list && list->rank == 1 && list->shape[0] == 0 ? NULL : list;
}

static void convert_resize(onnx_call *call) {
    static const char *const filters[] = {"nearest", "linear", "cubic", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};
    static const char *const aspects[] = {"stretch", "not_larger", "not_smaller", NULL};
    static const char *const mappings[] = {
        "half_pixel",         "pytorch_half_pixel",   "align_corners",        "asymmetric",
        "tf_crop_and_resize", "tf_half_pixel_for_nn", "half_pixel_symmetric", NULL};
    resize r = {.call = call};
    r.filter = (filter)onnx_choice(call, "mode", filters, FILTER_NEAREST);
    r.rounding = (rounding)onnx_choice(call, "nearest_mode", roundings, ROUND_HALF_DOWN);
    r.mapping = (mapping)onnx_choice(call, "coordinate_transformation_mode", mappings, MAP_HALF_PIXEL);
    r.antialias = onnx_flag(call, "antialias", false);
    r.exclude_outside = onnx_flag(call, "exclude_outside", false);
    r.cubic_a = onnx_real(call, "cubic_coeff_a", -0.75);
    r.extrapolation = onnx_real(call, "extrapolation_value", 0);
    aspect policy = (aspect)onnx_choice(call, "keep_aspect_ratio_policy", aspects, ASPECT_STRETCH);
    list_axes(&r, onnx_ints(call, "axes"));
    const miai_node *scales = list_input(call, 2);
    const miai_node *sizes = list_input(call, 3);
    if (!scales == !sizes) {
        onnx_refuse(call, "it needs either scales or sizes, and not both");
    } else if (scales) {
        use_scales(&r, scales);
    } else {
        use_sizes(&r, sizes, policy);
    }
    if (r.mapping == MAP_CROP) {
        use_roi(&r, onnx_input(call, 1));
    }
    build_resize(&r);
}

const onnx_op onnx_resize_ops[] = {
    {"Resize", 10, 2, 2, convert_upsample, 0, false},
    {"Resize", 11, 1, 4, convert_resize, 0, false},
    {"Upsample", 1, 1, 1, convert_upsample, 0, false},
    {"Upsample", 9, 2, 2, convert_upsample, 0, false},
    {0},
};
