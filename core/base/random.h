/* A small seeded generator (SplitMix64): the same numbers on every platform. */
#ifndef MIAI_BASE_RANDOM_H
#define MIAI_BASE_RANDOM_H

#include <stdint.h>

typedef struct random_state {
    uint64_t counter; /* start it at the seed */
} random_state;

static inline uint64_t random_bits(random_state *state) {
    uint64_t bits = state->counter += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* From `low` up to, but not including, `high`. */
static inline double random_between(random_state *state, double low, double high) {
    return low + (high - low) * ((double)(random_bits(state) >> 11) * 0x1p-53);
}

#endif
