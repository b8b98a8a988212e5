/* The slow work, each piece in a process of its own, so that the command stays free to pass on signals. */
#ifndef MIAI_CLI_COMMANDS_EXEC_TASK_H
#define MIAI_CLI_COMMANDS_EXEC_TASK_H

#include "commands/exec/spool.h"
#include "support/worker.h"

typedef enum task_kind {
    TASK_PROBE,    /* opens the backends that the settings name */
    TASK_COMPARE,  /* a check of the sample's own outputs */
    TASK_RERUN,    /* a whole check on the sample's inputs */
    TASK_LOCALISE, /* the same, which also finds the node, and writes a reproducer if there is a folder */
    TASK_SAVE      /* copies the model, unless the folder has it, and the sample if there is one */
} task_kind;

typedef struct task_order {
    task_kind kind;
    const live_model *model;
    const char *sample;
    const char *folder;
} task_order;

/* Zero is an idle one. */
typedef struct exec_task {
    bool is_running;
    task_kind kind;
    worker child;
    miai_error start_error;
} exec_task;

/* Call it once the job is configured, and before anything else. It does not return in a task's process. */
void task_work_if_started_anew(cli_job *job);

/* A failure to start shows in task_finish. */
void task_start(exec_task *task, cli_job *job, const task_order *order);

/* What to poll for the task's end, or -1. */
int task_descriptor(const exec_task *task);
bool task_has_ended(const exec_task *task);

/* Waits for the result: a check's report, or what task_print_command takes. NULL with `error` set. */
cJSON *task_finish(exec_task *task, miai_error *error);
void task_cancel(exec_task *task);

/* Makes a new folder under `parent` for TASK_SAVE, named after the model. Free the path with free(). */
char *task_make_folder(const char *parent, const live_model *model, miai_error *error);

/* Prints the command line that runs `subcommand` on what TASK_SAVE saved, with the job's settings. */
void task_print_command(const cli_job *job, const char *subcommand, const cJSON *saved);

#endif
