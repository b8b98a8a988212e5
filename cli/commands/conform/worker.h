/* Running the cases of `miai conform`. A case is a JSON object, as in schemas/conform.schema.json. */
#ifndef MIAI_CLI_COMMANDS_CONFORM_WORKER_H
#define MIAI_CLI_COMMANDS_CONFORM_WORKER_H

#include "support/job.h"

#include <cJSON.h>

typedef struct conform_settings {
    uint64_t seed;
    double timeout; /* for each case, in seconds */
} conform_settings;

/* Runs the report's "cases" in worker processes, puts each one's result in its place, and adds "session".
 * No plugin may have been loaded yet, and no thread started. */
bool conform_run_cases(cli_job *job, const conform_settings *settings, cJSON *report);

#endif
