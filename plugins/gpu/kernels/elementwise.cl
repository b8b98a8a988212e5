/* An epilogue by itself: a chain of elementwise ops, or a copy. */
KERNEL_HEAD {
    const uint element = GLOBAL_X;
    if (element < p.count) {
        const uint row = DIVIDE(element, columns);
        EPILOGUE(row, element - row * p.columns, 0);
    }
}
