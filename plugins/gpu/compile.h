/* Compiles a graph: fuses nodes into steps, adds the launches of each step, then plans memory. */
#ifndef MIAI_GPU_COMPILE_H
#define MIAI_GPU_COMPILE_H

#include "gpu/builder.h"

/* Like gpu_compile, but calls `build` for every step instead of the op's own function. */
miai_status gpu_compile_with(gpu_device *device, const miai_graph *graph, gpu_build_fn build, miai_compiled *compiled,
                             miai_error *error);

#endif
