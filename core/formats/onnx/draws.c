#include "core/formats/onnx/draws.h"

#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/reader.h"
#include "core/formats/onnx/sizes.h"
#include "plugins/common/math64.h"

#include <math.h>
#include <string.h>

/* Each row of this many elements gets a key of its own, so that the counters are small constants for any size. */
#define ROW_LENGTH 512

/* Values are fixed-point numbers below 2^KNOT_BITS, which leaves room to multiply a difference by 32 random bits. */
#define KNOT_BITS 29

/* A normal number is the inverse of the distribution function, interpolated in a table. Each halving of the tail's
 * probability is an octave, and has the same number of segments. */
#define OCTAVES 33
#define SEGMENT_BITS 6
#define FRACTION_BITS 24
#define KNOTS ((OCTAVES << SEGMENT_BITS) + 1)
#define MOST_DEVIATIONS 6.5

/* ---- Bits ---- */

static const miai_node *mixed(graph *g, const miai_node *key, const miai_node *counter) {
    return build_binary(g, MIAI_OP_THREEFRY, key, as_type(g, counter, MIAI_U64));
}

/* The high half of a run's seed counts the session's runs, so a node with its own seed reads only that. */
static const miai_node *node_key(onnx_call *call, const double *seed) {
    graph *g = call->g;
    const miai_node *key = graph_add(g, MIAI_OP_RUN_SEED, NULL, 0, NULL);
    if (seed) {
        uint64_t bits = 0;
        memcpy(&bits, seed, sizeof bits);
        key = mixed(g, build_scalar_bits(g, MIAI_U64, bits), build_with_scalar(g, MIAI_OP_SHIFT_RIGHT, key, 32));
    }
    key = mixed(g, key, build_scalar_bits(g, MIAI_U64, call->site->scope->reader->stream_count++));
    for (const onnx_scope *scope = call->site->scope; scope; scope = scope->parent) {
        key = scope->loop_index ? mixed(g, key, scope->loop_index) : key;
    }
    return key;
}

static const miai_node *element_count(graph *g, const miai_node *shape) {
    return build_reduce(g, MIAI_OP_REDUCE_PROD, shape, INTS(0), false);
}

const miai_node *draw_bits(onnx_call *call, const miai_node *shape, const double *seed) {
    graph *g = call->g;
    const miai_node *count = element_count(g, shape);
    const miai_node *length = size_number(g, ROW_LENGTH);
    const miai_node *rows = over(g, build_with_scalar(g, MIAI_OP_ADD, count, ROW_LENGTH - 1), length);
    const miai_node *row_keys = mixed(g, node_key(call, seed), along_axis(g, count_up(g, rows), 0, 2));
    const miai_node *bits = build_reshape(g, mixed(g, row_keys, count_up(g, length)), INTS(-1));
    return reshape_to(g, slice_between(g, bits, 0, size_number(g, 0), count), &shape, 1);
}

/* The i64 value of `count` bits from bit `first` on. */
static const miai_node *field_of(graph *g, const miai_node *bits, int first, int count) {
    bits = first > 0 ? build_with_scalar(g, MIAI_OP_SHIFT_RIGHT, bits, first) : bits;
    return build_with_scalar(g, MIAI_OP_BITWISE_AND, as_type(g, bits, MIAI_I64), ldexp(1, count) - 1);
}

/* ---- Floats ---- */

/* The exponent of the unit in which magnitudes up to `largest` fit in KNOT_BITS. */
static int unit_for(double largest) {
    int exponent = 0;
    (void)frexp(largest, &exponent);
    return exponent - KNOT_BITS;
}

/* Scaling by a power of two is exact. It takes two steps where one factor would be too small for a float. */
static const miai_node *as_real(graph *g, const miai_node *fixed, int unit, miai_dtype dtype) {
    const miai_node *real = build_cast(g, fixed, working_type(dtype));
    int first = unit < -120 ? -120 : unit;
    return scaled_by(g, scaled_by(g, real, ldexp(1, first)), ldexp(1, unit - first));
}

/* The largest value of the type below a float. */
static double last_below(double bound, miai_dtype dtype) {
    uint64_t element = 0;
    double rounded = bound;
    double least_gap = fmax(fabs(bound) * 0x1p-53, 0x1p-149);
    for (int doublings = 0; rounded >= bound; doublings++) {
        element_set(&element, dtype, 0, bound - ldexp(least_gap, doublings));
        rounded = element_get(&element, dtype, 0);
    }
    return rounded;
}

const miai_node *uniform_from_bits(graph *g, const miai_node *bits, miai_dtype dtype, double low, double high) {
    int unit = unit_for(fmax(fabs(low), fabs(high)));
    int64_t start = (int64_t)ceil(ldexp(low, -unit));
    int64_t width = (int64_t)floor(ldexp(high, -unit)) - start;
    const miai_node *fixed = times(g, field_of(g, bits, 0, 32), size_number(g, width));
    fixed = start ? plus(g, fixed, size_number(g, start * ((int64_t)1 << 32))) : fixed;
    const miai_node *real = as_real(g, fixed, unit - 32, dtype);
    return rounded_to(g, low < high ? build_with_scalar(g, MIAI_OP_MIN, real, last_below(high, dtype)) : real, dtype);
}

/* Where the standard normal's upper tail has this probability, by Newton's method from a point just below. */
static double quantile(double tail, double point) {
    for (int step = 0; step < 4; step++) {
        double density = 0.3989422804014327 * math64_exp(-point * point / 2);
        point += (math64_erfc(point * 0.7071067811865476) / 2 - tail) / density;
    }
    return point;
}

/* The knots of the upper tail, and then those of the lower. */
static const miai_node *normal_knots(graph *g, double mean, double deviation, int unit) {
    int64_t knots[2 * KNOTS];
    double point = 0;
    for (int i = 0; i < KNOTS; i++) {
        double share = ldexp(i % (1 << SEGMENT_BITS), -SEGMENT_BITS);
        point = quantile(ldexp(2 - share, -2 - (i >> SEGMENT_BITS)), point);
        knots[i] = llround(ldexp(mean + deviation * point, -unit));
        knots[KNOTS + i] = llround(ldexp(mean - deviation * point, -unit));
    }
    return build_ints(g, (miai_ints){sizeof knots / sizeof *knots, knots});
}

/* The zeros that lead the high word give the octave, each half as likely as the one before. */
const miai_node *normal_from_bits(graph *g, const miai_node *bits, miai_dtype dtype, double mean, double deviation) {
    int unit = unit_for(fabs(mean) + MOST_DEVIATIONS * fabs(deviation));
    const miai_node *knots = normal_knots(g, mean, deviation, unit);
    const miai_node *high = build_cast(g, build_with_scalar(g, MIAI_OP_SHIFT_RIGHT, bits, 32), MIAI_U32);
    const miai_node *octave = build_cast(g, build_unary(g, MIAI_OP_LEADING_ZEROS, high), MIAI_I64);
    const miai_node *place = build_with_scalar(g, MIAI_OP_SHIFT_LEFT, octave, SEGMENT_BITS);
    place = plus(g, place, field_of(g, bits, FRACTION_BITS, SEGMENT_BITS));
    place = plus(g, place, scaled_by(g, field_of(g, bits, 31, 1), KNOTS));
    const miai_node *starts = build_slice(g, knots, 0, 0, -1, 1);
    const miai_node *slopes = minus(g, build_slice(g, knots, 0, 1, INT64_MAX, 1), starts);
    const miai_node *start = build_gather(g, scaled_by(g, starts, 1 << FRACTION_BITS), place, 0);
    const miai_node *rise = times(g, build_gather(g, slopes, place, 0), field_of(g, bits, 0, FRACTION_BITS));
    return rounded_to(g, as_real(g, plus(g, start, rise), unit - FRACTION_BITS, dtype), dtype);
}
