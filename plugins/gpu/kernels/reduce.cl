/* Each line becomes one element. The host defines IDENTITY and COMBINE(a, b). */
KERNEL_HEAD {
    BEGIN_LINE(x_type);
    FOLD(x_type, total, IDENTITY, COMBINE, load_x(ELEMENT(i)));
    if (line < p.lines && MEMBER == 0) {
#if IS_MEAN
        total /= (float)p.length;
#endif
        FINISH_AT(line, total);
    }
}
