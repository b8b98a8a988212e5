/* Ops that hold a graph: If, Loop, Scan and SequenceMap. The graph is inlined. */
#include "core/formats/onnx/axes.h"
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/loop.h"
#include "core/formats/onnx/nested.h"
#include "core/formats/onnx/places.h"
#include "core/formats/onnx/sequence.h"
#include "core/formats/onnx/values.h"

#include <string.h>

static const miai_node *as_condition(onnx_call *call, const miai_node *condition) {
    if (!condition || condition->dtype != MIAI_BOOL) {
        return onnx_refuse(call, "the condition must be a bool tensor");
    }
    return graph_name(call->g, as_scalar(call->g, condition), condition->name, NULL);
}

/* ---- If ---- */

/* A new shape, with the labels that both have. NULL unless they are of one rank. */
static Pb__Shape *common_labels(onnx_call *call, const Pb__Shape *first, const Pb__Shape *second) {
    if (!first || !second || first->n_dimensions != second->n_dimensions || first->n_dimensions > MIAI_MAX_RANK) {
        return NULL;
    }
    struct {
        Pb__Shape shape;
        Pb__Dimension *list[MIAI_MAX_RANK];
        Pb__Dimension items[MIAI_MAX_RANK];
    } *made = onnx_scratch(call, 1, sizeof *made);
    if (!made) {
        return NULL;
    }
    made->shape.n_dimensions = first->n_dimensions;
    made->shape.dimensions = made->list;
    for (size_t axis = 0; axis < first->n_dimensions; axis++) {
        char *label = first->dimensions[axis]->name;
        made->list[axis] = &made->items[axis];
        made->items[axis].name =
            label && strcmp(label, text_or_empty(second->dimensions[axis]->name)) == 0 ? label : NULL;
    }
    return &made->shape;
}

/* `condition` is NULL if the choice is already made. */
static void read_branch(onnx_call *call, const miai_node *condition, bool taken_if, onnx_value *results) {
    const Pb__Graph *branch = onnx_graph_attr(call, taken_if ? "then_branch" : "else_branch", 0, call->output_count);
    onnx_read_subgraph(call, branch, &(branch_guard){condition, taken_if}, NULL, results);
}

static void convert_if(onnx_call *call) {
    const miai_node *condition = as_condition(call, tensor_input(call, 0));
    if (condition && condition->data) {
        bool holds = element_get_bits(condition->data, MIAI_BOOL, 0);
        onnx_ignore_attr(call, holds ? "else_branch" : "then_branch");
        read_branch(call, NULL, holds, call->results);
        return;
    }
    onnx_value *otherwise = onnx_scratch(call, call->output_count, sizeof *otherwise);
    read_branch(call, condition, true, call->results);
    read_branch(call, condition, false, otherwise);
    for (size_t i = 0; !onnx_failed(call) && i < call->output_count; i++) {
        onnx_value yes = call->results[i];
        bool has_both = value_exists(yes) && value_exists(otherwise[i]);
        call->results[i] = has_both ? value_choose(call, condition, yes, otherwise[i]) : (onnx_value){0};
        call->results[i].declared = common_labels(call, yes.declared, otherwise[i].declared);
    }
}

/* ---- Loop ---- */

/* A body, with room for what one iteration gives it and gets from it. */
typedef struct body {
    const Pb__Graph *message;
    onnx_value *inputs;
    onnx_value *outputs;
    size_t carried_count;
} body;

static bool open_body(onnx_call *call, body *opened, size_t input_count, size_t output_count) {
    opened->message = onnx_graph_attr(call, "body", input_count, output_count);
    opened->inputs = onnx_scratch(call, input_count, sizeof *opened->inputs);
    opened->outputs = onnx_scratch(call, output_count, sizeof *opened->outputs);
    return !onnx_failed(call);
}

static const miai_node *with_first_axis(graph *g, const miai_node *x) {
    const miai_node *one = size_number(g, 1);
    return reshape_to(g, x, NODES(one, shape_of(g, x)));
}

/* Takes the carried values from `outputs`, and the scanned ones after them with a new axis. */
static void take_results(onnx_call *call, const onnx_value *outputs, size_t carried_count, size_t count,
                         onnx_value *results) {
    for (size_t i = 0; i < count && !onnx_failed(call); i++) {
        results[i] = outputs[i];
        if (i >= carried_count && outputs[i].sequence) {
            onnx_refuse(call, "a scan output must be a tensor, but one is a sequence");
        } else if (i >= carried_count && outputs[i].node) {
            results[i] = (onnx_value){.node = with_first_axis(call->g, outputs[i].node)};
        }
    }
}

/* Some exporters declare the iteration's number and the condition as vectors of one element. */
static onnx_value as_declared(graph *g, const miai_node *scalar, const Pb__Type *type) {
    bool is_vector = type && type->tensor && type->tensor->shape && type->tensor->shape->n_dimensions == 1;
    return (onnx_value){.node = insert_axes(g, scalar, 0, is_vector)};
}

/* As in ONNX Runtime, the body's condition ends the loop even if the node has no condition of its own. */
static void build_loop_body(onnx_call *call, iteration *step, void *user) {
    graph *g = call->g;
    const body *loop = user;
    loop->inputs[0] = as_declared(g, step->index, loop->message->inputs[0]->type);
    loop->inputs[1] = as_declared(g, build_scalar(g, MIAI_BOOL, 1), loop->message->inputs[1]->type);
    memcpy(loop->inputs + 2, step->carried, loop->carried_count * sizeof *loop->inputs);
    onnx_read_subgraph(call, loop->message, NULL, loop->inputs, loop->outputs);
    if (value_exists(loop->outputs[0])) {
        step->go_on = as_condition(call, loop->outputs[0].node);
        take_results(call, loop->outputs + 1, loop->carried_count, call->output_count, step->results);
    }
}

static void convert_loop(onnx_call *call) {
    const miai_node *trips = tensor_input(call, 0);
    const miai_node *start = tensor_input(call, 1);
    body loop = {.carried_count = call->input_count > 2 ? call->input_count - 2 : 0};
    if (call->output_count < loop.carried_count) {
        onnx_refuse(call, "it has fewer outputs than carried values");
    }
    if (trips && !miai_dtype_is_signed(trips->dtype)) {
        onnx_refuse(call, "the trip count must be a signed integer");
    }
    if (open_body(call, &loop, 2 + loop.carried_count, 1 + call->output_count)) {
        loop_recipe recipe = {.trips = trips ? single_integer(call->g, trips) : NULL,
                              .initial = call->values + (loop.carried_count ? 2 : 0),
                              .carried_count = loop.carried_count,
                              .scanned_count = call->output_count - loop.carried_count,
                              .build_body = build_loop_body,
                              .user = &loop};
        recipe.start = start ? as_condition(call, start) : NULL;
        onnx_build_loop(call, &recipe, call->results);
    }
}

/* ---- Scan ---- */

/* A list that is empty stands for zeros. */
typedef struct scan_job {
    body body;
    size_t source_count;
    const onnx_value *sources; /* the tensors that are scanned */
    miai_ints axes;
    miai_ints directions;
    const miai_node *length;
} scan_job;

static int64_t entry_of(miai_ints list, size_t index) {
    return list.count ? list.items[index] : 0;
}

static miai_ints list_for_each(onnx_call *call, const char *name, size_t count, bool are_directions) {
    miai_ints list = onnx_ints(call, name);
    if (list.count != 0 && list.count != count) {
        onnx_refuse(call, "%s must have %zu entries, but has %zu", name, count, list.count);
    }
    for (size_t i = 0; are_directions && i < list.count; i++) {
        if (list.items[i] != 0 && list.items[i] != 1) {
            onnx_refuse(call, "each of %s must be 0 or 1", name);
        }
    }
    return list;
}

/* `first` is the position of the first state among the node's inputs. */
static bool open_scan(onnx_call *call, scan_job *scan, size_t first, const char *directions) {
    int64_t count = onnx_int(call, "num_scan_inputs", 0);
    size_t input_count = call->input_count - first;
    if (count < 1 || (uint64_t)count > input_count || input_count - (size_t)count > call->output_count) {
        onnx_refuse(call, "num_scan_inputs is %lld, which does not fit its inputs and outputs", (long long)count);
        return false;
    }
    for (size_t i = first; i < call->input_count; i++) {
        if (!tensor_input(call, i)) {
            onnx_refuse(call, "input %zu is left out, but it is not optional", i);
        }
    }
    scan->source_count = (size_t)count;
    scan->body.carried_count = input_count - scan->source_count;
    scan->sources = call->values + first + scan->body.carried_count;
    scan->directions = list_for_each(call, directions, scan->source_count, true);
    return open_body(call, &scan->body, input_count, call->output_count);
}

static void build_scan_body(onnx_call *call, iteration *step, void *user) {
    graph *g = call->g;
    const scan_job *scan = user;
    const body *loop = &scan->body;
    memcpy(loop->inputs, step->carried, loop->carried_count * sizeof *loop->inputs);
    const miai_node *from_end = minus(g, build_with_scalar(g, MIAI_OP_SUB, scan->length, 1), step->index);
    for (size_t i = 0; i < scan->source_count; i++) {
        const miai_node *place = entry_of(scan->directions, i) ? from_end : step->index;
        const miai_node *slice = build_gather(g, scan->sources[i].node, place, entry_of(scan->axes, i));
        loop->inputs[loop->carried_count + i] = (onnx_value){.node = slice};
    }
    onnx_read_subgraph(call, loop->message, NULL, loop->inputs, loop->outputs);
    take_results(call, loop->outputs, loop->carried_count, call->output_count, step->results);
}

static void run_scan(onnx_call *call, scan_job *scan, const onnx_value *states, onnx_value *results) {
    size_t carried_count = scan->body.carried_count;
    loop_recipe recipe = {scan->length,    NULL, states, carried_count, call->output_count - carried_count,
                          build_scan_body, scan};
    onnx_build_loop(call, &recipe, results);
}

/* The size that all these tensors must have, each on its axis of the list. */
static const miai_node *common_size(onnx_call *call, const onnx_value *tensors, size_t count, miai_ints axes,
                                    int64_t offset) {
    graph *g = call->g;
    const miai_node *common = NULL;
    for (size_t i = 0; i < count && !onnx_failed(call); i++) {
        int64_t axis = entry_of(axes, i) + offset;
        const miai_node *x = tensors[i].node;
        const miai_node *size =
            x->rank == RANK_UNKNOWN ? size_at(g, shape_of(g, x), axis) : size_of(g, x, onnx_axis(call, axis, x->rank));
        common = common ? common : size;
        require_equal(call, common, size, "the inputs that are scanned differ in length");
    }
    return common;
}

static const miai_node *first_axis_moved(onnx_call *call, const miai_node *x, int64_t to) {
    if (x->rank == RANK_UNKNOWN) {
        return onnx_refuse(call, "scan_output_axes needs outputs whose rank is known before the model runs");
    }
    int place = onnx_axis(call, to, x->rank);
    int64_t perm[MIAI_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        perm[axis] = axis == place ? 0 : axis + (axis < place);
    }
    return build_transpose(call->g, x, (miai_ints){(size_t)x->rank, perm});
}

static void convert_scan(onnx_call *call) {
    scan_job scan = {0};
    if (!open_scan(call, &scan, 0, "scan_input_directions")) {
        return;
    }
    size_t stack_count = call->output_count - scan.body.carried_count;
    scan.axes = list_for_each(call, "scan_input_axes", scan.source_count, false);
    miai_ints axes = list_for_each(call, "scan_output_axes", stack_count, false);
    miai_ints directions = list_for_each(call, "scan_output_directions", stack_count, true);
    scan.length = common_size(call, scan.sources, scan.source_count, scan.axes, 0);
    run_scan(call, &scan, call->values, call->results);
    for (size_t i = 0; i < stack_count && !onnx_failed(call); i++) {
        const miai_node **stack = &call->results[scan.body.carried_count + i].node;
        if (*stack && entry_of(directions, i)) {
            *stack = build_slice(call->g, *stack, 0, -1, INT64_MIN, -1);
        }
        if (*stack && entry_of(axes, i)) {
            *stack = first_axis_moved(call, *stack, entry_of(axes, i));
        }
    }
}

/* In opset 8 every input has a batch axis first, and each row has a length of its own. */
typedef struct batched_scan {
    scan_job scan;
    const miai_node *longest;
    onnx_value *rows;    /* of the states and the sources */
    onnx_value *results; /* of one row */
} batched_scan;

static void build_row_body(onnx_call *call, iteration *step, void *user) {
    graph *g = call->g;
    batched_scan *batch = user;
    scan_job *scan = &batch->scan;
    for (size_t i = 1; i < call->input_count; i++) {
        batch->rows[i - 1].node = build_gather(g, call->inputs[i], step->index, 0);
    }
    scan->sources = batch->rows + scan->body.carried_count;
    scan->length = batch->longest;
    if (call->inputs[0]) {
        scan->length = single_integer(g, build_gather(g, call->inputs[0], step->index, 0));
        require_up_to(call, scan->length, batch->longest, "a sequence length is out of range");
    }
    run_scan(call, scan, batch->rows, batch->results);
    for (size_t i = scan->body.carried_count; call->inputs[0] && i < call->output_count; i++) {
        const miai_node *stack = batch->results[i].node;
        if (stack && stack->rank != RANK_UNKNOWN) {
            const miai_node *missing = minus(g, batch->longest, scan->length);
            const miai_node *zero = scalar_like(g, stack, 0);
            batch->results[i].node = pad_axis(call, stack, 0, size_number(g, 0), missing, zero);
        }
    }
    take_results(call, batch->results, 0, call->output_count, step->results);
}

static void convert_batched_scan(onnx_call *call) {
    batched_scan batch = {0};
    if (call->input_count < 2) {
        onnx_refuse(call, "it has nothing to scan");
    }
    const miai_node *lengths = tensor_input(call, 0);
    if (onnx_failed(call) || !open_scan(call, &batch.scan, 1, "directions")) {
        return;
    }
    batch.longest = common_size(call, batch.scan.sources, batch.scan.source_count, (miai_ints){0}, 1);
    batch.rows = onnx_scratch(call, call->input_count, sizeof *batch.rows);
    batch.results = onnx_scratch(call, call->output_count, sizeof *batch.results);
    size_t first = lengths ? 0 : 1;
    loop_recipe recipe = {.trips =
                              common_size(call, call->values + first, call->input_count - first, (miai_ints){0}, 0),
                          .scanned_count = call->output_count,
                          .build_body = build_row_body,
                          .user = &batch};
    onnx_build_loop(call, &recipe, call->results);
}

/* ---- SequenceMap ---- */

/* Applies the body to the items at one position. False if some output is missing. */
static bool map_items(onnx_call *call, const body *applied, const miai_node *position) {
    for (size_t i = 0; position && i < call->input_count; i++) {
        const onnx_sequence *sequence = call->values[i].sequence;
        applied->inputs[i] = sequence ? (onnx_value){.node = sequence_at(call, sequence, position)} : call->values[i];
    }
    onnx_read_subgraph(call, applied->message, NULL, applied->inputs, applied->outputs);
    bool is_whole = !onnx_failed(call);
    for (size_t i = 0; is_whole && i < call->output_count; i++) {
        if (applied->outputs[i].sequence) {
            onnx_refuse(call, "the body must give tensors, but it gives a sequence");
        }
        is_whole = applied->outputs[i].node != NULL;
    }
    return is_whole;
}

static void map_listed(onnx_call *call, const body *applied, size_t count) {
    const miai_node **items = onnx_scratch(call, call->output_count * count, sizeof(miai_node *));
    for (size_t position = 0; position < count; position++) {
        if (!map_items(call, applied, size_number(call->g, (int64_t)position))) {
            return;
        }
        for (size_t i = 0; i < call->output_count; i++) {
            items[i * count + position] = applied->outputs[i].node;
        }
    }
    for (size_t i = 0; i < call->output_count; i++) {
        call->results[i].sequence = sequence_of_list(call, items[i * count]->dtype, items + i * count, count);
    }
}

/* Scans the two tensors of each packed result. */
static void build_map_body(onnx_call *call, iteration *step, void *user) {
    const body *applied = user;
    bool is_whole = map_items(call, applied, step->index);
    for (size_t i = 0; is_whole && i < call->output_count; i++) {
        step->results[2 * i].node = build_reshape(call->g, applied->outputs[i].node, INTS(-1));
        step->results[2 * i + 1].node = sequence_shape_row(call->g, shape_of(call->g, applied->outputs[i].node));
    }
}

static void map_packed(onnx_call *call, body *applied, const miai_node *length) {
    onnx_value *parts = onnx_scratch(call, 2 * call->output_count, sizeof *parts);
    loop_recipe recipe = {
        .trips = length, .scanned_count = 2 * call->output_count, .build_body = build_map_body, .user = applied};
    onnx_build_loop(call, &recipe, parts);
    for (size_t i = 0; i < call->output_count && !onnx_failed(call) && parts[2 * i].node; i++) {
        call->results[i].sequence =
            sequence_of_packed(call, parts[2 * i].node, parts[2 * i + 1].node, applied->outputs[i].node->rank);
    }
}

static void convert_map(onnx_call *call) {
    const onnx_sequence *first = sequence_input(call, 0);
    body applied = {0};
    if (!first || !open_body(call, &applied, call->input_count, call->output_count)) {
        return;
    }
    const miai_node *length = sequence_length(call->g, first);
    for (size_t i = 1; i < call->input_count; i++) {
        if (call->values[i].sequence) {
            require_equal(call, length, sequence_length(call->g, call->values[i].sequence),
                          "the sequences differ in length");
        }
    }
    if (first->elements || first->listed_count == 0) {
        map_packed(call, &applied, length);
    } else {
        map_listed(call, &applied, first->listed_count);
    }
}

/* Loop and Scan may leave out inputs, which a row with no limit on their number could not. */
#define MANY (SIZE_MAX - 1)

const onnx_op onnx_control_ops[] = {
    {"If", 1, 1, 1, convert_if, 0, true},
    {"Loop", 1, 0, MANY, convert_loop, 0, true},
    {"Scan", 8, 0, MANY, convert_batched_scan, 0, true},
    {"Scan", 9, 1, SIZE_MAX, convert_scan, 0, true},
    {"SequenceMap", 17, 1, SIZE_MAX, convert_map, 0, true},
    {0},
};
