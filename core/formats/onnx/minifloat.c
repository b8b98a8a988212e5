#include "core/formats/onnx/minifloat.h"

#include "core/formats/onnx/formula.h"

#include <math.h>

#define LONGEST_STRIDE 64 /* of a search among exponents: 2 to this power is still an f32 */

/* The largest power of two that is at most `size`, but no less than the smallest normal number. A binary search, since
 * no op reaches a float's bits and a logarithm is not exact. */
static const miai_node *power_below(graph *g, const miai_node *size, const minifloat *format) {
    const miai_node *power = scalar_like(g, size, ldexp(1, 1 - format->bias));
    for (int left = (1 << format->exponent_bits) - 1; left > 0;) {
        int stride = left > LONGEST_STRIDE ? LONGEST_STRIDE : (left + 1) / 2;
        const miai_node *higher = scaled_by(g, power, ldexp(1, stride));
        power = build_where(g, build_binary(g, MIAI_OP_LESS_OR_EQUAL, higher, size), higher, power);
        left -= stride;
    }
    return power;
}

static const miai_node *round_to_power(onnx_call *call, const miai_node *x, const minifloat *format, bool saturates) {
    enum {
        UP,
        DOWN,
        NEAREST
    };
    graph *g = call->g;
    int mode = onnx_choice(call, "round_mode", (const char *const[]){"up", "down", "nearest", NULL}, UP);
    const miai_node *size = build_unary(g, MIAI_OP_ABS, x);
    const miai_node *least = scalar_like(g, x, ldexp(1, -format->bias));
    const miai_node *y = power_below(g, size, format);
    y = build_where(g, build_binary(g, MIAI_OP_LESS, size, y), least, y);
    if (mode != DOWN) {
        const miai_node *rises = mode == UP ? build_binary(g, MIAI_OP_GREATER, size, y)
                                            : build_binary(g, MIAI_OP_GREATER_OR_EQUAL, size, scaled_by(g, y, 1.5));
        y = build_where(g, rises, plus(g, y, y), y);
    }
    if (saturates) {
        return build_where(g, is_nan(g, x), x, build_with_scalar(g, MIAI_OP_MIN, y, format->largest));
    }
    const miai_node *fits = both(g, build_binary(g, MIAI_OP_GREATER_OR_EQUAL, size, least),
                                 build_with_scalar(g, MIAI_OP_LESS_OR_EQUAL, y, format->largest));
    return build_where(g, fits, y, scalar_like(g, x, NAN));
}

static const miai_node *clamped(graph *g, const miai_node *x, double bound) {
    return build_with_scalar(g, MIAI_OP_MAX, build_with_scalar(g, MIAI_OP_MIN, x, bound), -bound);
}

const miai_node *minifloat_round(onnx_call *call, const miai_node *x, const minifloat *format) {
    graph *g = call->g;
    bool saturates = onnx_flag(call, "saturate", true) || format->specials == SPECIALS_NONE;
    x = x ? as_type(g, x, working_type(x->dtype)) : NULL;
    if (format->fraction_bits == 0) {
        return round_to_power(call, x, format, saturates);
    }
    const miai_node *y = clamped(g, x, saturates ? format->largest : 2 * format->largest);
    const miai_node *power = power_below(g, build_unary(g, MIAI_OP_ABS, y), format);
    const miai_node *step = scaled_by(g, power, ldexp(1, -format->fraction_bits));
    y = times(g, build_unary(g, MIAI_OP_ROUND, over(g, y, step)), step);
    if (!saturates) {
        const miai_node *overflows =
            build_with_scalar(g, MIAI_OP_GREATER, build_unary(g, MIAI_OP_ABS, y), format->largest);
        y = build_where(g, overflows, scaled_by(g, y, format->specials == SPECIALS_IEEE ? INFINITY : NAN), y);
    }
    if (format->specials == SPECIALS_NAN_AT_MINUS_ZERO) {
        y = build_where(g, build_with_scalar(g, MIAI_OP_EQUAL, y, 0), scalar_like(g, y, 0), y);
    }
    return format->specials == SPECIALS_NONE ? build_where(g, is_nan(g, x), scalar_like(g, y, -0.0), y) : y;
}
