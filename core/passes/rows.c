/*
 * The graph is sized for a batch of three, and each element of each tensor is marked with the input rows that it
 * depends on. So it does not matter how an exporter moves the batch axis around, merges it with others or indexes it.
 */
#include "core/passes/rows.h"

#include "core/base/error.h"
#include "core/passes/marks.h"
#include "core/passes/simplify.h"

#include <stdlib.h>
#include <string.h>

#define ROWS 3
#define TWIN_ROWS 5

/* An element's flags have a bit for each row that it depends on, and the two bits below. */
#define ROW_FLAGS ((1U << ROWS) - 1)
#define BY_PLACE 0x40U /* depends on a constant that differs from row to row */
#define BY_SIZE 0x80U  /* depends on a constant that differs with the batch size */

typedef struct tracer {
    const graph *twin;          /* the same nodes for a batch of TWIN_ROWS, or NULL */
    marks *of;                  /* by node index */
    const miai_node **culprits; /* by node index: the first node that made an element depend on more */
    mark_store store;
} tracer;

static bool mixes_rows(unsigned flags) {
    return ((flags & ROW_FLAGS) & ((flags & ROW_FLAGS) - 1)) != 0;
}

static bool has_place(unsigned flags) {
    return (flags & BY_PLACE) != 0;
}

static bool is_tied(unsigned flags) {
    return mixes_rows(flags) || (flags & ~ROW_FLAGS) != 0;
}

static bool any_element(marks of, bool (*test)(unsigned flags)) {
    for (size_t i = 0, count = marks_count(of); i < count; i++) {
        if (test(of.flags[i])) {
            return true;
        }
    }
    return false;
}

/* ---- Where the axes of an input go ---- */

static axis_map aligned_right(int rank, int result_rank) {
    axis_map axes;
    for (int axis = 0; axis < MIAI_MAX_RANK; axis++) {
        axes.to[axis] = axis < rank ? axis + result_rank - rank : NO_AXIS;
    }
    return axes;
}

static axis_map first_axis_to(int target) {
    axis_map axes = aligned_right(0, 0);
    axes.to[0] = target;
    return axes;
}

static axis_map reduction_axes(const miai_node *node) {
    axis_map axes = aligned_right(node->inputs[0]->rank, node->inputs[0]->rank);
    for (size_t i = 0; i < node->attrs->axes.count; i++) {
        axes.to[node->attrs->axes.items[i]] = NO_AXIS;
    }
    for (int axis = 0, next = 0; !node->attrs->keepdims && axis < MIAI_MAX_RANK; axis++) {
        axes.to[axis] = axes.to[axis] == NO_AXIS ? NO_AXIS : next++;
    }
    return axes;
}

/* A vector on one side takes an axis out of the result. */
static axis_map matmul_axes(const miai_node *node, size_t side) {
    int rank = node->inputs[side]->rank;
    bool other_is_vector = node->inputs[1 - side]->rank == 1;
    axis_map axes = aligned_right(rank, node->rank + other_is_vector);
    if (side == 1 && rank > 1) {
        axes.to[rank - 1] = node->rank - 1;
    }
    axes.to[side == 1 && rank > 1 ? rank - 2 : rank - 1] = NO_AXIS;
    return axes;
}

/* A zero point's axes go where the last ones of its operand go. */
static axis_map zero_point_axes(const miai_node *node, size_t input) {
    axis_map of_operand = matmul_axes(node, input - 2);
    axis_map axes = aligned_right(node->inputs[input]->rank, node->inputs[input - 2]->rank);
    for (int axis = 0; axis < node->inputs[input]->rank; axis++) {
        axes.to[axis] = of_operand.to[axes.to[axis]];
    }
    return axes;
}

static axis_map gather_axes(const miai_node *node, size_t input) {
    int axis = (int)node->attrs->axis;
    int index_rank = node->inputs[1]->rank;
    if (input == 1) {
        return aligned_right(index_rank, axis + index_rank);
    }
    axis_map axes = aligned_right(node->inputs[0]->rank, node->rank);
    for (int before = 0; before <= axis; before++) {
        axes.to[before] = before < axis ? before : NO_AXIS;
    }
    return axes;
}

/* Only the batch and the directions pass through a recurrent op. */
static axis_map recurrent_axes(size_t input) {
    if (input != 0 && input != 3) {
        return first_axis_to(input == 1 ? 1 : 2);
    }
    axis_map axes = aligned_right(3, 3);
    axes.to[0] = NO_AXIS;
    return axes;
}

/* An axis maps to NO_AXIS if each element of the result reads the whole of it. */
static axis_map input_axes(const miai_node *node, size_t input) {
    axis_map axes = aligned_right(node->inputs[input]->rank, node->rank);
    switch (node->op) {
    case MIAI_OP_TRANSPOSE:
        for (int axis = 0; axis < node->rank; axis++) {
            axes.to[node->attrs->perm.items[axis]] = axis;
        }
        return axes;
    case MIAI_OP_GATHER:
        return gather_axes(node, input);
    case MIAI_OP_DFT:
    case MIAI_OP_DET:
        return input == 0 ? aligned_right(node->inputs[0]->rank - 2, node->inputs[0]->rank - 2) : aligned_right(0, 0);
    case MIAI_OP_ROI_ALIGN:
        axes = first_axis_to(input == 0 ? NO_AXIS : 0);
        axes.to[1] = input == 0 ? 1 : NO_AXIS;
        return axes;
    case MIAI_OP_MATMUL:
        return matmul_axes(node, input);
    case MIAI_OP_LSTM:
    case MIAI_OP_GRU:
    case MIAI_OP_RNN:
        return recurrent_axes(input);
    case MIAI_OP_MATMUL_INTEGER:
        return input < 2 ? matmul_axes(node, input) : zero_point_axes(node, input);
    case MIAI_OP_MATMUL_COMPRESSED:
        axes = aligned_right(node->rank - 1, node->rank - 1);
        return input == 0 ? axes : aligned_right(0, 0);
    case MIAI_OP_CONV_INTEGER:
        return input == 0 || node->inputs[input]->rank == 0 ? axes : first_axis_to(1);
    case MIAI_OP_CONV:
    case MIAI_OP_BATCH_NORMALIZATION:
        return input == 0 ? axes : first_axis_to(1);
    case MIAI_OP_LAYER_NORMALIZATION:
    case MIAI_OP_RMS_NORMALIZATION:
        for (int64_t axis = node->attrs->axis; input == 0 && axis < node->rank; axis++) {
            axes.to[axis] = NO_AXIS;
        }
        return axes;
    case MIAI_OP_ROTARY_EMBEDDING:
    case MIAI_OP_ATTENTION:
        axes = first_axis_to(0);
        if (node->op == MIAI_OP_ROTARY_EMBEDDING || input == 0 || input == 3) {
            axes.to[input == 3 ? 2 : 1] = 1; /* the tokens, which are the third axis of a mask */
        }
        return axes;
    default:
        break;
    }
    if (node->op == MIAI_OP_SOFTMAX || node->op == MIAI_OP_CONCAT || node->family == MIAI_FAMILY_AXIS) {
        axes.to[node->attrs->axis] = NO_AXIS;
    }
    return node->family == MIAI_FAMILY_REDUCTION ? reduction_axes(node) : axes;
}

/* ---- The marks of a node ---- */

static marks from_input(tracer *t, const miai_node *node, size_t input) {
    axis_map axes = input_axes(node, input);
    return marks_move_axes(&t->store, t->of[node->inputs[input]->index], node->rank, &axes);
}

static marks with_inputs_from(tracer *t, marks so_far, const miai_node *node, size_t first) {
    for (size_t input = first; input < node->input_count; input++) {
        so_far = marks_union(&t->store, so_far, from_input(t, node, input));
    }
    return so_far;
}

static marks from_all_inputs(tracer *t, const miai_node *node) {
    return with_inputs_from(t, from_input(t, node, 0), node, 1);
}

static marks trace_input(tracer *t, const miai_node *node) {
    marks rows = marks_new(&t->store, node->rank, (const int64_t[MIAI_MAX_RANK]){ROWS, 1, 1, 1, 1, 1, 1, 1});
    for (size_t row = 0; row < marks_count(rows); row++) {
        rows.flags[row] = (uint8_t)(1U << row);
    }
    return rows;
}

static marks trace_slice(tracer *t, const miai_node *node) {
    marks taken = t->of[node->inputs[0]->index];
    for (int axis = 0; axis < node->rank; axis++) {
        axis_window window = {.size = node->shape[axis],
                              .start = node->attrs->starts.items[axis],
                              .repeats = 1,
                              .stride = node->attrs->steps.items[axis],
                              .taps = 1};
        taken = marks_through_window(&t->store, taken, axis, &window);
    }
    return taken;
}

static marks trace_windows(tracer *t, const miai_node *node) {
    const miai_attrs *attrs = node->attrs;
    marks taken = t->of[node->inputs[0]->index];
    if (node->op == MIAI_OP_CONV || node->op == MIAI_OP_CONV_INTEGER) {
        int64_t depth = node->inputs[1]->shape[1];
        axis_window groups = {node->shape[1], 0, node->shape[1] / attrs->group, depth, depth, 1, NULL};
        taken = marks_through_window(&t->store, taken, 1, &groups);
    }
    for (int i = 0; i < 2; i++) {
        axis_window window = {.size = node->shape[2 + i],
                              .start = -attrs->pads.items[i],
                              .repeats = 1,
                              .stride = attrs->strides.items[i],
                              .taps = attrs->kernel_shape.items[i],
                              .dilation = attrs->dilations.items[i]};
        taken = marks_through_window(&t->store, taken, 2 + i, &window);
    }
    return with_inputs_from(t, taken, node, 1);
}

/* Exporters index a flattened batch by adding each row's offset. The graph does not show where such an index leads, so
 * it is assumed to stay in its row. */
static bool indexes_own_row(const tracer *t, const miai_node *indices, const miai_node *values) {
    return any_element(t->of[indices->index], has_place) && !any_element(t->of[values->index], is_tied);
}

static marks rows_alone(tracer *t, marks from) {
    marks rows = from.flags ? marks_new(&t->store, from.rank, from.shape) : from;
    for (size_t i = 0; rows.flags && i < marks_count(rows); i++) {
        rows.flags[i] = from.flags[i] & ROW_FLAGS;
    }
    return marks_compact(&t->store, rows);
}

static marks trace_gather(tracer *t, const miai_node *node) {
    const miai_node *data = node->inputs[0];
    const miai_node *indices = node->inputs[1];
    int axis = (int)node->attrs->axis;
    if (indices->data) {
        axis_window window = {.size = (int64_t)miai_node_count(indices), .taps = 1, .indices = indices};
        int64_t shape[MIAI_MAX_RANK];
        memcpy(shape, data->shape, sizeof shape);
        shape[axis] = window.size;
        marks taken = marks_through_window(&t->store, t->of[data->index], axis, &window);
        return marks_reshape(&t->store, taken, shape, node->rank, node->shape);
    }
    marks by_index = rows_alone(t, from_input(t, node, 1));
    return marks_vary(t->of[data->index], axis) && indexes_own_row(t, indices, data)
               ? by_index
               : marks_union(&t->store, by_index, from_input(t, node, 0));
}

static marks scatter_by_constant(tracer *t, const miai_node *node) {
    const miai_node *indices = node->inputs[1];
    int axis = (int)node->attrs->axis;
    marks updates = t->of[node->inputs[2]->index];
    marks placed = marks_new(&t->store, node->rank, node->shape);
    int64_t index[MIAI_MAX_RANK] = {0};
    for (size_t i = 0, count = placed.flags && updates.flags ? miai_node_count(indices) : 0; i < count; i++) {
        int64_t target[MIAI_MAX_RANK];
        memcpy(target, index, sizeof target);
        target[axis] = marks_read_index(indices, i, node->shape[axis]);
        if (target[axis] >= 0) {
            *marks_at(placed, target) |= *marks_at(updates, index);
        }
        marks_next_index(indices->rank, indices->shape, index);
    }
    return marks_compact(&t->store, placed);
}

static marks trace_scatter(tracer *t, const miai_node *node) {
    const miai_node *indices = node->inputs[1];
    marks kept = t->of[node->inputs[0]->index];
    if (indices->data) {
        return marks_union(&t->store, kept, scatter_by_constant(t, node));
    }
    if (indexes_own_row(t, indices, node->inputs[2])) {
        return kept;
    }
    return with_inputs_from(t, marks_union(&t->store, kept, rows_alone(t, from_input(t, node, 1))), node, 2);
}

static marks trace_node(tracer *t, const miai_node *node) {
    switch (node->op) {
    case MIAI_OP_RESHAPE:
        return marks_reshape(&t->store, t->of[node->inputs[0]->index], node->inputs[0]->shape, node->rank, node->shape);
    case MIAI_OP_SLICE:
        return trace_slice(t, node);
    case MIAI_OP_CONCAT:
        return marks_concat(&t->store, node, t->of);
    case MIAI_OP_GATHER:
        return trace_gather(t, node);
    case MIAI_OP_SCATTER_ELEMENTS:
        return trace_scatter(t, node);
    case MIAI_OP_CONV:
    case MIAI_OP_CONV_INTEGER:
    case MIAI_OP_MAX_POOL:
    case MIAI_OP_AVERAGE_POOL:
        return trace_windows(t, node);
    default:
        return from_all_inputs(t, node);
    }
}

/* ---- Constants that planning has made of the batch's size ---- */

/* Whether the elements of a constant that meet one row differ from those that meet another. */
static bool differs_by_row(tracer *t, const miai_node *node, size_t input, marks result) {
    const miai_node *constant = node->inputs[input];
    axis_map forward = input_axes(node, input);
    axis_map back = aligned_right(0, 0);
    for (int axis = 0; axis < constant->rank; axis++) {
        if (forward.to[axis] != NO_AXIS && constant->shape[axis] > 1) {
            back.to[forward.to[axis]] = axis;
        }
    }
    marks met = marks_move_axes(&t->store, result, constant->rank, &back);
    uint64_t hashes[ROW_FLAGS + 1] = {0};
    size_t size = miai_dtype_size(constant->dtype);
    int64_t index[MIAI_MAX_RANK] = {0};
    for (size_t i = 0, count = marks_count(met) > 1 ? miai_node_count(constant) : 0; i < count; i++) {
        uint64_t *hash = &hashes[*marks_at(met, index) & ROW_FLAGS];
        *hash = hash_bytes((const uint8_t *)constant->data + i * size, size, *hash);
        marks_next_index(constant->rank, constant->shape, index);
    }
    bool differs = false;
    for (int row = 1; row < ROWS; row++) {
        differs |= hashes[1U << row] != hashes[1];
    }
    return differs;
}

static bool differs_by_size(const tracer *t, const miai_node *constant) {
    const miai_node *other = t->twin ? t->twin->nodes[constant->index] : constant;
    return miai_node_count(other) > 0 && memcmp(constant->data, other->data, miai_dtype_size(constant->dtype)) != 0;
}

static marks with_constants(tracer *t, const miai_node *node, marks result) {
    unsigned flags = 0;
    for (size_t input = 0; node->op != MIAI_OP_GATHER && input < node->input_count; input++) {
        const miai_node *operand = node->inputs[input];
        if (operand->data && miai_node_count(operand) > 0 && !op_input_is_indices(node->op, input)) {
            flags |= differs_by_row(t, node, input, result) ? BY_PLACE : 0;
            flags |= differs_by_size(t, operand) ? BY_SIZE : 0;
        }
    }
    marks everywhere = flags ? marks_new(&t->store, node->rank, NULL) : (marks){0};
    if (!everywhere.flags) {
        return result;
    }
    everywhere.flags[0] = (uint8_t)flags;
    return marks_union(&t->store, result, everywhere);
}

/* ---- The whole graph ---- */

static const miai_node *find_culprit(const tracer *t, const miai_node *node) {
    bool (*is_at_fault)(unsigned) = any_element(t->of[node->index], mixes_rows) ? mixes_rows : is_tied;
    if (!any_element(t->of[node->index], is_at_fault)) {
        return NULL;
    }
    for (size_t i = 0; i < node->input_count; i++) {
        if (any_element(t->of[node->inputs[i]->index], is_at_fault)) {
            return t->culprits[node->inputs[i]->index];
        }
    }
    return node;
}

static void trace_graph(tracer *t, const graph *g) {
    for (size_t i = 0; i < g->node_count; i++) {
        const miai_node *node = g->nodes[i];
        if (node->data || node->op == MIAI_OP_RUN_SEED || miai_node_count(node) == 0) {
            t->of[i] = marks_none(node->rank);
            continue;
        }
        t->of[i] = node->op == MIAI_OP_INPUT ? trace_input(t, node) : with_constants(t, node, trace_node(t, node));
        t->culprits[i] = find_culprit(t, node);
    }
}

static miai_status check_result(const tracer *t, const graph_output *result, miai_error *error) {
    marks of = t->of[result->node->index];
    size_t count = marks_count(of);
    unsigned foreign = 0;
    for (size_t i = 0; i < count; i++) {
        foreign |= of.flags[i] & ~(of.shape[0] == ROWS ? 1U << (i / (count / ROWS)) : 0U);
    }
    if (!foreign) {
        return MIAI_OK;
    }
    const char *cause = foreign & BY_PLACE ? "its place in the batch" : "the size of the batch";
    error_set(error, MIAI_ERROR_USAGE, "a row of output '%s' depends on %s", result->name,
              foreign & ROW_FLAGS ? "the other rows of its batch" : cause);
    const miai_node *culprit = t->culprits[result->node->index];
    if (culprit) {
        error_append(error, ", through node '%s' (%s)", node_title(culprit), op_name(culprit->op));
    }
    return MIAI_ERROR_USAGE;
}

/* `twin` may be NULL. */
static miai_status check_result_shapes(const graph *g, const graph *twin, miai_error *error) {
    for (size_t i = 0; i < g->result_count; i++) {
        const miai_node *node = g->outputs[i].node;
        const miai_node *other = twin ? twin->outputs[i].node : NULL;
        bool has_rows = node->rank > 0 && node->shape[0] == ROWS;
        if (has_rows && other) {
            has_rows = other->rank == node->rank && other->shape[0] == TWIN_ROWS &&
                       memcmp(node->shape + 1, other->shape + 1, (size_t)(node->rank - 1) * sizeof(int64_t)) == 0;
        }
        if (!has_rows) {
            return error_set(error, MIAI_ERROR_USAGE,
                             "output '%s' is %s for a batch of %d, and must have the batch as its first axis alone",
                             g->outputs[i].name, node_describe(g, node).text, ROWS);
        }
    }
    return MIAI_OK;
}

static bool same_nodes(const graph *left, const graph *right) {
    bool same = left->node_count == right->node_count;
    for (size_t i = 0; same && i < left->node_count; i++) {
        const miai_node *node = left->nodes[i];
        const miai_node *other = right->nodes[i];
        same = node->op == other->op && node->dtype == other->dtype && node->input_count == other->input_count;
        for (size_t k = 0; same && k < node->input_count; k++) {
            same = node->inputs[k]->index == other->inputs[k]->index;
        }
    }
    return same;
}

static miai_status check_sized(const graph *g, const graph *twin, bool *is_decided, miai_error *error) {
    tracer t = {.twin = twin && same_nodes(g, twin) ? twin : NULL};
    t.of = arena_alloc(&t.store.memory, g->node_count, sizeof *t.of);
    t.culprits = arena_alloc(&t.store.memory, g->node_count, sizeof(miai_node *));
    if (t.of && t.culprits) {
        trace_graph(&t, g);
    }
    miai_status status = !t.of || !t.culprits || t.store.memory.ran_out ? error_no_memory(error) : MIAI_OK;
    *is_decided = !t.store.is_over_budget;
    for (size_t i = 0; status == MIAI_OK && *is_decided && i < g->result_count; i++) {
        status = check_result(&t, &g->outputs[i], error);
    }
    arena_free(&t.store.memory);
    return status;
}

/* NULL if the graph does not take these sizes. Only a lack of memory is a failure. */
static graph *sized_for(const graph *g, const bool *wanted, miai_tensor *inputs, int64_t rows, miai_status *status) {
    for (size_t i = 0; i < g->input_count; i++) {
        inputs[i].shape[0] = rows;
    }
    miai_error cause;
    graph *sized = pass_specialise(g, &(specialisation){.inputs = inputs, .wanted_results = wanted}, NULL, &cause);
    *status = !sized && cause.status == MIAI_ERROR_MEMORY ? cause.status : *status;
    return sized;
}

static void describe_inputs(const graph *g, const miai_tensor *given, int64_t open_size, miai_tensor *inputs) {
    for (size_t i = 0; i < g->input_count; i++) {
        const miai_node *input = g->inputs[i];
        inputs[i] = (miai_tensor){.name = input->name, .dtype = input->dtype, .rank = input->rank};
        for (int axis = 0; axis < input->rank; axis++) {
            int64_t dim = given ? given[i].shape[axis] : input->shape[axis];
            int64_t usual = dim_default(&g->dims, dim);
            inputs[i].shape[axis] = dim_is_number(dim) ? dim : usual ? usual : open_size;
        }
    }
}

miai_status rows_check(const graph *g, const bool *wanted, const miai_tensor *inputs, bool *is_decided,
                       miai_error *error) {
    static const int64_t open_sizes[] = {16, 64, 224, 1024, 16000};
    miai_tensor *sizes = calloc(g->input_count + 1, sizeof *sizes);
    miai_status status = sizes ? MIAI_OK : MIAI_ERROR_MEMORY;
    graph *sized = NULL;
    for (size_t i = 0; status == MIAI_OK && !sized && i < (inputs ? 1 : COUNT_OF(open_sizes)); i++) {
        describe_inputs(g, inputs, open_sizes[i], sizes);
        sized = sized_for(g, wanted, sizes, ROWS, &status);
    }
    graph *twin = sized ? sized_for(g, wanted, sizes, TWIN_ROWS, &status) : NULL;
    *is_decided = false;
    if (status != MIAI_OK) {
        error_no_memory(error);
    } else if (sized) {
        status = check_result_shapes(sized, twin, error);
        status = status == MIAI_OK ? check_sized(sized, twin, is_decided, error) : status;
    }
    graph_free(twin);
    graph_free(sized);
    free(sizes);
    return status;
}
