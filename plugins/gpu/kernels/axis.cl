/* Macros for the kernels of ops/axis.c. Threads are laid out as [outer, length, inner]. */

/* Declares the thread's coordinates. A surplus thread returns. */
#define BEGIN_ELEMENT \
    const uint element = GLOBAL_X; \
    if (element >= p.count) { \
        return; \
    } \
    const uint row = DIVIDE(element, inner); \
    const uint column = element - row * p.inner; \
    const uint outer = DIVIDE(row, length); \
    const uint position = row - outer * p.length

/* The index of element [outer, i, column], in a tensor whose axis has this size. */
#define ALONG_AXIS(i, size) ((outer * (size) + (i)) * p.inner + column)

/*
 * The position that an index selects on an axis of `size`, or `size` if the index is out of range. A negative index
 * counts from the end; one that is still negative then wraps to a huge value.
 */
#define TARGET_OF(index, size) \
    (uint)min((WIDE_INDEX)((WIDE_INDEX)(index) + (SIGNED_INDICES && (index) < 0 ? (size) : 0U)), (WIDE_INDEX)(size))
