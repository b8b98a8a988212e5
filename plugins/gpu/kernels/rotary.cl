/* RotaryEmbedding. A thread rotates one pair of elements. */
KERNEL_HEAD {
    if (GLOBAL_X >= p.count) {
        return;
    }
    const uint row = DIVIDE(GLOBAL_X, token_pairs);
    const uint batch = DIVIDE(row, tokens);
    const uint token = row - batch * p.tokens;
    const uint pair = GLOBAL_X - row * p.token_pairs;
    const uint head_start = DIVIDE(pair, head_pairs) * p.head_pairs;
    const uint angle = pair - head_start;
    const uint column = 2 * head_start + angle * p.pair_step;

    const uint at = batch * p.x_batch + token * p.x_token + column;
    const float a = load_x(at);
    const float b = load_x(at + p.partner);
    const float cosine = load_cosines(batch * p.cosines_batch + token * p.cosines_token + angle);
    const float sine = load_sines(batch * p.sines_batch + token * p.sines_token + angle);
    EPILOGUE(row, column, REPRODUCIBLE ? a * cosine - b * sine : fma(a, cosine, -b * sine));
    EPILOGUE(row, column + p.partner, REPRODUCIBLE ? a * sine + b * cosine : fma(a, sine, b * cosine));
}
