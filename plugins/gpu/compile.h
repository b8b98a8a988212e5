/* Compiles a graph: fuses nodes into steps, adds the launches of each step, then plans memory. */
#ifndef MIAI_GPU_COMPILE_H
#define MIAI_GPU_COMPILE_H

#include "gpu/builder.h"

/* Like gpu_compile, but calls `build` for every step instead of the op's own function. */
miai_status gpu_compile_with(gpu_device *device, const miai_graph *graph, gpu_build_fn build, miai_compiled *compiled,
                             miai_error *error);

/* Compiles the graph of `earlier` with its tunings, and with `kept_f32` added to its own. Needs the compile_lock. */
miai_status gpu_compile_again(gpu_device *device, const gpu_program *earlier, const uint8_t *kept_f32,
                              gpu_program **made, miai_error *error);

#endif
