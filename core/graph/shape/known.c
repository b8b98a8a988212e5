#include "core/graph/shape/known.h"

#include "core/base/error.h"

/* An element of an input, counted from the end if negative. One element alone stands for all, as in broadcasting. */
static int64_t input_element(const shape_job *job, size_t position, int64_t index) {
    int64_t values[KNOWN_MAX];
    size_t count = 0;
    if (!node_known_values(job->inputs[position], values, &count) || !dim_is_number(index)) {
        return DIM_UNKNOWN;
    }
    bool broadcasts = job->node->op == MIAI_OP_EXPAND || miai_family_is_elementwise(job->node->family);
    index = count == 1 && broadcasts ? 0 : index;
    index += index < 0 ? (int64_t)count : 0;
    return index >= 0 && index < (int64_t)count ? values[index] : DIM_UNKNOWN;
}

static int64_t joined_element(const shape_job *job, int64_t index) {
    /* Symbolic lengths can cancel, and so leave a sum that is a number. */
    for (size_t part = 0; part < job->input_count && dim_is_number(job->inputs[part]->shape[0]); part++) {
        if (index < job->inputs[part]->shape[0]) {
            return input_element(job, part, index);
        }
        index -= job->inputs[part]->shape[0];
    }
    return DIM_UNKNOWN;
}

static int64_t subtract(dim_table *dims, int64_t left, int64_t right) {
    return dim_add(dims, left, dim_multiply(dims, right, -1));
}

/* Whether left >= right + margin, whatever sizes the symbols take. `margin` is 0 or 1. */
static bool at_least(dim_table *dims, int64_t left, int64_t right, int64_t margin) {
    if (dim_is_number(right) && dim_is_number(left)) {
        return margin ? left > right : left >= right;
    }
    if (dim_is_number(right)) {
        return dim_is_size(dims, left) && right <= -margin;
    }
    return margin == 0 && dim_is_size(dims, left == 0 ? dim_multiply(dims, right, -1) : subtract(dims, left, right));
}

static int64_t truth(bool surely, bool surely_not) {
    return surely || surely_not ? surely : DIM_UNKNOWN;
}

static int64_t compared(dim_table *dims, miai_op op, int64_t left, int64_t right) {
    bool more = at_least(dims, left, right, 1);
    bool less = at_least(dims, right, left, 1);
    bool no_less = at_least(dims, left, right, 0);
    bool no_more = at_least(dims, right, left, 0);
    switch (op) {
    case MIAI_OP_EQUAL:
        return truth(no_less && no_more, more || less);
    case MIAI_OP_LESS:
        return truth(less, no_less);
    case MIAI_OP_LESS_OR_EQUAL:
        return truth(no_more, more);
    case MIAI_OP_GREATER:
        return truth(more, no_more);
    case MIAI_OP_GREATER_OR_EQUAL:
        return truth(no_less, less);
    default: /* Min and Max */
        if (!no_less && !no_more) {
            return DIM_UNKNOWN;
        }
        return no_less == (op == MIAI_OP_MAX) ? left : right;
    }
}

static int64_t combined(const shape_job *job, int64_t left, int64_t right) {
    dim_table *dims = job->dims;
    bool positive = dim_is_number(left) && dim_is_number(right) && left >= 0 && right > 0;
    switch (job->node->op) {
    case MIAI_OP_ADD:
        return dim_add(dims, left, right);
    case MIAI_OP_SUB:
        return subtract(dims, left, right);
    case MIAI_OP_MUL:
        return dim_multiply(dims, left, right);
    case MIAI_OP_DIV:
        return positive ? left / right : dim_divide(dims, left, right);
    case MIAI_OP_MOD:
        if (positive) {
            return left % right;
        }
        return dim_divide(dims, left, right) == DIM_UNKNOWN ? DIM_UNKNOWN : 0;
    case MIAI_OP_EQUAL:
    case MIAI_OP_LESS:
    case MIAI_OP_LESS_OR_EQUAL:
    case MIAI_OP_GREATER:
    case MIAI_OP_GREATER_OR_EQUAL:
    case MIAI_OP_MIN:
    case MIAI_OP_MAX:
        return compared(dims, job->node->op, left, right);
    default:
        return DIM_UNKNOWN;
    }
}

static int64_t chosen(int64_t condition, int64_t yes, int64_t no) {
    if (dim_is_number(condition)) {
        return condition ? yes : no;
    }
    return yes == no ? yes : DIM_UNKNOWN;
}

static int64_t element(const shape_job *job, int64_t index) {
    const miai_attrs *attrs = job->attrs;
    switch (job->node->op) {
    case MIAI_OP_SHAPE:
        return job->inputs[0]->shape[index];
    case MIAI_OP_IDENTITY:
    case MIAI_OP_RESHAPE:
    case MIAI_OP_EXPAND:
        return input_element(job, 0, index);
    case MIAI_OP_CAST:
        return job->node->dtype == MIAI_BOOL ? chosen(input_element(job, 0, index), 1, 0)
                                             : input_element(job, 0, index);
    case MIAI_OP_GATHER:
        return input_element(job, 0, input_element(job, 1, index));
    case MIAI_OP_SLICE:
        return job->input_count > 1 || !node_is_sized(job->inputs[0]) || job->node->rank == 0
                   ? DIM_UNKNOWN
                   : input_element(job, 0, attrs->starts.items[0] + index * attrs->steps.items[0]);
    case MIAI_OP_CONCAT:
        return joined_element(job, index);
    case MIAI_OP_NEG:
        return subtract(job->dims, 0, input_element(job, 0, index));
    case MIAI_OP_WHERE:
        return chosen(input_element(job, 0, index), input_element(job, 1, index), input_element(job, 2, index));
    default:
        return job->input_count == 2 ? combined(job, input_element(job, 0, index), input_element(job, 1, index))
                                     : DIM_UNKNOWN;
    }
}

const int64_t *known_infer(shape_job *job) {
    /* Narrower types would wrap, which dims do not. */
    if ((job->node->dtype != MIAI_I64 && job->node->dtype != MIAI_BOOL) || !node_is_short_integer_list(job->node)) {
        return NULL;
    }
    size_t count = miai_node_count(job->node);
    int64_t *values = arena_alloc(job->memory, count, sizeof *values);
    if (!values) {
        error_no_memory(job->error);
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = element(job, (int64_t)i);
    }
    return values;
}
