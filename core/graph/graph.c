#include "core/graph/graph.h"

#include "core/base/error.h"
#include "core/base/limit.h"
#include "core/base/utf8.h"
#include "core/graph/attrs.h"
#include "core/graph/shape/infer.h"
#include "core/graph/shape/known.h"

#include <stdlib.h>
#include <string.h>

static const miai_attrs no_attrs;

/* Nodes are const to everyone but their graph. */
static graph_node *owned(const miai_node *node) {
    return (graph_node *)node;
}

const miai_node *graph_note_written_type(const miai_node *node, miai_dtype written) {
    if (node) {
        owned(node)->notes.written = written;
    }
    return node;
}

const miai_node *graph_defer(const miai_node *node) {
    if (node) {
        owned(node)->notes.is_deferred = true;
    }
    return node;
}

void graph_note_varying_operand(const miai_node *node) {
    owned(node)->notes.has_varying_operand = true;
}

bool graph_draws(const graph *g) {
    for (size_t i = 0; i < g->node_count; i++) {
        if (g->nodes[i]->op == MIAI_OP_RUN_SEED) {
            return true;
        }
    }
    return false;
}

const miai_node *graph_note_size(const miai_node *input, bool is_size) {
    if (input) {
        owned(input)->notes.is_size = is_size;
    }
    return input;
}

shape_text node_describe(const graph *g, const miai_node *node) {
    return node_describe_with(&g->dims, node);
}

void graph_inherit_folding(graph *g, const graph *from) {
    g->constant_bytes = from->constant_bytes;
    g->folded_bytes = from->folded_bytes;
    g->reproducible = from->reproducible;
}

graph *graph_new(miai_error *error) {
    graph *g = calloc(1, sizeof *g);
    if (!g) {
        error_no_memory(error);
    }
    return g;
}

void graph_free(graph *g) {
    if (!g || g->borrowers-- > 0) {
        return;
    }
    for (size_t i = 0; i < g->holder_count; i++) {
        blob_release(notes_of(g->holders[i])->storage);
    }
    graph_free(g->lender);
    free(g->holders);
    free(g->nodes);
    free(g->inputs);
    free(g->outputs);
    map_free(&g->folded);
    dim_table_free(&g->dims);
    arena_free(&g->memory);
    free(g);
}

void graph_borrow_from(graph *g, graph *lender) {
    g->lender = lender;
    lender->borrowers++;
}

static bool is_unused(const miai_node *node) {
    return node->use_count == 0 && node->op != MIAI_OP_INPUT;
}

void graph_prune(graph *g) {
    size_t first_unused = g->node_count;
    for (size_t i = g->node_count; i-- > 0;) {
        const miai_node *node = g->nodes[i];
        for (size_t k = 0; is_unused(node) && k < node->input_count; k++) {
            owned(node->inputs[k])->node.use_count--;
        }
        first_unused = is_unused(node) ? i : first_unused;
    }
    size_t kept = first_unused;
    for (size_t i = first_unused; i < g->node_count; i++) {
        if (!is_unused(g->nodes[i])) {
            owned(g->nodes[i])->node.index = kept;
            g->nodes[kept++] = g->nodes[i];
        }
    }
    g->node_count = kept;
    kept = 0;
    for (size_t i = 0; i < g->holder_count; i++) {
        if (is_unused(g->holders[i])) {
            blob_release(notes_of(g->holders[i])->storage);
        } else {
            g->holders[kept++] = g->holders[i];
        }
    }
    g->holder_count = kept;
    map_free(&g->folded);
}

size_t graph_own_bytes(const graph *g) {
    size_t pointers = g->node_capacity + g->input_capacity + g->holder_capacity;
    return sizeof *g + arena_bytes(&g->memory) + pointers * sizeof(miai_node *) +
           g->output_capacity * sizeof *g->outputs;
}

size_t graph_unshared_constant_bytes(const graph *g) {
    size_t bytes = 0;
    for (size_t i = 0; i < g->holder_count; i++) {
        const blob *storage = notes_of(g->holders[i])->storage;
        bytes += atomic_load(&storage->references) <= 2 ? sizeof *storage + storage->size : 0;
    }
    return bytes;
}

static bool has_failed(const graph *g) {
    return g->error.status != MIAI_OK || g->dims.out_of_memory;
}

miai_status graph_status(const graph *g, miai_error *error) {
    if (g->dims.out_of_memory) {
        return error_no_memory(error);
    }
    return has_failed(g) ? error_copy(error, &g->error) : MIAI_OK;
}

const miai_node *graph_fail(graph *g, miai_status status, const char *format, ...) {
    if (!has_failed(g)) {
        va_list values;
        va_start(values, format);
        error_set_v(&g->error, status, format, values);
        va_end(values);
    }
    return NULL;
}

const miai_node *graph_no_memory(graph *g) {
    if (!has_failed(g)) {
        error_no_memory(&g->error);
    }
    return NULL;
}

/* Passes on an allocation's result, and records if it failed. */
static void *checked(graph *g, void *memory) {
    if (!memory) {
        graph_no_memory(g);
    }
    return memory;
}

static const char *own_text(graph *g, const char *text) {
    return text ? checked(g, arena_text(&g->memory, text)) : NULL;
}

static bool make_room(graph *g, void *items, size_t *capacity, size_t count, size_t size) {
    return !has_failed(g) &&
           (count < *capacity || checked(g, array_make_room(items, capacity, count, size) ? items : NULL));
}

/* A text of a node or an output that is being copied. */
static const char *taken_text(graph *g, const char *text) {
    return g->lender ? text : own_text(g, text);
}

/* "SCOPE/OP_INDEX". Every plan makes many of these, so printf is too slow. */
static const char *generated_name(graph *g, miai_op op) {
    char digits[24];
    size_t first = sizeof digits;
    for (size_t rest = g->node_count; rest > 0 || first == sizeof digits; rest /= 10) {
        digits[--first] = (char)('0' + rest % 10);
    }
    digits[--first] = '_';
    size_t scope_length = g->scope ? (size_t)utf8_fitting_length(g->scope, 200) : 0;
    size_t op_length = strlen(op_name(op));
    char *name = checked(g, arena_alloc(&g->memory, scope_length + op_length + sizeof digits - first + 2, 1));
    char *end = name;
    if (name && g->scope) {
        memcpy(end, g->scope, scope_length);
        end += scope_length;
        *end++ = '/';
    }
    if (name) {
        memcpy(end, op_name(op), op_length);
        memcpy(end + op_length, digits + first, sizeof digits - first);
    }
    return name;
}

/* Allocates a node that is not yet part of the graph. Its name and origin come from `like`, or else from the graph. */
static graph_node *start_node(graph *g, miai_op op, const miai_node *like) {
    if (g->node_count >= LIMIT_NODES) {
        graph_fail(g, MIAI_ERROR_LIMIT, "the graph has more than the limit of %d nodes", LIMIT_NODES);
    }
    graph_node *fresh = has_failed(g) ? NULL : checked(g, arena_alloc(&g->memory, 1, sizeof *fresh));
    if (!fresh) {
        return NULL;
    }
    fresh->node.op = op;
    fresh->node.family = like ? like->family : op_spec_of(op)->family;
    fresh->node.index = g->node_count;
    fresh->node.attrs = &no_attrs;
    if (like) {
        fresh->notes = *notes_of(like);
        fresh->notes.known = NULL;
        fresh->node.name = taken_text(g, like->name);
        fresh->notes.label = taken_text(g, notes_of(like)->label);
        fresh->notes.origin = taken_text(g, notes_of(like)->origin);
    } else {
        fresh->node.name = generated_name(g, op);
        fresh->notes.origin = own_text(g, g->origin);
        fresh->notes.origin_op = g->origin_op;
    }
    return has_failed(g) ? NULL : fresh;
}

/* Checks the sizes that are numbers against the limits. */
static bool within_limits(graph *g, miai_dtype dtype, int rank, const int64_t *shape) {
    int64_t least[MIAI_MAX_RANK] = {0};
    for (int axis = 0; axis < rank && axis < MIAI_MAX_RANK; axis++) {
        least[axis] = dim_is_number(shape[axis]) ? shape[axis] : 1;
    }
    return shape_check(dtype, rank, least, NULL, &g->error) == MIAI_OK;
}

static const miai_node *finish_node(graph *g, graph_node *fresh) {
    if (!make_room(g, &g->nodes, &g->node_capacity, g->node_count, sizeof(miai_node *))) {
        return NULL;
    }
    for (size_t i = 0; i < fresh->node.input_count; i++) {
        owned(fresh->node.inputs[i])->node.use_count++;
    }
    return g->nodes[g->node_count++] = &fresh->node;
}

static const miai_node *finish_holder(graph *g, graph_node *fresh) {
    if (!make_room(g, &g->holders, &g->holder_capacity, g->holder_count, sizeof(miai_node *)) ||
        !finish_node(g, fresh)) {
        return NULL;
    }
    blob_retain(fresh->notes.storage);
    return g->holders[g->holder_count++] = &fresh->node;
}

static const miai_node *finish_input(graph *g, graph_node *fresh) {
    if (!make_room(g, &g->inputs, &g->input_capacity, g->input_count, sizeof(miai_node *)) || !finish_node(g, fresh)) {
        return NULL;
    }
    return g->inputs[g->input_count++] = &fresh->node;
}

static graph_node *start_source(graph *g, miai_op op, miai_dtype dtype, int rank, const int64_t *shape) {
    graph_node *fresh = start_node(g, op, NULL);
    if (!fresh || (rank != RANK_UNKNOWN && !within_limits(g, dtype, rank, shape))) {
        return NULL;
    }
    fresh->node.dtype = dtype;
    fresh->node.rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        fresh->node.shape[axis] = shape[axis];
    }
    return fresh;
}

const miai_node *graph_input(graph *g, const char *name, miai_dtype dtype, int rank, const int64_t *shape) {
    graph_node *fresh = start_source(g, MIAI_OP_INPUT, dtype, rank, shape);
    return graph_name(g, fresh ? finish_input(g, fresh) : NULL, name, NULL);
}

const miai_node *graph_constant(graph *g, miai_dtype dtype, int rank, const int64_t *shape, const void *data) {
    size_t bytes = 0;
    if (has_failed(g) || shape_check(dtype, rank, shape, &bytes, &g->error) != MIAI_OK) {
        return NULL;
    }
    blob *storage = blob_copy(data, bytes);
    const miai_node *constant = graph_constant_in(g, dtype, rank, shape, storage, 0);
    blob_release(storage);
    return constant;
}

const miai_node *graph_constant_in(graph *g, miai_dtype dtype, int rank, const int64_t *shape, blob *storage,
                                   size_t offset) {
    size_t bytes = 0;
    if (has_failed(g) || shape_check(dtype, rank, shape, &bytes, &g->error) != MIAI_OK || !checked(g, storage)) {
        return NULL;
    }
    if (offset > storage->size || bytes > storage->size - offset) {
        return graph_fail(g, MIAI_ERROR_MODEL, "a constant of %zu bytes lies outside its storage", bytes);
    }
    bool aligned = offset % miai_dtype_size(dtype) == 0;
    blob *holder = aligned ? blob_retain(storage) : checked(g, blob_copy(storage->data + offset, bytes));
    graph_node *fresh = holder ? start_source(g, MIAI_OP_CONSTANT, dtype, rank, shape) : NULL;
    const miai_node *constant = NULL;
    if (fresh) {
        uint64_t seed = hash_bytes(fresh->node.shape, (size_t)rank * sizeof(int64_t), dtype);
        fresh->notes.storage = holder;
        fresh->node.data = holder->data + (aligned ? offset : 0);
        fresh->node.content_id = hash_bytes(fresh->node.data, bytes, seed);
        g->constant_bytes += (int64_t)bytes;
        constant = finish_holder(g, fresh);
    }
    blob_release(holder);
    return constant;
}

const miai_node *graph_constant_like(graph *g, const miai_node *like) {
    graph_node *fresh = start_source(g, MIAI_OP_CONSTANT, like->dtype, like->rank, like->shape);
    if (!fresh) {
        return NULL;
    }
    fresh->notes.storage = notes_of(like)->storage;
    fresh->node.data = like->data;
    fresh->node.content_id = like->content_id;
    g->constant_bytes += (int64_t)miai_node_bytes(like);
    return finish_holder(g, fresh);
}

static bool check_inputs(graph *g, miai_op op, const miai_node *const *inputs, size_t input_count) {
    const op_spec *spec = op_spec_of(op);
    if (input_count < spec->min_inputs || input_count > spec->max_inputs || spec->family == MIAI_FAMILY_SOURCE) {
        graph_fail(g, MIAI_ERROR_MODEL, "%s takes the inputs (%s), but was given %zu", spec->name, spec->signature,
                   input_count);
    }
    for (size_t i = 0; i < input_count; i++) {
        if (!inputs[i]) {
            graph_fail(g, MIAI_ERROR_MODEL, "%s: input %zu is missing", spec->name, i);
        }
    }
    return !has_failed(g);
}

static const miai_node *add_op(graph *g, miai_op op, const miai_node *const *inputs, size_t input_count,
                               const miai_attrs *attrs, const miai_node *like) {
    graph_node *fresh = check_inputs(g, op, inputs, input_count) ? start_node(g, op, like) : NULL;
    if (!fresh) {
        return NULL;
    }
    miai_node *node = &fresh->node;
    shape_job job = {.node = node,
                     .title = op_name(op),
                     .inputs = arena_copy(&g->memory, inputs, input_count * sizeof(miai_node *)),
                     .input_count = input_count,
                     .dims = &g->dims,
                     .memory = &g->memory,
                     .error = &g->error};
    if (op_spec_of(op)->attrs->name) {
        node->attrs = job.attrs = checked(g, arena_alloc(&g->memory, 1, sizeof *job.attrs));
    }
    if (!checked(g, (void *)job.inputs) || has_failed(g) || !attrs_adopt(&job, attrs)) {
        return NULL;
    }
    node->inputs = job.inputs;
    node->input_count = job.input_count;
    if (!shape_infer(&job) || (node->rank != RANK_UNKNOWN && !within_limits(g, node->dtype, node->rank, node->shape))) {
        return NULL;
    }
    fresh->notes.known = known_infer(&job);
    return finish_node(g, fresh);
}

const miai_node *graph_add(graph *g, miai_op op, const miai_node *const *inputs, size_t input_count,
                           const miai_attrs *attrs) {
    miai_attrs defaults = op_default_attrs(op);
    const miai_node *node = add_op(g, op, inputs, input_count, attrs ? attrs : &defaults, NULL);
    return node && g->after_add ? g->after_add(g, node) : node;
}

const miai_node *graph_add_like(graph *g, const miai_node *like, const miai_node *const *inputs) {
    if (like->op == MIAI_OP_INPUT) {
        return graph_note_size(graph_input(g, like->name, like->dtype, like->rank, like->shape),
                               notes_of(like)->is_size);
    }
    return like->op == MIAI_OP_CONSTANT ? graph_add_copy(g, like, NULL)
                                        : add_op(g, like->op, inputs, like->input_count, like->attrs, like);
}

static bool copy_inputs(graph *g, miai_node *node, const miai_node *const *inputs, size_t count) {
    const miai_node **copies = checked(g, arena_alloc(&g->memory, count, sizeof(miai_node *)));
    for (size_t i = 0; copies && i < count; i++) {
        copies[i] = inputs[i];
    }
    node->inputs = copies;
    node->input_count = count;
    return copies != NULL;
}

const miai_node *graph_add_copy(graph *g, const miai_node *like, const miai_node *const *inputs) {
    graph_node *fresh = start_node(g, like->op, like);
    if (!fresh || (inputs && like->input_count > 0 && !copy_inputs(g, &fresh->node, inputs, like->input_count))) {
        return NULL;
    }
    miai_node *node = &fresh->node;
    node->dtype = like->dtype;
    node->rank = like->rank;
    memcpy(node->shape, like->shape, sizeof node->shape);
    node->data = like->data;
    node->content_id = like->content_id;
    if (g->lender || like->attrs == &no_attrs) {
        node->attrs = like->attrs;
    } else {
        node->attrs = checked(g, attrs_copy(&g->memory, like->op, like->attrs));
    }
    if (notes_of(like)->known) {
        fresh->notes.known =
            checked(g, arena_copy(&g->memory, notes_of(like)->known, miai_node_count(like) * sizeof(int64_t)));
    }
    if (like->op == MIAI_OP_INPUT) {
        return finish_input(g, fresh);
    }
    return like->data && !g->lender ? finish_holder(g, fresh) : finish_node(g, fresh);
}

const miai_node *graph_input_like(graph *g, const miai_node *like) {
    graph_node input = {
        .node = {
            .op = MIAI_OP_INPUT, .dtype = like->dtype, .rank = like->rank, .name = like->name, .attrs = &no_attrs}};
    memcpy(input.node.shape, like->shape, sizeof like->shape);
    return graph_add_copy(g, &input.node, NULL);
}

const miai_node *graph_name(graph *g, const miai_node *node, const char *name, const char *label) {
    name = own_text(g, name);
    label = own_text(g, label);
    if (!node || has_failed(g)) {
        return NULL;
    }
    owned(node)->node.name = name ? name : node->name;
    owned(node)->notes.label = label ? label : notes_of(node)->label;
    return node;
}

static bool add_output(graph *g, size_t position, const char *name, const miai_node *node, const char *message) {
    if (!node) {
        graph_fail(g, MIAI_ERROR_MODEL, "an output is missing");
        return false;
    }
    graph_output output = {taken_text(g, name), node, taken_text(g, message)};
    if (!make_room(g, &g->outputs, &g->output_capacity, g->output_count, sizeof *g->outputs)) {
        return false;
    }
    memmove(g->outputs + position + 1, g->outputs + position, (g->output_count - position) * sizeof *g->outputs);
    g->outputs[position] = output;
    g->output_count++;
    owned(node)->node.use_count++;
    return true;
}

void graph_add_result(graph *g, const char *name, const miai_node *node) {
    g->result_count += add_output(g, g->result_count, name, node, NULL);
}

void graph_add_requirement(graph *g, const miai_node *condition, const char *unmet_message) {
    if (condition && condition->dtype != MIAI_BOOL) {
        graph_fail(g, MIAI_ERROR_MODEL, "the requirement '%s' must be bool, not %s", condition->name,
                   miai_dtype_name(condition->dtype));
    }
    add_output(g, g->output_count, condition ? condition->name : NULL, condition, unmet_message);
}

void graph_drop_last_results(graph *g, size_t count) {
    graph_output *requirements = g->outputs + g->result_count;
    memmove(requirements - count, requirements, (g->output_count - g->result_count) * sizeof *g->outputs);
    g->result_count -= count;
    g->output_count -= count;
}

void graph_connect_last_input(graph *g, const miai_node *const *source) {
    miai_node *node = &owned(g->inputs[--g->input_count])->node;
    node->op = MIAI_OP_IDENTITY;
    node->family = op_spec_of(node->op)->family;
    node->inputs = source;
    node->input_count = 1;
}
