/* What all shape rules share, and the rules of elementwise ops, reductions and planning ops. */
#include "core/graph/shape/rules.h"

#include "core/base/error.h"
#include "core/base/limit.h"

#include <math.h>
#include <string.h>

#define INPUTS_IN_MESSAGE 6

bool shape_fail(shape_job *job, const char *format, ...) {
    miai_error *error = &job->g->error;
    va_list values;
    va_start(values, format);
    error_set_v(error, MIAI_ERROR_MODEL, format, values);
    va_end(values);
    for (size_t i = 0; i < job->input_count && i < INPUTS_IN_MESSAGE; i++) {
        error_append(error, "%s '%s' %s", i ? "," : "; it was given", job->inputs[i]->name,
                     node_describe(job->g, job->inputs[i]).text);
    }
    error_prefix(error, "%s", op_name(job->node->op));
    return false;
}

bool shape_need_rank(shape_job *job, size_t position, int rank) {
    return job->inputs[position]->rank == rank || shape_fail(job, "input %zu must have rank %d", position, rank);
}

bool shape_match(shape_job *job, int64_t *dim, int64_t other, const char *what) {
    return dim_unify(dim, other) ||
           shape_fail(job, "%s differ: %lld and %lld", what, (long long)*dim, (long long)other);
}

bool shape_normalise_axis(shape_job *job, int64_t *axis, int rank) {
    if (*axis < -rank || *axis >= rank) {
        return shape_fail(job, "axis %lld is out of range for rank %d", (long long)*axis, rank);
    }
    *axis += *axis < 0 ? rank : 0;
    return true;
}

bool shape_set_list(shape_job *job, miai_ints *list, const int64_t *items, size_t count) {
    *list = (miai_ints){count, arena_copy(&job->g->memory, items, count * sizeof *items)};
    if (!list->items) {
        graph_no_memory(job->g);
    }
    return list->items != NULL;
}

bool shape_broadcast(shape_job *job, int *rank, int64_t *shape, int other_rank, const int64_t *other) {
    for (; *rank < other_rank; ++*rank) {
        memmove(shape + 1, shape, (size_t)*rank * sizeof *shape);
        shape[0] = 1;
    }
    for (int axis = 0; axis < other_rank; axis++) {
        int64_t *dim = &shape[*rank - other_rank + axis];
        if (*dim == 1) {
            *dim = other[axis];
        } else if (!dim_is_number(*dim) && !dim_is_number(other[axis])) {
            *dim = dim_broadcast(&job->g->dims, *dim, other[axis]);
        } else if (other[axis] != 1 && !dim_unify(dim, other[axis])) {
            return shape_fail(job, "sizes %lld and %lld do not broadcast", (long long)*dim, (long long)other[axis]);
        }
    }
    return true;
}

bool shape_read_list(shape_job *job, const miai_ints *attribute, size_t position, dim_list *list) {
    const miai_node *input = position < job->input_count ? job->inputs[position] : NULL;
    int64_t count = input ? input->shape[0] : (int64_t)attribute->count;
    *list = (dim_list){.count_known = dim_is_number(count)};
    if (!list->count_known) {
        return true;
    }
    if (count > MIAI_MAX_RANK) {
        return shape_fail(job, "a list of %lld is past the rank limit of %d", (long long)count, MIAI_MAX_RANK);
    }
    list->count = (size_t)count;
    bool known = input && known_values(input, list->items, &list->count);
    list->all_numbers = true;
    for (size_t i = 0; i < list->count; i++) {
        if (!input || input->data) {
            int64_t value = input ? (int64_t)element_get_bits(input->data, input->dtype, i) : attribute->items[i];
            /* A file may hold a number that is also a symbol's handle. Any so far below zero means the same. */
            list->items[i] = dim_is_number(value) ? value : DIM_UNKNOWN - 1;
        } else if (!known) {
            list->items[i] = DIM_UNKNOWN;
        }
        list->all_numbers = list->all_numbers && dim_is_number(list->items[i]);
    }
    return true;
}

static bool check_input_type(shape_job *job, size_t position, miai_dtype operand_type) {
    miai_op op = job->node->op;
    miai_dtype dtype = job->inputs[position]->dtype;
    if (op_has_condition(op) && position == 0) {
        return dtype == MIAI_BOOL || shape_fail(job, "the condition must be bool");
    }
    if (op_input_is_indices(op, position)) {
        return miai_dtype_is_integer(dtype) || shape_fail(job, "indices must be integers");
    }
    if (op != MIAI_OP_RANGE && op_input_decides_shape(op, position)) {
        int rank = job->inputs[position]->rank;
        return (miai_dtype_is_signed(dtype) && (rank == 1 || rank == RANK_UNKNOWN)) ||
               shape_fail(job, "input %zu must be a vector of signed integers", position);
    }
    return dtype == operand_type || shape_fail(job, "operands must have one type, so add a Cast");
}

static miai_dtype result_type(const shape_job *job, miai_dtype operand_type) {
    switch (job->node->op) {
    case MIAI_OP_EQUAL:
    case MIAI_OP_LESS:
    case MIAI_OP_LESS_OR_EQUAL:
    case MIAI_OP_GREATER:
    case MIAI_OP_GREATER_OR_EQUAL:
        return MIAI_BOOL;
    case MIAI_OP_CAST:
        return (miai_dtype)job->attrs->to;
    case MIAI_OP_ARG_SORT:
        return MIAI_I32;
    case MIAI_OP_SHAPE:
        return MIAI_I64;
    default:
        return operand_type;
    }
}

/* An input's rank is unknown, but that of a Shape's or a Reshape's result does not depend on it. */
static bool shape_without_ranks(shape_job *job) {
    miai_node *node = job->node;
    dim_list target = {.count_known = node->op == MIAI_OP_SHAPE, .count = 1, .items = {DIM_UNKNOWN}};
    bool reshapes = node->op == MIAI_OP_RESHAPE && (job->input_count == 1 || job->inputs[1]->rank == 1);
    if (reshapes && !shape_read_list(job, &job->attrs->shape, 1, &target)) {
        return false;
    }
    node->rank = target.count_known ? (int)target.count : RANK_UNKNOWN;
    for (int axis = 0; axis < node->rank; axis++) {
        int64_t size = target.items[axis];
        node->shape[axis] = size != 0 && dim_is_size(&job->g->dims, size) ? size : DIM_UNKNOWN;
    }
    return true;
}

bool shape_infer(shape_job *job) {
    miai_node *node = job->node;
    const op_spec *spec = op_spec_of(node->op);
    miai_dtype operand_type = node_operand_type(node);
    if (!(spec->types & TYPE_BIT(operand_type))) {
        return shape_fail(job, "it is not defined for type %s", miai_dtype_name(operand_type));
    }
    bool ranks_known = true;
    for (size_t i = 0; i < job->input_count; i++) {
        if (!check_input_type(job, i, operand_type)) {
            return false;
        }
        ranks_known = ranks_known && job->inputs[i]->rank != RANK_UNKNOWN;
    }
    node->dtype = result_type(job, operand_type);
    node->rank = ranks_known ? job->inputs[0]->rank : RANK_UNKNOWN;
    memcpy(node->shape, job->inputs[0]->shape, sizeof node->shape);
    bool valid = ranks_known ? spec->shape_rule(job) : shape_without_ranks(job);
    for (int axis = node->rank < 0 ? 0 : node->rank; axis < MIAI_MAX_RANK; axis++) {
        node->shape[axis] = 0;
    }
    return valid;
}

bool shape_elementwise(shape_job *job) {
    for (size_t i = 1; i < job->input_count; i++) {
        if (!shape_broadcast(job, &job->node->rank, job->node->shape, job->inputs[i]->rank, job->inputs[i]->shape)) {
            return false;
        }
    }
    return true;
}

/* The axes will only be known with the input's value. */
static bool reduce_unknown_axes(shape_job *job) {
    for (int axis = 0; axis < job->node->rank; axis++) {
        job->node->shape[axis] = DIM_UNKNOWN;
    }
    job->node->rank = job->attrs->keepdims ? job->node->rank : RANK_UNKNOWN;
    return true;
}

bool shape_reduce(shape_job *job) {
    const miai_node *x = job->inputs[0];
    dim_list axes;
    if (!shape_read_list(job, &job->attrs->axes, 1, &axes)) {
        return false;
    }
    if (!axes.all_numbers) {
        return reduce_unknown_axes(job);
    }
    bool reduced[MIAI_MAX_RANK] = {false};
    for (size_t i = 0; i < axes.count; i++) {
        if (!shape_normalise_axis(job, &axes.items[i], x->rank)) {
            return false;
        }
        if (reduced[axes.items[i]]) {
            return shape_fail(job, "axis %lld is listed twice", (long long)axes.items[i]);
        }
        reduced[axes.items[i]] = true;
    }
    size_t count = 0;
    job->node->rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        bool goes = reduced[axis] || axes.count == 0;
        if (goes) {
            axes.items[count++] = axis;
        }
        if (!goes || job->attrs->keepdims) {
            job->node->shape[job->node->rank++] = goes ? 1 : x->shape[axis];
        }
    }
    return job->input_count > 1 || shape_set_list(job, &job->attrs->axes, axes.items, count);
}

bool shape_of_shape(shape_job *job) {
    job->node->shape[0] = job->inputs[0]->rank;
    job->node->rank = 1;
    return true;
}

bool shape_if(shape_job *job) {
    const miai_node *yes = job->inputs[1];
    const miai_node *no = job->inputs[2];
    job->node->rank = yes->rank == no->rank ? yes->rank : RANK_UNKNOWN;
    for (int axis = 0; axis < job->node->rank; axis++) {
        job->node->shape[axis] = yes->shape[axis] == no->shape[axis] ? yes->shape[axis] : DIM_UNKNOWN;
    }
    return shape_need_rank(job, 0, 0);
}

/* How many steps lie before the limit; one more than LIMIT_DIMENSION stands for anything larger. */
static int64_t range_length(const miai_node *const *bounds) {
    miai_dtype dtype = bounds[0]->dtype;
    if (miai_dtype_is_float(dtype)) {
        double span = element_get(bounds[1]->data, dtype, 0) - element_get(bounds[0]->data, dtype, 0);
        double length = ceil(span / element_get(bounds[2]->data, dtype, 0));
        return length > 0 ? (int64_t)fmin(length, (double)LIMIT_DIMENSION + 1) : 0;
    }
    uint64_t start = element_get_bits(bounds[0]->data, dtype, 0);
    uint64_t limit = element_get_bits(bounds[1]->data, dtype, 0);
    uint64_t delta = element_get_bits(bounds[2]->data, dtype, 0);
    bool rising = (int64_t)delta > 0;
    uint64_t stride = rising ? delta : 0 - delta;
    if (stride == 0 || (rising ? (int64_t)limit <= (int64_t)start : (int64_t)limit >= (int64_t)start)) {
        return 0;
    }
    uint64_t last = ((rising ? limit - start : start - limit) - 1) / stride;
    return (last < (uint64_t)LIMIT_DIMENSION ? (int64_t)last : LIMIT_DIMENSION) + 1;
}

bool shape_range(shape_job *job) {
    int64_t bounds[3][KNOWN_MAX];
    bool constant = true;
    bool known = true;
    for (size_t i = 0; i < 3; i++) {
        size_t count = 0;
        if (!shape_need_rank(job, i, 0)) {
            return false;
        }
        constant = constant && job->inputs[i]->data;
        known = known && known_values(job->inputs[i], bounds[i], &count);
    }
    const miai_node *delta = job->inputs[2];
    if (delta->data && element_get(delta->data, delta->dtype, 0) == 0) {
        return shape_fail(job, "the step is 0");
    }
    job->node->rank = 1;
    job->node->shape[0] = constant ? range_length(job->inputs) : DIM_UNKNOWN;
    if (!constant && known && bounds[0][0] == 0 && bounds[2][0] == 1) {
        job->node->shape[0] = dim_is_number(bounds[1][0]) && bounds[1][0] < 0 ? 0 : bounds[1][0];
    }
    return true;
}
