/* An epilogue by itself: a chain of elementwise ops, or a copy. */
KERNEL_HEAD {
    const uint run = GLOBAL_X;
    if (run < p.count) {
        const uint row = DIVIDE(run, runs);
        EPILOGUE(row, (run - row * p.runs) * EPILOGUE_WIDTH, 0);
    }
}
