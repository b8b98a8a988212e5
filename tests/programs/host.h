/* What the scenes of host.c share. A scene that goes wrong prints why, and ends the process with status 1. */
#ifndef MIAI_TESTS_HOST_H
#define MIAI_TESTS_HOST_H

#include <miai/backend.h>
#include <miai/batcher.h>
#include <miai/tools.h>
#include <stdio.h>
#include <unistd.h>

#define WIDTH ((int64_t)1 << 16) /* enough for a step to use the pool */
#define MOST_ROWS 4
#define MOST_INPUTS 8

extern _Thread_local miai_error error;

#define REQUIRE(condition)                                                                                             \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            (void)fprintf(stderr, "%s:%d: not %s: %s\n", __FILE__, __LINE__, #condition, error.message);               \
            _exit(1);                                                                                                  \
        }                                                                                                              \
    } while (0)

/* Two threads on that backend. */
miai_config *config_for(const char *backend);

/* A session of y = x * 3, for x of [batch, WIDTH]. It frees the config. */
miai_session *open_tripler(miai_config *config);
miai_tensor tripler_input(int64_t rows);

/* Whether the run succeeds. If it does, its result must be right. */
bool run_tripler(miai_context *context, int64_t rows);

typedef struct job {
    miai_config *config;
    miai_model *model;
    miai_session *session;
    size_t input_count;
    miai_tensor *owned[MOST_INPUTS];
    miai_tensor inputs[MOST_INPUTS];
} job;

/* The files, one for each input, end with NULL. Without any, the inputs are samples. */
job open_job(miai_config *config, const char *path, char **files);
void close_job(job *opened);

/* Each scene takes the arguments after its name. */
void fork_while_idle(char **arguments);
void fork_while_busy(char **arguments);
void fork_while_compiling(char **arguments);
void fork_with_batcher(char **arguments);
void fork_with_driver(char **arguments);
void supply_outputs(char **arguments);
void cancel_runs(char **arguments);
void share_a_network(char **arguments);

#endif
