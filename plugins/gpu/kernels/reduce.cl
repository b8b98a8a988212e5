/* Each line becomes one element. The host defines IDENTITY and COMBINE(a, b). */
KERNEL_HEAD {
    BEGIN_LINE(x_type);
#if ADDS_FLOATS
    SUM(total, load_x(ELEMENT(i)));
#else
    FOLD(x_type, total, IDENTITY, COMBINE, load_x(ELEMENT(i)));
#endif
    if (line < p.lines && MEMBER == 0) {
#if IS_MEAN
        total /= (float)p.length;
#endif
        FINISH_AT(line, total);
    }
}
