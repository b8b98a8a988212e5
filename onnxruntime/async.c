/* RunAsync. A session's runs wait in a queue, which one thread works through; that thread ends when none is left. */
#include "lock.h"
#include "session.h"
#include "status.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The program keeps the names and values alive until the callback. */
typedef struct async_run {
    struct async_run *next;
    const OrtRunOptions *options;
    const char *const *input_names;
    const OrtValue *const *inputs;
    size_t input_count;
    const char *const *output_names;
    size_t output_count;
    OrtValue **outputs;
    RunAsyncCallbackFn callback;
    void *user;
} async_run;

typedef struct async_queue {
    async_run *first;
    async_run *last;
    bool is_served; /* a thread will take whatever is added */
    pid_t process;  /* the one in which `thread` was started and is yet to be joined, or 0 */
    pthread_t thread;
} async_queue;

static async_run *take_next(OrtSession *session) {
    library_lock();
    async_queue *queue = session->queue;
    async_run *run = queue->first;
    queue->first = run ? run->next : NULL;
    queue->is_served = run != NULL;
    library_unlock();
    return run;
}

static void *serve(void *argument) {
    OrtSession *session = argument;
    for (async_run *run = take_next(session); run; run = take_next(session)) {
        OrtStatus *status = ort_Run(session, run->options, run->input_names, run->inputs, run->input_count,
                                    run->output_names, run->output_count, run->outputs);
        run->callback(run->user, run->outputs, status ? 0 : run->output_count, status);
        free(run);
    }
    session_release(session);
    return NULL;
}

/* Call this with the lock held. The thread before has left the lock for good, and the caller's reference keeps it
 * from freeing the session, so it is safe to wait for. */
static bool start_thread(OrtSession *session, async_queue *queue) {
    if (queue->process) {
        pthread_join(queue->thread, NULL);
    }
    queue->is_served = pthread_create(&queue->thread, NULL, serve, session_retain(session)) == 0;
    queue->process = queue->is_served ? getpid() : 0;
    if (!queue->is_served) {
        session_release(session);
    }
    return queue->is_served;
}

static bool enqueue(OrtSession *session, async_run *run) {
    async_queue *queue = session->queue = session->queue ? session->queue : calloc(1, sizeof *queue);
    if (queue && queue->process != getpid()) {
        memset(queue, 0, sizeof *queue); /* a fork leaves the parent's thread and runs behind */
    }
    if (!queue || (!queue->is_served && !start_thread(session, queue))) {
        return false;
    }
    *(queue->first ? &queue->last->next : &queue->first) = run;
    queue->last = run;
    return true;
}

OrtStatus *ort_RunAsync(OrtSession *session, const OrtRunOptions *options, const char *const *input_names,
                        const OrtValue *const *inputs, size_t input_count, const char *const *output_names,
                        size_t output_count, OrtValue **outputs, RunAsyncCallbackFn callback, void *user) {
    if (!callback) {
        return status_new(ORT_INVALID_ARGUMENT, "RunAsync needs a callback");
    }
    async_run *run = malloc(sizeof *run);
    if (!run) {
        return status_no_memory();
    }
    *run = (async_run){NULL,         options,      input_names, inputs,   input_count,
                       output_names, output_count, outputs,     callback, user};
    library_lock();
    bool is_queued = enqueue(session, run);
    library_unlock();
    if (!is_queued) {
        free(run);
        return status_new(ORT_FAIL, "no thread could be started for RunAsync");
    }
    return NULL;
}

/* Waits for the queued runs, unless one of their callbacks is the caller. */
void ort_ReleaseSession(OrtSession *session) {
    if (!session) {
        return;
    }
    library_lock();
    async_queue queue = session->queue ? *session->queue : (async_queue){0};
    library_unlock();
    if (queue.process == getpid() && pthread_equal(queue.thread, pthread_self())) {
        pthread_detach(queue.thread);
    } else if (queue.process == getpid()) {
        pthread_join(queue.thread, NULL);
    }
    session_release(session);
}
