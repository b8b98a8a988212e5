#if REPRODUCIBLE
#define POWER(i) vec_exp(load_x(ELEMENT(i)) - peak)
#else
#define POWER(i) exp(load_x(ELEMENT(i)) - peak)
#endif

KERNEL_HEAD {
    BEGIN_SEGMENT(float);
    REDUCE(float, peak, -INFINITY, larger, load_x(ELEMENT(i)));
    SUM(total, POWER(i));
    FOR_OWN_ELEMENTS(i) {
        EPILOGUE_AT(ELEMENT(i), REPRODUCIBLE ? POWER(i) * (1.0f / total) : POWER(i) / total);
    }
}
