/*
 * Template: finds the Winograd tiles that hold a NaN, an infinity or an outlier.
 *
 * The transforms mix all points of a tile, so each output's error grows with the tile's energy, which is its sum of
 * squares. In direct convolution, the error grows only with the energy of the output's own window. The windows of 2x2
 * neighbouring outputs share 2x2 input points, their core, whose energy is a lower bound on each window's.
 *
 * A tile is convolved directly if its energy exceeds WINOGRAD_ENERGY_RATIO times that of a core. An outlier below that
 * limit raises the error about 20 times at most.
 */

typedef struct tile_energy {
    vec cores[WINOGRAD_MAX_CORES][WINOGRAD_MAX_CORES];
    vec rim; /* the points in no core */
} tile_energy;

#define NO_ENERGY 0x1p-100F /* sums start here, so that they are never subnormal, which is slow */

INLINE float sum_lanes(vec x) {
    UNROLLED (round, (size_t)__builtin_ctz(LANES)) {
        x += vec_swap_lanes(x, (size_t)1 << round);
    }
    return x[0];
}

INLINE size_t cores_across(size_t tile) {
    return divide_up(tile, 2);
}

INLINE void start_energy(size_t tile, tile_energy *energy) {
    energy->rim = vec_splat(NO_ENERGY);
    UNROLLED (i, cores_across(tile) * cores_across(tile)) {
        energy->cores[i / cores_across(tile)][i % cores_across(tile)] = energy->rim;
    }
}

INLINE void add_energy(size_t tile, tile_energy *energy, size_t y, size_t x, vec value) {
    if (y == 0 || x == 0 || larger(y, x) > 2 * cores_across(tile)) {
        energy->rim = vec_fma(value, value, energy->rim);
    } else {
        energy->cores[(y - 1) / 2][(x - 1) / 2] = vec_fma(value, value, energy->cores[(y - 1) / 2][(x - 1) / 2]);
    }
}

/* A core of zeros gives no scale to compare with, so it counts as a core of ones. */
INLINE bool is_inaccurate(vec core, float least, size_t channels) {
    float energy = sum_lanes(core);
    return !(least < (energy > 2 * LANES * NO_ENERGY ? energy : 4 * (float)channels));
}

/* A bit for each core with too little energy, in rows of WINOGRAD_MAX_CORES. All are set if the tile is not finite. */
INLINE unsigned inaccurate_cores(size_t tile, const tile_energy *energy, size_t channels) {
    const size_t across = cores_across(tile);
    vec total = energy->rim;
    vec weakest = energy->cores[0][0];
    UNROLLED (i, across * across) {
        total += energy->cores[i / across][i % across];
        weakest = vec_min(weakest, energy->cores[i / across][i % across]);
    }
    vec least = total * (1 / WINOGRAD_ENERGY_RATIO);
    if (sum_lanes(weakest - least) > 0) { /* one test clears most tiles */
        return 0;
    }
    float least_energy = sum_lanes(least);
    unsigned inaccurate = 0;
    UNROLLED (i, across * across) {
        unsigned bit = 1U << (i / across * WINOGRAD_MAX_CORES + i % across);
        inaccurate |= is_inaccurate(energy->cores[i / across][i % across], least_energy, channels) ? bit : 0;
    }
    return inaccurate;
}
