/* Elementwise ops as expressions of the kernel dialect. */
#ifndef MIAI_GPU_EXPRESSION_H
#define MIAI_GPU_EXPRESSION_H

#include "gpu/call.h"

/* False for an op without a row in expression.c, and for arithmetic on f16 and bf16, which the core lowers. */
bool gpu_has_expression(const miai_node *node);

/* Appends the node's expression. `inputs` are the names of the variables that hold its operands. */
void gpu_add_expression(const gpu_builder *b, text *out, const miai_node *node, const char *const *inputs);

/* Defines the macro COMBINE(a, b) as the binary `op` on the node's type. Identity gives b. */
void gpu_define_combine(gpu_call *call, const miai_node *node, miai_op op);

#endif
