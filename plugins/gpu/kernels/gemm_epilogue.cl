/* Scales the result of a library's GEMM, adds the bias, and runs the epilogue. */
KERNEL_HEAD {
    if (GLOBAL_X < p.count) {
        const uint row = DIVIDE(GLOBAL_X, columns);
        const uint column = GLOBAL_X - row * p.columns;
        float value = load_sums(row * p.sum_row + column);
#if SCALED
        value *= load_scales(DIVIDE(row, rows) * p.scale_batch_stride + column);
#endif
#if HAS_BIAS
        value += load_bias(column);
#endif
        EPILOGUE(row, column, value);
    }
}
