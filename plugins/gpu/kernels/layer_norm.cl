/* LayerNormalization if CENTRED, else RMSNormalization. A second pass for the variance avoids cancellation. */
INLINE float squared(float x) {
    return x * x;
}

INLINE float variance_of(float mean_square, float rest) {
    const float variance = mean_square - rest * rest;
    return variance < 0.0f ? 0.0f : variance;
}

KERNEL_HEAD {
    BEGIN_SEGMENT(float);
#if CENTRED
    SUM(total, load_x(ELEMENT(i)));
    const float mean = total / (float)p.length;
#else
    const float mean = 0.0f;
#endif
#if REPRODUCIBLE && CENTRED
    SUM(distances, load_x(ELEMENT(i)) - mean);
    const float rest = distances / (float)p.length;
#else
    const float rest = 0.0f;
#endif
#if REPRODUCIBLE
    SUM_OF(squares, load_x(ELEMENT(i)) - mean, true);
    float factor = 1.0f / sqrt(variance_of(squares / (float)p.length, rest) + p.epsilon);
    if (squares == INFINITY) {
        SUM_ALONE(shrunk, (load_x(ELEMENT(i)) - mean) * 0x1p-80f, true);
        factor = 1.0f / (sqrt(variance_of(shrunk / (float)p.length, rest * 0x1p-80f)) * 0x1p80f + sqrt(p.epsilon));
    }
#else
    SUM(squares, squared(load_x(ELEMENT(i)) - mean));
    const float factor = 1.0f / sqrt(squares / (float)p.length + p.epsilon);
#endif
    FOR_OWN_ELEMENTS(i) {
        float value = (load_x(ELEMENT(i)) - mean - rest) * factor * load_scale(i);
#if HAS_BIAS
        value += load_bias(i);
#endif
        EPILOGUE_AT(ELEMENT(i), value);
    }
}
