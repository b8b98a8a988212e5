/*
 * Which element of a matrix each thread of a warp holds, from the PTX ISA's sections on mma and ldmatrix. A thread's
 * 16-bit values are numbered through its registers, low half first. cute_layouts.cpp holds these to CuTe's tables.
 */
#ifndef MIAI_TESTS_EMULATORS_CUDA_FRAGMENTS_H
#define MIAI_TESTS_EMULATORS_CUDA_FRAGMENTS_H

typedef struct element {
    int row;
    int column;
} element;

/* A is m by k. The fragments of m16n8k8 are the first half of those of m16n8k16, for both A and B. */
static inline element element_of_a(int lane, int value) {
    const element found = {lane / 4 + value / 2 % 2 * 8, lane % 4 * 2 + value % 2 + value / 4 * 8};
    return found;
}

/* B is k by n. */
static inline element element_of_b(int lane, int value) {
    const element found = {lane % 4 * 2 + value % 2 + value / 2 * 8, lane / 4};
    return found;
}

/* C and D are m by n, with one value in a register. */
static inline element element_of_c(int lane, int value) {
    const element found = {lane / 4 + value / 2 * 8, lane % 4 * 2 + value % 2};
    return found;
}

/* For ldmatrix, the row is the lane that gives the address, and the column counts 16-bit elements from there. */
static inline element element_loaded(int lane, int value, int is_transposed) {
    const int along = lane % 4 * 2 + value % 2;
    const int across = lane / 4;
    const element found = {value / 2 * 8 + (is_transposed ? along : across), is_transposed ? across : along};
    return found;
}

#endif
