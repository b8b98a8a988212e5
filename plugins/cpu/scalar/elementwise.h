/* Scalar kernels for elementwise ops. The node must not be empty. */
#ifndef MIAI_CPU_SCALAR_ELEMENTWISE_H
#define MIAI_CPU_SCALAR_ELEMENTWISE_H

#include <miai/backend.h>

void scalar_arithmetic(const miai_node *node, const void *const *inputs, void *output);
void scalar_cast(const miai_node *node, const void *const *inputs, void *output);

/* As scalar_arithmetic on floats, but with other definitions of the ops. */
typedef double (*scalar_real_fn)(miai_op op, const miai_attrs *attrs, double x, double y);
void scalar_real_arithmetic(const miai_node *node, const void *const *inputs, void *output, scalar_real_fn op);

#endif
