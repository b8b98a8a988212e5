#include "recorder.h"

#include "support/platform.h"
#include "support/terminal.h"

#include <stdlib.h>
#include <unistd.h>

static void discard_sample(char **path) {
    if (*path) {
        unlink(*path);
    }
    free(*path);
    *path = NULL;
}

static void give_up(recorder *self, model_record *record, const miai_error *error) {
    terminal_say("cannot record %s: %s", record->model->label, error->message);
    self->has_failed = true;
    free(record->folder);
    record->folder = NULL;
    record->is_due = false;
}

void recorder_add_model(recorder *self, const live_model *model) {
    model_record *record = &self->records[model->slot];
    miai_error error = {0};
    *record = (model_record){.model = model, .is_due = true};
    record->folder = task_make_folder(argument_text(&self->job->arguments, "--record"), model, &error);
    if (!record->folder) {
        give_up(self, record, &error);
    }
}

/* The largest sample is kept, since --dim can cut its batch to any other. Of equal ones, the latest is. */
void recorder_add_sample(recorder *self, const exec_event *event, char *path) {
    model_record *record = &self->records[event->model];
    if (!record->folder || event->sample_bytes < record->most_bytes) {
        discard_sample(&path);
        return;
    }
    discard_sample(&record->next_sample);
    record->next_sample = path;
    record->has_run = true;
    record->most_bytes = event->sample_bytes;
    record->is_due = true;
}

static void collect(recorder *self) {
    miai_error error = {0};
    cJSON *saved = task_finish(&self->task, &error);
    discard_sample(&self->current_sample);
    cJSON_Delete(self->current->saved);
    self->current->saved = saved;
    if (!saved) {
        give_up(self, self->current, &error);
    }
}

static void start(recorder *self, model_record *record) {
    self->current = record;
    self->current_sample = record->next_sample;
    record->next_sample = NULL;
    record->is_due = false;
    task_start(&self->task, self->job, &(task_order){TASK_SAVE, record->model, self->current_sample, record->folder});
}

bool recorder_advance(recorder *self) {
    if (task_has_ended(&self->task)) {
        collect(self);
    }
    for (size_t i = 0; !self->task.is_running && i < EXEC_MAX_MODELS; i++) {
        if (self->records[i].is_due) {
            start(self, &self->records[i]);
        }
    }
    return self->task.is_running;
}

void recorder_finish(recorder *self) {
    bool has_any = false;
    for (model_record *record = self->records; record < self->records + EXEC_MAX_MODELS; record++) {
        has_any |= record->model != NULL;
        if (record->model && record->saved) {
            terminal_say("recorded %s%s:", record->model->label,
                         record->has_run ? "" : ", which never ran, without inputs");
            task_print_command(self->job, "check", record->saved);
            task_print_command(self->job, "tune", record->saved);
            task_print_command(self->job, "bench", record->saved);
        }
        cJSON_Delete(record->saved);
        free(record->next_sample);
        free(record->folder);
    }
    if (!has_any && argument_given(&self->job->arguments, "--record")) {
        terminal_say("warning: no model was recorded");
    }
}
