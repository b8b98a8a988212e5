/* --record: saves each model as soon as it is loaded, and its inputs as soon as it has run. */
#ifndef MIAI_CLI_COMMANDS_EXEC_RECORDER_H
#define MIAI_CLI_COMMANDS_EXEC_RECORDER_H

#include "commands/exec/task.h"

typedef struct model_record {
    const live_model *model;
    char *folder;
    bool has_run;
    bool is_due;         /* the folder lacks the model, or `next_sample` */
    char *next_sample;   /* the path of inputs that are better than the saved ones, or NULL */
    uint64_t most_bytes; /* of any sample so far */
    cJSON *saved;        /* the last task's result */
} model_record;

/* Zero it, and set `job`. */
typedef struct recorder {
    cli_job *job;
    model_record records[EXEC_MAX_MODELS];
    exec_task task;
    model_record *current;
    char *current_sample;
    bool has_failed;
} recorder;

void recorder_add_model(recorder *self, const live_model *model);

/* Takes over the path and the file. */
void recorder_add_sample(recorder *self, const exec_event *event, char *path);

/* Collects a task that has ended, and starts the next. Says whether one runs. */
bool recorder_advance(recorder *self);

/* Prints what was saved, with the commands that use it, and frees all. */
void recorder_finish(recorder *self);

#endif
