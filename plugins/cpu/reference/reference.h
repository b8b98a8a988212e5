/* Backend `reference` is linked into the library: folding and checking cannot do without it. */
#ifndef MIAI_CPU_REFERENCE_REFERENCE_H
#define MIAI_CPU_REFERENCE_REFERENCE_H

#include <miai/backend.h>

/* Its `run_node` takes every op and type, and works without `open`, on a NULL device. */
extern const miai_backend reference_backend;

#endif
