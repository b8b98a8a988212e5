/* Macros for the kernels of axis.c, placed among the definitions. Threads are laid out as [outer, length, inner]. */

/* Starts the kernel, and ends a thread that has no element. */
#define BEGIN_ELEMENT \
    const uint element = GLOBAL_X; \
    if (element >= p.count) { \
        return; \
    } \
    const uint row = DIVIDE(element, inner); \
    const uint column = element - row * p.inner; \
    const uint outer = DIVIDE(row, length); \
    const uint position = row - outer * p.length

/* Where element i of the thread's line lies, in a tensor whose lines are `size` long. */
#define ON_LINE(i, size) ((outer * (size) + (i)) * p.inner + column)

/* The position that an index names on an axis of `size`, or `size` if it names none. An index that is still negative
 * wraps around to one far out of range. */
#define TARGET_OF(pick, size) \
    (uint)min((WIDE_INDEX)((WIDE_INDEX)(pick) + (SIGNED_INDICES && (pick) < 0 ? (size) : 0U)), (WIDE_INDEX)(size))
