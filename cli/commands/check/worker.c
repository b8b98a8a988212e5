/*
 * Up to three workers take part. The first checks the model. If it dies or falls silent, the second runs the model
 * piece by piece until it does the same. The third describes that piece without running it.
 */
#include "worker.h"

#include "support/platform.h"
#include "support/report.h"
#include "support/terminal.h"
#include "support/worker.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_TIMEOUT_SECONDS 25

/* On top of the timeout, a backend gets the time that its work takes at this speed. */
#define SLOWEST_OPERATIONS_PER_SECOND 1e8

/* A whole model whose pieces all answer may only be slow to compile, so it gets this many times as long. */
#define PATIENCE 20

typedef struct check_call {
    cli_job *job;
    const input_set *inputs;
    const miai_check_options *options;
    double timeout;
} check_call;

/* A worker, and the last that was heard of it. */
typedef struct watched {
    worker child;
    cJSON *work;
    cJSON *report;
} watched;

/* ---- The child ---- */

static void send_work(void *parent, const miai_check_work *work) {
    cJSON *message = cJSON_CreateObject();
    cJSON_AddStringToObject(message, "task", work->task);
    cJSON_AddBoolToObject(message, "is_tested", work->is_tested);
    cJSON_AddNumberToObject(message, "piece", (double)work->piece);
    cJSON_AddNumberToObject(message, "operations", work->operations);
    worker_send(parent, message);
}

/* The task is empty for the check itself, and otherwise the number of the fatal piece. */
static void run_check(FILE *parent, const char *task, void *user) {
    const check_call *call = user;
    cli_job *job = call->job;
    miai_check_options options = *call->options;
    options.watch = send_work;
    options.watch_user = parent;
    if (*task) {
        options.piecewise = true;
        options.fatal_piece = (size_t)strtoull(task, NULL, 10);
        options.against = NULL;
        miai_config_set_progress(job->config, NULL, NULL);
    }
    const input_set *inputs = call->inputs;
    char *report = miai_check(job->model, job->config, inputs->tensors, inputs->count, &options, &job->error);
    terminal_end_progress();
    worker_send_text(parent, report, &job->error);
}

/* ---- The parent ---- */

static bool start(check_call *call, watched *run, const char *task) {
    *run = (watched){0};
    return worker_start(&run->child, call->job, run_check, task, call);
}

/* Whether the tested backend had nodes to work on. */
static bool was_computing(const watched *run) {
    const char *task = text_field(run->work, "task");
    return cJSON_IsTrue(field(run->work, "is_tested")) && strcmp(task, "opening") != 0 && strcmp(task, "closing") != 0;
}

static double allowance(const check_call *call, const watched *run) {
    const cJSON *operations = field(run->work, "operations");
    double seconds = was_computing(run) ? call->timeout : fmax(call->timeout, WORKER_DEVICE_SECONDS);
    if (!cJSON_IsTrue(field(run->work, "is_tested"))) {
        seconds *= PATIENCE;
    }
    return cJSON_IsNumber(operations) ? seconds + operations->valuedouble / SLOWEST_OPERATIONS_PER_SECOND : INFINITY;
}

/* Says whether a message came. */
static bool listen_once(const check_call *call, watched *run, double patience) {
    cJSON *message = worker_receive(&run->child, patience * allowance(call, run));
    if (message) {
        cJSON **place = field(message, "task") ? &run->work : &run->report;
        cJSON_Delete(*place);
        *place = message;
    }
    return message != NULL;
}

/* Until it reports, ends or falls silent, or `rival` has news. */
static void listen_to(const check_call *call, watched *run, const watched *rival) {
    while (!run->report && !(rival && worker_has_news(&rival->child)) && listen_once(call, run, 1)) {
    }
}

static void discard(watched *run) {
    worker_stop(&run->child);
    cJSON_Delete(run->work);
    cJSON_Delete(run->report);
}

/* Stops a worker that has not reported, and describes its end. */
static cJSON *stop_failed(const check_call *call, watched *run, const char *when) {
    cJSON *failure = worker_describe_end(&run->child, worker_stop(&run->child), allowance(call, run), when);
    cJSON_Delete(run->work);
    terminal_progress(NULL, "checking", 1); /* the child may have left its bar on the screen */
    return failure;
}

static cJSON *fail_with(const check_call *call, cJSON *failure, const char *prefix) {
    fail(&call->job->error, "%s%s", prefix, text_field(failure, "message"));
    call->job->error.status = MIAI_ERROR_BACKEND;
    cJSON_Delete(failure);
    return NULL;
}

static cJSON *take_report(const check_call *call, watched *run) {
    cJSON_Delete(run->work);
    int status = worker_finish(&run->child, fmax(call->timeout, WORKER_DEVICE_SECONDS));
    if (worker_take_error(run->report, &call->job->error)) {
        return NULL;
    }
    if (status != 0) {
        cJSON_Delete(run->report);
        return fail_with(call, worker_describe_end(&run->child, status, call->timeout, " while it was closed"), "");
    }
    return run->report;
}

/* The report of a worker that has one, or else an error that names no node. */
static cJSON *conclude(const check_call *call, watched *run) {
    if (run->report) {
        return take_report(call, run);
    }
    char when[64];
    snprintf(when, sizeof when, " while it was %s", run->work ? text_field(run->work, "task") : "starting");
    const char *side = cJSON_IsFalse(field(run->work, "is_tested")) ? "on the side to compare with, " : "";
    return fail_with(call, stop_failed(call, run, when), side);
}

/* Takes over `failure`. With `piece` 0, no node is to blame. */
static cJSON *report_crash(check_call *call, size_t piece, cJSON *failure) {
    char task[32];
    snprintf(task, sizeof task, "%zu", piece > 0 ? piece : SIZE_MAX);
    watched describer;
    cJSON *report = NULL;
    if (start(call, &describer, task)) {
        listen_to(call, &describer, NULL);
        report = conclude(call, &describer);
    }
    if (report) {
        cJSON_AddItemToObject(report, "crash", failure);
    } else {
        cJSON_Delete(failure);
    }
    return report;
}

/* The piece in which the searcher died or fell silent, or 0. */
static size_t fatal_piece(const watched *searcher) {
    return !searcher->report && was_computing(searcher) ? (size_t)number_field(searcher->work, "piece") : 0;
}

/* The first worker is left running meanwhile. If it speaks again, it was only slow, and this gives false. */
static bool blame_piece(check_call *call, watched *first, cJSON **report) {
    bool is_silent = first->child.timed_out;
    watched searcher;
    if (!start(call, &searcher, "0")) {
        discard(first);
        return true;
    }
    listen_to(call, &searcher, is_silent ? first : NULL);
    size_t piece = fatal_piece(&searcher);
    if (piece > 0 && !(is_silent && worker_has_news(&first->child))) {
        discard(first);
        *report = report_crash(call, piece, stop_failed(call, &searcher, ""));
        return true;
    }
    discard(&searcher);
    if (is_silent && (listen_once(call, first, PATIENCE) || !first->child.timed_out)) {
        return false;
    }
    *report = report_crash(call, 0, stop_failed(call, first, ""));
    return true;
}

cJSON *check_in_worker(cli_job *job, const input_set *inputs, const miai_check_options *options) {
    check_call call = {job, inputs, options, argument_seconds(&job->arguments, "--timeout", DEFAULT_TIMEOUT_SECONDS)};
    worker_work_if_started_anew(run_check, &call);
    watched first;
    if (!start(&call, &first, "")) {
        return NULL;
    }
    listen_to(&call, &first, NULL);
    while (!first.report && was_computing(&first)) {
        cJSON *report = NULL;
        if (blame_piece(&call, &first, &report)) {
            return report;
        }
        listen_to(&call, &first, NULL);
    }
    return conclude(&call, &first);
}
