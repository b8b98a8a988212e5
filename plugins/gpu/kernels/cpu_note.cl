/* The notes of note.cl for a CPU device, which is quicker with integers than with fmax. */
#define SIZE_BITS(x) (AS_UINT(x) & 0x7fffffffU)

#undef NOTE_STORED
#define NOTE_STORED(watch, row, t) { \
    uint e_size = 0; \
    e_each(e_lane, EPILOGUE_WIDTH) { \
        const uint e_bits = SIZE_BITS(t##_values[e_run][e_lane]); \
        e_size = e_bits > e_size && e_bits < SIZE_BITS(INFINITY) ? e_bits : e_size; \
    } \
    const uint e_byte = \
        (e_size >= SIZE_BITS(0x1p-14f)) + (e_size >= SIZE_BITS(2047.0f)) + (e_size > SIZE_BITS(65504.0f)); \
    const uint e_at = (p.e_first_note + (watch) * p.e_noted_rows + (uint)(row)) * 4U + e_byte; \
    if ((e_size != 0) & (e_notes[p.e_notes_offset + e_at] == 0)) { \
        store_e_notes(e_at, (uchar)1); \
    } \
}

#undef NONZERO_HALF
#define NONZERO_HALF(x) \
    (SIZE_BITS(x) - 1 < SIZE_BITS(0x1p-24f) ? AS_FLOAT(AS_UINT(x) - SIZE_BITS(x) + SIZE_BITS(0x1p-24f)) : x)
