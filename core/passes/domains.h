/* What a graph shows about the values that its inputs should have. */
#ifndef MIAI_PASSES_DOMAINS_H
#define MIAI_PASSES_DOMAINS_H

#include "core/graph/graph.h"

/* Zero allows any value. */
typedef struct value_domain {
    int64_t table_size; /* of the smallest table that the values index, or 0 */
    bool is_positive;   /* they reach a root, a logarithm or a divisor */
    bool is_required;   /* they are the condition of one of the model's requirements */
    bool is_mask;       /* they are subtracted from 1, or 1 from them */
} value_domain;

/* Fills one domain for each input. */
miai_status find_input_domains(const graph *g, value_domain *domains, miai_error *error);

#endif
