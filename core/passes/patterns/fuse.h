/* Pattern fusion: rebuilds the ops that exporters decompose, which are activations, norms, rotary embedding, attention
 * and padded convolutions. */
#ifndef MIAI_PASSES_PATTERNS_FUSE_H
#define MIAI_PASSES_PATTERNS_FUSE_H

#include "core/passes/fold.h"
#include "core/passes/patterns/primes.h"

/*
 * Takes over `sized`, a result of pass_specialise or NULL. A new node has the title of one of its parts.
 * `cache` may be NULL.
 */
graph *pass_fuse_patterns(graph *sized, fold_cache *cache, miai_error *error);

/* The same for a template. Fails with MIAI_ERROR_UNSUPPORTED if a pattern can only be fused at the real sizes. */
graph *pass_fuse_template(graph *sized, const size_primes *primes, fold_cache *cache, miai_error *error);

#endif
