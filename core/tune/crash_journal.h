/*
 * The record of the candidate in flight. Each tuner keeps it in a file of its own, which it holds locked and removes
 * when it ends. So a file that nobody holds names a candidate during which a tuner died.
 */
#ifndef MIAI_TUNE_CRASH_JOURNAL_H
#define MIAI_TUNE_CRASH_JOURNAL_H

#include "core/base/os/system.h"
#include "core/tune/survey.h"

/* Zero records nothing and knows of no crash. */
typedef struct flight_log {
    const char *folder;
    char *path;
    system_lock lock;
    map crashed; /* the records' texts */
    arena memory;
} flight_log;

/* Fails only when out of memory: without a folder that can be written, nothing is recorded. */
miai_status flight_open(flight_log *log, const char *tunings_folder, miai_error *error);
void flight_close(flight_log *log);

/* False if an earlier tuner died in this candidate. Otherwise it is on record until flight_end. */
bool flight_begin(flight_log *log, const tunable *shape, const knob_values *values);
void flight_end(flight_log *log);

#endif
