#include "core/formats/onnx/narrow.h"

#include "core/base/error.h"

#include <math.h>
#include <string.h>

static const narrow_type types[] = {
    {21, 4, MIAI_U8, NULL},
    {22, 4, MIAI_I8, NULL},
    {25, 2, MIAI_U8, NULL},
    {26, 2, MIAI_I8, NULL},
    {17, 8, MIAI_F16, &(const minifloat){4, 3, 7, 448, SPECIALS_NAN_ON_TOP}},
    {18, 8, MIAI_F16, &(const minifloat){4, 3, 8, 240, SPECIALS_NAN_AT_MINUS_ZERO}},
    {19, 8, MIAI_F16, &(const minifloat){5, 2, 15, 57344, SPECIALS_IEEE}},
    {20, 8, MIAI_F16, &(const minifloat){5, 2, 16, 57344, SPECIALS_NAN_AT_MINUS_ZERO}},
    {23, 4, MIAI_F16, &(const minifloat){2, 1, 1, 6, SPECIALS_NONE}},
    {24, 8, MIAI_F32, &(const minifloat){8, 0, 127, 0x1p127, SPECIALS_NAN_ON_TOP}},
};

static double minifloat_value(const minifloat *format, unsigned code) {
    unsigned sign_bit = 1U << (format->exponent_bits + format->fraction_bits);
    unsigned one = 1U << format->fraction_bits;
    unsigned fraction = code % one;
    int exponent = (int)(code % sign_bit / one);
    bool is_denormal = exponent == 0 && format->fraction_bits > 0;
    double size =
        ldexp(fraction + (is_denormal ? 0 : one), (is_denormal ? 1 : exponent) - format->bias - format->fraction_bits);
    if (format->specials == SPECIALS_NAN_AT_MINUS_ZERO && code == sign_bit) {
        return NAN;
    }
    if (size > format->largest) {
        size = format->specials == SPECIALS_IEEE && fraction == 0 ? INFINITY : NAN;
    }
    return code & sign_bit ? -size : size;
}

const narrow_type *narrow_type_of(int64_t code) {
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (types[i].code == code) {
            return &types[i];
        }
    }
    return NULL;
}

static int mask_of(const narrow_type *type) {
    return (1 << type->bits) - 1;
}

/* 0 for an unsigned type. */
static int sign_bit_of(const narrow_type *type) {
    return type->dtype == MIAI_I8 ? 1 << (type->bits - 1) : 0;
}

size_t narrow_packed_bytes(const narrow_type *type, size_t count) {
    return (count * (size_t)type->bits + 7) / 8;
}

static blob *unpack_floats(const narrow_type *type, const uint8_t *packed, size_t count) {
    size_t size = miai_dtype_size(type->dtype);
    union {
        uint16_t half;
        float single;
    } by_code[UINT8_MAX + 1];
    int mask = mask_of(type);
    for (int code = 0; code <= mask; code++) {
        element_set(&by_code[code], type->dtype, 0, minifloat_value(type->format, (unsigned)code));
    }
    blob *elements = blob_new(count * size);
    for (size_t i = 0, bit = 0; elements && i < count; i++, bit += (size_t)type->bits) {
        memcpy(elements->data + i * size, &by_code[(packed[bit / 8] >> bit % 8) & mask], size);
    }
    return elements;
}

blob *narrow_unpack(const narrow_type *type, const uint8_t *packed, size_t count) {
    if (type->format) {
        return unpack_floats(type, packed, count);
    }
    blob *elements = blob_new(count);
    int mask = mask_of(type);
    int sign = sign_bit_of(type);
    for (size_t i = 0, bit = 0; elements && i < count; i++, bit += (size_t)type->bits) {
        elements->data[i] = (uint8_t)((((packed[bit / 8] >> bit % 8) & mask) ^ sign) - sign);
    }
    return elements;
}

const miai_node *narrow_saturate(graph *g, const miai_node *x, const narrow_type *type) {
    x = build_with_scalar(g, MIAI_OP_MIN, x, mask_of(type) - sign_bit_of(type));
    return sign_bit_of(type) ? build_with_scalar(g, MIAI_OP_MAX, x, -sign_bit_of(type)) : x;
}

/* Halves go away from zero, as in ONNX Runtime. Casts and integer divisions both round toward it. */
static const miai_node *nearest_integer(graph *g, const miai_node *x) {
    const miai_node *halves = build_cast(g, build_binary(g, MIAI_OP_ADD, x, x), MIAI_I32);
    return build_binary(g, MIAI_OP_SUB, halves, build_with_scalar(g, MIAI_OP_DIV, halves, 2));
}

/* Keeps the low bits. */
const miai_node *narrow_cast(graph *g, const miai_node *x, const narrow_type *type) {
    x = x && miai_dtype_is_float(x->dtype) ? nearest_integer(g, x) : x;
    x = build_with_scalar(g, MIAI_OP_BITWISE_AND, build_cast(g, x, type->dtype), mask_of(type));
    int sign = sign_bit_of(type);
    return sign ? build_with_scalar(g, MIAI_OP_SUB, build_with_scalar(g, MIAI_OP_BITWISE_XOR, x, sign), sign) : x;
}
