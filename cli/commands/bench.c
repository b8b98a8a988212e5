/* miai bench: load time, run time, memory, and where the time goes. */
#include "command.h"
#include "support/platform.h"
#include "support/report.h"
#include "support/timing.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_SECONDS 2.0
#define MIN_PROFILE_RUNS 3
#define MAX_PROFILE_RUNS 100
#define SWEEP_LARGEST_BATCH 32
#define SWEEP_TIME_SHARE 0.25
#define SWEEP_NEAR_BEST 0.95

static const option bench_options[] = {
    {"--seconds", OPTION_SECONDS, "S", "how long to measure (default 2)", NULL},
    {"--profile", OPTION_FLAG, NULL, "also time each step and each kind of kernel", NULL},
    {"--sweep", OPTION_FLAG, NULL, "also try batch sizes and thread counts, and recommend a pair", NULL},
    {0},
};

static void add_speed(cJSON *object, const input_set *inputs, const timing *times) {
    cJSON_AddNumberToObject(object, "batch", (double)inputs_batch(inputs));
    cJSON_AddNumberToObject(object, "items_per_second", (double)inputs_batch(inputs) / times->median);
    cJSON_AddNumberToObject(object, "first_run_seconds", times->first);
    cJSON_AddNumberToObject(object, "run_count", (double)times->run_count);
    cJSON_AddNumberToObject(object, "median_seconds", times->median);
    cJSON_AddNumberToObject(object, "p10_seconds", times->p10);
    cJSON_AddNumberToObject(object, "p90_seconds", times->p90);
    cJSON_AddNumberToObject(object, "min_seconds", times->min);
    cJSON_AddNumberToObject(object, "max_seconds", times->max);
}

/* ---- Profile ---- */

static cJSON *total_for_step(cJSON *kernels, const cJSON *step) {
    cJSON *total = NULL;
    cJSON_ArrayForEach(total, kernels) {
        if (strcmp(text_field(total, "kernel"), text_field(step, "kernel")) == 0 &&
            strcmp(text_field(total, "backend"), text_field(step, "backend")) == 0) {
            return total;
        }
    }
    total = report_append_object(kernels);
    cJSON_AddStringToObject(total, "backend", text_field(step, "backend"));
    cJSON_AddStringToObject(total, "kernel", text_field(step, "kernel"));
    cJSON_AddNumberToObject(total, "step_count", 0);
    cJSON_AddNumberToObject(total, "flops", 0);
    cJSON_AddNumberToObject(total, "seconds", 0);
    return total;
}

static void set_number(cJSON *total, const char *key, double number) {
    cJSON_SetNumberHelper(cJSON_GetObjectItemCaseSensitive(total, key), number);
}

static void increase(cJSON *total, const char *key, double amount) {
    set_number(total, key, number_field(total, key) + amount);
}

/* Idle time adds up over the steps, so their balances combine as a weighted harmonic mean. */
static void add_split(cJSON *total, const cJSON *step) {
    if (!field(total, "balance")) {
        cJSON_AddNumberToObject(total, "task_count", number_field(step, "task_count"));
        cJSON_AddNumberToObject(total, "task_seconds", 0);
        cJSON_AddNumberToObject(total, "balance", 1);
    }
    double seconds = number_field(step, "task_seconds");
    double thread_seconds = number_field(total, "task_seconds") / number_field(total, "balance");
    thread_seconds += seconds > 0 ? seconds / number_field(step, "balance") : 0;
    increase(total, "task_seconds", seconds);
    set_number(total, "task_count", fmin(number_field(total, "task_count"), number_field(step, "task_count")));
    set_number(total, "balance",
               thread_seconds > 0 ? fmin(number_field(total, "task_seconds") / thread_seconds, 1) : 1);
}

static bool add_profile(cJSON *report, const input_set *inputs, double seconds) {
    cli_job *job = inputs->job;
    double runs = fmin(fmax(seconds / number_field(report, "median_seconds"), MIN_PROFILE_RUNS), MAX_PROFILE_RUNS);
    char *profile = miai_report_profile(job->context, inputs->tensors, inputs->count, (size_t)runs, &job->error);
    if (!report_nest(report, "plan", profile, &job->error)) {
        return false;
    }
    cJSON *kernels = cJSON_AddArrayToObject(report, "kernels");
    const cJSON *step = NULL;
    cJSON_ArrayForEach(step, field(field(report, "plan"), "steps")) {
        cJSON *total = total_for_step(kernels, step);
        increase(total, "step_count", 1);
        increase(total, "flops", number_field(step, "flops"));
        increase(total, "seconds", number_field(step, "seconds"));
        if (field(step, "balance")) {
            add_split(total, step);
        }
    }
    return true;
}

/* ---- Sweep ---- */

/* Steps through 1, 2, 4 and so on, then `last` itself, then past it. */
static int64_t next_size(int64_t size, int64_t last) {
    return size < last && 2 * size > last ? last : 2 * size;
}

static bool add_trial(cJSON *trials, const input_set *inputs, int64_t threads, double seconds) {
    char task[64];
    snprintf(task, sizeof task, "batch %" PRId64 ", threads %" PRId64, inputs_batch(inputs), threads);
    timing times;
    if (!timing_measure(&times, inputs, seconds, task)) {
        return false;
    }
    cJSON *trial = report_append_object(trials);
    cJSON_AddNumberToObject(trial, "threads", (double)threads);
    add_speed(trial, inputs, &times);
    return true;
}

static bool sweep_batches(cJSON *trials, input_set *inputs, int64_t threads, int64_t largest, double seconds) {
    cli_job *job = inputs->job;
    char count[24];
    snprintf(count, sizeof count, "%" PRId64, threads);
    bool done = miai_config_set(job->config, "threads", count, &job->error) == MIAI_OK && job_open_session(job);
    if (!inputs_batch_name(inputs)) {
        return done && add_trial(trials, inputs, threads, seconds);
    }
    for (int64_t batch = 1; done && batch <= largest; batch = next_size(batch, largest)) {
        done = inputs_set_batch(inputs, batch) && add_trial(trials, inputs, threads, seconds);
    }
    return done;
}

/* Trials come with the fewest threads first, so the first at a batch size is the one to keep. */
static const cJSON *recommend(const cJSON *trials) {
    double best = 0;
    const cJSON *trial = NULL;
    cJSON_ArrayForEach(trial, trials) {
        best = fmax(best, number_field(trial, "items_per_second"));
    }
    const cJSON *chosen = NULL;
    cJSON_ArrayForEach(trial, trials) {
        if (number_field(trial, "items_per_second") >= SWEEP_NEAR_BEST * best &&
            (!chosen || number_field(trial, "batch") < number_field(chosen, "batch"))) {
            chosen = trial;
        }
    }
    return chosen;
}

static bool add_sweep(cJSON *report, input_set *inputs, double seconds) {
    int64_t most_threads = (int64_t)number_field(field(report, "session"), "threads");
    int64_t largest = inputs_batch(inputs) > 1 ? inputs_batch(inputs) : SWEEP_LARGEST_BATCH;
    cJSON *sweep = cJSON_AddObjectToObject(report, "sweep");
    cJSON *trials = cJSON_AddArrayToObject(sweep, "trials");
    for (int64_t threads = 1; threads <= most_threads; threads = next_size(threads, most_threads)) {
        if (!sweep_batches(trials, inputs, threads, largest, seconds * SWEEP_TIME_SHARE)) {
            return false;
        }
    }
    cJSON_AddItemToObject(sweep, "recommended", cJSON_Duplicate(recommend(trials), true));
    return true;
}

/* ---- The measurement itself ---- */

static bool time_step(cJSON *report, const char *key, bool (*step)(cli_job *job), cli_job *job) {
    double start = platform_seconds();
    bool done = step(job);
    cJSON_AddNumberToObject(report, key, platform_seconds() - start);
    return done;
}

static bool measure(cJSON *report, input_set *inputs) {
    cli_job *job = inputs->job;
    miai_error *error = &job->error;
    double seconds = argument_seconds(&job->arguments, "--seconds", DEFAULT_SECONDS);
    timing times;
    if (!timing_measure(&times, inputs, seconds, "measuring")) {
        return false;
    }
    add_speed(report, inputs, &times);
    cJSON_AddNumberToObject(report, "peak_memory_bytes", platform_peak_memory_bytes());
    cJSON_AddItemToObject(report, "sample_seconds", cJSON_CreateDoubleArray(times.samples, (int)times.sample_count));
    inputs_describe(inputs, report);
    return report_nest(report, "model", miai_report_model(job->model, error), error) &&
           report_nest(report, "session", miai_report_session(job->session, error), error) &&
           (argument_given(&job->arguments, "--profile")
                ? add_profile(report, inputs, seconds)
                : report_nest(report, "plan", miai_report_plan(job->context, inputs->tensors, inputs->count, error),
                              error)) &&
           (!argument_given(&job->arguments, "--sweep") || add_sweep(report, inputs, seconds));
}

static cJSON *run_bench(cli_job *job) {
    cJSON *report = cJSON_CreateObject();
    input_set inputs = {0};
    bool done = time_step(report, "model_load_seconds", job_load_model, job) &&
                inputs_read(&inputs, job, INPUTS_REBATCHED) && inputs_sample(&inputs) &&
                time_step(report, "session_open_seconds", job_open_session, job) && measure(report, &inputs);
    inputs_free(&inputs);
    return report_finish(report, done);
}

/* ---- Printing ---- */

static phrase time_field(const cJSON *object, const char *key) {
    return phrase_seconds(number_field(object, key));
}

/* Prints one step, or the total of one kernel, and leaves the line open. */
static void print_cost(const cJSON *item, double total_seconds, bool has_splits) {
    double seconds = number_field(item, "seconds");
    printf("%10s %5.1f%% %8.1f", phrase_seconds(seconds).text, seconds > 0 ? 100 * seconds / total_seconds : 0,
           seconds > 0 ? number_field(item, "flops") / seconds * 1e-9 : 0);
    if (field(item, "balance")) {
        printf(" %6.0f %7.0f%%", number_field(item, "task_count"), 100 * number_field(item, "balance"));
    } else if (has_splits) {
        printf("%16s", "");
    }
    printf("  %s %s", text_field(item, "backend"), text_field(item, "kernel"));
}

static void print_stage_of(const cJSON *step, const cJSON *stages) {
    const cJSON *stage = NULL;
    cJSON_ArrayForEach(stage, stages) {
        if (number_field(stage, "stage") == number_field(step, "stage")) {
            print_stage(stage);
        }
    }
}

static void print_profile(const cJSON *plan, const cJSON *kernels) {
    const cJSON *steps = field(plan, "steps");
    double total = 0;
    const cJSON *step = NULL;
    cJSON_ArrayForEach(step, steps) {
        total += number_field(step, "seconds");
    }
    bool has_splits = field(plan, "balance") != NULL;
    const char *split_titles = has_splits ? "  tasks  balance" : "";
    printf("\n      time  share  GFLOP/s%s  step: nodes\n", split_titles);
    cJSON_ArrayForEach(step, steps) {
        if (step == steps->child || number_field(step, "stage") != number_field(step->prev, "stage")) {
            print_stage_of(step, field(plan, "stages"));
        }
        print_cost(step, total, has_splits);
        fputs(cJSON_GetArraySize(field(step, "nodes")) > 0 ? ": " : "", stdout);
        print_list(field(step, "nodes"));
        putchar('\n');
    }
    printf("\n      time  share  GFLOP/s%s  kernel (steps)\n", split_titles);
    const cJSON **sorted = report_sorted(kernels, "seconds");
    for (size_t i = 0; sorted[i]; i++) {
        print_cost(sorted[i], total, has_splits);
        printf(" (%.0f)\n", number_field(sorted[i], "step_count"));
    }
    free((void *)sorted);
    if (has_splits) {
        printf("\nbalance     %.0f%%, for tasks that take %s on one thread\n", 100 * number_field(plan, "balance"),
               time_field(plan, "task_seconds").text);
    }
}

static void print_sweep(const cJSON *sweep) {
    puts("\nthreads  batch     items/s     median        p10        p90  first run");
    const cJSON *trial = NULL;
    cJSON_ArrayForEach(trial, field(sweep, "trials")) {
        printf("%7.0f %6.0f %11.1f %10s %10s %10s %10s\n", number_field(trial, "threads"), number_field(trial, "batch"),
               number_field(trial, "items_per_second"), time_field(trial, "median_seconds").text,
               time_field(trial, "p10_seconds").text, time_field(trial, "p90_seconds").text,
               time_field(trial, "first_run_seconds").text);
    }
    trial = field(sweep, "recommended");
    printf("\nrecommended: batch %.0f, threads %.0f (the smallest within %.0f%% of the best)\n",
           number_field(trial, "batch"), number_field(trial, "threads"), 100 * (1 - SWEEP_NEAR_BEST));
}

static void print_bench(const cJSON *report) {
    double flops = number_field(field(report, "plan"), "flops");
    print_session("backend", field(report, "session"));
    printf("load        model %s, session %s\n", time_field(report, "model_load_seconds").text,
           time_field(report, "session_open_seconds").text);
    printf("first run   %s\n", time_field(report, "first_run_seconds").text);
    printf("median      %s over %.0f runs (min %s, p10 %s, p90 %s, max %s)\n",
           time_field(report, "median_seconds").text, number_field(report, "run_count"),
           time_field(report, "min_seconds").text, time_field(report, "p10_seconds").text,
           time_field(report, "p90_seconds").text, time_field(report, "max_seconds").text);
    printf("speed       %.1f items/s at batch %.0f, %s\n", number_field(report, "items_per_second"),
           number_field(report, "batch"), phrase_amount(flops / number_field(report, "median_seconds"), "FLOP/s").text);
    printf("memory      %s at the peak\n", phrase_bytes(number_field(report, "peak_memory_bytes")).text);
    if (field(report, "kernels")) {
        print_profile(field(report, "plan"), field(report, "kernels"));
    }
    if (field(report, "sweep")) {
        print_sweep(field(report, "sweep"));
    }
}

const command bench_command = {
    .syntax = {.name = "bench",
               .summary = "Measure a model's speed and memory",
               .operands = {"MODEL"},
               .options = {bench_options, input_options, sample_options, config_options}},
    .run = run_bench,
    .print = print_bench,
};
