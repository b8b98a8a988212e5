/* Programs that serve several segments: those of a template's fixed part, and those of layers that are alike. Only the
 * thread that may build plans uses these. */
#ifndef MIAI_RUNTIME_SHARED_PROGRAMS_H
#define MIAI_RUNTIME_SHARED_PROGRAMS_H

#include "core/backend/program.h"
#include "core/passes/templates/fixed.h"

#define MOST_REPEATED 8

typedef struct shared_programs {
    fixed_part *fixed; /* each holder keeps this alive */
    size_t holders;
    program *programs; /* one for each fixed segment */
    arena memory;
} shared_programs;

/* Compiles the fixed part, unless another plan holds its programs. Drop `*held` after a failure too. */
miai_status shared_programs_hold(fixed_part *fixed, backend *owner, shared_programs **held, miai_error *error);
void shared_programs_drop(shared_programs *held); /* accepts NULL */

/* The last few distinct segments of a plan. A zeroed struct is empty. */
typedef struct repeat_finder {
    uint64_t keys[MOST_REPEATED];
    const program *programs[MOST_REPEATED];
    size_t count;
} repeat_finder;

/* The program of an earlier segment that differs only in its names. If there is none, returns NULL, and notes that
 * `own` will be this one's. */
const program *find_repeat(repeat_finder *repeats, const miai_graph *g, const program *own);

#endif
