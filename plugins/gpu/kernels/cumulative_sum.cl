/*
 * A thread takes one block of an axis of p.terms elements. It stores either the block's total, or the block's running
 * sums plus the carry from the blocks before. The host defines COMBINE(a, b).
 */
KERNEL_HEAD {
    BEGIN_ELEMENT;
    const uint first = position * BLOCK;
    const uint end = min(first + BLOCK, p.terms);
    const bool has_carry = !p.only_totals && position > 0;
    x_type carry = 0;
    if (has_carry) {
        carry = load_carries(element - p.inner);
    }
    x_type total = 0;
    for (uint i = first; i < end; i++) {
        const x_type term = load_x(ALONG_AXIS(i, p.terms));
        total = i == first ? term : COMBINE(total, term);
        if (!p.only_totals) {
            const x_type sum = has_carry ? COMBINE(carry, total) : total;
            store_y(ALONG_AXIS(i, p.terms), sum);
        }
    }
    if (p.only_totals) {
        store_y(element, total);
    }
}
