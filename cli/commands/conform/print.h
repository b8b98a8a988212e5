/* The results of `miai conform`, as text and as JUnit XML. */
#ifndef MIAI_CLI_COMMANDS_CONFORM_PRINT_H
#define MIAI_CLI_COMMANDS_CONFORM_PRINT_H

#include "support/job.h"

#include <cJSON.h>

bool conform_write_junit(cli_job *job, const char *path, const cJSON *report);

void conform_print(const cJSON *report);

#endif
