/* miai exec: a program that was written for ONNX Runtime, on miai. */
#include "command.h"
#include "commands/exec/checker.h"
#include "commands/exec/environment.h"
#include "commands/exec/program.h"
#include "commands/exec/recorder.h"
#include "support/folders.h"
#include "support/platform.h"
#include "support/report.h"
#include "support/terminal.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* How often the library's log is read. */
#define POLL_MILLISECONDS 50

/* Once the program has ended, the user is told what the command waits for after this long. */
#define QUIET_SECONDS 1

static const option exec_options[] = {
    {"--check", OPTION_WHOLE, "N", "compare every Nth run of each model with another backend", NULL},
    {"--against", OPTION_TEXT, "NAME", "the backend to compare with (default: reference, at full precision)", NULL},
    {"--reproducer", OPTION_TEXT, "DIR", "where to save a mismatch (default: miai-mismatch)", NULL},
    {"--record", OPTION_TEXT, "DIR", "save each model with real inputs, for check, tune and bench", NULL},
    {0},
};

typedef struct supervisor {
    cli_job *job;
    exec_spool spool;
    live_model models[EXEC_MAX_MODELS];
    cJSON *announced; /* has a key for each model and session that was printed */
    checker checks;
    recorder records;
    bool library_failed; /* to copy a model or a sample */
} supervisor;

/* ---- Before the program starts ---- */

static bool options_are_sound(cli_job *job) {
    static const char *const for_checking[] = {"--against", "--reproducer", NULL};
    static const char *const folders[] = {"--record", "--reproducer", NULL};
    const argument_list *arguments = &job->arguments;
    if (argument_whole(arguments, "--check", 1) == 0) {
        return fail(&job->error, "--check needs a number above 0; 1 compares every run");
    }
    for (const char *const *name = for_checking; *name; name++) {
        if (argument_given(arguments, *name) && !argument_given(arguments, "--check")) {
            return fail(&job->error, "%s needs --check N", *name);
        }
    }
    for (const char *const *name = folders; *name; name++) {
        if (argument_given(arguments, *name) && !folder_is_writable(argument_text(arguments, *name), &job->error)) {
            return false;
        }
    }
    const char *config = job_named_config(job);
    return !config || !platform_path_exists(config) || platform_is_regular_file(config) ||
           fail(&job->error, "%s: the config must be a regular file, since the program reads it again", config);
}

/* Only a backend can tell whether its device and its keys are right. */
static bool backends_open(cli_job *job) {
    exec_task task;
    task_start(&task, job, &(task_order){.kind = TASK_PROBE});
    cJSON *result = task_finish(&task, &job->error);
    cJSON_Delete(result);
    return result != NULL;
}

static void write_state(exec_state *state, const argument_list *arguments) {
    state->check_every = argument_whole(arguments, "--check", 0);
    state->records = argument_given(arguments, "--record");
    state->verbose = argument_given(arguments, "--verbose");
    for (size_t i = 0; i < EXEC_MAX_MODELS; i++) {
        state->models[i].queue_limit = EXEC_MAX_QUEUED_RUNS;
    }
}

/* ---- The library's events ---- */

static void announce(supervisor *self, const spool_event *event, const cJSON *session) {
    char *key = text_format("%" PRIu64 " %s", event->header.model, event->texts[1]);
    bool is_repeat = event->header.number && field(self->announced, key);
    if (!is_repeat) {
        char *start = text_format("miai: %s runs on ", event->texts[0]);
        print_session(start, session);
        free(start);
        cJSON_AddNullToObject(self->announced, key);
    }
    free(key);
}

static void take_session(supervisor *self, const spool_event *event) {
    cJSON *session = cJSON_Parse(event->texts[1]);
    session = session ? session : cJSON_CreateObject();
    terminal_clean_report(session);
    terminal_clean_text(event->texts[0]);
    announce(self, event, session);
    size_t slot = event->header.model;
    live_model *model = &self->models[slot];
    if (!event->header.number || model->label) {
        cJSON_Delete(session);
        return;
    }
    exec_state *state = self->spool.state;
    *model = (live_model){slot, &state->models[slot], text_format("%s", event->texts[0]),
                          spool_model_folder(&self->spool, slot), session};
    if (state->check_every > 0) {
        checker_add_model(&self->checks, model);
    }
    if (state->records) {
        recorder_add_model(&self->records, model);
    }
}

/* The reason often starts with the model's path, which is not printed twice. */
static void print_refusal(char *label, const char *reason) {
    size_t length = strlen(label);
    if (strncmp(reason, label, length) == 0 && strncmp(reason + length, ": ", 2) == 0) {
        reason += length + 2;
    }
    terminal_clean_text(label);
    terminal_say("cannot run %s: %s", label, reason);
}

static void take_event(supervisor *self, const spool_event *event) {
    const exec_event *header = &event->header;
    bool knows_model = self->models[header->model].label != NULL; /* a full disk may have lost that event */
    if (header->kind == EXEC_LOG) {
        terminal_log(NULL, (miai_log_level)header->number, event->texts[0]);
    } else if (header->kind == EXEC_SESSION) {
        take_session(self, event);
    } else if (header->kind == EXEC_REFUSAL) {
        print_refusal(event->texts[0], event->texts[1]);
    } else if (header->kind == EXEC_FAILURE) {
        terminal_say("%s", event->texts[0]);
        self->library_failed = true;
    } else if (header->kind == EXEC_TO_CHECK && knows_model) {
        checker_add_sample(&self->checks, header, spool_sample_path(&self->spool, header));
    } else if (header->kind == EXEC_TO_RECORD && knows_model) {
        recorder_add_sample(&self->records, header, spool_sample_path(&self->spool, header));
    }
}

/* With a limit, so that a flood of events cannot hold up a signal. */
static void take_events(supervisor *self, size_t most) {
    spool_event event;
    for (size_t i = 0; i < most && spool_next_event(&self->spool, &event); i++) {
        take_event(self, &event);
        free(event.texts[0]);
    }
}

/* ---- Supervising ---- */

/* Says whether a task runs. */
static bool advance_tasks(supervisor *self) {
    bool is_checking = checker_advance(&self->checks);
    return recorder_advance(&self->records) || is_checking;
}

static void wait_for_news(const supervisor *self) {
    struct pollfd tasks[] = {{.fd = task_descriptor(&self->checks.task), .events = POLLIN},
                             {.fd = task_descriptor(&self->records.task), .events = POLLIN}};
    poll(tasks, sizeof tasks / sizeof *tasks, POLL_MILLISECONDS);
}

static void finish_tasks(supervisor *self) {
    double start = platform_seconds();
    bool has_told = false;
    while (advance_tasks(self)) {
        int64_t backlog = checker_backlog(&self->checks);
        if (program_is_interrupted()) {
            checker_abandon(&self->checks);
        } else if (!has_told && backlog > 0 && platform_seconds() - start > QUIET_SECONDS) {
            terminal_say("the program has ended, and %" PRId64
                         " of its runs are still being checked; Ctrl-C skips them",
                         backlog);
            has_told = true;
        }
        wait_for_news(self);
    }
}

static void supervise(supervisor *self) {
    while (program_tend()) {
        take_events(self, (size_t)4 * EXEC_MAX_QUEUED_RUNS);
        advance_tasks(self);
        wait_for_news(self);
    }
    take_events(self, SIZE_MAX);
    finish_tasks(self);
    if (!self->spool.state->was_called) {
        terminal_say("warning: the program never called miai. It used no ONNX Runtime, or a copy that is built into it "
                     "or opened by its path");
    }
    recorder_finish(&self->records);
    if (self->spool.state->check_every > 0) {
        checker_print_summary(&self->checks);
    }
    fflush(stdout);
    clearerr(stdout); /* it is standard error by now, whose loss must not change the status */
}

/* 0 if the program's own status is to be passed on. */
static int own_status(const supervisor *self) {
    if (self->checks.differed > 0) {
        return EXIT_MISMATCH;
    }
    if (!program_succeeded()) {
        return 0;
    }
    if (self->checks.failed > 0) {
        return EXIT_BACKEND;
    }
    return self->library_failed || self->records.has_failed ? EXIT_USAGE : 0;
}

/* As own_status, or COMMAND_FAILED. */
static int start_and_supervise(supervisor *self, const char *library_folder) {
    cli_job *job = self->job;
    cJSON *variables = environment_for_program(job, library_folder, self->spool.folder);
    if (!variables) {
        return COMMAND_FAILED;
    }
    write_state(self->spool.state, &job->arguments);
    self->checks.job = self->records.job = job;
    self->checks.state = self->spool.state;
    int status = program_start(job->arguments.program, variables, &job->error);
    cJSON_Delete(variables);
    if (status != 0) {
        terminal_error(job->error.message);
        return status;
    }
    supervise(self);
    return own_status(self);
}

static int run_supervised(cli_job *job, const char *library_folder) {
    supervisor *self = allocate_zeroed(1, sizeof *self);
    self->job = job;
    self->announced = cJSON_CreateObject();
    int status = spool_open(&self->spool, &job->error) ? start_and_supervise(self, library_folder) : COMMAND_FAILED;
    spool_close(&self->spool);
    for (size_t i = 0; i < EXEC_MAX_MODELS; i++) {
        free(self->models[i].label);
        free(self->models[i].folder);
        cJSON_Delete(self->models[i].session);
    }
    cJSON_Delete(self->announced);
    free(self);
    return status == 0 ? program_pass_on_status() : status;
}

static int run_exec(cli_job *job) {
    program_reserve_streams();
    if (!options_are_sound(job) || !job_configure(job)) {
        return COMMAND_FAILED;
    }
    task_work_if_started_anew(job);
    char *library_folder = environment_find_library(&job->error);
    int status = library_folder && backends_open(job) ? run_supervised(job, library_folder) : COMMAND_FAILED;
    free(library_folder);
    return status;
}

const command exec_command = {
    .syntax = {.name = "exec",
               .summary = "Run a program that was written for ONNX Runtime on miai",
               .options = {exec_options, config_options},
               .starts_program = true},
    .run_program = run_exec,
};
