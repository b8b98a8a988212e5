/* A thread decides whether one tile is convolved directly, as winograd_needs_direct does. */
#define CORE_Y (IS_LINE ? 1 : 2)
#define CORE_X (IS_LINE ? p.taps_across : 2)
#define ENERGY(y, x) (IS_INSIDE(y, x) ? load_energies(POINT(y, x)) : 0.0f)

KERNEL_HEAD {
    const uint tile = GLOBAL_X;
    if (tile >= p.tiles) {
        return;
    }
    FIND_TILE(tile);
    float total = 0.0f;
    for (uint at = 0; at < SPAN_Y * p.reach; at++) {
        total += ENERGY(at / p.reach, at % p.reach);
    }
    bool needs_direct = false;
    for (uint y = 0; y < TILE_Y; y += CORE_Y) {
        for (uint x = 0; x < TILE && HAS_OUTPUT(y, x); x += CORE_Y) {
            float core = 0.0f;
            for (uint at = 0; at < CORE_Y * CORE_X; at++) {
                core += ENERGY(CORE_Y - 1 + y + at / CORE_X, CORE_Y - 1 + x + at % CORE_X);
            }
            core = core < p.least_energy ? (float)(CORE_Y * CORE_X * p.channels) : core;
            needs_direct = needs_direct || !(total < core * p.energy_ratio);
        }
    }
    store_use_direct(tile, needs_direct ? 1 : 0);
}
