/*
 * RotaryEmbedding. A thread rotates WIDTH adjacent pairs, which lie in two vectors: one after the other if INTERLEAVED,
 * and otherwise half a head apart.
 */
#if INTERLEAVED
#define ELEMENT(pair, side) both[(2 * (pair) + (side)) / WIDTH].lanes[(2 * (pair) + (side)) % WIDTH]
#else
#define ELEMENT(pair, side) both[side].lanes[pair]
#endif

KERNEL_HEAD {
    const uint first_pair = GLOBAL_X * WIDTH;
    if (first_pair >= p.count) {
        return;
    }
    const uint row = DIVIDE(first_pair, token_pairs);
    const uint batch = DIVIDE(row, tokens);
    const uint token = row - batch * p.tokens;
    const uint pair = first_pair - row * p.token_pairs;
    const uint head_start = DIVIDE(pair, head_pairs) * p.head_pairs;
    const uint angle = pair - head_start;
    const uint column = 2 * head_start + (INTERLEAVED ? 2 * angle : angle);
    const uint partner = INTERLEAVED ? WIDTH : p.head_pairs;

    const uint at = batch * p.x_batch + token * p.x_token + column;
    vector_lanes both[2], cosine, sine;
    both[0].vector = loadv_x(at);
    both[1].vector = loadv_x(at + partner);
    cosine.vector = loadv_cosines(batch * p.cosines_batch + token * p.cosines_token + angle);
    sine.vector = loadv_sines(batch * p.sines_batch + token * p.sines_token + angle);
    UNROLL for (uint i = 0; i < WIDTH; i++) {
        const float a = ELEMENT(i, 0);
        const float b = ELEMENT(i, 1);
        const float c = cosine.lanes[i];
        const float s = sine.lanes[i];
        ELEMENT(i, 0) = REPRODUCIBLE ? a * c - b * s : fma(a, c, -b * s);
        ELEMENT(i, 1) = REPRODUCIBLE ? a * s + b * c : fma(a, s, b * c);
    }
    EPILOGUE(row, column, both[0].lanes[e_lane]);
    EPILOGUE(row, column + partner, both[1].lanes[e_lane]);
}
