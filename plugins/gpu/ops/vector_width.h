/* Chooses how many floats a kernel handles as one vector. */
#ifndef MIAI_GPU_OPS_VECTOR_WIDTH_H
#define MIAI_GPU_OPS_VECTOR_WIDTH_H

#include "gpu/builder.h"

/* Returns a knob whose choices are the vector widths that the device's language has. */
miai_knob gpu_width_knob(const gpu_builder *b, const char *name);

/* Returns the native width on a CPU device, and `on_a_gpu` on any other, as far as the language allows. */
int64_t gpu_default_width(const gpu_builder *b, int64_t on_a_gpu);

/* Returns the largest width, up to `width`, that divides `count`. */
size_t gpu_width_dividing(int64_t width, size_t count);

#endif
