/* Reduces each segment to one element. The host defines IDENTITY and COMBINE(a, b). */
KERNEL_HEAD {
    BEGIN_SEGMENT(x_type);
#if ADDS_FLOATS
    SUM(total, load_x(ELEMENT(i)));
#else
    REDUCE(x_type, total, IDENTITY, COMBINE, load_x(ELEMENT(i)));
#endif
    if (segment < p.segments && SUB_GROUP_LOCAL_ID == 0) {
#if IS_MEAN
        total /= (float)p.length;
#endif
        EPILOGUE_AT(segment, total);
    }
}
