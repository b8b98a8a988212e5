/* Threefry as sums, shifts and XORs of 32-bit words. */
#include "core/passes/lower/rules.h"

#define ROUNDS 20
#define KEY_PARITY 0x1bd11bdaU

static const unsigned rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};

static const miai_node *word_of(graph *g, const miai_node *x, int place) {
    return build_cast(g, place ? build_with_scalar(g, MIAI_OP_SHIFT_RIGHT, x, 32) : x, MIAI_U32);
}

static const miai_node *rotated(graph *g, const miai_node *x, unsigned count) {
    const miai_node *top = build_with_scalar(g, MIAI_OP_SHIFT_LEFT, x, count);
    return build_binary(g, MIAI_OP_BITWISE_OR, top, build_with_scalar(g, MIAI_OP_SHIFT_RIGHT, x, 32 - count));
}

const miai_node *lower_threefry(graph *g, const miai_node *node, const miai_node *const *inputs) {
    const miai_node *keys[3] = {word_of(g, inputs[0], 0), word_of(g, inputs[0], 1)};
    keys[2] = build_binary(g, MIAI_OP_BITWISE_XOR, keys[0], keys[1]);
    keys[2] = build_with_scalar(g, MIAI_OP_BITWISE_XOR, keys[2], KEY_PARITY);
    const miai_node *low = build_binary(g, MIAI_OP_ADD, word_of(g, inputs[1], 0), keys[0]);
    const miai_node *high = build_binary(g, MIAI_OP_ADD, word_of(g, inputs[1], 1), keys[1]);
    for (unsigned round = 0; round < ROUNDS; round++) {
        low = build_binary(g, MIAI_OP_ADD, low, high);
        high = build_binary(g, MIAI_OP_BITWISE_XOR, rotated(g, high, rotations[round % 8]), low);
        if (round % 4 == 3) {
            unsigned injection = round / 4 + 1;
            low = build_binary(g, MIAI_OP_ADD, low, keys[injection % 3]);
            high = build_binary(g, MIAI_OP_ADD, high,
                                build_with_scalar(g, MIAI_OP_ADD, keys[(injection + 1) % 3], injection));
        }
    }
    high = build_with_scalar(g, MIAI_OP_SHIFT_LEFT, build_cast(g, high, node->dtype), 32);
    return build_binary(g, MIAI_OP_BITWISE_OR, high, build_cast(g, low, node->dtype));
}
