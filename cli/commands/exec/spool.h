/* The private folder through which the library reports. onnxruntime/exec_protocol.h describes what it holds. */
#ifndef MIAI_CLI_COMMANDS_EXEC_SPOOL_H
#define MIAI_CLI_COMMANDS_EXEC_SPOOL_H

#include "exec_protocol.h"

#include <cJSON.h>
#include <sys/types.h>

typedef struct exec_spool {
    char *folder;
    exec_state *state;
    int events;
    off_t events_read;
    pid_t janitor;
    int janitor_pipe;
} exec_spool;

typedef struct spool_event {
    exec_event header;
    char *texts[2]; /* one block: free the first */
} spool_event;

/* A model that the library has copied to the folder. */
typedef struct live_model {
    size_t slot;
    exec_model *counters;
    char *label;    /* safe for a terminal */
    char *folder;   /* where its copy is */
    cJSON *session; /* the report of its first session */
} live_model;

/* Call spool_close in any case. If the command is killed instead, a child process removes the folder. */
bool spool_open(exec_spool *spool, miai_error *error);
void spool_close(exec_spool *spool);

/* False if there is none yet. */
bool spool_next_event(exec_spool *spool, spool_event *event);

/* Free both with free(). */
char *spool_model_folder(const exec_spool *spool, size_t slot);
char *spool_sample_path(const exec_spool *spool, const exec_event *event);

#endif
