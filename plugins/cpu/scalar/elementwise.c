#include "cpu/scalar/elementwise.h"

#include "cpu/scalar/definitions.h"
#include "cpu/scalar/walk.h"

#define CHUNK 128

/* Up to CHUNK consecutive elements of the walk's current row. */
typedef struct chunk {
    const miai_node *node;
    const void *const *inputs;
    void *output;
    scalar_real_fn real_op; /* NULL for the ops of definitions.h */
    scalar_walk walk;
    size_t start; /* in the row */
    size_t count;
    size_t done; /* output elements written so far */
} chunk;

static void for_each_chunk(chunk c, void (*compute)(const chunk *)) {
    c.walk = scalar_walk_inputs(c.node);
    do {
        for (c.start = 0; c.start < c.walk.length; c.start += c.count) {
            c.count = c.walk.length - c.start < CHUNK ? c.walk.length - c.start : CHUNK;
            compute(&c);
            c.done += c.count;
        }
    } while (scalar_walk_next(&c.walk));
}

static const double *reals_of(const chunk *c, size_t operand, double *values) {
    scalar_load_reals(values, scalar_input(c->node, c->inputs, operand), scalar_walk_at(&c->walk, operand, c->start),
                      c->walk.steps[operand], c->count);
    return values;
}

static const uint64_t *integers_of(const chunk *c, size_t operand, uint64_t *values) {
    scalar_load_integers(values, scalar_input(c->node, c->inputs, operand), scalar_walk_at(&c->walk, operand, c->start),
                         c->walk.steps[operand], c->count);
    return values;
}

static uint64_t integer_from_real(double value, miai_dtype to) {
    if (to == MIAI_BOOL) {
        return value != 0;
    }
    if (isnan(value)) {
        return 0;
    }
    if (value >= (double)scalar_highest(to)) {
        return scalar_highest(to);
    }
    if (value <= (double)(int64_t)scalar_lowest(to)) {
        return scalar_lowest(to);
    }
    return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

/*
 * For a narrower type, low bits that do not fit a double collapse into one sticky bit, so that the value is rounded
 * only once, when stored.
 */
static double real_from_integer(uint64_t value, scalar_integer_type type, miai_dtype to) {
    const uint64_t spare = 0x7ff;
    uint64_t size = scalar_magnitude(type, value);
    if (to != MIAI_F64 && size >> 53 != 0 && (size & spare) != 0) {
        size = (size & ~spare) | (spare + 1);
    }
    return scalar_is_negative(type, value) ? -(double)size : (double)size;
}

/* These two functions cast the values to the node's type and store them. */
static void put_reals(const chunk *c, const double *values) {
    if (miai_dtype_is_float(c->node->dtype)) {
        scalar_store_reals(c->output, c->node->dtype, c->done, values, c->count);
        return;
    }
    uint64_t integers[CHUNK];
    for (size_t i = 0; i < c->count; i++) {
        integers[i] = integer_from_real(values[i], c->node->dtype);
    }
    scalar_store_integers(c->output, c->node->dtype, c->done, integers, c->count);
}

static void put_integers(const chunk *c, const uint64_t *values) {
    if (miai_dtype_is_integer(c->node->dtype)) {
        scalar_store_integers(c->output, c->node->dtype, c->done, values, c->count);
        return;
    }
    scalar_integer_type type = scalar_integer_type_of(c->node->inputs[0]->dtype);
    double reals[CHUNK];
    for (size_t i = 0; i < c->count; i++) {
        reals[i] = real_from_integer(values[i], type, c->node->dtype);
    }
    put_reals(c, reals);
}

static void compute_reals(const chunk *c) {
    double left[CHUNK];
    double right[CHUNK];
    const double *x = reals_of(c, 0, left);
    const double *y = c->node->input_count > 1 ? reals_of(c, 1, right) : x;
    for (size_t i = 0; i < c->count; i++) {
        left[i] = c->real_op ? c->real_op(c->node->op, c->node->attrs, x[i], y[i])
                             : scalar_real_op(c->node->op, c->node->attrs, x[i], y[i]);
    }
    put_reals(c, left);
}

static void compute_integers(const chunk *c) {
    scalar_integer_type type = scalar_integer_type_of(c->node->inputs[0]->dtype);
    uint64_t left[CHUNK];
    uint64_t right[CHUNK];
    const uint64_t *x = integers_of(c, 0, left);
    const uint64_t *y = c->node->input_count > 1 ? integers_of(c, 1, right) : x;
    for (size_t i = 0; i < c->count; i++) {
        left[i] = scalar_integer_op(c->node->op, c->node->attrs, type, x[i], y[i]);
    }
    scalar_store_integers(c->output, c->node->dtype, c->done, left, c->count);
}

static void cast_reals(const chunk *c) {
    double values[CHUNK];
    put_reals(c, reals_of(c, 0, values));
}

static void cast_integers(const chunk *c) {
    uint64_t values[CHUNK];
    put_integers(c, integers_of(c, 0, values));
}

void scalar_arithmetic(const miai_node *node, const void *const *inputs, void *output) {
    bool is_float = miai_dtype_is_float(node->inputs[0]->dtype);
    for_each_chunk((chunk){.node = node, .inputs = inputs, .output = output},
                   is_float ? compute_reals : compute_integers);
}

void scalar_real_arithmetic(const miai_node *node, const void *const *inputs, void *output, scalar_real_fn op) {
    for_each_chunk((chunk){.node = node, .inputs = inputs, .output = output, .real_op = op}, compute_reals);
}

void scalar_cast(const miai_node *node, const void *const *inputs, void *output) {
    bool is_float = miai_dtype_is_float(node->inputs[0]->dtype);
    for_each_chunk((chunk){.node = node, .inputs = inputs, .output = output}, is_float ? cast_reals : cast_integers);
}
