/* The RoiAlign op. */
#ifndef MIAI_CPU_SCALAR_REGIONS_H
#define MIAI_CPU_SCALAR_REGIONS_H

#include <miai/backend.h>

/* Computes all channels of the bins from `first` up to `end`, which are counted through all boxes. The images and the
 * result are both NCHW or both NHWC. */
typedef void (*scalar_regions_fn)(const miai_node *node, const void *const *inputs, void *output, bool is_nhwc,
                                  size_t first, size_t end);

extern const scalar_regions_fn scalar_regions_f32, scalar_regions_f64;

static inline scalar_regions_fn scalar_regions_kernel(const miai_node *node, bool reproducible) {
    return reproducible && node->dtype == MIAI_F32 ? scalar_regions_f32 : scalar_regions_f64;
}

#endif
