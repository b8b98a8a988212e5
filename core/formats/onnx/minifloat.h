/* ONNX's float formats of 8 and 4 bits: the value of each code, and rounding to them as nodes. */
#ifndef MIAI_FORMATS_ONNX_MINIFLOAT_H
#define MIAI_FORMATS_ONNX_MINIFLOAT_H

#include "core/formats/onnx/convert.h"

/* Which codes are not numbers. */
typedef enum minifloat_specials {
    SPECIALS_NONE,
    SPECIALS_IEEE,
    SPECIALS_NAN_ON_TOP,       /* no infinity */
    SPECIALS_NAN_AT_MINUS_ZERO /* no infinity, and one zero */
} minifloat_specials;

typedef struct minifloat {
    int exponent_bits;
    int fraction_bits; /* without any, the format has only powers of two, and neither a sign nor a zero */
    int bias;
    double largest;
    minifloat_specials specials;
} minifloat;

double minifloat_value(const minifloat *format, unsigned code);

/* Rounds x, of any type or NULL, to the format's values, as the node's `saturate` and `round_mode` say. The result is
 * f32 or f64. */
const miai_node *minifloat_round(onnx_call *call, const miai_node *x, const minifloat *format);

#endif
