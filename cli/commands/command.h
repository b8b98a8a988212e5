/* A subcommand. To add one, define it in its own file and list it here and in main.c. */
#ifndef MIAI_CLI_COMMANDS_COMMAND_H
#define MIAI_CLI_COMMANDS_COMMAND_H

#include "support/job.h"

#include <cJSON.h>

typedef struct command {
    command_syntax syntax;
    /* The report, or NULL with job->error set. A report whose "passed" is false gives exit status 1. */
    cJSON *(*run)(cli_job *job);
    /* The same report for a person. Its strings have been made safe for a terminal. */
    void (*print)(const cJSON *report);
    /* In place of both, if the syntax has `starts_program`: the exit status, or COMMAND_FAILED with job->error set. */
    int (*run_program)(cli_job *job);
} command;

#define COMMAND_FAILED (-1)

extern const command backends_command;
extern const command bench_command;
extern const command check_command;
extern const command conform_command;
extern const command convert_command;
extern const command exec_command;
extern const command info_command;
extern const command ops_command;
extern const command run_command;
extern const command tune_command;

#endif
