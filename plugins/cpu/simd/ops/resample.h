/* Steps that enlarge or shrink an image. Each has an epilogue, so the large result is written only once. */
#ifndef MIAI_CPU_SIMD_OPS_RESAMPLE_H
#define MIAI_CPU_SIMD_OPS_RESAMPLE_H

#include "cpu/simd/builder.h"

/*
 * Takes the nodes that a Resize becomes along one axis: a Gather of whole points from an NHWC image, or a Gather of
 * taps, a Mul by their weights and a ReduceSum. False for any other node.
 */
bool plan_if_resampling(builder *b, const miai_node *node);

/* Takes a Reshape to an image, if it must copy but can move whole points, as after a ConvTranspose. */
bool open_depth_to_space(builder *b, const miai_node *node, const view *source);

#endif
