/* Elementwise ops as expressions of the kernel dialect. */
#ifndef MIAI_GPU_EXPRESSION_H
#define MIAI_GPU_EXPRESSION_H

#include "gpu/text.h"

#include <miai/backend.h>

/* False for other ops, and for arithmetic on f16 and bf16, which the core lowers through Cast. */
bool gpu_has_expression(const miai_node *node);

/* `inputs` are the names of variables. */
void gpu_add_expression(text *out, const miai_node *node, const char *const *inputs);

#endif
