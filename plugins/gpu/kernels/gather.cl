/* The result is [outer, pick_count, run], from a table of [outer, choices, run]. */
#if HAS_INT64
typedef ulong wide_index;
#else
typedef uint wide_index;
#endif

KERNEL_HEAD {
    const uint element = GLOBAL_X;
    if (element < p.count) {
        const uint line = DIVIDE(element, run);
        const uint outer = DIVIDE(line, pick_count);
        const picks_type pick = load_picks(line - outer * p.pick_count);
        /* An index that is still negative wraps around to one far out of range. */
        const wide_index choice = (wide_index)pick + (SIGNED_INDICES && pick < 0 ? p.choices : 0U);
        table_type value = 0;
        if (choice < p.choices) {
            value = load_table((outer * p.choices + (uint)choice - line) * p.run + element);
        }
        const uint row = DIVIDE(element, columns);
        FINISH(row, element - row * p.columns, value);
    }
}
