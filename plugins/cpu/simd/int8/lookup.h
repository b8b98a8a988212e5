/* Template: maps bytes through a table of 256. */

#if LANES >= 8
#define LOOKUP_BYTES 32

/* A shuffle picks from 16 entries, and gives 0 where the index has its top bit. Three more bits choose the shuffle. */
INLINE void look_up_vector(const uint8_t *table, const uint8_t *from, uint8_t *to) {
    __m256i low = _mm256_loadu_si256((const void *)from);
    __m256i high = _mm256_xor_si256(low, _mm256_set1_epi8(INT8_MIN));
    __m256i found[8];
    UNROLLED (i, 8) {
        __m256i lower = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + 16 * i)));
        __m256i upper = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + 16 * i + TOP_BIT)));
        found[i] = _mm256_or_si256(_mm256_shuffle_epi8(lower, low), _mm256_shuffle_epi8(upper, high));
    }
    UNROLLED (round, 3) {
        __m256i choices = _mm256_slli_epi16(low, 3 - (int)round);
        UNROLLED (i, (size_t)4 >> round) {
            found[i] = _mm256_blendv_epi8(found[2 * i], found[2 * i + 1], choices);
        }
    }
    _mm256_storeu_si256((void *)to, found[0]);
}
#elif defined(IS_NEON)
#define LOOKUP_BYTES 16

/* Each instruction picks from 64 entries, and leaves the other lanes as they are. */
INLINE void look_up_vector(const uint8_t *table, const uint8_t *from, uint8_t *to) {
    uint8x16_t indices = vld1q_u8(from);
    uint8x16_t found = indices;
    UNROLLED (i, 4) {
        found = vqtbx4q_u8(found, vld1q_u8_x4(table + 64 * i), vsubq_u8(indices, vdupq_n_u8((uint8_t)(64 * i))));
    }
    vst1q_u8(to, found);
}
#else
#define LOOKUP_BYTES 1

INLINE void look_up_vector(const uint8_t *table, const uint8_t *from, uint8_t *to) {
    *to = table[*from];
}
#endif

#if LANES == 16 && defined(WITH_VNNI)
/* Nearly every processor with VNNI has these instructions too. Returns how many bytes it has done. */
__attribute__((target("avx512vbmi"))) static size_t permute_bytes(const uint8_t *table, const uint8_t *from,
                                                                  size_t count, uint8_t *to) {
    __m512i parts[4];
    memcpy(parts, table, sizeof parts);
    size_t done = 0;
    for (; done + sizeof *parts <= count; done += sizeof *parts) {
        __m512i indices = _mm512_loadu_si512(from + done);
        __m512i lower = _mm512_permutex2var_epi8(parts[0], indices, parts[1]);
        __m512i upper = _mm512_permutex2var_epi8(parts[2], indices, parts[3]);
        _mm512_storeu_si512(to + done, _mm512_mask_blend_epi8(_mm512_movepi8_mask(indices), lower, upper));
    }
    return done;
}
#endif

static void look_up(const uint8_t *restrict table, const uint8_t *from, size_t count, uint8_t *restrict to) {
    size_t done = 0;
#if LANES == 16 && defined(WITH_VNNI)
    done = __builtin_cpu_supports("avx512vbmi") ? permute_bytes(table, from, count, to) : 0;
#endif
    for (; done + LOOKUP_BYTES <= count; done += LOOKUP_BYTES) {
        look_up_vector(table, from + done, to + done);
    }
    for (; done < count; done++) {
        to[done] = table[from[done]];
    }
}
