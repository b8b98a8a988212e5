/*
 * The epilogue's notes on float16's range (half/notes.h). A row's note has four bytes: small, normal, large and too
 * large. Threads race, but they all write 1. Zeros and NaNs write to spare rows, since a branch costs twice as much.
 */
#define NOTE(watch, row, size, byte) { \
    const uint e_noted = size > 0.0f ? p.e_first_note + (watch) * p.e_noted_rows + (row) : (row) % SPARE_NOTES; \
    store_e_notes(e_noted * 4U + (byte), (uchar)1); \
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
    NOTE(watch, (uint)(row), e_size, e_size > 65504.0f ? 3U : (e_size >= 2047.0f ? 2U : (uint)(e_size >= 0x1p-14f))) \
}

/*
 * A part of a row may be too small although the row is not. If that part is read alone, or the rest meets weights of 0,
 * its results are small too, and are noted, unless it has become zeros. So this rounds up to the smallest float16.
 */
#define NONZERO_HALF(x) (x != 0.0f && fabs(x) < 0x1p-24f ? (x < 0.0f ? -0x1p-24f : 0x1p-24f) : x)

#define NOTE_SUMS(watch, row) \
    NOTE(watch, (uint)(row), e_largest_sum, \
         e_largest_sum > 0x1.fffffep127f ? 3U : (uint)(e_largest_sum >= p.e_smallest_sum))
