/*
 * The epilogue's notes on float16's range (half/notes.h). A row's note has four bytes: small, normal, large and too
 * large. Zeros and NaNs set none. Threads race, but they all write 1.
 */
#define NOTE(watch, row, size, normal, large, too_large) \
    if (size > 0.0f) { \
        const uint e_byte = size < large ? (size < normal ? 0U : 1U) : (size <= too_large ? 2U : 3U); \
        store_e_notes(((watch) * p.e_noted_rows + (uint)(row)) * 4U + e_byte, (uchar)1); \
    }

/*
 * Float16 holds an infinity exactly, so the fma turns it into a NaN, which fmax skips. Winograd's transform multiplies
 * by less than 32, so values are large from 1/32 of the largest float16.
 */
#define NOTE_STORED(watch, row, t) { \
    float e_size = 0.0f; \
    e_each(e_lane, EPILOGUE_WIDTH) { \
        e_size = fmax(e_size, fma(t##_values[e_run][e_lane], 0.0f, fabs(t##_values[e_run][e_lane]))); \
    } \
    NOTE(watch, row, e_size, 0x1p-14f, 2047.0f, 65504.0f) \
}

/*
 * A part of a row may be too small although the row is not. If that part is read alone, its results are small too, and
 * are noted, unless it has become zeros. So this rounds up to the smallest float16.
 */
#define NONZERO_HALF(x) (x != 0.0f && fabs(x) < 0x1p-24f ? (x < 0.0f ? -0x1p-24f : 0x1p-24f) : x)

#define LARGEST_FLOAT 0x1.fffffep127f
#define NOTE_SUMS(watch, row) NOTE(watch, row, e_largest_sum, p.e_smallest_sum, LARGEST_FLOAT, LARGEST_FLOAT)
