/* Winograd's output transform, with the points of winograd_input.cl. A thread finishes one vector of one tile. */

/* In place: SIDE values that lie `step` apart become TILE. */
INLINE void transform(PRIVATE floatv *m, const int step) {
    const floatv near_even = m[step] + m[2 * step];
    const floatv near_odd = m[step] - m[2 * step];
#if TILE == 2
    m[0] += near_even;
    m[step] = near_odd + m[3 * step];
#else
    const floatv far_even = m[3 * step] + m[4 * step];
    const floatv far_odd = m[3 * step] - m[4 * step];
    m[0] += near_even + far_even;
    m[step] = 0.70710678f * near_odd + 1.41421356f * far_odd;
    m[2 * step] = 0.5f * near_even + 2.0f * far_even;
    m[3 * step] = 0.35355339f * near_odd + 2.82842712f * far_odd + m[5 * step];
#endif
}

KERNEL_HEAD {
    FIND_TILE();

    floatv m[SIDE * SIDE];
    UNROLL for (int at = 0; at < SIDE * SIDE; at++) {
        m[at] = loadv_points((at * p.tiles + tile) * p.point_row + channel);
    }
    UNROLL for (int i = 0; i < SIDE; i++) {
        transform(m + i, SIDE);
    }
    vector_lanes results[TILE * TILE];
    UNROLL for (int i = 0; i < TILE; i++) {
        transform(m + i * SIDE, 1);
        UNROLL for (int j = 0; j < TILE; j++) {
            results[i * TILE + j].vector = m[i * SIDE + j];
        }
    }
    const uint lanes = min(p.channels - channel, (uint)WIDTH);
    for (uint at = 0; at < TILE * TILE; at++) {
        const uint y = top + at / TILE;
        const uint x = left + at % TILE;
        for (uint lane = 0; y < p.height && x < p.width && lane < lanes; lane++) {
            float value = results[at].lanes[lane];
#if HAS_BIAS
            value += load_bias(channel + lane);
#endif
            FINISH((image * p.height + y) * p.width + x, channel + lane, value);
        }
    }
}
