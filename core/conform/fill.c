#include "core/conform/fill.h"

#include "core/base/error.h"
#include "core/graph/tensor.h"
#include "plugins/common/math64.h"

#include <float.h>
#include <math.h>
#include <miai/half.h>
#include <string.h>

#define EDGE_COUNT ((size_t)64)
#define BIT(place) ((uint64_t)1 << (place))

/* clang-format off */
static const double float_edges[EDGE_COUNT] = {
    0, -0.0, 1, -1, 2, -2, 3, -3, INFINITY, -INFINITY, NAN, FLT_MAX, -FLT_MAX, FLT_MIN, -FLT_MIN, 1e-40,
    /* small, large, and around ties of Round */
    1e-20, 6e-8, 1e-4, -1e-4, 1e30, -1e30, 3.141592653589793, 0x1.fffffep-2, 0.5, -0.5, 1.5, -1.5, 2.5, -2.5, 8388609,
    /* where exponentials saturate, overflow and underflow */
    10, -10, 20, -20, 87, -87, 89, -104,
    /* the ends of the integer types */
    127, 128, -128, -129, 255.9, 256, 32767.5, 32768, -32769, 65536, 0x1p31 - 128, 0x1p31, -0x1p31, 0x1p32, 0x1p63,
    -0x1p63, 0x1p64,
    /* the end of f16, and ties of f16 and bf16 */
    65504, 65519, 65520, 1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x1p-8, 1 + 0x3p-8, 0x1p-25,
};

static const uint64_t integer_edges[] = {
    0, 1, 2, 3, 7, UINT64_MAX, UINT64_MAX - 1, UINT64_MAX - 2, UINT64_MAX - 6, 0x5555555555555555, 0xaaaaaaaaaaaaaaaa,
    /* around each width, as shift counts */
    8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 257,
    /* the ends of each type */
    BIT(7) - 1, BIT(7), BIT(7) + 1, BIT(8) - 1, BIT(8), BIT(15) - 1, BIT(15), BIT(15) + 1, BIT(16) - 1, BIT(16),
    BIT(31) - 1, BIT(31), BIT(31) + 1, BIT(32) - 1, BIT(32), BIT(32) + 1, BIT(63) - 1, BIT(63), BIT(63) + 1,
    /* ties of the float types, and values that go wrong if they are rounded twice */
    2049, 2051, 65519, 65520, BIT(24) + 1, BIT(24) + 3, BIT(53) + 1, BIT(30) + BIT(22) + 1, BIT(62) + BIT(38) + 1,
    BIT(63) + BIT(39) + 1,
};
/* clang-format on */

static const uint8_t bool_edges[] = {0, 1, 2, 0, 0x80, 0xff, 0, 0xfe};

/* The kinds that a recipe may name; the others follow from the op. */
static const char *const fill_names[] = {
    [FILL_PLAIN] = "plain",       [FILL_EDGES] = "edges",       [FILL_SPECIALS] = "specials", [FILL_UNIT] = "unit",
    [FILL_POSITIVE] = "positive", [FILL_NEGATIVE] = "negative", [FILL_LARGE] = "large",       [FILL_OFFSET] = "offset",
    [FILL_MASK] = "mask",         [FILL_HIDE] = "hide",         [FILL_BLIND] = "blind",       [FILL_WILD] = "wild",
};

bool fill_from_name(const char *name, fill_kind *kind) {
    for (size_t i = 0; i < COUNT_OF(fill_names); i++) {
        if (fill_names[i] && strcmp(fill_names[i], name) == 0) {
            *kind = (fill_kind)i;
            return true;
        }
    }
    return false;
}

typedef struct filler {
    const fill_spec *spec;
    random_state *random;
    miai_dtype dtype;
    uint64_t width; /* in bits */
    size_t count;
    size_t line;    /* the size of the last axis */
    size_t longest; /* the size of the longest axis */
} filler;

static uint64_t below(const filler *job, uint64_t limit) {
    return limit ? random_bits(job->random) % limit : 0;
}

static size_t edge_place(const filler *job, size_t index) {
    bool across = job->spec->position % 2 == 1 && job->count >= EDGE_COUNT * EDGE_COUNT;
    return (across ? index / EDGE_COUNT : index) % EDGE_COUNT;
}

static double draw_float(const filler *job, size_t index) {
    double unit = random_between(job->random, -1, 1);
    switch (job->spec->kind) {
    case FILL_TIES:
        return below(job, 4) ? 6 * unit : (double)below(job, 4) - 1;
    case FILL_EDGES:
        return float_edges[edge_place(job, index)];
    case FILL_SPECIALS:
        return below(job, 20) ? 2 * unit : (const double[]){NAN, INFINITY, -INFINITY}[below(job, 3)];
    case FILL_UNIT:
        return unit;
    case FILL_POSITIVE:
        return 1.25 + unit;
    case FILL_NEGATIVE:
        return -1.25 + unit;
    case FILL_LARGE:
        return 1000 + 500 * unit;
    case FILL_OFFSET:
        return 30 + 2 * unit;
    case FILL_SUMMAND:
        return 0.75 + 1.25 * unit;
    case FILL_FACTOR:
        return (below(job, 4) ? 1 : -1) * math64_exp(unit / sqrt((double)job->count));
    case FILL_WEIGHTS:
        return unit * sqrt(3 / fmax((double)job->spec->extent, 1));
    case FILL_MASK:
        return below(job, 5) > 0;
    case FILL_HIDE:
    case FILL_BLIND:
        return below(job, 3) == 0 || (job->spec->kind == FILL_BLIND && index < job->line) ? -INFINITY : 0;
    case FILL_VALUE:
        return (double)job->spec->extent;
    default:
        return 2 * unit;
    }
}

/* Keeps to inputs whose results are defined: a device may read a denormal as zero, and float16 has a smaller range. */
static double within_contract(const filler *job, double value) {
    if (job->spec->half && isfinite(value)) {
        double largest = job->dtype == MIAI_BF16 ? 65280 : 65504;
        value = miai_f16_to_f32(miai_f32_to_f16((float)fmax(-largest, fmin(value, largest))));
        return fabs(value) < 0x1p-14 ? copysign(0, value) : value;
    }
    return fabs(value) < FLT_MIN && !job->spec->copied ? copysign(0, value) : value;
}

static uint64_t integer_edge(const filler *job, size_t place) {
    if (job->dtype == MIAI_BOOL) {
        return bool_edges[place % COUNT_OF(bool_edges)];
    }
    return place < COUNT_OF(integer_edges) ? integer_edges[place] : BIT(below(job, job->width));
}

static uint64_t any_integer(const filler *job) {
    uint64_t bits = random_bits(job->random);
    switch (job->dtype == MIAI_BOOL ? 0 : below(job, 6)) {
    case 1:
        return bits << below(job, job->width);
    case 2:
        return bits >> (63 - below(job, job->width));
    case 3:
        return ~(bits >> (63 - below(job, job->width)));
    default:
        return bits;
    }
}

static uint64_t rare_bit(const filler *job) {
    return below(job, 2 * job->longest) < job->width ? BIT(below(job, job->width)) : 0;
}

static uint64_t draw_index(const filler *job, uint64_t extent) {
    return miai_dtype_is_signed(job->dtype) ? below(job, 2 * extent) - extent : below(job, extent);
}

static uint64_t draw_integer(const filler *job, size_t index) {
    uint64_t extent = (uint64_t)job->spec->extent;
    switch (job->spec->kind) {
    case FILL_TIES:
        return below(job, 4) ? any_integer(job) : below(job, 4) - 1;
    case FILL_EDGES:
        return integer_edge(job, edge_place(job, index));
    case FILL_SPECIALS:
        return integer_edge(job, below(job, EDGE_COUNT));
    case FILL_POSITIVE:
        return 1 + below(job, 100);
    case FILL_NEGATIVE:
        return ~below(job, 100);
    case FILL_FACTOR:
        return any_integer(job) | 1;
    case FILL_COUNT:
        return below(job, job->width + 2);
    case FILL_INDEX:
        return draw_index(job, extent);
    case FILL_WILD:
        return index % 2 ? integer_edge(job, index / 2 % EDGE_COUNT) : draw_index(job, extent + 2);
    case FILL_SPARSE:
        return rare_bit(job);
    case FILL_DENSE:
        return ~rare_bit(job);
    case FILL_VALUE:
        return extent;
    default:
        return any_integer(job);
    }
}

void fill_tensor(miai_tensor *owned, const fill_spec *spec, random_state *random) {
    miai_dtype dtype = owned->dtype;
    filler job = {spec, random, dtype, dtype == MIAI_BOOL ? 1 : 8 * miai_dtype_size(dtype), tensor_count(owned), 1, 1};
    for (int axis = 0; axis < owned->rank; axis++) {
        job.line = (size_t)owned->shape[axis];
        job.longest = job.line > job.longest ? job.line : job.longest;
    }
    uint8_t *data = tensor_data(owned);
    uint64_t bool_bits = spec->kind == FILL_EDGES || spec->kind == FILL_SPECIALS ? 0xff : 1;
    for (size_t i = 0; i < job.count; i++) {
        if (miai_dtype_is_float(dtype)) {
            element_set(data, dtype, i, within_contract(&job, draw_float(&job, i)));
        } else if (dtype == MIAI_BOOL) {
            data[i] = (uint8_t)(draw_integer(&job, i) & bool_bits);
        } else {
            element_set_bits(data, dtype, i, draw_integer(&job, i));
        }
    }
}
