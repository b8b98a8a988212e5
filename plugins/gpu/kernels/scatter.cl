/*
 * `order` lists the updates along the axis, stably sorted by target. A thread finds the first update of its element by
 * binary search, and applies that element's updates in order. The host defines COMBINE(a, b).
 */
#define UPDATE(i) ALONG_AXIS((uint)load_order(ALONG_AXIS(i, p.index_count)), p.index_count)

KERNEL_HEAD {
    BEGIN_ELEMENT;
    uint low = 0;
    uint high = p.index_count;
    while (low < high) {
        const uint middle = (low + high) / 2;
        const indices_type index = load_indices(UPDATE(middle));
        if (TARGET_OF(index, p.length) < position) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    data_type value = load_data(element);
#if COMPENSATED
    float error = 0.0f;
#endif
    for (; low < p.index_count; low++) {
        const uint place = UPDATE(low);
        const indices_type index = load_indices(place);
        if (TARGET_OF(index, p.length) != position) {
            break;
        }
        const data_type update = load_updates(place);
#if COMPENSATED
        ADD_COMPENSATED(value, error, update);
#else
        value = COMBINE(value, update);
#endif
    }
    store_y(element, value);
}
