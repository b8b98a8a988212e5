/* Ops that read images at computed places. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/places.h"
#include "core/formats/onnx/sampling.h"
#include "core/formats/onnx/window.h"

static bool need_images(onnx_call *call, const miai_node *x) {
    if (x->rank < 3 || x->rank > 2 + MOST_SAMPLED_SIDES) {
        onnx_refuse(call, "the input must have 1 to %d spatial axes", MOST_SAMPLED_SIDES);
    }
    return !onnx_failed(call);
}

/* Element `index` of an axis, without that axis. */
static const miai_node *pick(graph *g, const miai_node *x, int axis, int index) {
    return remove_axis(g, build_slice(g, x, axis, index, index + 1, 1), axis);
}

/* ---- Grids, whose coordinates run from -1 to 1 and list the last side first ---- */

static const miai_node *in_pixels(graph *g, const miai_node *coordinate, const miai_node *size, bool align_corners) {
    const miai_node *shifted = build_with_scalar(g, MIAI_OP_ADD, coordinate, 1);
    const miai_node *span = shifted ? as_type(g, size, shifted->dtype) : NULL;
    if (align_corners) {
        return times(g, shifted, scaled_by(g, build_with_scalar(g, MIAI_OP_SUB, span, 1), 0.5));
    }
    return scaled_by(g, build_with_scalar(g, MIAI_OP_SUB, times(g, shifted, span), 1), 0.5);
}

static void convert_grid_sample(onnx_call *call) {
    static const char *const modes[] = {"linear", "nearest", "cubic", "bilinear", "nearest", "bicubic", NULL};
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *grid = as_single(g, call->inputs[1]);
    sample_mode mode = (sample_mode)(onnx_choice(call, "mode", modes, SAMPLE_LINEAR) % 3);
    sample_padding padding = (sample_padding)onnx_choice(call, "padding_mode", paddings, SAMPLE_ZEROS);
    bool align_corners = onnx_flag(call, "align_corners", false);
    if (!need_images(call, x) || grid->rank != x->rank) {
        onnx_refuse(call, "the grid must have the input's rank");
        return;
    }
    int sides = x->rank - 2;
    const miai_node *batch = size_of(g, x, 0);
    require_equal(call, size_of(g, grid, 0), batch, "the grid's batch size differs from the input's");
    require_equal(call, size_of(g, grid, sides + 1), size_number(g, sides),
                  "the grid must have one coordinate for each spatial axis");
    const miai_node *points =
        reshape_to(g, grid, NODES(batch, size_product(g, grid, 1, sides + 1), size_number(g, sides)));
    const miai_node *coordinates[MOST_SAMPLED_SIDES];
    for (int side = 0; side < sides; side++) {
        coordinates[side] = in_pixels(g, pick(g, points, 2, sides - 1 - side), size_of(g, x, 2 + side), align_corners);
    }
    padding = padding == SAMPLE_MIRROR_AT_EDGE && align_corners ? SAMPLE_MIRROR_AT_CENTRE : padding;
    const miai_node *y =
        sample_images(g, mode == SAMPLE_NEAREST ? x : as_type(g, x, grid->dtype), coordinates, mode, padding);
    y = reshape_to(g, y, NODES(shape_between(g, x, 0, 2), shape_between(g, grid, 1, sides + 1)));
    call->outputs[0] = as_type(g, y, x->dtype);
}

/* The coordinates of the pixels of one side. With aligned corners a single pixel is at 1, as in ONNX Runtime. */
static const miai_node *grid_line(graph *g, const miai_node *size, bool align_corners, miai_dtype dtype) {
    const miai_node *gaps = build_with_scalar(g, MIAI_OP_SUB, size, 1);
    const miai_node *span = build_with_scalar(g, MIAI_OP_MAX, align_corners ? gaps : size, 1);
    const miai_node *twice =
        minus(g, scaled_by(g, count_up(g, size), 2), align_corners ? minus(g, scaled_by(g, gaps, 2), span) : gaps);
    return over(g, as_type(g, twice, dtype), as_type(g, span, dtype));
}

static void convert_affine_grid(onnx_call *call) {
    graph *g = call->g;
    const miai_node *theta = as_single(g, call->inputs[0]);
    const miai_node *sizes = call->inputs[1];
    bool align_corners = onnx_flag(call, "align_corners", false);
    if (!theta || theta->rank != 3 || sizes->rank != 1) {
        onnx_refuse(call, "theta must be a batch of matrices, and the size a list");
        return;
    }
    int64_t sides = dim_is_number(sizes->shape[0]) ? sizes->shape[0] - 2 : theta->shape[1];
    if (sides != 2 && sides != 3) {
        onnx_refuse(call, "the size must be a list of 4 or 5 integers");
        return;
    }
    sizes = list_of_length(call, sizes, MIAI_I64, sides + 2, "the size");
    require_equal(call, shape_of(g, theta),
                  shape_join(g, NODES(size_at(g, sizes, 0), build_ints(g, INTS(sides, sides + 1)))),
                  "theta must be [N, 2, 3] or [N, 3, 4], to fit the size");
    const miai_node *y = insert_axes(g, pick(g, theta, 2, (int)sides), 1, (int)sides);
    for (int side = 0; side < sides; side++) {
        const miai_node *size = size_at(g, sizes, 2 + side);
        onnx_require(call, build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, size, 0), "a size is negative");
        const miai_node *line =
            along_axis(g, grid_line(g, size, align_corners, theta->dtype), 1 + side, (int)sides + 2);
        y = plus(g, y, times(g, insert_axes(g, pick(g, theta, 2, (int)sides - 1 - side), 1, (int)sides), line));
    }
    call->outputs[0] = as_type(g, y, call->inputs[0]->dtype);
}

/* ---- DeformConv ---- */

/* The size of the result on a side. */
static const miai_node *places_along(graph *g, const window *w, const miai_node *x, int side) {
    int64_t added = w->before[side] + w->after[side] - window_extent(w, side) + w->strides[side];
    return over(g, plus(g, size_of(g, x, 2 + side), size_number(g, added)), size_number(g, w->strides[side]));
}

/* Where each tap at each place reads on one side without an offset, as [taps..., places...] to broadcast. */
static const miai_node *regular_coordinates(graph *g, const window *w, int side, const miai_node *places) {
    const miai_node *read = build_transpose(g, window_taps(g, w, side, places), INTS(1, 0));
    read = insert_axes(g, insert_axes(g, read, 2, w->sides - 1 - side), 1, w->sides - 1);
    return minus(g, read, size_number(g, w->before[side]));
}

/* Gives [N * groups, C / groups, taps * places]. */
static const miai_node *deformed_columns(onnx_call *call, const window *w, const miai_node *groups,
                                         const miai_node *places) {
    graph *g = call->g;
    const miai_node *x = as_single(g, call->inputs[0]);
    const miai_node *weights = call->inputs[1];
    const miai_node *batch = times(g, size_of(g, x, 0), groups);
    const miai_node *kernel = shape_between(g, weights, 2, weights->rank);
    const miai_node *taps = size_product(g, weights, 2, weights->rank);
    const miai_node *points = times(g, taps, size_product(g, call->inputs[2], 2, weights->rank));
    const miai_node *offsets =
        reshape_to(g, as_single(g, call->inputs[2]), NODES(batch, kernel, size_number(g, w->sides), places));
    const miai_node *coordinates[MOST_SAMPLED_SIDES] = {0};
    for (int side = 0; offsets && side < w->sides; side++) {
        const miai_node *regular =
            as_type(g, regular_coordinates(g, w, side, size_at(g, places, side)), offsets->dtype);
        coordinates[side] = reshape_to(g, plus(g, pick(g, offsets, 1 + w->sides, side), regular), NODES(batch, points));
    }
    x = reshape_to(g, x, NODES(batch, over(g, size_of(g, x, 1), groups), shape_between(g, x, 2, weights->rank)));
    const miai_node *columns = sample_images(g, x, coordinates, SAMPLE_LINEAR, SAMPLE_ZEROS);
    const miai_node *mask = onnx_input(call, 4);
    return mask ? times(g, columns, reshape_to(g, as_single(g, mask), NODES(batch, size_number(g, 1), points)))
                : columns;
}

/* `depth` is the size of the operand's axis 1. */
static void require_per_place(onnx_call *call, const miai_node *operand, const miai_node *depth,
                              const miai_node *places, const char *message) {
    graph *g = call->g;
    if (operand && operand->rank != call->inputs[0]->rank) {
        onnx_refuse(call, "%s", message);
    } else if (operand) {
        const miai_node *wanted = shape_join(g, NODES(size_of(g, call->inputs[0], 0), depth, places));
        require_equal(call, shape_of(g, operand), wanted, message);
    }
}

static void convert_deform_conv(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *weights = call->inputs[1];
    int64_t group_counts[] = {onnx_int(call, "group", 1), onnx_int(call, "offset_group", 1)};
    window w;
    if (!window_read(call, weights, &w) || !window_need_kernel(call, &w)) {
        return;
    }
    if (group_counts[0] < 1 || group_counts[1] < 1 || w.padding != AUTO_PAD_NOTSET) {
        onnx_refuse(call, "group and offset_group must be positive, and pads explicit");
        return;
    }
    const miai_node *groups = size_number(g, group_counts[0]);
    const miai_node *offset_groups = size_number(g, group_counts[1]);
    const miai_node *counts[MAX_SIDES];
    for (int side = 0; side < w.sides; side++) {
        counts[side] = places_along(g, &w, x, side);
    }
    const miai_node *places = shape_join(g, counts, (size_t)w.sides);
    const miai_node *all_taps = times(g, offset_groups, size_product(g, weights, 2, x->rank));
    require_per_place(call, call->inputs[2], scaled_by(g, all_taps, w.sides), places,
                      "the offsets have the wrong shape");
    require_per_place(call, onnx_input(call, 4), all_taps, places, "the mask has the wrong shape");
    require_equal(call, size_of(g, x, 1), times(g, size_of(g, weights, 1), groups),
                  "the weights do not fit the input's channels");
    const miai_node *batch = size_of(g, x, 0);
    const miai_node *filters = size_of(g, weights, 0);
    const miai_node *depth = size_product(g, weights, 1, x->rank);
    const miai_node *columns = deformed_columns(call, &w, offset_groups, places);
    columns = reshape_to(g, columns, NODES(batch, groups, depth, size_product(g, call->inputs[2], 2, x->rank)));
    const miai_node *matrices = reshape_to(g, as_single(g, weights), NODES(groups, over(g, filters, groups), depth));
    const miai_node *y =
        reshape_to(g, build_binary(g, MIAI_OP_MATMUL, matrices, columns), NODES(batch, filters, places));
    if (onnx_input(call, 3)) {
        y = plus(g, y, along_axis(g, reshape_to(g, as_single(g, call->inputs[3]), &filters, 1), 1, x->rank));
    }
    call->outputs[0] = as_type(g, y, x->dtype);
}

/* ---- Boxes ---- */

/* `starts` and `extents` are [boxes, 2]. */
static void pool_boxes(onnx_call *call, const miai_node *indices, const miai_node *starts, const miai_node *extents,
                       const miai_attrs *attrs) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    require_up_to(call, indices, build_with_scalar(g, MIAI_OP_SUB, size_of(g, x, 0), 1),
                  "a batch index is out of range");
    const miai_node *boxes = build_concat(g, NODES(starts, extents), 1);
    call->outputs[0] =
        as_type(g, graph_add(g, MIAI_OP_ROI_ALIGN, NODES(as_single(g, x), indices, boxes), attrs), x->dtype);
}

static const miai_node *boxes_of_width(onnx_call *call, int width) {
    graph *g = call->g;
    const miai_node *boxes = call->inputs[1];
    if (boxes->rank != 2) {
        return onnx_refuse(call, "the boxes must be a matrix");
    }
    require_equal(call, size_of(g, boxes, 1), size_number(g, width),
                  width == 4 ? "a box must have 4 numbers" : "a box must have 5 numbers");
    return as_single(g, boxes);
}

static void convert_roi_align(onnx_call *call) {
    static const char *const modes[] = {"avg", "max", NULL};
    static const char *const origins[] = {"output_half_pixel", "half_pixel", NULL};
    graph *g = call->g;
    int64_t bins[] = {onnx_int(call, "output_height", 1), onnx_int(call, "output_width", 1)};
    miai_attrs attrs = {.kernel_shape = {2, bins},
                        .sampling_ratio = onnx_int(call, "sampling_ratio", 0),
                        .pooling = onnx_choice(call, "mode", modes, MIAI_POOLING_AVERAGE)};
    bool half_pixel = onnx_choice(call, "coordinate_transformation_mode", origins, call->opset >= 16);
    const miai_node *boxes = scaled_by(g, boxes_of_width(call, 4), onnx_real(call, "spatial_scale", 1));
    boxes = half_pixel ? build_with_scalar(g, MIAI_OP_SUB, boxes, 0.5) : boxes;
    const miai_node *starts = build_slice(g, boxes, 1, 0, 2, 1);
    const miai_node *extents = minus(g, build_slice(g, boxes, 1, 2, 4, 1), starts);
    extents = half_pixel ? extents : build_with_scalar(g, MIAI_OP_MAX, extents, 1);
    pool_boxes(call, as_type(g, call->inputs[2], MIAI_I64), starts, extents, &attrs);
}

/* Corners are rounded to pixels, with halves away from zero, and both belong to the box. */
static void convert_max_roi_pool(onnx_call *call) {
    graph *g = call->g;
    miai_attrs attrs = {.kernel_shape = onnx_ints(call, "pooled_shape"), .pooling = MIAI_POOLING_MAX_PIXEL};
    const miai_node *boxes = boxes_of_width(call, 5);
    const miai_node *corners = scaled_by(g, build_slice(g, boxes, 1, 1, 5, 1), onnx_real(call, "spatial_scale", 1));
    const miai_node *sizes = build_with_scalar(g, MIAI_OP_ADD, build_unary(g, MIAI_OP_ABS, corners), 0.5);
    corners = times(g, sign_of(g, corners), build_unary(g, MIAI_OP_FLOOR, sizes));
    const miai_node *starts = build_slice(g, corners, 1, 0, 2, 1);
    const miai_node *spans = build_unary(g, MIAI_OP_RELU, minus(g, build_slice(g, corners, 1, 2, 4, 1), starts));
    pool_boxes(call, build_cast(g, pick(g, boxes, 1, 0), MIAI_I64), starts, build_with_scalar(g, MIAI_OP_ADD, spans, 1),
               &attrs);
}

/* ---- MaxUnpool ---- */

static const miai_node *unpooled_shape(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    int sides = x->rank - 2;
    int64_t kernel[MIAI_MAX_RANK];
    int64_t strides[MIAI_MAX_RANK];
    int64_t pads[2 * MIAI_MAX_RANK];
    if (sides < 1 || !onnx_has_attr(call, "kernel_shape")) {
        return onnx_refuse(call, "it needs kernel_shape, and an input with a spatial axis");
    }
    if (!window_list(call, "kernel_shape", sides, 1, kernel) || !window_list(call, "strides", sides, 1, strides) ||
        !window_list(call, "pads", 2 * sides, 0, pads)) {
        return NULL;
    }
    if (onnx_input(call, 2)) {
        return list_of_length(call, call->inputs[2], MIAI_I64, x->rank, "output_shape");
    }
    const miai_node *sizes[MIAI_MAX_RANK];
    sizes_of(g, x, sizes);
    for (int side = 0; side < sides; side++) {
        int64_t added = kernel[side] - strides[side] - pads[side] - pads[sides + side];
        sizes[2 + side] = plus(g, times(g, sizes[2 + side], size_number(g, strides[side])), size_number(g, added));
    }
    return shape_join(g, sizes, (size_t)x->rank);
}

static void convert_max_unpool(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    if (call->inputs[1]->rank != x->rank) {
        onnx_refuse(call, "the indices must have the input's shape");
    }
    require_equal(call, shape_of(g, x), shape_of(g, call->inputs[1]), "the indices must have the input's shape");
    const miai_node *shape = unpooled_shape(call);
    const miai_node *zeros = build_reshape(g, expand_to(g, scalar_like(g, x, 0), &shape, 1), INTS(-1));
    const miai_node *indices = build_reshape(g, as_type(g, call->inputs[1], MIAI_I64), INTS(-1));
    require_up_to(call, indices, build_with_scalar(g, MIAI_OP_SUB, size_of(g, zeros, 0), 1),
                  "an index is out of range");
    const miai_node *flat =
        graph_add(g, MIAI_OP_SCATTER_ELEMENTS, NODES(zeros, indices, build_reshape(g, x, INTS(-1))), NULL);
    call->outputs[0] = reshape_to(g, flat, &shape, 1);
}

const onnx_op onnx_sample_ops[] = {
    {"GridSample", 16, 2, 2, convert_grid_sample, 0, false},
    {"AffineGrid", 20, 2, 2, convert_affine_grid, 0, false},
    {"DeformConv", 19, 3, 5, convert_deform_conv, 0, false},
    {"RoiAlign", 10, 3, 3, convert_roi_align, 0, false},
    {"MaxRoiPool", 1, 2, 2, convert_max_roi_pool, 0, false},
    {"MaxUnpool", 9, 2, 3, convert_max_unpool, 0, false},
    {0},
};
