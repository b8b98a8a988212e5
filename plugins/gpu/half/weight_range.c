#include "gpu/half/weight_range.h"

#include <math.h>
#include <stdlib.h>

/* A column's largest weight is scaled to about 2^15. This share of that is where float16 has fewer than 8 bits left. */
#define SMALLEST_SHARE 0x1p-32F

typedef struct cached_range {
    cache_entry entry;
    weight_range range;
} cached_range;

typedef struct extremes {
    float largest;
    float smallest; /* that is not 0 */
} extremes;

/* The weights are runs of `run` elements, which belong to the columns in turn. */
static weight_range measure(const miai_node *weights, size_t run, extremes *columns, size_t column_count) {
    const float *next = weights->data;
    for (const float *end = next + miai_node_count(weights); next < end;) {
        for (extremes *column = columns; column < columns + column_count; column++) {
            for (const float *run_end = next + run; next < run_end; next++) {
                float size = fabsf(*next);
                bool is_smallest = size > 0 && (size < column->smallest || column->smallest == 0);
                column->largest = size > column->largest && isfinite(size) ? size : column->largest;
                column->smallest = is_smallest ? size : column->smallest;
            }
        }
    }
    weight_range range = {0};
    for (size_t i = 0; i < column_count; i++) {
        range.largest = fmaxf(range.largest, columns[i].largest);
        range.loses_digits |= columns[i].smallest < columns[i].largest * SMALLEST_SHARE;
    }
    return range;
}

weight_range gpu_weight_range(gpu_builder *b, const miai_node *gemm) {
    const miai_node *weights = gemm->inputs[1];
    cache_key key = {weights->content_id, gemm->op};
    cached_range *cached = (cached_range *)weight_cache_acquire(&b->device->weight_ranges, key);
    if (cached) {
        return cached->range;
    }
    bool is_conv = gemm->op == MIAI_OP_CONV;
    size_t column_count = weights->rank == 1 ? 1 : (size_t)weights->shape[is_conv ? 0 : weights->rank - 1];
    extremes *columns = calloc(column_count, sizeof *columns);
    cached = columns ? calloc(1, sizeof *cached) : NULL;
    weight_range range = {0};
    if (cached) {
        size_t run = is_conv ? miai_node_count(weights) / column_count : 1;
        range = cached->range = measure(weights, run, columns, column_count);
        weight_cache_insert(&b->device->weight_ranges, key, &cached->entry);
    } else {
        gpu_fail(b, MIAI_ERROR_MEMORY, "out of memory");
    }
    free(columns);
    return range;
}
