/* The one form of each zero and NaN in a reproducible result. Backends are free to give any. */
#ifndef MIAI_RUNTIME_CANONICAL_H
#define MIAI_RUNTIME_CANONICAL_H

#include <miai/types.h>

/* Turns -0 into +0, each NaN into the positive quiet one without a payload, and each true bool into 1. */
void make_canonical(void *data, miai_dtype dtype, size_t bytes);

#endif
