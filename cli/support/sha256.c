#include "sha256.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define ROUNDS 64

/* The first 32 bits of the fractions of the cube roots of the first primes. */
static const uint32_t round_constants[ROUNDS] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

/* The same of their square roots. */
sha256 sha256_begin(void) {
    return (sha256){
        .state = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19}};
}

static uint32_t rotated(uint32_t x, int count) {
    return x >> count | x << (32 - count);
}

static void expand_block(const uint8_t *block, uint32_t *words) {
    for (size_t i = 0; i < 16; i++, block += 4) {
        words[i] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 | (uint32_t)block[2] << 8 | block[3];
    }
    for (size_t i = 16; i < ROUNDS; i++) {
        uint32_t far = words[i - 15];
        uint32_t near = words[i - 2];
        words[i] = words[i - 16] + (rotated(far, 7) ^ rotated(far, 18) ^ far >> 3) + words[i - 7] +
                   (rotated(near, 17) ^ rotated(near, 19) ^ near >> 10);
    }
}

static void take_block(sha256 *hash) {
    uint32_t words[ROUNDS];
    expand_block(hash->block, words);
    uint32_t v[8];
    memcpy(v, hash->state, sizeof v);
    for (size_t i = 0; i < ROUNDS; i++) {
        uint32_t choice = (v[4] & v[5]) ^ (~v[4] & v[6]);
        uint32_t majority = (v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]);
        uint32_t sum =
            v[7] + (rotated(v[4], 6) ^ rotated(v[4], 11) ^ rotated(v[4], 25)) + choice + round_constants[i] + words[i];
        uint32_t first = sum + (rotated(v[0], 2) ^ rotated(v[0], 13) ^ rotated(v[0], 22)) + majority;
        const uint32_t next[8] = {first, v[0], v[1], v[2], v[3] + sum, v[4], v[5], v[6]};
        memcpy(v, next, sizeof v);
    }
    for (size_t i = 0; i < 8; i++) {
        hash->state[i] += v[i];
    }
}

void sha256_add(sha256 *hash, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        size_t filled = (size_t)(hash->length % SHA256_BLOCK_BYTES);
        size_t taken = size - done < SHA256_BLOCK_BYTES - filled ? size - done : SHA256_BLOCK_BYTES - filled;
        memcpy(hash->block + filled, (const uint8_t *)data + done, taken);
        done += taken;
        hash->length += taken;
        if (filled + taken == SHA256_BLOCK_BYTES) {
            take_block(hash);
        }
    }
}

void sha256_finish(sha256 *hash, char text[SHA256_TEXT_BYTES]) {
    uint64_t bits = 8 * hash->length;
    sha256_add(hash, &(uint8_t){0x80}, 1);
    while (hash->length % SHA256_BLOCK_BYTES != SHA256_BLOCK_BYTES - sizeof bits) {
        sha256_add(hash, &(uint8_t){0}, 1);
    }
    for (int shift = 56; shift >= 0; shift -= 8) {
        sha256_add(hash, &(uint8_t){(uint8_t)(bits >> shift)}, 1);
    }
    for (size_t i = 0; i < 8; i++) {
        snprintf(text + 8 * i, SHA256_TEXT_BYTES - 8 * i, "%08" PRIx32, hash->state[i]);
    }
}
