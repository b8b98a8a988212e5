/* A work-group sums up the notes of ROWS rows as one verdict, and clears them (half/notes.h). */
KERNEL_HEAD {
    LOCAL_ARRAY uint parts[GROUP_X];
    const uint first = p.notes_offset + GROUP_ID(0) * ROWS + LOCAL_ID(0);
    uint seen = 0;
    for (uint i = 0; i < ROWS; i += GROUP_X) {
        const uint note = notes[first + i];
        seen |= note == 1 ? note | SMALL_ROW : note;
    }
    for (uint i = 0; seen != 0 && i < ROWS; i += GROUP_X) {
        notes[first + i] = 0;
    }
    parts[LOCAL_ID(0)] = seen;
    BARRIER();
    if (LOCAL_ID(0) == 0) {
        for (uint i = 1; i < GROUP_X; i++) {
            seen |= parts[i];
        }
        store_verdicts(GROUP_ID(0), (uchar)(seen | seen >> 7 | seen >> 14 | seen >> 21));
    }
}
