/* Bias and epilogue for sums that a library has written. */
KERNEL_HEAD {
    if (GLOBAL_X < p.count) {
        const uint row = DIVIDE(GLOBAL_X, columns);
        const uint column = GLOBAL_X - row * p.columns;
        float value = load_sums(row * p.sum_row + column);
#if HAS_BIAS
        value += load_bias(column);
#endif
        FINISH(row, column, value);
    }
}
