/* Takes a model through all that a program does with one: reports, planning and running, on `reference` and `cpu`. */
#ifndef MIAI_FUZZ_EXERCISE_H
#define MIAI_FUZZ_EXERCISE_H

#include "core/base/random.h"

#include <miai/tools.h>

/* One input. Each choice that its bytes leave open is drawn from their hash, so a saved input replays. */
typedef struct fuzz_input {
    const uint8_t *data;
    size_t size;
    random_state random;
    miai_config *config; /* offers `cpu`, starts no threads, and has the scratch folder as its cache */
    const char *scratch;
} fuzz_input;

/* Counts of the inputs that reached each stage. */
typedef struct fuzz_tally {
    size_t inputs;
    size_t parsed;
    size_t ran;
    size_t tuned; /* of those that ran: with knobs from a store */
} fuzz_tally;

extern fuzz_tally tally;

/* Reports a bug, and aborts. */
_Noreturn void fail(const char *format, ...) MIAI_PRINTF(1, 2);

/* Gives `succeeded`. It is a finding if a failure left no status or no message in `error`, which is then cleared. */
bool checked(bool succeeded, miai_error *error);

/* The same for reading a file. Inputs are small, so it is also a finding if that runs out of memory. */
bool parsed(bool succeeded, miai_error *error);

/* A number below `count`. */
size_t draw(random_state *random, size_t count);

/* Reads each byte, for the sanitizers to check. */
void touch(const void *data, size_t size);

/* Plans the model as the input's config says, and runs it unless that is too much work. */
void exercise_config(fuzz_input *input, const miai_model *model);

/* The same on each backend, with drawn settings. Frees the model, which may be NULL. */
void exercise_model(fuzz_input *input, miai_model *model);

#endif
