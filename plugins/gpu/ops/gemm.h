/* The matrix product behind MatMul and every convolution, and the knobs that the tuner has on it. */
#ifndef MIAI_GPU_OPS_GEMM_H
#define MIAI_GPU_OPS_GEMM_H

#include "gpu/call.h"

/* Packed right sides have a multiple of this many columns, so that every vector width fits them. */
#define PRODUCT_COLUMN_MULTIPLE 16

typedef enum product_algorithm {
    PRODUCT_REGISTERS, /* each thread reads device memory by itself */
    PRODUCT_STAGED,    /* through shared memory */
    PRODUCT_LIBRARY,
    PRODUCT_MATRIX_UNIT, /* staged, and never a default: it runs only where the tuner has seen it match */
    PRODUCT_ALGORITHM_COUNT
} product_algorithm;

/* Positions in a list of knobs. A convolution appends its own. */
enum {
    KNOB_ALGORITHM,
    KNOB_WIDTH,
    KNOB_ROWS,
    KNOB_VECTORS,
    KNOB_GROUP_X,
    KNOB_GROUP_Y,
    KNOB_DEPTH,
    PRODUCT_KNOB_COUNT
};

typedef struct knob_set {
    miai_knob knobs[MIAI_MAX_KNOBS];
    int64_t values[MIAI_MAX_KNOBS];
    int64_t algorithms[PRODUCT_ALGORITHM_COUNT]; /* those that the device has */
    const char *algorithm_labels[PRODUCT_ALGORITHM_COUNT];
} knob_set;

/* Fills the first PRODUCT_KNOB_COUNT knobs and their defaults, for a right side of so many columns. */
void gpu_product_knobs(const gpu_builder *b, size_t columns, knob_set *set);

/* The label of the algorithm that `set` now holds. */
const char *gpu_algorithm_label(const knob_set *set);

/* `count` products of [rows, taps * channels] by [taps * channels, columns]. Strides count elements. */
typedef struct product {
    size_t count;
    size_t rows;
    size_t columns;
    size_t taps;
    size_t channels;

    gpu_view left;
    size_t left_row;
    size_t left_matrix;
    const miai_node *windows_of; /* a Conv whose input `left` is, channels last; NULL for a matrix */

    gpu_view right;
    size_t right_row; /* at least `columns`; what lies past them may be read */
    size_t right_matrix;
    gpu_view scales; /* if it has storage: for each matrix and column of `right`, the factor on its sums */
    bool has_half_products;

    /* The results are stacked for the epilogue: as rows, or for a grouped Conv as columns. */
    gpu_order order;
    const miai_node *bias;
} product;

/* Ends the step with the product and its epilogue. */
void gpu_product_finish(gpu_builder *b, const product *work, const int64_t *knobs);

/* Returns the product as a temporary of [count, rows, right_row]. */
gpu_view gpu_product_store(gpu_builder *b, const product *work, const int64_t *knobs);

/* The value of a constant right side at [matrix, term, column]. */
typedef float (*right_element_fn)(const miai_node *weights, const product *work, size_t matrix, size_t term,
                                  size_t column);

/* Sets the right side to `matrices` packed ones, once the left side is set. `layout` tells apart the ways to read the
 * same weights. */
void gpu_product_pack(gpu_builder *b, product *work, size_t matrices, const miai_node *weights,
                      right_element_fn element, const char *layout);

#endif
