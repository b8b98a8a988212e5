/* Reductions and pools: each result combines some input elements with one binary op. */
#include "cpu/reference/defined/reduce.h"
#include "cpu/reference/kernels.h"
#include "cpu/scalar/definitions.h"

/* A partial result: `real` for a float type, otherwise `integer`. */
typedef struct accumulator {
    miai_op op;
    double real;
    uint64_t integer;
} accumulator;

static accumulator identity_of(const miai_node *node) {
    switch (node->op) {
    case MIAI_OP_REDUCE_PROD:
        return (accumulator){MIAI_OP_MUL, 1, 1};
    case MIAI_OP_REDUCE_MIN:
        return (accumulator){MIAI_OP_MIN, INFINITY, scalar_highest(node->dtype)};
    case MIAI_OP_REDUCE_MAX:
    case MIAI_OP_MAX_POOL:
        return (accumulator){MIAI_OP_MAX, -INFINITY, scalar_lowest(node->dtype)};
    case MIAI_OP_REDUCE_AND:
        return (accumulator){MIAI_OP_BITWISE_AND, 0, scalar_all_bits(node->dtype)};
    case MIAI_OP_REDUCE_OR:
        return (accumulator){MIAI_OP_BITWISE_OR, 0, 0};
    case MIAI_OP_REDUCE_XOR:
        return (accumulator){MIAI_OP_BITWISE_XOR, 0, 0};
    default:
        return (accumulator){MIAI_OP_ADD, 0, 0};
    }
}

/* Accumulates `count` input elements that lie `step` apart. */
static void accumulate(accumulator *total, const reference_job *job, int64_t first, int64_t step, int64_t count) {
    scalar_source x = reference_input(job, 0);
    scalar_integer_type type = scalar_integer_type_of(x.dtype);
    const miai_attrs *attrs = job->node->attrs;
    accumulator own = *total; /* stays in registers */
    for (int64_t i = 0, at = first; i < count; i++, at += step) {
        if (!miai_dtype_is_float(x.dtype)) {
            own.integer = scalar_integer_op(own.op, attrs, type, own.integer, scalar_integer_at(x, at));
        } else if (own.op == MIAI_OP_ADD) {
            own.real += scalar_real_at(x, at);
        } else {
            own.real = scalar_real_op(own.op, attrs, own.real, scalar_real_at(x, at));
        }
    }
    *total = own;
}

/* `count` is what a mean divides by. */
static void store_result(const accumulator *total, const reference_job *job, size_t index, double count) {
    const miai_node *node = job->node;
    bool is_mean = node->op == MIAI_OP_REDUCE_MEAN || node->op == MIAI_OP_AVERAGE_POOL;
    if (miai_dtype_is_float(node->dtype)) {
        scalar_store_real(job->output, node->dtype, index, is_mean ? total->real / count : total->real);
    } else {
        scalar_store_integer(job->output, node->dtype, index, total->integer);
    }
}

/* An extreme is exact, and so needs no definition. */
static bool follows_definition(const reference_job *job, const accumulator *identity) {
    return job->reproducible && job->node->dtype == MIAI_F32 && identity->op != MIAI_OP_MIN &&
           identity->op != MIAI_OP_MAX;
}

/* A walk over the input along only the reduced axes, or only the others. */
static scalar_walk walk_axes(const miai_node *node, bool reduced) {
    const miai_node *x = node->inputs[0];
    scalar_strides strides = scalar_strides_of(x->rank, x->shape, x->rank);
    int64_t shape[MIAI_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        shape[axis] = reduced ? 1 : x->shape[axis];
    }
    for (size_t i = 0; i < node->attrs->axes.count; i++) {
        int64_t axis = node->attrs->axes.items[i];
        shape[axis] = reduced ? x->shape[axis] : 1;
    }
    return scalar_walk_start(x->rank, shape, &strides, 1);
}

bool reference_reduce(const reference_job *job) {
    const accumulator identity = identity_of(job->node);
    size_t result_count = miai_node_count(job->node);
    size_t terms = miai_node_count(job->node->inputs[0]) / result_count;
    if (terms == 0) {
        for (size_t i = 0; i < result_count; i++) {
            store_result(&identity, job, i, 0);
        }
        return true;
    }
    scalar_walk kept = walk_axes(job->node, false);
    scalar_walk reduced = walk_axes(job->node, true);
    size_t done = 0;
    do {
        for (size_t i = 0; i < kept.length; i++) {
            if (follows_definition(job, &identity)) {
                const float *first = (const float *)job->inputs[0] + scalar_walk_at(&kept, 0, i);
                ((float *)job->output)[done++] = defined_reduction(job->node->op, first, &reduced);
                continue;
            }
            accumulator total = identity;
            do {
                int64_t first = scalar_walk_at(&kept, 0, i) + reduced.offsets[0];
                accumulate(&total, job, first, reduced.steps[0], (int64_t)reduced.length);
            } while (scalar_walk_next(&reduced));
            store_result(&total, job, done++, (double)terms);
        }
    } while (scalar_walk_next(&kept));
    return true;
}

/* Where a pool's window meets the image along one axis. */
typedef struct window {
    int64_t first;
    int64_t step;
    int64_t count;
    int64_t divisor; /* `count`, plus any taps on counted padding; never those that ceil_mode adds */
} window;

/* How many of a window's taps, counted from `start`, lie before `limit`. */
static int64_t taps_before(int64_t limit, int64_t start, int64_t step, int64_t taps) {
    int64_t count = limit <= start ? 0 : (limit - start + step - 1) / step;
    return count < taps ? count : taps;
}

/* `side` is 0 for the height and 1 for the width. */
static window window_at(const miai_node *node, int side, int64_t position) {
    const miai_attrs *attrs = node->attrs;
    int64_t size = node->inputs[0]->shape[2 + side];
    int64_t start = position * attrs->strides.items[side] - attrs->pads.items[side];
    int64_t step = attrs->dilations.items[side];
    int64_t taps = attrs->kernel_shape.items[side];
    int64_t skipped = taps_before(0, start, step, taps);
    int64_t count = taps_before(size, start, step, taps) - skipped;
    int64_t padded = taps_before(size + attrs->pads.items[2 + side], start, step, taps);
    return (window){start + skipped * step, step, count, attrs->count_include_pad ? padded : count};
}

static float average_of(const reference_job *job, int64_t plane, window rows, window columns) {
    const int64_t *shape = job->node->inputs[0]->shape;
    pooled_window taps = {.image = job->inputs[0],
                          .first = (plane * shape[2] + rows.first) * shape[3] + columns.first,
                          .counts = {rows.count, columns.count},
                          .steps = {rows.count > 1 ? rows.step * shape[3] : 0, columns.step},
                          .divisors = {rows.divisor, columns.divisor}};
    return defined_average(&taps, job->node->attrs->kernel_shape.items);
}

bool reference_pool(const reference_job *job) {
    const miai_node *node = job->node;
    int64_t height = node->inputs[0]->shape[2];
    int64_t width = node->inputs[0]->shape[3];
    size_t done = 0;
    for (int64_t plane = 0; plane < node->shape[0] * node->shape[1]; plane++) {
        for (int64_t y = 0; y < node->shape[2]; y++) {
            window rows = window_at(node, 0, y);
            for (int64_t x = 0; x < node->shape[3]; x++) {
                window columns = window_at(node, 1, x);
                accumulator total = identity_of(node);
                if (follows_definition(job, &total)) {
                    ((float *)job->output)[done++] = average_of(job, plane, rows, columns);
                    continue;
                }
                for (int64_t i = 0; i < rows.count; i++) {
                    int64_t row = plane * height + rows.first + i * rows.step;
                    accumulate(&total, job, row * width + columns.first, columns.step, columns.count);
                }
                store_result(&total, job, done++, (double)rows.divisor * (double)columns.divisor);
            }
        }
    }
    return true;
}
