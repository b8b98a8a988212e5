/* Ops whose result has a size that depends on the values of their inputs. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/places.h"
#include "core/formats/onnx/sizes.h"
#include "core/graph/control.h"

#include <math.h>

static const miai_node *flat(graph *g, const miai_node *x) {
    return x && x->rank == 1 ? x : build_reshape(g, x, INTS(-1));
}

/* As in ONNX Runtime, a scalar counts as a vector. */
static void convert_non_zero(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *places = insert_axes(g, build_true_positions(g, flat(g, as_type(g, x, MIAI_BOOL))), 0, 1);
    if (x->rank > 1) {
        const miai_node *strides[MIAI_MAX_RANK];
        for (int axis = 0; axis < x->rank; axis++) {
            strides[axis] = size_product(g, x, axis + 1, x->rank);
        }
        places = over(g, places, insert_axes(g, shape_join(g, strides, (size_t)x->rank), 1, 1));
        places = build_binary(g, MIAI_OP_MOD, places, insert_axes(g, shape_of(g, x), 1, 1));
    }
    call->outputs[0] = places;
}

/* As in ONNX Runtime, a condition that is longer than the axis is cut. */
static void convert_compress(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *condition = call->inputs[1];
    if (condition->dtype != MIAI_BOOL || condition->rank != 1) {
        onnx_refuse(call, "the condition must be a vector of bools");
        return;
    }
    bool has_axis = onnx_has_attr(call, "axis");
    int axis = has_axis ? onnx_axis(call, onnx_int(call, "axis", 0), x->rank) : 0;
    x = has_axis ? x : flat(g, x);
    condition = slice_between(g, condition, 0, size_number(g, 0), size_of(g, x, axis));
    call->outputs[0] = build_gather(g, x, build_true_positions(g, condition), axis);
}

/* ---- Unique ---- */

static const miai_node *sorting_order(graph *g, const miai_node *keys, bool descending) {
    return graph_add(g, MIAI_OP_ARG_SORT, &keys, 1, &(miai_attrs){.axis = -1, .descending = descending});
}

/* The stable order of a matrix's rows, by their elements from left to right: one sort a column, the last first. */
static const miai_node *order_of_rows(graph *g, const miai_node *rows) {
    if (!rows || rows->shape[1] == 1) {
        return sorting_order(g, flat(g, rows), false);
    }
    const miai_node *width = size_of(g, rows, 1);
    const miai_node *unsorted = build_cast(g, count_up(g, size_of(g, rows, 0)), MIAI_I32);
    const miai_node *index = build_loop_index(g, width, NULL);
    const miai_node *order = build_loop_value(g, index, unsorted, LOOP_VARIES_NOTHING);
    const miai_node *column = build_gather(g, rows, minus(g, size_number(g, -1), index), 1);
    const miai_node *next = build_gather(g, order, sorting_order(g, build_gather(g, column, order, 0), false), 0);
    return build_loop_result(g, build_loop(g, &(loop_parts){index, NULL, &order, &next, 1, NULL, 0}), 0);
}

/* For each row in sorted order, whether it differs from the one before it. */
static const miai_node *starts_a_run(graph *g, const miai_node *rows, const miai_node *order) {
    const miai_node *places = count_up(g, size_of(g, rows, 0));
    const miai_node *sorted = build_gather(g, rows, order, 0);
    const miai_node *earlier = build_gather(g, sorted, build_with_scalar(g, MIAI_OP_SUB, places, 1), 0);
    const miai_node *repeats = build_binary(g, MIAI_OP_EQUAL, sorted, earlier);
    repeats = build_reduce(g, MIAI_OP_REDUCE_AND, repeats, INTS(1), false);
    return build_unary(g, MIAI_OP_BITWISE_NOT, both(g, repeats, build_cast(g, places, MIAI_BOOL)));
}

static void convert_unique(onnx_call *call) {
    graph *g = call->g;
    bool has_axis = onnx_has_attr(call, "axis");
    const miai_node *x = has_axis ? call->inputs[0] : flat(g, call->inputs[0]);
    int axis = has_axis ? onnx_axis(call, onnx_int(call, "axis", 0), x->rank) : 0;
    bool is_sorted = onnx_flag(call, "sorted", true);
    if (onnx_failed(call) || call->output_count > 4) {
        onnx_refuse(call, "it has more than 4 outputs");
        return;
    }
    int64_t perm[MIAI_MAX_RANK];
    for (int i = 0; i < x->rank; i++) {
        perm[i] = i == 0 ? axis : i - (i <= axis);
    }
    const miai_node *rows = as_rows(g, build_transpose(g, x, (miai_ints){(size_t)x->rank, perm}), 1);
    rows = x->dtype == MIAI_BOOL ? build_cast(g, rows, MIAI_U8) : rows;
    const miai_node *order = order_of_rows(g, rows);
    const miai_node *is_start = starts_a_run(g, rows, order);
    const miai_node *starts = build_true_positions(g, is_start);
    const miai_node *later_starts = build_slice(g, starts, 0, 1, INT64_MAX, 1);
    const miai_node *counts = minus(g, shape_join(g, NODES(later_starts, size_of(g, x, axis))), starts);
    const miai_node *firsts = build_gather(g, order, starts, 0);
    const miai_node *runs = build_unary(g, MIAI_OP_CUM_SUM, build_cast(g, is_start, MIAI_I32));
    runs = build_with_scalar(g, MIAI_OP_SUB, runs, 1);
    const miai_node *inverse = graph_add(g, MIAI_OP_SCATTER_ELEMENTS, NODES(runs, order, runs), NULL);
    if (!is_sorted) {
        const miai_node *as_met = sorting_order(g, firsts, false);
        firsts = build_gather(g, firsts, as_met, 0);
        counts = build_gather(g, counts, as_met, 0);
        inverse = build_gather(g, sorting_order(g, as_met, false), inverse, 0);
    }
    const miai_node *indices[] = {firsts, inverse, counts};
    call->outputs[0] = build_gather(g, x, firsts, axis);
    for (size_t i = 1; i < call->output_count; i++) {
        call->outputs[i] = as_type(g, indices[i - 1], MIAI_I64);
    }
}

/* ---- NonMaxSuppression. Each class of each image is a row, and all rows are worked on at once ---- */

/* The number of candidates is rounded up to a multiple of this, so that similar images share their plans. */
#define CANDIDATE_STEP 64

/* How many of a row's best candidates are tried first, for each box that may be picked. */
#define CANDIDATES_PER_PICK 4

/* Matrices with a row's best candidates first. */
typedef struct candidates {
    const miai_node *box;   /* its i32 position in its image */
    const miai_node *alive; /* false for those that only fill the row */
    const miai_node *low[2];
    const miai_node *high[2];
    const miai_node *area;
} candidates;

/* The element of each row of a matrix at these columns. */
static const miai_node *from_rows(graph *g, const miai_node *matrix, const miai_node *columns) {
    const miai_node *starts = times(g, count_up(g, size_of(g, matrix, 0)), size_of(g, matrix, 1));
    const miai_node *places = plus(g, insert_axes(g, starts, 1, 1), as_type(g, columns, MIAI_I64));
    return build_gather(g, flat(g, matrix), places, 0);
}

/* Only the boxes above the threshold are compared, and in a detector those are few. */
static candidates above_threshold(graph *g, const miai_node *scores, const miai_node *threshold) {
    const miai_node *passes = build_binary(g, MIAI_OP_GREATER, scores, threshold);
    const miai_node *ones = build_cast(g, passes, MIAI_I32);
    const miai_node *counts = build_reduce(g, MIAI_OP_REDUCE_SUM, ones, INTS(1), true);
    const miai_node *most = build_reduce(g, MIAI_OP_REDUCE_MAX, counts, (miai_ints){0}, false);
    const miai_node *width = build_with_scalar(g, MIAI_OP_MAX, build_cast(g, most, MIAI_I64), 1);
    width =
        build_with_scalar(g, MIAI_OP_DIV, build_with_scalar(g, MIAI_OP_ADD, width, CANDIDATE_STEP - 1), CANDIDATE_STEP);
    width = build_with_scalar(g, MIAI_OP_MUL, width, CANDIDATE_STEP);

    const miai_node *order = sorting_order(g, build_where(g, passes, scores, scalar_like(g, scores, -INFINITY)), true);
    candidates found = {.box = slice_between(g, order, 1, size_number(g, 0), width)};
    found.alive = build_binary(g, MIAI_OP_LESS, positions_along(g, found.box, 1), counts);
    return found;
}

static candidates all_boxes(graph *g, const miai_node *scores) {
    const miai_node *box = sorting_order(g, scores, true);
    const miai_node *shape = shape_of(g, scores);
    return (candidates){.box = box, .alive = expand_to(g, build_scalar(g, MIAI_BOOL, 1), &shape, 1)};
}

/* `image` has the i64 position of each row's image. */
static void add_corners(graph *g, candidates *found, const miai_node *boxes, const miai_node *image, bool has_centres) {
    const miai_node *first_box = insert_axes(g, times(g, image, size_of(g, boxes, 1)), 1, 1);
    const miai_node *places = plus(g, first_box, as_type(g, found->box, MIAI_I64));
    const miai_node *chosen = build_gather(g, as_rows(g, boxes, 2), places, 0);
    for (int axis = 0; axis < 2; axis++) {
        const miai_node *first = build_gather(g, chosen, size_number(g, axis), 2);
        const miai_node *second = build_gather(g, chosen, size_number(g, axis + 2), 2);
        const miai_node *half = scaled_by(g, second, 0.5);
        found->low[axis] = has_centres ? minus(g, first, half) : build_binary(g, MIAI_OP_MIN, first, second);
        found->high[axis] = has_centres ? plus(g, first, half) : build_binary(g, MIAI_OP_MAX, first, second);
        const miai_node *side = minus(g, found->high[axis], found->low[axis]);
        found->area = axis == 0 ? side : times(g, found->area, side);
    }
}

/* Whether each candidate overlaps its row's `pick` by more than the limit. */
static const miai_node *overlaps(graph *g, const candidates *found, const miai_node *pick, const miai_node *limit) {
    const miai_node *shared = NULL;
    for (int axis = 0; axis < 2; axis++) {
        const miai_node *low = build_binary(g, MIAI_OP_MAX, found->low[axis], from_rows(g, found->low[axis], pick));
        const miai_node *high = build_binary(g, MIAI_OP_MIN, found->high[axis], from_rows(g, found->high[axis], pick));
        const miai_node *side = build_unary(g, MIAI_OP_RELU, minus(g, high, low));
        shared = shared ? times(g, shared, side) : side;
    }
    const miai_node *covered = minus(g, plus(g, from_rows(g, found->area, pick), found->area), shared);
    return build_binary(g, MIAI_OP_GREATER, over(g, shared, covered), limit);
}

/* Each iteration picks the best candidate that is left in each row. Gives [rows, picks], with INT32_MAX for none. */
static const miai_node *pick_boxes(graph *g, const candidates *found, const miai_node *most, const miai_node *limit) {
    const miai_node *columns = positions_along(g, found->box, 1);
    const miai_node *any = build_reduce(g, MIAI_OP_REDUCE_OR, found->alive, (miai_ints){0}, false);
    const miai_node *index = build_loop_index(g, most, any);
    const miai_node *alive = build_loop_value(g, index, found->alive, LOOP_VARIES_NOTHING);
    const miai_node *pick = build_where(g, alive, columns, build_scalar(g, MIAI_I32, INT32_MAX));
    pick = build_reduce(g, MIAI_OP_REDUCE_MIN, pick, INTS(1), true);
    const miai_node *is_apart = build_unary(g, MIAI_OP_BITWISE_NOT, overlaps(g, found, pick, limit));
    const miai_node *left = both(g, both(g, alive, is_apart), build_binary(g, MIAI_OP_GREATER, columns, pick));
    const miai_node *go_on = build_reduce(g, MIAI_OP_REDUCE_OR, left, (miai_ints){0}, false);
    const miai_node *scanned = flat(g, pick);
    const miai_node *loop = build_loop(g, &(loop_parts){index, go_on, &alive, &left, 1, &scanned, 1});
    const miai_node *row_count = size_of(g, found->box, 0);
    return build_transpose(g, reshape_to(g, build_loop_result(g, loop, 1), NODES(loop, row_count)), INTS(1, 0));
}

/* What NonMaxSuppression is given, beside the scores. */
typedef struct suppression {
    const miai_node *boxes;
    const miai_node *image; /* the i64 position of each row's image */
    const miai_node *most;
    const miai_node *limit;
    bool has_centres;
} suppression;

static const miai_node *pick_among(graph *g, candidates found, const suppression *job) {
    add_corners(g, &found, job->boxes, job->image, job->has_centres);
    return pick_boxes(g, &found, job->most, job->limit);
}

static const miai_node *count_in_rows(graph *g, const miai_node *mask) {
    return as_type(g, build_reduce(g, MIAI_OP_REDUCE_SUM, build_cast(g, mask, MIAI_I32), INTS(1), false), MIAI_I64);
}

/* The best candidates usually give a row all its picks. The others are compared only if some row falls short. */
static const miai_node *pick_from_best(graph *g, candidates all, const suppression *job) {
    const miai_node *width = build_binary(g, MIAI_OP_MIN, job->most, size_of(g, all.box, 1));
    width = build_with_scalar(g, MIAI_OP_MUL, build_with_scalar(g, MIAI_OP_MAX, width, 1), CANDIDATES_PER_PICK);
    candidates best = {.box = slice_between(g, all.box, 1, size_number(g, 0), width),
                       .alive = slice_between(g, all.alive, 1, size_number(g, 0), width)};
    const miai_node *picks = pick_among(g, best, job);
    const miai_node *pick_counts = count_in_rows(g, build_with_scalar(g, MIAI_OP_LESS, picks, INT32_MAX));
    const miai_node *falls_short = both(g, build_binary(g, MIAI_OP_LESS, pick_counts, job->most),
                                        build_binary(g, MIAI_OP_GREATER, count_in_rows(g, all.alive), width));
    falls_short = build_reduce(g, MIAI_OP_REDUCE_OR, falls_short, (miai_ints){0}, false);
    return graph_add(g, MIAI_OP_IF, NODES(falls_short, pick_among(g, all, job), picks), NULL);
}

/* A row of image, class and box for each pick. */
static const miai_node *list_picks(graph *g, const candidates *found, const miai_node *picks,
                                   const miai_node *classes) {
    const miai_node *places = build_true_positions(g, flat(g, build_with_scalar(g, MIAI_OP_LESS, picks, INT32_MAX)));
    const miai_node *row = over(g, places, size_of(g, picks, 1));
    const miai_node *columns[3];
    columns[0] = over(g, row, classes);
    columns[1] = build_binary(g, MIAI_OP_MOD, row, classes);
    columns[2] = as_type(g, build_gather(g, flat(g, from_rows(g, found->box, picks)), places, 0), MIAI_I64);
    for (int i = 0; i < 3; i++) {
        columns[i] = insert_axes(g, columns[i], 1, 1);
    }
    return build_concat(g, columns, 3, 1);
}

static const miai_node *real_input(onnx_call *call, size_t position) {
    const miai_node *input = onnx_input(call, position);
    return input ? as_single(call->g, as_scalar(call->g, input)) : NULL;
}

static void convert_suppression(onnx_call *call) {
    graph *g = call->g;
    bool has_centres = onnx_flag(call, "center_point_box", false);
    if (call->inputs[0]->rank != 3 || call->inputs[1]->rank != 3) {
        onnx_refuse(call, "boxes and scores must have rank 3");
        return;
    }
    const miai_node *boxes = as_single(g, call->inputs[0]);
    const miai_node *scores = as_single(g, call->inputs[1]);
    const miai_node *images = size_of(g, scores, 0);
    const miai_node *fitting_shape = shape_join(g, NODES(images, size_of(g, scores, 2), size_number(g, 4)));
    require_equal(call, shape_of(g, boxes), fitting_shape, "boxes must be [images, boxes, 4] for these scores");
    const miai_node *most = onnx_input(call, 2) ? single_integer(g, call->inputs[2]) : size_number(g, 0);
    const miai_node *limit = onnx_input(call, 3) ? real_input(call, 3) : build_scalar(g, MIAI_F32, 0);
    require_up_to(call, limit, build_scalar(g, MIAI_F32, 1), "iou_threshold must be from 0 to 1");
    const miai_node *threshold = real_input(call, 4);

    const miai_node *classes = size_of(g, scores, 1);
    const miai_node *rows = as_rows(g, scores, 2);
    candidates found = threshold ? above_threshold(g, rows, threshold) : all_boxes(g, rows);
    suppression job = {boxes, over(g, count_up(g, size_of(g, rows, 0)), classes), most, limit, has_centres};
    call->outputs[0] = list_picks(g, &found, pick_from_best(g, found, &job), classes);
}

const onnx_op onnx_select_ops[] = {
    {"Compress", 9, 2, 2, convert_compress, 0, false},
    {"NonMaxSuppression", 10, 2, 5, convert_suppression, 0, false},
    {"NonZero", 9, 1, 1, convert_non_zero, 0, false},
    {"Unique", 11, 1, 1, convert_unique, 0, false},
    {0},
};
