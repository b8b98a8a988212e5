/*
 * ONNX's integers of 2 and 4 bits, and floats of 4 and 8. miai holds each element in the smallest of its own types that
 * has all the values, also in a model's inputs and outputs.
 * The importer remembers the narrow type with a tensor's name (onnx_value), for the few ops that need its range.
 */
#ifndef MIAI_FORMATS_ONNX_NARROW_H
#define MIAI_FORMATS_ONNX_NARROW_H

#include "core/graph/build.h"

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

typedef struct narrow_type {
    int64_t code; /* ONNX's */
    int bits;
    miai_dtype dtype;
    const minifloat *format; /* NULL for integers */
} narrow_type;

/* NULL for any other type. */
const narrow_type *narrow_type_of(int64_t code);

/* A file packs the elements, low bits first. Unpacking gives NULL when out of memory. */
size_t narrow_packed_bytes(const narrow_type *type, size_t count);
blob *narrow_unpack(const narrow_type *type, const uint8_t *packed, size_t count);

/* Both are for integers, and take NULL for x. The first clamps integers of `type->dtype`, as a quantiser does. The
 * second is Cast. */
const miai_node *narrow_saturate(graph *g, const miai_node *x, const narrow_type *type);
const miai_node *narrow_cast(graph *g, const miai_node *x, const narrow_type *type);

#endif
