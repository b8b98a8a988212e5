/*
 * One round of a stable merge sort. `from` holds positions that are sorted in runs of p.width. A thread takes one
 * position, and counts by binary search how many elements of the neighbouring run sort before it.
 */
#if BY_TARGET
#define KEY_TYPE uint
#define KEY(x) TARGET_OF(x, p.axis_size)
#elif IS_FLOAT
#define KEY_TYPE uint
#define KEY(x) ordered_bits(AS_UINT(x))

/*
 * Maps a float to a key with the same order. Both zeros get one key, and so do all NaNs. Working on bits keeps
 * subnormals distinct on a device that flushes them.
 */
INLINE uint ordered_bits(uint bits) {
    const uint size = bits & 0x7fffffffU;
    return size > 0x7f800000U ? 0xffffffffU : size == bits ? 0x80000000U + size : 0x80000000U - size;
}
#else
#define KEY_TYPE x_type
#define KEY(x) (x)
#endif

#define SOURCE(i) (p.width == 1 ? (i) : (uint)load_from(ALONG_AXIS(i, p.length)))

KERNEL_HEAD {
    BEGIN_ELEMENT;
    const uint source = SOURCE(position);
    const x_type own = load_x(ALONG_AXIS(source, p.length));
    const KEY_TYPE key = KEY(own);
    const uint run_start = position & ~(p.width - 1);
    const bool is_second = (position & p.width) != 0;
    const uint other_start = min(run_start ^ p.width, p.length);
    uint low = other_start;
    uint high = min(other_start + p.width, p.length);
    while (low < high) {
        const uint middle = (low + high) / 2;
        const x_type other = load_x(ALONG_AXIS(SOURCE(middle), p.length));
        const KEY_TYPE other_key = KEY(other);
        if (other_key == key ? is_second : (other_key < key) != (p.descending != 0)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    store_to(ALONG_AXIS((position & ~p.width) + low - other_start, p.length), (int)source);
}
