/* The layout of a program's workspace: its buffers, then the task counters, then each worker's scratch. */
#ifndef MIAI_CPU_SIMD_WORKSPACE_H
#define MIAI_CPU_SIMD_WORKSPACE_H

#include "cpu/simd/builder.h"

/* Call once all steps are emitted. Sets the offsets and `workspace_bytes` of the program. */
miai_status plan_workspace(builder *b, miai_error *error);

#endif
