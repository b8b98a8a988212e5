/* What a check's localisation found, in words. */
#ifndef MIAI_CLI_COMMANDS_CHECK_FAULT_H
#define MIAI_CLI_COMMANDS_CHECK_FAULT_H

#include "support/job.h"

#include <cJSON.h>

/* The verdict in one sentence. */
const char *explain_verdict(const cJSON *localisation);

/* The object with the nodes of a fault or a crash, or NULL. */
const cJSON *blamed_nodes(const cJSON *localisation);

/* If a reproducer was written to `folder`, adds the command line that runs it with this job's settings. */
void add_rerun_command(const cli_job *job, cJSON *report, const char *folder);

/* Prints what fails a check besides wrong values: a stray write, a value that must be finite, or a crash. */
void print_other_faults(const cJSON *report);

/* Prints nothing for NULL. */
void print_localisation(const cJSON *localisation);

/* Prints a line about a comparison's worst element. */
void print_worst(const cJSON *comparison);

#endif
