/* Chooses how many floats a kernel handles as one vector, and tells the kernel. */
#ifndef MIAI_GPU_OPS_VECTOR_WIDTH_H
#define MIAI_GPU_OPS_VECTOR_WIDTH_H

#include "gpu/call.h"

/* Returns a knob whose choices are the vector widths that the device's language has. */
miai_knob gpu_width_knob(const gpu_builder *b, const char *name);

/* Returns the native width on a CPU device, and `on_a_gpu` on any other, as far as the language allows. */
int64_t gpu_default_width(const gpu_builder *b, int64_t on_a_gpu);

/* Returns the largest width, up to `width`, that divides `count`. */
size_t gpu_width_dividing(int64_t width, size_t count);

/*
 * Defines WIDTH. `starts` is the bitwise OR of the offsets and strides from which the kernel's loadv_ and storev_ find
 * their indices. If the width divides it, a GPU moves each vector in one access.
 */
void gpu_define_width(gpu_call *call, size_t width, int64_t starts);

/* Passes the epilogue of a kernel with such vectors of columns: a wide one on a GPU, and a narrow one on a CPU. */
void gpu_pass_vector_epilogue(gpu_call *call, gpu_order order, size_t width);

#endif
