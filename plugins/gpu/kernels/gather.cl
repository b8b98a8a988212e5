/* The result is [outer, index_count, run], from a table of [outer, axis_size, run]. */
#if HAS_INT64
typedef ulong wide_index;
#else
typedef uint wide_index;
#endif

KERNEL_HEAD {
    const uint element = GLOBAL_X;
    if (element < p.count) {
        const uint line = DIVIDE(element, run);
        const uint outer = DIVIDE(line, index_count);
        const indices_type index = load_indices(line - outer * p.index_count);
        /* A negative index counts from the end. One that is still negative wraps to a huge value. */
        const wide_index choice = (wide_index)index + (SIGNED_INDICES && index < 0 ? p.axis_size : 0U);
        table_type value = 0;
        if (choice < p.axis_size) {
            value = load_table((outer * p.axis_size + (uint)choice - line) * p.run + element);
        }
        const uint row = DIVIDE(element, columns);
        EPILOGUE(row, element - row * p.columns, value);
    }
}
