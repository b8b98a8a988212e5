/* SHA-256, as FIPS 180-4 defines it. */
#ifndef MIAI_CLI_SUPPORT_SHA256_H
#define MIAI_CLI_SUPPORT_SHA256_H

#include <stddef.h>
#include <stdint.h>

#define SHA256_BLOCK_BYTES 64
#define SHA256_TEXT_BYTES 65

typedef struct sha256 {
    uint32_t state[8];
    uint8_t block[SHA256_BLOCK_BYTES];
    uint64_t length; /* in bytes */
} sha256;

sha256 sha256_begin(void);
void sha256_add(sha256 *hash, const void *data, size_t size);

/* Writes the hash in lower-case hexadecimal. */
void sha256_finish(sha256 *hash, char text[SHA256_TEXT_BYTES]);

#endif
