/* The programs of a template's fixed part, which its plans share. Only the thread that may build plans uses these. */
#ifndef MIAI_RUNTIME_SHARED_PROGRAMS_H
#define MIAI_RUNTIME_SHARED_PROGRAMS_H

#include "core/backend/program.h"
#include "core/passes/templates/fixed.h"

typedef struct shared_programs {
    fixed_part *fixed; /* each holder keeps this alive */
    size_t holders;
    program *programs; /* one for each fixed segment */
    arena memory;
} shared_programs;

/* Compiles the fixed part, unless another plan holds its programs. Drop `*held` after a failure too. */
miai_status shared_programs_hold(fixed_part *fixed, backend *owner, shared_programs **held, miai_error *error);
void shared_programs_drop(shared_programs *held); /* accepts NULL */

#endif
