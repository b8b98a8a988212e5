/* The RoiAlign op. */
#ifndef MIAI_CPU_SCALAR_REGIONS_H
#define MIAI_CPU_SCALAR_REGIONS_H

#include <miai/backend.h>

/* Computes all channels of the bins from `first` up to `end`, which are counted through all boxes. The images and the
 * result are both NCHW or both NHWC. */
void scalar_pool_regions(const miai_node *node, const void *const *inputs, void *output, bool is_nhwc, size_t first,
                         size_t end);

#endif
