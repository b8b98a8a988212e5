#include "cpu/simd/int16/format.h"

#include <stdlib.h>

#define CHUNK_LEVELS 1024
#define CHUNK_UNIT 32 /* whole vectors of pairs at every level, so that all levels cut alike */
/* Quantising a row takes as long as multiplying it by several columns, and scaling a sum as several levels. */
#define LEAST_COLUMNS 32
#define LEAST_DEPTH 32

static half_form form_of(const half_kernels *with, const panels *right, size_t least_weights, size_t chunks) {
    if (right->columns < LEAST_COLUMNS || right->depth < LEAST_DEPTH || right->depth * right->columns < least_weights) {
        return (half_form){0};
    }
    size_t chunk_levels = round_up(divide_up(right->depth, chunks), CHUNK_UNIT);
    return (half_form){with, chunk_levels, odd_lines(half_levels(chunk_levels))};
}

static const half_kernels *kernels_for(const builder *b, const miai_node *node) {
    return b->values[node->index].sensitive != SENSITIVE_NOT ? NULL : b->device->half;
}

half_form half_form_of_product(const builder *b, const miai_node *node, const panels *right) {
    const half_kernels *with = kernels_for(b, node);
    return with ? form_of(with, right, with->least_weights, divide_up(right->depth, CHUNK_LEVELS)) : (half_form){0};
}

half_form half_form_of_winograd(const builder *b, const miai_node *node, const panels *right) {
    const half_kernels *with = kernels_for(b, node);
    bool fits = with && right->depth <= HALF_MAX_DEPTH;
    half_form form = fits ? form_of(with, right, with->least_winograd_weights, 1) : (half_form){0};
    /* Rows lie in the slots of f32 rows, and must be no longer. */
    form.row_stride = smaller(form.row_stride, right->depth / 16 * 16);
    return form;
}

float *packing_begin(builder *b, const half_form *form, size_t floats, packed_weights *weights) {
    float *packed = form->kernels ? malloc(floats * sizeof(float)) : weights->data;
    b->failed |= !packed;
    return packed;
}

typedef struct quantising {
    const half_form *form;
    const panels *shape;
    const float *from;
    float *to;
} quantising;

static void quantise_one(void *user, size_t task, size_t worker) {
    (void)worker;
    const quantising *work = user;
    const half_form *form = work->form;
    const panels *shape = work->shape;
    size_t start = panel_start(shape, task % shape->count);
    size_t width = panel_start(shape, task % shape->count + 1) - start;
    size_t columns_before = task / shape->count * shape->padded_columns + start;
    const float *from = work->from + columns_before * shape->depth;
    float *to = work->to + columns_before * stored_levels(form, shape->depth);
    for (size_t level = 0; level < shape->depth; level += form->chunk_levels) {
        form->kernels->quantise_panel(from + level * width, smaller(form->chunk_levels, shape->depth - level), width,
                                      to + stored_levels(form, level) * width);
    }
}

void packing_end(builder *b, const half_form *form, const panels *shape, size_t matrices, float *packed,
                 packed_weights *weights) {
    if (form->kernels && packed) {
        b->device->host->parallel_for(b->device->host, matrices * shape->count, quantise_one,
                                      &(quantising){form, shape, packed, weights->data});
        free(packed);
    }
}
