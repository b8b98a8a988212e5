/* The constants of a program's graph: those that the backend only packs are lent to it while it compiles. */
#ifndef MIAI_RUNTIME_LOAN_H
#define MIAI_RUNTIME_LOAN_H

#include "core/base/region.h"

#include <miai/backend.h>

typedef struct loan {
    const miai_graph *graph;
    uint8_t *states; /* by node index */
    const miai_node *being_read;
    miai_error *failure; /* until loan_end: why a read failed, if one did */
} loan;

/* Makes all constants readable that `table` does not pack, until loan_close. `memory` must last until then. */
miai_status loan_open(loan *lent, const miai_graph *g, const miai_backend *table, void *device, region *memory,
                      miai_error *error);

/* What is behind miai_host.read_constant. */
bool loan_read(loan *lent, const miai_node *constant);

/* After compiling: sheds the constants that the backend packs. */
void loan_end(loan *lent);

/* Accepts a loan that is all zero, or that failed to open. */
void loan_close(loan *lent);

#endif
