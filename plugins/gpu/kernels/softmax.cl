#define PLUS(a, b) ((a) + (b))

KERNEL_HEAD {
    BEGIN_LINE(float);
    FOLD(float, peak, -INFINITY, larger, load_x(ELEMENT(i)));
    FOLD(float, total, 0.0f, PLUS, exp(load_x(ELEMENT(i)) - peak));
    FOR_OWN_ELEMENTS(i) {
        FINISH_AT(ELEMENT(i), exp(load_x(ELEMENT(i)) - peak) / total);
    }
}
