/* Which products are quantised at half precision, and what that changes for their planners and loops. */
#ifndef MIAI_CPU_HALF_FORM_H
#define MIAI_CPU_HALF_FORM_H

#include "cpu/simd/builder.h"
#include "cpu/simd/panels.h"

/* Sets `sensitive` on all the builder's values. */
void mark_sensitive_values(builder *b);

/* All zeros for a product in f32. Otherwise it depends on the weights' shape alone, so all plans can share them. */
typedef struct half_form {
    const half_kernels *kernels;
    size_t chunk_levels; /* each chunk of the depth has its own scales */
    size_t row_stride;   /* floats that hold a quantised chunk of a row */
} half_form;

half_form half_form_of_product(const builder *b, const miai_node *node, const panels *right);
half_form half_form_of_winograd(const builder *b, const miai_node *node, const panels *right); /* has one chunk */

/* Where `floats` of f32 panels are to be packed, or NULL without memory. packing_end makes `weights` of them. */
float *packing_begin(builder *b, const half_form *form, size_t floats, packed_weights *weights);
void packing_end(builder *b, const half_form *form, const panels *shape, size_t matrices, float *packed,
                 packed_weights *weights);

/* The levels of a stored panel that hold this much depth, from the start of a chunk on. */
static inline size_t stored_levels(const half_form *form, size_t depth) {
    return form->kernels ? divide_up(depth, 2) + divide_up(depth, form->chunk_levels) : depth;
}

static inline size_t stored_floats(const half_form *form, const panels *shape) {
    return stored_levels(form, shape->depth) * shape->padded_columns;
}

static inline const char *half_suffix(const half_form *form) {
    return form->kernels ? "_i16" : "";
}

/* Gives a quantised product its left side, in `spare`. */
static inline void quantise_left(const half_form *form, product *work, float *spare) {
    if (form->kernels) {
        strided_rows rows = {work->left, (ptrdiff_t)work->left_stride};
        form->kernels->quantise_rows(rows, work->rows, work->depth, spare, form->row_stride);
        work->left = spare;
        work->left_stride = form->row_stride;
    }
}

static inline void multiply_in(const half_form *form, const kernels *full, const product *work) {
    (form->kernels ? form->kernels->multiply : work->kept ? full->multiply_shortened : full->multiply)(work);
}

#endif
