/* Runs cases in a child process, so that a plugin that crashes or hangs fails one case and not the run. */
#include "command_conform.h"
#include "platform.h"
#include "report.h"
#include "terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <miai/conform.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Opening and closing a device may take this long, however short the limit for a case. */
#define DEVICE_SECONDS 60.0

/* On macOS a process that was only forked cannot reach the service that compiles kernels. So there the child runs the
 * command anew, which chooses the same cases, and finds its pipe and its first case in a variable. */
#ifdef __APPLE__
#define WORKER_STARTS_ANEW true
#else
#define WORKER_STARTS_ANEW false
#endif
#define WORKER_VARIABLE "MIAI_INTERNAL_WORKER"

/* The child sends its session and then each case's result, or else an error: JSON texts that each end with a NUL. */
typedef struct worker {
    pid_t process;
    int pipe;
    bool timed_out;
    size_t filled;
    char received[8 * MIAI_MESSAGE_SIZE];
} worker;

/* ---- The child ---- */

static bool send_report(FILE *parent, char *text, const miai_error *error) {
    if (text) {
        fputs(text, parent);
    } else {
        cJSON *report = cJSON_CreateObject();
        cJSON_AddNumberToObject(report, "status", error->status);
        cJSON_AddStringToObject(report, "error", error->message);
        char *printed = cJSON_PrintUnformatted(report);
        fputs(printed, parent);
        free(printed);
        cJSON_Delete(report);
    }
    bool sent = fputc('\0', parent) != EOF && fflush(parent) == 0 && text;
    miai_text_free(text);
    return sent;
}

/* The parent keeps the time. This only ends a hung child whose parent has been killed. */
static void outlive_by_little(double seconds) {
    alarm((unsigned)fmin(2 * seconds + 5, 1e8));
}

static _Noreturn void work(cli_job *job, const conform_settings *settings, const cJSON *first, int pipe) {
    fcntl(pipe, F_SETFD, FD_CLOEXEC); /* a driver may start a compiler */
    FILE *parent = fdopen(pipe, "w");
    dup2(STDERR_FILENO, STDOUT_FILENO); /* what a plugin prints is no result */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    miai_config_set_progress(job->config, NULL, NULL);
    miai_error error = {0};
    outlive_by_little(settings->timeout + DEVICE_SECONDS);
    miai_conform *runner = miai_conform_new(job->config, &error);
    bool going = parent && send_report(parent, miai_report_session(miai_conform_session(runner), &error), &error);
    for (const cJSON *each = first; going && each; each = each->next) {
        outlive_by_little(settings->timeout);
        going = send_report(parent, miai_conform_run(runner, text_field(each, "name"), settings->seed, &error), &error);
    }
    outlive_by_little(settings->timeout + DEVICE_SECONDS);
    miai_conform_free(runner);
    exit(EXIT_SUCCESS); /* not _exit: drivers and sanitizers report from exit handlers */
}

static _Noreturn void start_anew(const cli_job *job, const cJSON *first, int pipe) {
    char task[MIAI_MESSAGE_SIZE];
    snprintf(task, sizeof task, "%d %s", pipe, text_field(first, "name"));
    if (setenv(WORKER_VARIABLE, task, 1) == 0) {
        execvp(job->command_line[0], job->command_line);
    }
    miai_error error = {0};
    fail(&error, "cannot start %s as a worker process: %s", job->command_line[0], strerror(errno));
    send_report(platform_or_exit(fdopen(pipe, "w")), NULL, &error);
    _Exit(EXIT_USAGE);
}

static void work_if_started_anew(cli_job *job, const conform_settings *settings, const cJSON *cases) {
    char *task = getenv(WORKER_VARIABLE);
    int pipe = task ? (int)strtol(task, &task, 10) : -1;
    for (const cJSON *each = cases->child; task && each; each = each->next) {
        if (*task == ' ' && strcmp(task + 1, text_field(each, "name")) == 0) {
            work(job, settings, each, pipe);
        }
    }
}

/* ---- The parent ---- */

static bool worker_start(worker *child, cli_job *job, const conform_settings *settings, const cJSON *first) {
    int ends[2];
    if (pipe(ends) != 0) {
        return fail(&job->error, "cannot make a pipe: %s", strerror(errno));
    }
    fflush(NULL);
    *child = (worker){.process = fork(), .pipe = ends[0]};
    if (child->process == 0) {
        close(ends[0]);
        if (WORKER_STARTS_ANEW) {
            start_anew(job, first, ends[1]);
        }
        work(job, settings, first, ends[1]);
    }
    if (child->process < 0) {
        fail(&job->error, "cannot start a worker process: %s", strerror(errno));
        close(ends[0]);
    }
    close(ends[1]);
    return child->process > 0;
}

/* The next message, or NULL if the child ends or stays silent. */
static cJSON *worker_receive(worker *child, double seconds) {
    double deadline = platform_seconds() + seconds;
    const char *end = NULL;
    while (!(end = memchr(child->received, '\0', child->filled))) {
        double left = fmax(deadline - platform_seconds(), 0);
        if (poll(&(struct pollfd){.fd = child->pipe, .events = POLLIN}, 1, (int)ceil(1000 * fmin(left, 1))) > 0) {
            ssize_t count = read(child->pipe, child->received + child->filled, sizeof child->received - child->filled);
            if (count <= 0) {
                return NULL;
            }
            child->filled += (size_t)count;
        } else if (left == 0) {
            child->timed_out = true;
            return NULL;
        }
    }
    cJSON *message = cJSON_Parse(child->received);
    child->filled -= (size_t)(end + 1 - child->received);
    memmove(child->received, end + 1, child->filled);
    return message;
}

/* Returns the wait status. A child that has already ended keeps its own. */
static int worker_stop(worker *child) {
    int status = 0;
    kill(child->process, SIGKILL);
    waitpid(child->process, &status, 0);
    close(child->pipe);
    return status;
}

static cJSON *describe_end(const worker *child, int status, double seconds, const char *when) {
    cJSON *failure = cJSON_CreateObject();
    char text[256];
    if (child->timed_out) {
        void *locale = platform_use_c_locale();
        snprintf(text, sizeof text, "the backend gave no answer in %g s%s", seconds, when);
        platform_restore_locale(locale);
    } else if (WIFSIGNALED(status)) {
        snprintf(text, sizeof text, "the backend crashed with signal %d (%s)%s", WTERMSIG(status),
                 strsignal(WTERMSIG(status)), when);
        cJSON_AddNumberToObject(failure, "signal", WTERMSIG(status));
    } else {
        snprintf(text, sizeof text, "the backend ended the process with status %d%s", WEXITSTATUS(status), when);
    }
    cJSON_AddStringToObject(failure, "kind", child->timed_out ? "hang" : "crash");
    cJSON_AddStringToObject(failure, "message", text);
    return failure;
}

static void mark_failed(cJSON *result, cJSON *failure) {
    cJSON_DeleteItemFromObjectCaseSensitive(result, "outcome");
    cJSON_AddStringToObject(result, "outcome", "failed");
    cJSON_AddItemToObject(result, "failure", failure);
}

/* If the message is an error, records it, frees it, and stops the child. */
static bool take_error(worker *child, cJSON *message, miai_error *error) {
    if (!field(message, "error")) {
        return false;
    }
    snprintf(error->message, sizeof error->message, "%s", text_field(message, "error"));
    error->status = (miai_status)number_field(message, "status");
    cJSON_Delete(message);
    worker_stop(child);
    return true;
}

static bool await_session(worker *child, double seconds, cJSON *report, miai_error *error) {
    cJSON *session = worker_receive(child, seconds);
    if (!session) {
        cJSON *failure = describe_end(child, worker_stop(child), seconds, " while it was opened");
        fail(error, "%s", text_field(failure, "message"));
        error->status = MIAI_ERROR_BACKEND;
        cJSON_Delete(failure);
        return false;
    }
    if (take_error(child, session, error)) {
        return false;
    }
    cJSON_DeleteItemFromObjectCaseSensitive(report, "session");
    cJSON_AddItemToObject(report, "session", session);
    return true;
}

/* A backend that fails to close is charged to the last case, whose rerun then shows it again. */
static void await_exit(worker *child, double seconds, cJSON *last) {
    cJSON_Delete(worker_receive(child, seconds));
    int status = worker_stop(child);
    if (status != 0 && !field(last, "failure")) {
        mark_failed(last, describe_end(child, status, seconds, " while it was closed"));
    }
}

typedef struct progress {
    cJSON *cases;
    cJSON *next;
    int done;
    int total;
} progress;

/* Takes the next case's result. `alive` says whether the child is fit for another. */
static bool await_case(worker *child, double seconds, progress *run, bool *alive, miai_error *error) {
    double start = platform_seconds();
    cJSON *result = worker_receive(child, seconds);
    if (take_error(child, result, error)) {
        return false;
    }
    if (result) {
        /* After a stray write or an error, the process or the device may be damaged. */
        *alive = !field(result, "failure") || field(field(result, "failure"), "output");
        cJSON_ReplaceItemViaPointer(run->cases, run->next, result);
        if (!*alive) {
            worker_stop(child);
        }
    } else {
        *alive = false;
        result = run->next;
        mark_failed(result, describe_end(child, worker_stop(child), seconds, ""));
    }
    cJSON_AddNumberToObject(result, "seconds", round((platform_seconds() - start) * 1e6) / 1e6);
    run->next = result->next;
    terminal_progress(NULL, "conform", (double)++run->done / run->total);
    return true;
}

bool conform_run_cases(cli_job *job, const conform_settings *settings, cJSON *report) {
    cJSON *cases = cJSON_GetObjectItemCaseSensitive(report, "cases");
    work_if_started_anew(job, settings, cases);
    progress run = {cases, cases->child, 0, cJSON_GetArraySize(cases)};
    double device_seconds = fmax(settings->timeout, DEVICE_SECONDS);
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, no status could be read */
    worker child = {0};
    bool alive = false;
    while (run.next) {
        bool ready = alive || (worker_start(&child, job, settings, run.next) &&
                               await_session(&child, device_seconds, report, &job->error));
        if (!ready || !await_case(&child, settings->timeout, &run, &alive, &job->error)) {
            return false;
        }
    }
    if (alive) {
        await_exit(&child, device_seconds, cJSON_GetArrayItem(cases, run.total - 1));
    }
    return true;
}
