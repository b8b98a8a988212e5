/* Keeps weights of 4, 8 and 16 bits in their own size, where folding would expand them to f32. */
#ifndef MIAI_PASSES_COMPRESS_H
#define MIAI_PASSES_COMPRESS_H

#include "core/passes/partition.h"

/*
 * Both passes take over `from`, or NULL, and return it if they find nothing to do, or if `backends` is NULL. They ask
 * only the first backend. An empty list declines everything.
 */

/*
 * Turns a MatMul by dequantised or widened weights into a MatMulCompressed, and makes a Gather from such a table pick
 * its rows first. It must run before anything folds those weights.
 */
graph *pass_compress(graph *from, const backend_list *backends, miai_error *error);

/*
 * Lowers each MatMulCompressed that the backend declines, so that its weights are expanded once, and not for each plan.
 * It must run after folding.
 */
graph *pass_expand_declined(graph *from, const backend_list *backends, miai_error *error);

#endif
