/*
 * Winograd's input transform. A sub-group shares the channels of one tile, and writes the tile's SIDE x SIDE points to
 * [point, tile, channel]. The interpolation points are 0 and +-1 for a tile of 2. For a tile of 4 they are 0,
 * +-sqrt(1/2) and +-sqrt(2), which give smaller rounding errors than the usual ones.
 *
 * The transforms mix all points of a tile, so every output's error scales with the tile's energy (its sum of squares).
 * The windows of each 2x2 outputs overlap in 2x2 points, called a core. If the tile has ENERGY_RATIO times the energy
 * of a core, or is not finite, the tile is marked for direct convolution.
 */
#define CORES_ACROSS (TILE / 2)
#define RIM (CORES_ACROSS * CORES_ACROSS) /* the index, after the cores, of the points in no core */
#define ENERGY_RATIO 0x1p12f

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

/* The core that a point belongs to, or RIM. */
INLINE int part_of(const int y, const int x) {
    return y == 0 || x == 0 || y > TILE || x > TILE ? RIM : (y - 1) / 2 * CORES_ACROSS + (x - 1) / 2;
}

/*
 * These are unrolled by hand, because some compilers do not unroll the loop. Each index follows from the one before,
 * or a compiler computes them all outside the loop over channels, and runs out of registers.
 */
#define LOAD_POINT(y, x) \
    d[(y) * SIDE + (x)] = (floatv)(0.0f); \
    if (IS_INSIDE(y, x)) { \
        d[(y) * SIDE + (x)] = loadv_images(from); \
    } \
    from += (x) < SIDE - 1 ? p.in_channels : (p.in_width - (SIDE - 1)) * p.in_channels; \
    squares[part_of(y, x)] = fma(d[(y) * SIDE + (x)], d[(y) * SIDE + (x)], squares[part_of(y, x)]);
#if TILE == 2
#define LOAD_ROW(y) LOAD_POINT(y, 0) LOAD_POINT(y, 1) LOAD_POINT(y, 2) LOAD_POINT(y, 3)
#else
#define LOAD_ROW(y) \
    LOAD_POINT(y, 0) LOAD_POINT(y, 1) LOAD_POINT(y, 2) LOAD_POINT(y, 3) LOAD_POINT(y, 4) LOAD_POINT(y, 5)
#endif

KERNEL_HEAD {
#if SUB_GROUPS
    LOCAL_ARRAY float parts[RIM + 1][GROUP_X];
#endif
    const uint sub_group_size = 1U << p.sub_group_bits;
    const uint sub_group_local_id = GLOBAL_X & (sub_group_size - 1);
    const uint tile = GLOBAL_X >> p.sub_group_bits;
    FIND_TILE(tile);

    floatv squares[RIM + 1];
    UNROLL for (int i = 0; i <= RIM; i++) {
        squares[i] = (floatv)(0.0f);
    }
    /* A thread past the last tile must still reach the barriers. */
    for (uint channel = sub_group_local_id * WIDTH; tile < p.tiles && channel < p.in_channels;
         channel += sub_group_size * WIDTH) {
        floatv d[SIDE * SIDE];
        uint from = POINT(0, 0) + channel;
        LOAD_ROW(0) LOAD_ROW(1) LOAD_ROW(2) LOAD_ROW(3)
#if TILE == 4
        LOAD_ROW(4) LOAD_ROW(5)
#endif
        UNROLL for (int i = 0; i < SIDE; i++) {
            transform(d + i, SIDE);
        }
        UNROLL for (int i = 0; i < SIDE; i++) {
            transform(d + i * SIDE, 1);
        }
        uint to = tile * p.in_channels + channel;
        UNROLL for (int at = 0; at < SIDE * SIDE; at++, to += p.tiles * p.in_channels) {
            storev_points(to, d[at]);
        }
    }

    float energies[RIM + 1];
    UNROLL for (int i = 0; i <= RIM; i++) {
        vector_lanes each;
        each.vector = squares[i];
        energies[i] = 0.0f;
        UNROLL for (int lane = 0; lane < WIDTH; lane++) {
            energies[i] += each.lanes[lane];
        }
    }
#if SUB_GROUPS
    for (uint distance = sub_group_size / 2; distance > 0; distance /= 2) {
        if (sub_group_local_id >= distance && sub_group_local_id < 2 * distance) {
            UNROLL for (int i = 0; i <= RIM; i++) {
                parts[i][LOCAL_ID(0)] = energies[i];
            }
        }
        BARRIER();
        if (sub_group_local_id < distance) {
            UNROLL for (int i = 0; i <= RIM; i++) {
                energies[i] += parts[i][LOCAL_ID(0) + distance];
            }
        }
    }
#endif
    if (sub_group_local_id == 0 && tile < p.tiles) {
        float total = 0.0f;
        UNROLL for (int i = 0; i <= RIM; i++) {
            total += energies[i];
        }
        bool needs_direct = false;
        UNROLL for (int i = 0; i < RIM; i++) {
            const bool is_used = top + i / CORES_ACROSS * 2 < p.height && left + i % CORES_ACROSS * 2 < p.width;
            /* A core of zeros has no scale to compare with, so treat it as a core of ones. */
            const float energy = energies[i] > 0.0f ? energies[i] : 4.0f * (float)p.in_channels;
            needs_direct = needs_direct || (is_used && !(total / ENERGY_RATIO < energy));
        }
        store_use_direct(tile, needs_direct ? 1 : 0);
    }
}
