/*
 * Winograd's input transform. A thread takes one vector of channels of one tile, and writes its SIDE x SIDE points to
 * [point, tile, channel]. The points of interpolation are 0 and +-1 for a tile of 2, and 0, +-sqrt(1/2) and +-sqrt(2)
 * for a tile of 4, which round less than the usual ones.
 */

/* In place, on SIDE values that lie `step` apart. */
INLINE void transform(PRIVATE floatv *d, const int step) {
#if TILE == 2
    const floatv d1 = d[step];
    const floatv d2 = d[2 * step];
    d[0] -= d2;
    d[step] = d2 + d1;
    d[2 * step] = d2 - d1;
    d[3 * step] -= d1;
#else
    const floatv d1 = d[step];
    const floatv d2 = d[2 * step];
    const floatv d3 = d[3 * step];
    const floatv d4 = d[4 * step];
    const floatv near_even = d4 - 2.0f * d2;
    const floatv near_odd = 0.70710678f * (d3 - 2.0f * d1);
    const floatv far_even = d4 - 0.5f * d2;
    const floatv far_odd = 1.41421356f * (d3 - 0.5f * d1);
    d[0] += d4 - 2.5f * d2;
    d[step] = near_even + near_odd;
    d[2 * step] = near_even - near_odd;
    d[3 * step] = far_even + far_odd;
    d[4 * step] = far_even - far_odd;
    d[5 * step] += d1 - 2.5f * d3;
#endif
}

KERNEL_HEAD {
    FIND_TILE();

    floatv d[SIDE * SIDE];
    UNROLL for (int at = 0; at < SIDE * SIDE; at++) {
        /* Coordinates before the image wrap around, and so lie past its end too. */
        const uint y = top + at / SIDE - p.pad_y;
        const uint x = left + at % SIDE - p.pad_x;
        d[at] = (floatv)(0.0f);
        if (y < p.height && x < p.width) {
            d[at] = loadv_images(((image * p.height + y) * p.width + x) * p.channels + channel);
        }
    }
    UNROLL for (int i = 0; i < SIDE; i++) {
        transform(d + i, SIDE);
    }
    UNROLL for (int i = 0; i < SIDE; i++) {
        transform(d + i * SIDE, 1);
    }
    UNROLL for (int at = 0; at < SIDE * SIDE; at++) {
        storev_points((at * p.tiles + tile) * p.channels + channel, d[at]);
    }
}
