/* `order` lists a line's updates by target, and those of one target in their own order. A thread finds the first of
 * its element's by bisection, and applies them in turn. The host defines COMBINE(a, b). */
#define UPDATE(i) ON_LINE((uint)load_order(ON_LINE(i, p.pick_count)), p.pick_count)

KERNEL_HEAD {
    BEGIN_ELEMENT;
    uint low = 0;
    uint high = p.pick_count;
    while (low < high) {
        const uint middle = (low + high) / 2;
        const picks_type pick = load_picks(UPDATE(middle));
        if (TARGET_OF(pick, p.length) < position) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    data_type value = load_data(element);
#if LONG_SUM
    float part = 0.0f;
#endif
    for (; low < p.pick_count; low++) {
        const uint place = UPDATE(low);
        const picks_type pick = load_picks(place);
        if (TARGET_OF(pick, p.length) != position) {
            break;
        }
        const data_type update = load_updates(place);
#if LONG_SUM
        part += update;
        CARRY(float, value, part);
#else
        value = COMBINE(value, update);
#endif
    }
    store_y(element, value);
}
