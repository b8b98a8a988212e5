/* Puts together what exporters take apart: activations, norms, rotary embedding, attention and padded convolutions. */
#ifndef MIAI_PASSES_RECOGNISE_H
#define MIAI_PASSES_RECOGNISE_H

#include "core/passes/fold.h"

/*
 * Takes over `sized`, a result of pass_specialise or NULL. A new node has the title of one of its parts.
 * `cache` may be NULL.
 */
graph *pass_recognise(graph *sized, fold_cache *cache, miai_error *error);

#endif
