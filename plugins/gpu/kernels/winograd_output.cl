/* Winograd's output transform (see winograd_input.cl). A thread computes one vector of channels of one tile. */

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

/*
 * A marked tile is convolved directly, with taps that are recovered from the transformed filters. Along each side the
 * first and last points are the outer taps, and the difference of points 1 and 2 gives the middle one.
 */
#define MIDDLE_FACTOR (TILE == 2 ? 1.0f : -1.06066017f)
#if SCALED
#define FILTER_SCALE(point) loadv_scales((point) * p.point_row + channel)
#else
#define FILTER_SCALE(point) 1.0f
#endif

/* If this loop stays rolled, ptxas spills registers to make room for more work-groups. */
#if HAS_MANY_REGISTERS
#define EACH_OUTPUT UNROLL
#else
#define EACH_OUTPUT _Pragma("unroll 1")
#endif

/* In place: four values that lie `step` apart become three. */
INLINE void recover_taps(PRIVATE floatv *g, const int step) {
    g[step] = MIDDLE_FACTOR * (g[step] - g[2 * step]);
    g[2 * step] = g[3 * step];
}

INLINE uint point_for(const uint i) {
    return i < 3 ? i : SIDE - 1;
}

KERNEL_HEAD {
    const uint tile = DIVIDE(GLOBAL_X, vectors);
    if (tile >= p.tiles) {
        return;
    }
    const uint channel = (GLOBAL_X - tile * p.vectors) * WIDTH;
    FIND_TILE(tile);

    vector_lanes results[TILE * TILE];
    if (load_use_direct(tile)) {
        UNROLL for (uint at = 0; at < TILE * TILE; at++) {
            results[at].vector = (floatv)(0.0f);
        }
        for (uint source = 0; source < p.in_channels; source++) {
            floatv taps[4 * 4];
            UNROLL for (uint at = 0; at < 4 * 4; at++) {
                const uint point = point_for(at / 4) * SIDE + point_for(at % 4);
                taps[at] = loadv_filters((point * p.in_channels + source) * p.point_row + channel);
                taps[at] *= FILTER_SCALE(point);
            }
            UNROLL for (int i = 0; i < 4; i++) {
                recover_taps(taps + i, 4);
            }
            UNROLL for (int i = 0; i < 3; i++) {
                recover_taps(taps + 4 * i, 1);
            }
            EACH_OUTPUT for (uint at = 0; at < TILE * TILE; at++) {
                floatv sum = (floatv)(0.0f);
                UNROLL for (uint tap = 0; tap < 9; tap++) {
                    const uint y = at / TILE + tap / 3;
                    const uint x = at % TILE + tap % 3;
                    if (IS_INSIDE(y, x)) {
                        sum = fma((floatv)(load_images(POINT(y, x) + source)), taps[tap / 3 * 4 + tap % 3], sum);
                    }
                }
#if IN_REGISTERS
                results[0].vector += sum;
                ROTATE(vector_lanes, results, TILE * TILE, 1);
#else
                results[at].vector += sum;
#endif
            }
        }
    } else {
        floatv m[SIDE * SIDE];
        UNROLL for (int at = 0; at < SIDE * SIDE; at++) {
            m[at] = loadv_points((at * p.tiles + tile) * p.point_row + channel);
        }
        UNROLL for (int i = 0; i < SIDE; i++) {
            transform(m + i, SIDE);
        }
        UNROLL for (int i = 0; i < TILE; i++) {
            transform(m + i * SIDE, 1);
            UNROLL for (int j = 0; j < TILE; j++) {
                results[i * TILE + j].vector = m[i * SIDE + j];
            }
        }
    }
#if IN_REGISTERS
#if HAS_BIAS
    UNROLL for (uint at = 0; at < TILE * TILE * WIDTH; at++) {
        results[at / WIDTH].lanes[at % WIDTH] += load_bias(channel + at % WIDTH);
    }
#endif
    ROLLED for (uint y = top; y < min(top + TILE, p.height); y++) {
        EPILOGUE_STRIP(TILE, image * p.height + y, left, p.width, 1, channel, results)
        ROTATE(vector_lanes, results, TILE * TILE, TILE);
    }
#else
    const uint lanes = min(p.channels - channel, (uint)WIDTH);
    for (uint at = 0; at < TILE * TILE; at++) {
        const uint y = top + at / TILE;
        const uint x = left + at % TILE;
        for (uint lane = 0; y < p.height && x < p.width && lane < lanes; lane += EPILOGUE_WIDTH) {
#if HAS_BIAS
#define RESULT(lane) (results[at].lanes[lane] + load_bias(channel + (lane)))
#else
#define RESULT(lane) results[at].lanes[lane]
#endif
            EPILOGUE((image * p.height + y) * p.width + x, channel + lane, RESULT(lane + e_lane));
        }
    }
#endif
}
