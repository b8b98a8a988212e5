/* Complex arithmetic for the lowerings of Dft. A tensor's last axis has the real and the imaginary part. */
#ifndef MIAI_PASSES_LOWER_PHASORS_H
#define MIAI_PASSES_LOWER_PHASORS_H

#include "core/graph/build.h"

/* A constant that is being filled in. `values` is NULL after a failure. */
typedef struct phasor_table {
    blob *values;
    miai_dtype dtype;
    int64_t shape[2];
} phasor_table;

phasor_table phasor_table_new(graph *g, miai_dtype dtype, int64_t rows, int64_t columns);
void phasor_table_put(const phasor_table *into, int64_t pair, double first, double second);
const miai_node *phasor_table_finish(graph *g, const phasor_table *filled);

const miai_node *build_conjugate(graph *g, const miai_node *x);

/* `x` may be real, with a last axis of 1. */
const miai_node *build_complex_product(graph *g, const miai_node *x, const miai_node *factors);

#endif
