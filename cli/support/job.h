/* What a subcommand works with. Each step records its failure in `error`, and job_free releases what was made. */
#ifndef MIAI_CLI_SUPPORT_JOB_H
#define MIAI_CLI_SUPPORT_JOB_H

#include "arguments.h"

#include <miai/tools.h>
#include <stdio.h>

typedef struct cli_job {
    char **command_line; /* as main got it */
    argument_list arguments;
    miai_config *config;
    miai_model *model;
    miai_session *session;
    miai_context *context;
    miai_error error;
} cli_job;

/* The options that job_configure reads. */
extern const option config_options[];

/* The config file, with the flags over it. */
bool job_configure(cli_job *job);

/* The config file that --config or $MIAI_CONFIG names, or NULL. */
const char *job_named_config(const cli_job *job);

/* Sets `*against` to a new config with the backend of --against, or to NULL without that option. */
bool job_against(cli_job *job, miai_config **against);

/* Configures, and loads the model that the first operand names. */
bool job_load_model(cli_job *job);

/* Both refuse a file that the job has read. The first finds out before a long job whether the second would work. */
bool job_can_write(cli_job *job, const char *path);
bool job_write_text(cli_job *job, const char *path, const char *text);

/* Makes a session and a context from the present config, in place of any earlier ones. */
bool job_open_session(cli_job *job);

/* Writes a space and the word, quoted if a shell would not take it as it is. */
void write_shell_word(FILE *line, const char *word);

/* Writes, as shell words, the settings that the job was given and those of `others`, which ends with NULL. */
void job_write_settings(const cli_job *job, FILE *line, const char *const *others);

void job_free(cli_job *job);

#endif
