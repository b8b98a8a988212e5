#include "core/formats/onnx/narrow.h"

#include "core/base/error.h"

static const narrow_type types[] = {{21, 4, MIAI_U8}, {22, 4, MIAI_I8}, {25, 2, MIAI_U8}, {26, 2, MIAI_I8}};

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

blob *narrow_unpack(const narrow_type *type, const uint8_t *packed, size_t count) {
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
