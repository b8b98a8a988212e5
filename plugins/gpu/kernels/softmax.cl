KERNEL_HEAD {
    BEGIN_SEGMENT(float);
    REDUCE(float, peak, -INFINITY, larger, load_x(ELEMENT(i)));
    SUM(total, exp(load_x(ELEMENT(i)) - peak));
    FOR_OWN_ELEMENTS(i) {
        EPILOGUE_AT(ELEMENT(i), exp(load_x(ELEMENT(i)) - peak) / total);
    }
}
