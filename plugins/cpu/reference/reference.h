/* Backend `reference` is linked into the library, because constant folding and checking need it. */
#ifndef MIAI_CPU_REFERENCE_REFERENCE_H
#define MIAI_CPU_REFERENCE_REFERENCE_H

#include <miai/backend.h>

#include "compressed.h" /* the core expands weights with it */

/* `run_node` takes every op and type, and also works on a NULL device, without `open`. */
extern const miai_backend reference_backend;

#endif
