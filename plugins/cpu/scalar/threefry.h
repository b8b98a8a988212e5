/* Threefry-2x32 with 20 rounds (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3"). */
#ifndef MIAI_CPU_SCALAR_THREEFRY_H
#define MIAI_CPU_SCALAR_THREEFRY_H

#include <stdint.h>

#define THREEFRY_ROUNDS 20
#define THREEFRY_PARITY 0x1bd11bdaU

static inline unsigned threefry_rotation(unsigned round) {
    return (const unsigned[]){13, 15, 26, 6, 17, 29, 16, 24}[round % 8];
}

/* The first word of the key, the counter and the result is the low one. Unrolled, a loop of these vectorises. */
static inline __attribute__((always_inline)) uint64_t threefry(uint64_t key, uint64_t counter) {
    uint32_t keys[] = {(uint32_t)key, (uint32_t)(key >> 32), (uint32_t)(key ^ key >> 32) ^ THREEFRY_PARITY};
    uint32_t low = (uint32_t)counter + keys[0];
    uint32_t high = (uint32_t)(counter >> 32) + keys[1];
#pragma GCC unroll 20
    for (unsigned round = 0; round < THREEFRY_ROUNDS; round++) {
        low += high;
        high = (high << threefry_rotation(round) | high >> (32 - threefry_rotation(round))) ^ low;
        if (round % 4 == 3) {
            unsigned injection = round / 4 + 1;
            low += keys[injection % 3];
            high += keys[(injection + 1) % 3] + injection;
        }
    }
    return (uint64_t)high << 32 | low;
}

#endif
