/* LayerNormalization if CENTRED, else RMSNormalization. A second pass for the variance avoids cancellation. */
INLINE float squared(float x) {
    return x * x;
}

KERNEL_HEAD {
    BEGIN_SEGMENT(float);
#if CENTRED
    SUM(total, load_x(ELEMENT(i)));
    const float mean = total / (float)p.length;
#else
    const float mean = 0.0f;
#endif
    SUM(squares, squared(load_x(ELEMENT(i)) - mean));
    const float factor = 1.0f / sqrt(squares / (float)p.length + p.epsilon);
    FOR_OWN_ELEMENTS(i) {
        float value = (load_x(ELEMENT(i)) - mean) * factor * load_scale(i);
#if HAS_BIAS
        value += load_bias(i);
#endif
        EPILOGUE_AT(ELEMENT(i), value);
    }
}
