/* Template: a quick estimate of the rule in common/winograd.h, which finds each tile that the rule does. */
#include "common/winograd.h"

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

INLINE bool is_inaccurate(vec core, float total, size_t channels) {
    return !(total < winograd_least_core(sum_lanes(core), 4 * channels) * WINOGRAD_ENERGY_RATIO);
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
    float all = sum_lanes(total) * WINOGRAD_MARGIN;
    if (all < sum_lanes(weakest) * WINOGRAD_ENERGY_RATIO) { /* one test clears most tiles */
        return 0;
    }
    unsigned inaccurate = 0;
    UNROLLED (i, across * across) {
        unsigned bit = 1U << (i / across * WINOGRAD_MAX_CORES + i % across);
        inaccurate |= is_inaccurate(energy->cores[i / across][i % across], all, channels) ? bit : 0;
    }
    return inaccurate;
}
