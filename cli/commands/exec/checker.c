/*
 * A run is first compared by its own outputs, which leaves the program's device alone. The tested backend runs again
 * only to find the node of a mismatch, or if the model's own rounding is all that lets the outputs pass.
 */
#include "checker.h"

#include "commands/check/fault.h"
#include "support/file_names.h"
#include "support/folders.h"
#include "support/platform.h"
#include "support/report.h"
#include "support/terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A model's queue holds about this much work, which bounds the wait when the program ends. */
#define QUEUE_SECONDS 20

/* A fault that comes and goes may take several mismatches to pin down. Later ones are only counted. */
#define MOST_EXPLAINED 3

#define DEFAULT_FOLDER "miai-mismatch"

static const char *against_name(const checker *self) {
    const char *name = argument_text(&self->job->arguments, "--against");
    return name ? name : "reference";
}

/* ---- The queues ---- */

void checker_add_model(checker *self, const live_model *model) {
    self->models[model->slot].model = model;
    const char *backend = text_field(cJSON_GetArrayItem(field(model->session, "backends"), 0), "name");
    if (strcmp(backend, against_name(self)) == 0) {
        terminal_say("warning: for %s, backend %s is compared with itself, which tests only fusion", model->label,
                     backend);
    }
}

static queued_run *take_first(model_checks *checks) {
    queued_run *run = checks->first;
    checks->first = run->next;
    checks->length--;
    return run;
}

static void discard(checker *self, const model_checks *checks, queued_run *run) {
    unlink(run->path);
    checks->model->counters->queued--;
    self->state->queued_bytes -= (int64_t)run->bytes;
    free(run->path);
    free(run);
}

static void shorten_queue(checker *self, model_checks *checks, int64_t length) {
    while (checks->length > length) {
        discard(self, checks, take_first(checks));
    }
}

void checker_add_sample(checker *self, const exec_event *event, char *path) {
    model_checks *checks = &self->models[event->model];
    queued_run *run = allocate_bytes(sizeof *run);
    *run = (queued_run){.number = event->number, .bytes = event->sample_bytes};
    run->path = path;
    *(checks->first ? &checks->last->next : &checks->first) = run;
    checks->last = run;
    checks->length++;
}

static void fit_queue_to_speed(checker *self) {
    model_checks *checks = self->current;
    checks->seconds += platform_seconds() - self->started;
    double fitting = QUEUE_SECONDS * (double)++checks->timed_count / checks->seconds;
    int64_t limit = (int64_t)fmax(1, fmin(fitting, EXEC_MAX_QUEUED_RUNS));
    checks->model->counters->queue_limit = limit;
    shorten_queue(self, checks, limit);
}

/* ---- One run's tasks ---- */

static void start(checker *self, task_kind kind, const char *folder) {
    task_start(&self->task, self->job, &(task_order){kind, self->current->model, self->run->path, folder});
}

static char *reproducer_folder(const checker *self) {
    return self->folder ? path_in(self->folder, "reproducer") : NULL;
}

static void start_localising(checker *self) {
    char *folder = reproducer_folder(self);
    start(self, TASK_LOCALISE, folder);
    free(folder);
}

static void go_on_unsaved(checker *self, const miai_error *error) {
    terminal_say("cannot save the mismatch: %s", error->message);
    free(self->folder);
    self->folder = NULL;
    start_localising(self);
}

static void start_saving(checker *self) {
    miai_error error = {0};
    const char *given = argument_text(&self->job->arguments, "--reproducer");
    const char *base = given || folder_is_writable(DEFAULT_FOLDER, &error) ? "" : folder_for_temporary_files();
    char *parent = path_in(base, given ? given : DEFAULT_FOLDER);
    self->folder = task_make_folder(parent, self->current->model, &error);
    free(parent);
    if (self->folder) {
        start(self, TASK_SAVE, self->folder);
    } else {
        go_on_unsaved(self, &error);
    }
}

static void print_mismatch(const checker *self, const cJSON *report) {
    terminal_say("MISMATCH: run %" PRIu64 " of %s differs from %s", self->run->number, self->current->model->label,
                 against_name(self));
    const cJSON *output = NULL;
    cJSON_ArrayForEach(output, field(report, "outputs")) {
        if (cJSON_IsFalse(field(output, "passed"))) {
            fputs("output      ", stdout);
            print_tensor(output);
            putchar('\n');
            print_worst(output);
        }
    }
    print_other_faults(report);
}

static bool shows_mismatch(const cJSON *report) {
    return cJSON_IsFalse(field(report, "passed")) && !*text_field(report, "inconclusive");
}

static void judge(checker *self, const cJSON *report) {
    model_checks *checks = self->current;
    if (self->task.kind == TASK_COMPARE && !shows_mismatch(report) && *text_field(report, "judged_by_steps")) {
        start(self, TASK_RERUN, NULL);
        return;
    }
    fit_queue_to_speed(self);
    if (!shows_mismatch(report)) {
        ++*(*text_field(report, "inconclusive") ? &self->inconclusive : &self->agreed);
        return;
    }
    self->differed++;
    if (!checks->node_is_known && checks->explained_count < MOST_EXPLAINED) {
        checks->explained_count++;
        print_mismatch(self, report);
        start_saving(self);
    }
}

static void note_failure(checker *self, const miai_error *error) {
    if (!self->current->has_failed) {
        terminal_say("cannot compare run %" PRIu64 " of %s: %s", self->run->number, self->current->model->label,
                     error->message);
    }
    self->current->has_failed = true;
    self->failed++;
    fit_queue_to_speed(self);
}

static void print_saved(const checker *self, const cJSON *saved) {
    terminal_say("saved the model and the run's inputs and outputs in %s; this checks them again:", self->folder);
    task_print_command(self->job, "check", saved);
}

static void explain(checker *self, cJSON *report) {
    const char *label = self->current->model->label;
    if (!shows_mismatch(report)) {
        terminal_say("the mismatch in run %" PRIu64 " of %s did not come back when the model ran again; suspect a race "
                     "or uninitialised memory",
                     self->run->number, label);
        return;
    }
    char *folder = reproducer_folder(self);
    add_rerun_command(self->job, report, folder);
    free(folder);
    terminal_clean_report(report);
    terminal_say("the mismatch in run %" PRIu64 " of %s came back when the model ran again", self->run->number, label);
    print_other_faults(report);
    print_localisation(field(report, "localisation"));
    self->current->node_is_known = blamed_nodes(field(report, "localisation")) != NULL;
}

static void collect(checker *self) {
    miai_error error = {0};
    cJSON *result = task_finish(&self->task, &error);
    void *locale = platform_use_c_locale();
    task_kind kind = self->task.kind;
    if (kind == TASK_SAVE && result) {
        print_saved(self, result);
        start_localising(self);
    } else if (kind == TASK_SAVE) {
        go_on_unsaved(self, &error);
    } else if (kind == TASK_LOCALISE && result) {
        explain(self, result);
    } else if (kind == TASK_LOCALISE) {
        terminal_say("cannot find the node of the mismatch: %s", error.message);
    } else if (result) {
        judge(self, result);
    } else {
        note_failure(self, &error);
    }
    platform_restore_locale(locale);
    cJSON_Delete(result);
}

static void end_run(checker *self) {
    if (self->run) {
        discard(self, self->current, self->run);
    }
    free(self->folder);
    self->folder = NULL;
    self->run = NULL;
}

/* The models take turns. */
static void start_next_run(checker *self) {
    size_t last = self->current ? (size_t)(self->current - self->models) : 0;
    for (size_t i = 1; !self->run && i <= EXEC_MAX_MODELS; i++) {
        model_checks *checks = &self->models[(last + i) % EXEC_MAX_MODELS];
        if (checks->first) {
            self->current = checks;
            self->run = take_first(checks);
            self->started = platform_seconds();
            start(self, TASK_COMPARE, NULL);
        }
    }
}

bool checker_advance(checker *self) {
    if (task_has_ended(&self->task)) {
        collect(self);
    }
    if (!self->task.is_running) {
        end_run(self);
        start_next_run(self);
    }
    return self->task.is_running;
}

/* ---- The end ---- */

int64_t checker_backlog(const checker *self) {
    int64_t count = self->run != NULL;
    for (size_t i = 0; i < EXEC_MAX_MODELS; i++) {
        count += self->models[i].length;
    }
    return count;
}

void checker_abandon(checker *self) {
    if (self->task.is_running && self->task.kind == TASK_SAVE) {
        collect(self);
    }
    task_cancel(&self->task);
    end_run(self);
    for (size_t i = 0; i < EXEC_MAX_MODELS; i++) {
        shorten_queue(self, &self->models[i], 0);
    }
}

static void add_count(FILE *line, uint64_t count, const char *words) {
    if (count > 0) {
        fprintf(line, ", %" PRIu64 " %s", count, words);
    }
}

void checker_print_summary(const checker *self) {
    uint64_t runs = 0;
    uint64_t due = 0;
    for (size_t i = 0; i < EXEC_MAX_MODELS; i++) {
        uint64_t count = self->state->models[i].runs;
        runs += count;
        due += count / self->state->check_every;
    }
    uint64_t compared = self->agreed + self->differed + self->inconclusive;
    text_buffer summary;
    FILE *line = text_buffer_open(&summary);
    fprintf(line, "%scompared %" PRIu64 " of %" PRIu64 " runs with %s: %" PRIu64 " agreed",
            self->agreed + self->differed == 0 ? "warning: " : "", compared, runs, against_name(self), self->agreed);
    add_count(line, self->differed, "DIFFERED");
    add_count(line, self->inconclusive, "inconclusive");
    add_count(line, self->failed, "could not be compared");
    add_count(line, due - compared - self->failed, "skipped");
    char *text = text_buffer_close(&summary);
    terminal_say("%s", text);
    free(text);
}
