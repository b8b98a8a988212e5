/* Ops that work on each line along one axis. */
#include "cpu/reference/defined/scatter.h"
#include "cpu/reference/kernels.h"
#include "cpu/scalar/definitions.h"
#include "cpu/scalar/sums.h"

#include <stdlib.h>

/* Where the elements of one line lie in a tensor. */
typedef struct line {
    int64_t first;
    int64_t step;
    int64_t length;
} line;

static size_t line_count(const miai_node *node) {
    return miai_node_count(node) / (size_t)node->shape[node->attrs->axis];
}

static line line_of(const miai_node *tensor, int64_t axis, size_t number) {
    int64_t step = (int64_t)scalar_span(tensor, axis + 1, tensor->rank);
    int64_t length = tensor->shape[axis];
    return (line){(int64_t)number / step * length * step + (int64_t)number % step, step, length};
}

static int64_t place_on(line along, int64_t position) {
    return along.first + position * along.step;
}

/* `real` for a float type, otherwise `integer`; the other stays 0. */
typedef struct number {
    double real;
    uint64_t integer;
} number;

static number load(scalar_source source, int64_t place) {
    return miai_dtype_is_float(source.dtype) ? (number){.real = scalar_real_at(source, place)}
                                             : (number){.integer = scalar_integer_at(source, place)};
}

static void store(const reference_job *job, int64_t place, number value) {
    if (miai_dtype_is_float(job->node->dtype)) {
        scalar_store_real(job->output, job->node->dtype, (size_t)place, value.real);
    } else {
        scalar_store_integer(job->output, job->node->dtype, (size_t)place, value.integer);
    }
}

static number combine(const miai_node *node, miai_op op, number x, number y) {
    if (miai_dtype_is_float(node->dtype)) {
        return (number){.real = scalar_real_op(op, node->attrs, x.real, y.real)};
    }
    return (number){.integer =
                        scalar_integer_op(op, node->attrs, scalar_integer_type_of(node->dtype), x.integer, y.integer)};
}

bool reference_cumulative_sum(const reference_job *job) {
    const miai_node *node = job->node;
    for (size_t n = 0; n < line_count(node); n++) {
        line along = line_of(node, node->attrs->axis, n);
        if (job->reproducible && node->dtype == MIAI_F32) {
            float_line terms = {(const float *)job->inputs[0] + along.first, (size_t)along.step, (size_t)along.length};
            scalar_cumulative_sum(terms, (float *)job->output + along.first);
            continue;
        }
        number total = {.real = -0.0};
        for (int64_t i = 0; i < along.length; i++) {
            total = combine(node, MIAI_OP_ADD, total, load(reference_input(job, 0), place_on(along, i)));
            store(job, place_on(along, i), total);
        }
    }
    return true;
}

typedef struct entry {
    number value; /* an integer's sign bit is flipped, so that all compare as unsigned */
    int32_t position;
    int32_t direction;
} entry;

static int compare_entries(const void *left, const void *right) {
    const entry *a = left;
    const entry *b = right;
    int order = (a->value.integer > b->value.integer) - (a->value.integer < b->value.integer);
    order += (a->value.real > b->value.real) - (a->value.real < b->value.real);
    order += (isnan(a->value.real) != 0) - (isnan(b->value.real) != 0);
    return order ? order * a->direction : (a->position > b->position) - (a->position < b->position);
}

bool reference_arg_sort(const reference_job *job) {
    const miai_node *node = job->node;
    scalar_source x = reference_input(job, 0);
    entry *entries = calloc((size_t)node->shape[node->attrs->axis], sizeof *entries);
    if (!entries) {
        return false;
    }
    for (size_t n = 0; n < line_count(node); n++) {
        line along = line_of(node, node->attrs->axis, n);
        for (int64_t i = 0; i < along.length; i++) {
            entries[i] = (entry){load(x, place_on(along, i)), (int32_t)i, node->attrs->descending ? -1 : 1};
            entries[i].value.integer ^= miai_dtype_is_signed(x.dtype) ? (uint64_t)1 << 63 : 0;
        }
        qsort(entries, (size_t)along.length, sizeof *entries, compare_entries);
        for (int64_t i = 0; i < along.length; i++) {
            ((int32_t *)job->output)[place_on(along, i)] = entries[i].position;
        }
    }
    free(entries);
    return true;
}

static void apply_updates(const reference_job *job, line along, number *values, uint64_t length) {
    miai_op op = miai_reduction_op(job->node->attrs->reduction);
    scalar_source indices = reference_input(job, 1);
    for (int64_t i = 0; i < along.length; i++) {
        uint64_t target = scalar_integer_at(indices, place_on(along, i));
        target += miai_dtype_is_signed(indices.dtype) && target > INT64_MAX ? length : 0;
        number update = load(reference_input(job, 2), place_on(along, i));
        if (target < length) {
            values[target] = op == MIAI_OP_IDENTITY ? update : combine(job->node, op, values[target], update);
        }
    }
}

bool reference_scatter(const reference_job *job) {
    const miai_node *node = job->node;
    miai_op op = miai_reduction_op(node->attrs->reduction);
    if (job->reproducible && node->dtype == MIAI_F32 && (op == MIAI_OP_ADD || op == MIAI_OP_MUL)) {
        return defined_scatter(job);
    }
    int64_t axis = node->attrs->axis;
    number *values = calloc((size_t)node->shape[axis], sizeof *values);
    if (!values) {
        return false;
    }
    for (size_t n = 0; n < line_count(node); n++) {
        line along = line_of(node, axis, n);
        for (int64_t i = 0; i < along.length; i++) {
            values[i] = load(reference_input(job, 0), place_on(along, i));
        }
        apply_updates(job, line_of(node->inputs[1], axis, n), values, (uint64_t)along.length);
        for (int64_t i = 0; i < along.length; i++) {
            store(job, place_on(along, i), values[i]);
        }
    }
    free(values);
    return true;
}
