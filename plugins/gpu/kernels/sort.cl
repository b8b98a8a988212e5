/* One round of a stable merge sort. `from` holds positions that are sorted in runs of p.width. A thread takes one of
 * them, and finds by bisection how many of the neighbouring run come before it. */
#if BY_TARGET
#define KEY_TYPE uint
#define KEY(x) TARGET_OF(x, p.choices)
#elif IS_FLOAT
#define KEY_TYPE uint
#define KEY(x) ordered_bits(AS_UINT(x))

/* Both zeros are one key, and so is every NaN. Bits keep denormals apart on a device that flushes them. */
INLINE uint ordered_bits(uint bits) {
    const uint size = bits & 0x7fffffffU;
    return size > 0x7f800000U ? 0xffffffffU : size == bits ? 0x80000000U + size : 0x80000000U - size;
}
#else
#define KEY_TYPE x_type
#define KEY(x) (x)
#endif

#define SOURCE(i) (p.width == 1 ? (i) : (uint)load_from(ON_LINE(i, p.length)))

KERNEL_HEAD {
    BEGIN_ELEMENT;
    const uint source = SOURCE(position);
    const x_type own = load_x(ON_LINE(source, p.length));
    const KEY_TYPE key = KEY(own);
    const uint run_start = position & ~(p.width - 1);
    const bool is_second = (position & p.width) != 0;
    const uint other_start = min(run_start ^ p.width, p.length);
    uint low = other_start;
    uint high = min(other_start + p.width, p.length);
    while (low < high) {
        const uint middle = (low + high) / 2;
        const x_type other = load_x(ON_LINE(SOURCE(middle), p.length));
        const KEY_TYPE other_key = KEY(other);
        if (other_key == key ? is_second : (other_key < key) != (p.descending != 0)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    store_to(ON_LINE((position & ~p.width) + low - other_start, p.length), (int)source);
}
