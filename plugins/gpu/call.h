/*
 * Builds one kernel launch, argument by argument. Each function adds both the value to the launch and the declaration
 * to the source, so the two cannot disagree. kernels/README.md shows the kernel's side.
 *
 * The source depends only on the definitions and on the arguments' names and types. Pass the batch size, and anything
 * else that the compiler need not know, as a parameter, so that a new size compiles no new kernel.
 */
#ifndef MIAI_GPU_CALL_H
#define MIAI_GPU_CALL_H

#include "gpu/builder.h"
#include "gpu/text.h"

typedef struct gpu_call {
    gpu_builder *builder;
    const char *name;
    gpu_launch launch;
    text definitions;
    text arguments;
    text fields;
} gpu_call;

/* `name` goes into the source, so it must never come from a model. */
gpu_call gpu_call_begin(gpu_builder *b, const char *name);

void gpu_define(gpu_call *call, const char *name, int64_t value);

/*
 * The error of a float32 sum grows with its length. A sum of more terms than this is compensated (KAHAN_ADD in
 * common.cl), which doubles the registers for accumulators.
 */
#define GPU_MAX_UNCOMPENSATED_TERMS 2048

/* The kernel reads these as p.NAME. */
void gpu_pass_uint(gpu_call *call, const char *name, int64_t value);
void gpu_pass_float(gpu_call *call, const char *name, float value);

/* Passes p.NAME and the constants that DIVIDE(x, NAME) needs. A divisor of 0 is passed as 1. */
void gpu_pass_divisor(gpu_call *call, const char *name, int64_t value);

/* Defines NAME_type and load_NAME(i), with i counted from the view's offset; for floats also loadv_ and load4_. */
void gpu_pass_input(gpu_call *call, const char *name, gpu_view view);

/* Defines NAME_type and store_NAME(i, value); for floats also storev_ and store4_. */
void gpu_pass_output(gpu_call *call, const char *name, gpu_view view);

/* Like gpu_pass_input or gpu_pass_output, but i counts from the start of the buffer: the kernel adds p.NAME_start. */
void gpu_pass_indexed(gpu_call *call, const char *name, gpu_view view, bool stored);

/* Sets the size of the kernel's LOCAL_BUFFER, a multiple of 16. */
void gpu_pass_local_buffer(gpu_call *call, size_t bytes);

/* The number of work-groups along x, y and z, and their size, which the kernel sees as GROUP_X and GROUP_Y. */
typedef struct gpu_grid {
    size_t groups[3];
    size_t group_x;
    size_t group_y;
} gpu_grid;

/* A grid of at least `count` threads along x. The kernel must skip the surplus threads. */
gpu_grid gpu_grid_1d(const gpu_builder *b, size_t count);

/* Compiles `source` (from sources.h) unless the kernel is cached, and appends the launch. */
void gpu_call_end(gpu_call *call, const char *source, gpu_grid grid);

/* The same for a source that is three files in a row. */
void gpu_call_end_joined(gpu_call *call, const char *first, const char *second, const char *third, gpu_grid grid);

/* The dialect's name for the type that holds an element; f16 and bf16 are held as their bits. */
const char *gpu_type_name(miai_dtype dtype);

#endif
