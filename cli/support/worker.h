/* A child process that runs a backend, so that a crash or a hang there does not take the command down. */
#ifndef MIAI_CLI_SUPPORT_WORKER_H
#define MIAI_CLI_SUPPORT_WORKER_H

#include "job.h"

#include <cJSON.h>
#include <sys/types.h>

/* Opening and closing a device may take this long, however short the user's timeout. */
#define WORKER_DEVICE_SECONDS 60.0

/* ---- The child ---- */

/* `task` is the text that worker_start was given. */
typedef void (*worker_fn)(FILE *parent, const char *task, void *user);

/* Both say whether the parent got a result. The first sends `error` if `text` is NULL, and frees `text`. */
bool worker_send_text(FILE *parent, char *text, const miai_error *error);
bool worker_send(FILE *parent, cJSON *message); /* frees `message` */

/* Call it before the first worker_start. It does not return in a process that is a worker. */
void worker_work_if_started_anew(worker_fn work, void *user);

/* ---- The parent ---- */

typedef struct worker {
    pid_t process;
    int channel;
    bool timed_out;
    char *received;
    size_t filled;
    size_t capacity;
} worker;

/* No backend may have been opened in this process. */
bool worker_start(worker *child, cli_job *job, worker_fn work, const char *task, void *user);

/* The next message, or NULL if the child ends or stays silent. */
cJSON *worker_receive(worker *child, double seconds);

/* Whether worker_receive would return at once. */
bool worker_has_news(const worker *child);

/* If the message is an error, this records it and frees it. */
bool worker_take_error(cJSON *message, miai_error *error);

/* Returns the wait status. A child that has already ended keeps its own. */
int worker_stop(worker *child);

/* Gives a child that has sent all its messages this long to end, and stops it. */
int worker_finish(worker *child, double seconds);

/* {"kind", "message", "signal"} for a child that was stopped after worker_receive gave NULL. */
cJSON *worker_describe_end(const worker *child, int status, double seconds, const char *when);

#endif
