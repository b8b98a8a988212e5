/* --check: the queue of runs to compare, and what is done about a mismatch. */
#ifndef MIAI_CLI_COMMANDS_EXEC_CHECKER_H
#define MIAI_CLI_COMMANDS_EXEC_CHECKER_H

#include "commands/exec/task.h"

typedef struct queued_run {
    struct queued_run *next;
    char *path;
    uint64_t number;
    uint64_t bytes;
} queued_run;

typedef struct model_checks {
    const live_model *model;
    queued_run *first;
    queued_run *last;
    int64_t length;
    double seconds; /* that its comparisons took */
    uint64_t timed_count;
    int explained_count; /* mismatches that were printed and saved */
    bool node_is_known;
    bool has_failed;
} model_checks;

/* Zero it, and set `job` and `state`. */
typedef struct checker {
    cli_job *job;
    exec_state *state;
    model_checks models[EXEC_MAX_MODELS];

    /* The run at hand, which goes through one task after another. */
    exec_task task;
    model_checks *current;
    queued_run *run;
    double started;
    char *folder; /* of a mismatch */

    uint64_t agreed;
    uint64_t differed;
    uint64_t inconclusive;
    uint64_t failed; /* could not be compared */
} checker;

void checker_add_model(checker *self, const live_model *model);

/* Takes over the path and the file. */
void checker_add_sample(checker *self, const exec_event *event, char *path);

/* Collects a task that has ended, and starts the next. Says whether one runs. */
bool checker_advance(checker *self);

/* The runs that are queued or at hand. */
int64_t checker_backlog(const checker *self);

/* Drops them. Only a mismatch that is being saved is finished. */
void checker_abandon(checker *self);

void checker_print_summary(const checker *self);

#endif
