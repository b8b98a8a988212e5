/* Adds the bias to the result of a library's GEMM, and runs the epilogue. */
KERNEL_HEAD {
    if (GLOBAL_X < p.count) {
        const uint row = DIVIDE(GLOBAL_X, columns);
        const uint column = GLOBAL_X - row * p.columns;
        float value = load_sums(row * p.sum_row + column);
#if HAS_BIAS
        value += load_bias(column);
#endif
        EPILOGUE(row, column, value);
    }
}
