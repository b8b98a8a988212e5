/* Turns a graph into a program, by handing each node in turn to the planner of its op. */
#ifndef MIAI_CPU_SIMD_COMPILE_H
#define MIAI_CPU_SIMD_COMPILE_H

#include "cpu/simd/program.h"

bool has_planner(const miai_node *node);
/* Every computed node of `graph` must have a planner. */
miai_status program_compile(cpu_device *device, const miai_graph *graph, program **result, miai_error *error);

#endif
