/* miai tune: finding and storing the fastest kernels for a model's shapes. */
#include "command.h"
#include "support/inputs.h"
#include "support/report.h"

#include <stdio.h>
#include <string.h>

#define MOST_REJECTED_SHOWN 5

static const option tune_options[] = {
    {"--seconds", OPTION_SECONDS, "S", "how long to tune, besides compiling (default 30)", NULL},
    {0},
};

static cJSON *run_tune(cli_job *job) {
    miai_error *error = &job->error;
    miai_tune_options options = {
        .size = MIAI_TUNE_OPTIONS_SIZE,
        .seconds = argument_seconds(&job->arguments, "--seconds", 0),
        .seed = argument_whole(&job->arguments, "--seed", 1),
    };
    input_set inputs = {0};
    cJSON *report = NULL;
    if (job_load_model(job) && inputs_read(&inputs, job, INPUTS_REBATCHED) && inputs_sample(&inputs)) {
        report = report_parse(miai_tune(job->model, job->config, inputs.tensors, inputs.count, &options, error), error);
    }
    bool done = report && report_nest(report, "model", miai_report_model(job->model, error), error);
    if (done) {
        inputs_describe(&inputs, report);
    }
    inputs_free(&inputs);
    return report_finish(report, done);
}

static const char *outcome_in_words(const char *outcome) {
    static const char *const words[][2] = {
        {"improved", "a new winner"},
        {"previous", "the stored tuning stays"},
        {"default", "nothing beat the default"},
        {"pinned", "pinned, so not tuned"},
        {"minor", "under 3%, so not tuned"},
    };
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (strcmp(words[i][0], outcome) == 0) {
            return words[i][1];
        }
    }
    return "FAIL: the default gives a wrong result";
}

static void print_effects(const cJSON *effects) {
    const cJSON *effect = NULL;
    cJSON_ArrayForEach(effect, effects) {
        printf("%14s%s = ", "", text_field(effect, "knob"));
        print_value(field(effect, "value"));
        fputs(": with the default, ", stdout);
        print_value(field(effect, "default"));
        if (cJSON_IsNumber(field(effect, "slowdown"))) {
            printf(", the time is %+.0f%%\n", 100 * (number_field(effect, "slowdown") - 1));
        } else {
            puts(", not measured");
        }
    }
}

static void print_rejected(const cJSON *rejected) {
    int count = cJSON_GetArraySize(rejected);
    for (int i = 0; i < count && i < MOST_REJECTED_SHOWN; i++) {
        const cJSON *candidate = cJSON_GetArrayItem(rejected, i);
        const cJSON *knob = NULL;
        printf("%14srejected", "");
        cJSON_ArrayForEach(knob, field(candidate, "knobs")) {
            printf(" %s=", knob->string);
            print_value(knob);
        }
        printf(": %s\n", text_field(candidate, "message"));
    }
    if (count > MOST_REJECTED_SHOWN) {
        printf("%14sand %d more, which --json lists\n", "", count - MOST_REJECTED_SHOWN);
    }
}

static void print_shape(const cJSON *shape) {
    printf("%5.1f%% %5.0f  %s", 100 * number_field(shape, "share"), number_field(shape, "node_count"),
           text_field(shape, "shape"));
    if (strstr(text_field(shape, "shape"), "[N")) {
        printf(" at N=%.0f", number_field(shape, "batch"));
    }
    printf("\n%14s%s", "", outcome_in_words(text_field(shape, "outcome")));
    if (field(shape, "tuned_seconds")) {
        double before = number_field(shape, "default_seconds");
        double after = number_field(shape, "tuned_seconds");
        printf(": %s -> %s, %.2fx; %.0f candidates timed on %s%s", phrase_seconds(before).text,
               phrase_seconds(after).text, after > 0 ? before / after : 1, number_field(shape, "candidate_count"),
               text_field(shape, "backend"), *text_field(shape, "saved_in") ? "" : "; not saved");
    }
    putchar('\n');
    print_effects(field(shape, "knob_effects"));
    print_rejected(field(shape, "rejected"));
}

static void print_totals(const cJSON *report) {
    double before = 0;
    double after = 0;
    const char *store = "";
    const cJSON *shape = NULL;
    putchar('\n');
    cJSON_ArrayForEach(shape, field(report, "shapes")) {
        if (field(shape, "tuned_seconds")) {
            before += number_field(shape, "node_count") * number_field(shape, "default_seconds");
            after += number_field(shape, "node_count") * number_field(shape, "tuned_seconds");
        }
        if (*text_field(shape, "saved_in") && strcmp(store, text_field(shape, "saved_in")) != 0) {
            store = text_field(shape, "saved_in");
            printf("saved in    %s\n", store);
        }
    }
    if (after > 0) {
        printf("gain        %.2fx on the tuned nodes, each timed alone\n", before / after);
    }
    printf("time        %s tuning, %s compiling, %s planning the model\n",
           phrase_seconds(number_field(report, "tune_seconds")).text,
           phrase_seconds(number_field(report, "compile_seconds")).text,
           phrase_seconds(number_field(report, "plan_seconds")).text);
}

static void print_tune(const cJSON *report) {
    print_session("backend", field(report, "session"));
    if (cJSON_GetArraySize(field(report, "shapes")) == 0) {
        puts("There is nothing to tune: no node of this model has knobs here.");
        return;
    }
    puts("\n share count  shape");
    const cJSON *shape = NULL;
    cJSON_ArrayForEach(shape, field(report, "shapes")) {
        print_shape(shape);
    }
    print_totals(report);
}

const command tune_command = {
    .syntax = {.name = "tune",
               .summary = "Find and store the fastest kernels for a model's shapes",
               .operands = {"MODEL"},
               .options = {tune_options, input_options, sample_options, config_options}},
    .run = run_tune,
    .print = print_tune,
};
