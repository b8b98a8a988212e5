#include "core/runtime/canonical.h"

#include <string.h>

#define BLOCK 64 /* elements in a loop of fixed length, so that the compiler uses vectors */

/* Magnitudes are compared as signed integers, which every vector ISA can do. */
#define DEFINE_REWRITE(name, integer, largest)                                                                         \
    static inline void name##_run(uint8_t *data, size_t count, integer infinity, integer nan) {                        \
        for (size_t i = 0; i < count; i++) {                                                                           \
            integer bits;                                                                                              \
            memcpy(&bits, data + i * sizeof bits, sizeof bits);                                                        \
            integer magnitude = (integer)(bits & (largest));                                                           \
            bits = (integer)(magnitude == 0 ? 0 : bits);                                                               \
            bits = (integer)(magnitude > infinity ? nan : bits);                                                       \
            memcpy(data + i * sizeof bits, &bits, sizeof bits);                                                        \
        }                                                                                                              \
    }                                                                                                                  \
    static void name(uint8_t *data, size_t bytes, integer infinity, integer nan) {                                     \
        for (; bytes >= BLOCK * sizeof nan; bytes -= BLOCK * sizeof nan, data += BLOCK * sizeof nan) {                 \
            name##_run(data, BLOCK, infinity, nan);                                                                    \
        }                                                                                                              \
        name##_run(data, bytes / sizeof nan, infinity, nan);                                                           \
    }

DEFINE_REWRITE(rewrite_16, int16_t, INT16_MAX)
DEFINE_REWRITE(rewrite_32, int32_t, INT32_MAX)
DEFINE_REWRITE(rewrite_64, int64_t, INT64_MAX)

/* An input may have any nonzero byte for true, and only some kernels pass that on. */
static void rewrite_bools(uint8_t *data, size_t count) {
    for (size_t i = 0; i < count; i++) {
        data[i] = data[i] != 0;
    }
}

void make_canonical(void *data, miai_dtype dtype, size_t bytes) {
    if (dtype == MIAI_F32) {
        rewrite_32(data, bytes, 0x7f800000, 0x7fc00000);
    } else if (dtype == MIAI_F16) {
        rewrite_16(data, bytes, 0x7c00, 0x7e00);
    } else if (dtype == MIAI_BF16) {
        rewrite_16(data, bytes, 0x7f80, 0x7fc0);
    } else if (dtype == MIAI_F64) {
        rewrite_64(data, bytes, 0x7ff0000000000000, 0x7ff8000000000000);
    } else if (dtype == MIAI_BOOL) {
        rewrite_bools(data, bytes);
    }
}
