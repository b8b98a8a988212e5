/*
 * The crash journal names the candidate that is being tried. Each tuner keeps its journal in a file of its own, which
 * it holds locked and removes when it ends. So a file that nobody holds names a candidate during which a tuner died.
 */
#ifndef MIAI_TUNE_CRASH_JOURNAL_H
#define MIAI_TUNE_CRASH_JOURNAL_H

#include "core/base/os/system.h"
#include "core/tune/survey.h"

/* Zero records nothing and knows of no crash. */
typedef struct crash_journal {
    const char *folder;
    char *path;
    system_lock lock;
    map crashed; /* the records' texts */
    arena memory;
} crash_journal;

/* Fails only when out of memory: without a folder that can be written, nothing is recorded. */
miai_status journal_open(crash_journal *log, const char *tunings_folder, miai_error *error);
void journal_close(crash_journal *log);

/* False if an earlier tuner died in this candidate. Otherwise the journal names it until journal_end. */
bool journal_begin(crash_journal *log, const tunable *shape, const knob_values *values);
void journal_end(crash_journal *log);

#endif
