/* The compensated sum of docs/arithmetic.md. A call that needs it puts this file among its definitions. */

/* Adds `term` to `total`, and returns exactly what rounding took from it. An infinite total has no error. */
INLINE float two_sum(PRIVATE float *total, float term) {
    const float before = *total;
    *total = before + term;
    const float kept = *total - before;
    const float error = (before - (*total - kept)) + (term - kept);
    return fabs(error) < INFINITY ? error : 0.0f;
}

#define ADD_COMPENSATED(total, error, term) ((error) = two_sum(&(total), (term) + (error)))
