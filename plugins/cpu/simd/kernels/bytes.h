/* Template: vectors to and from 8-bit integers, on the vector layer of the file that includes this one. */

typedef int32_t vec_ints __attribute__((vector_size(sizeof(vec))));

#define BYTE_ROUNDER 12582912.0F /* a sum with this is rounded to an integer, which lies in its lowest bits */

/* These two move LANES bytes. A byte is a lane's lowest, and is loaded as unsigned. */
#if LANES == 16
INLINE vec_ints load_whole_bytes(const uint8_t *from) {
    return (vec_ints)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}

INLINE void store_whole_bytes(uint8_t *to, vec_ints x) {
    _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((__m512i)x));
}
#elif LANES == 8
INLINE vec_ints load_whole_bytes(const uint8_t *from) {
    return (vec_ints)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
}

INLINE void store_whole_bytes(uint8_t *to, vec_ints x) {
    __m256i halves = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0c080400));
    __m128i bytes = _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    _mm_storel_epi64((void *)to, bytes);
}
#else
typedef uint8_t lane_bytes __attribute__((vector_size(LANES)));

INLINE vec_ints load_whole_bytes(const uint8_t *from) {
    lane_bytes bytes;
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, vec_ints);
}

INLINE void store_whole_bytes(uint8_t *to, vec_ints x) {
    lane_bytes bytes = __builtin_convertvector(x, lane_bytes);
    memcpy(to, &bytes, sizeof bytes);
}
#endif

/* These two touch only `count` bytes, from 1 to LANES. */
INLINE vec_ints load_bytes(const uint8_t *from, size_t count) {
    if (count == LANES) {
        return load_whole_bytes(from);
    }
#if LANES == 16 && defined(__AVX512BW__) && defined(__AVX512VL__)
    return (vec_ints)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(count), from));
#else
#if LANES == 16
    if (count % 4 == 0) {
        __m512i whole = _mm512_maskz_loadu_epi32(first_lanes(count / 4), from);
        return (vec_ints)_mm512_cvtepu8_epi32(_mm512_castsi512_si128(whole));
    }
#endif
    uint8_t part[LANES] = {0};
    memcpy(part, from, count % LANES);
    return load_whole_bytes(part);
#endif
}

INLINE void store_bytes(uint8_t *to, size_t count, vec_ints x) {
    if (count == LANES) {
        store_whole_bytes(to, x);
        return;
    }
#if LANES == 16
    _mm512_mask_cvtepi32_storeu_epi8(to, first_lanes(count), (__m512i)x);
#else
    uint8_t part[LANES];
    store_whole_bytes(part, x);
    memcpy(to, part, count % LANES);
#endif
}

/* All ones in the lanes that are not NaN. A Cast makes 0 of a NaN. */
INLINE vec_ints lanes_with_numbers(vec x) {
    return (vec_ints)(x <= vec_splat(INFINITY));
}

/* `low` and `high` are whole numbers. */
INLINE vec clamp_plus_rounder(vec x, float low, float high) {
    return vec_min(vec_splat(high), vec_max(vec_splat(low), x)) + BYTE_ROUNDER;
}

/* The byte Cast(Round(x) + zero), as a float. */
INLINE vec vec_quantise(vec x, float zero, bool is_signed) {
    float low = lowest_byte(is_signed) - zero;
    vec rounded = clamp_plus_rounder(x, low, low + UINT8_MAX) - (BYTE_ROUNDER - zero);
    return (vec)((vec_ints)rounded & lanes_with_numbers(x));
}

/* The byte Cast(x), as a float. */
INLINE vec vec_saturate(vec x, bool is_signed) {
    float low = lowest_byte(is_signed);
    vec number = (vec)((vec_ints)x & lanes_with_numbers(x));
    vec bounded = vec_min(vec_splat(low + UINT8_MAX), vec_max(vec_splat(low), number));
    return __builtin_convertvector(__builtin_convertvector(bounded, vec_ints), vec);
}
