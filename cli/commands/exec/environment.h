/* The variables that make a program load miai in place of ONNX Runtime, with the command's settings. */
#ifndef MIAI_CLI_COMMANDS_EXEC_ENVIRONMENT_H
#define MIAI_CLI_COMMANDS_EXEC_ENVIRONMENT_H

#include "support/job.h"

#include <cJSON.h>

/* The folder of miai's libonnxruntime, to free with free(), or NULL. */
char *environment_find_library(miai_error *error);

/* An object with the value of each variable to set, or null for one to unset. NULL with job->error set. */
cJSON *environment_for_program(cli_job *job, const char *library_folder, const char *spool_folder);

#endif
