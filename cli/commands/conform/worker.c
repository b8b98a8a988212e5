/* Runs cases in a child process, so that a plugin that crashes or hangs fails one case and not the run. */
#include "support/worker.h"
#include "support/platform.h"
#include "support/report.h"
#include "support/terminal.h"
#include "worker.h"

#include <math.h>
#include <miai/conform.h>
#include <string.h>

typedef struct conform_call {
    cli_job *job;
    const conform_settings *settings;
    const cJSON *cases;
} conform_call;

/* The child sends its session, and then the result of each case from the named one on, or else an error. */
static void run_cases(FILE *parent, const char *first_name, void *user) {
    const conform_call *call = user;
    const cJSON *each = call->cases->child;
    while (each && strcmp(text_field(each, "name"), first_name) != 0) {
        each = each->next;
    }
    miai_config_set_progress(call->job->config, NULL, NULL);
    miai_error error = {0};
    miai_conform *runner = miai_conform_new(call->job->config, &error);
    bool going = worker_send_text(parent, miai_report_session(miai_conform_session(runner), &error), &error);
    for (; going && each; each = each->next) {
        char *result = miai_conform_run(runner, text_field(each, "name"), call->settings->seed, &error);
        going = worker_send_text(parent, result, &error);
    }
    miai_conform_free(runner);
}

static void mark_failed(cJSON *result, cJSON *failure) {
    cJSON_DeleteItemFromObjectCaseSensitive(result, "outcome");
    cJSON_AddStringToObject(result, "outcome", "failed");
    cJSON_AddItemToObject(result, "failure", failure);
}

/* If the message is an error, records it, frees it, and stops the child. */
static bool take_error(worker *child, cJSON *message, miai_error *error) {
    bool is_error = worker_take_error(message, error);
    if (is_error) {
        worker_stop(child);
    }
    return is_error;
}

static bool await_session(worker *child, double seconds, cJSON *report, miai_error *error) {
    cJSON *session = worker_receive(child, seconds);
    if (!session) {
        cJSON *failure = worker_describe_end(child, worker_stop(child), seconds, " while it was opened");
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
    int status = worker_finish(child, seconds);
    if (status != 0 && !field(last, "failure")) {
        mark_failed(last, worker_describe_end(child, status, seconds, " while it was closed"));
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
        mark_failed(result, worker_describe_end(child, worker_stop(child), seconds, ""));
    }
    cJSON_AddNumberToObject(result, "seconds", round((platform_seconds() - start) * 1e6) / 1e6);
    run->next = result->next;
    terminal_progress(NULL, "conform", (double)++run->done / run->total);
    return true;
}

bool conform_run_cases(cli_job *job, const conform_settings *settings, cJSON *report) {
    cJSON *cases = cJSON_GetObjectItemCaseSensitive(report, "cases");
    conform_call call = {job, settings, cases};
    worker_work_if_started_anew(run_cases, &call);
    progress run = {cases, cases->child, 0, cJSON_GetArraySize(cases)};
    double device_seconds = fmax(settings->timeout, WORKER_DEVICE_SECONDS);
    worker child = {0};
    bool alive = false;
    while (run.next) {
        bool ready = alive || (worker_start(&child, job, run_cases, text_field(run.next, "name"), &call) &&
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
