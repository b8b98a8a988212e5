/* One target for each parser. */
#ifndef MIAI_FUZZ_TARGETS_H
#define MIAI_FUZZ_TARGETS_H

#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutate.h"

typedef struct fuzz_target {
    const char *name;
    void (*test)(fuzz_input *input);
    mutator mutate;
} fuzz_target;

/* Ends with a NULL name. */
extern const fuzz_target fuzz_targets[];

#endif
