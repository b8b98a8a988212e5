/*
 * One launch of a kernel, put together piece by piece. Each piece adds both its value to the launch and its
 * declaration to the source, so the two cannot disagree. kernels/README.md shows the kernel's side.
 *
 * Only the definitions and the arguments' names and types make the source. Pass whatever grows with the batch, and
 * all that need not be known to the compiler, as a parameter: then other sizes compile nothing new.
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

/* `name` is an identifier of our own, never a user's text. */
gpu_call gpu_call_begin(gpu_builder *b, const char *name);

void gpu_define(gpu_call *call, const char *name, int64_t value);

/* A running float32 sum drifts. One of more terms than this goes in blocks, which costs a second set of registers. */
#define GPU_SHORT_SUM 2048

/* These become p.NAME. */
void gpu_pass_uint(gpu_call *call, const char *name, int64_t value);
void gpu_pass_float(gpu_call *call, const char *name, float value);

/* p.NAME, together with what DIVIDE(x, NAME) needs. A divisor of 0 is passed as 1. */
void gpu_pass_divisor(gpu_call *call, const char *name, int64_t value);

/* Defines NAME_type and load_NAME(i), with i counted from the view's offset; for floats also loadv_NAME(i). */
void gpu_pass_input(gpu_call *call, const char *name, gpu_view view);

/* Defines NAME_type and store_NAME(i, value); for floats also storev_NAME(i, value). */
void gpu_pass_output(gpu_call *call, const char *name, gpu_view view);

/* Either of the two with i counted from the start of the buffer, for a kernel that adds the offset itself. */
void gpu_pass_indexed(gpu_call *call, const char *name, gpu_view view, bool stored);

/* Threads along x, y and z. GROUP_X and GROUP_Y are defined from the group's size. */
typedef struct gpu_grid {
    size_t groups[3];
    size_t group_x;
    size_t group_y;
} gpu_grid;

/* Groups of a good size for `count` independent threads along x. The kernel skips those past the end. */
gpu_grid gpu_line(const gpu_builder *b, size_t count);

/* Compiles `source` from sources.h, unless the same text is known, and appends the launch. */
void gpu_call_end(gpu_call *call, const char *source, gpu_grid grid);

/* The dialect's name for the type that holds an element; f16 and bf16 are held as their bits. */
const char *gpu_type_name(miai_dtype dtype);

#endif
