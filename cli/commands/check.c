/* miai check: one backend's outputs against another's. */
#include "command.h"
#include "commands/check/fault.h"
#include "commands/check/metrics.h"
#include "commands/check/page.h"
#include "commands/check/record.h"
#include "commands/check/worker.h"
#include "support/inputs.h"
#include "support/platform.h"
#include "support/report.h"
#include "support/terminal.h"

#include <stdio.h>
#include <string.h>

static const option check_options[] = {
    {"--against", OPTION_TEXT, "NAME", "the backend to compare with (default: reference, at full precision)", NULL},
    {"--exact", OPTION_FLAG, NULL, "floats too must have equal bits", NULL},
    {"--save", OPTION_TEXT, "DIR", "record the inputs and this backend's outputs, for --expected", NULL},
    {"--expected", OPTION_TEXT, "DIR", "compare with a record, or with a folder of NAME.npy outputs", NULL},
    {"--localise", OPTION_TEXT, "WHEN", "search for the first wrong node: mismatch (the default), always or never",
     NULL},
    {"--reproducer", OPTION_TEXT, "DIR", "write the smallest failing model, with its inputs", NULL},
    {"--report", OPTION_TEXT, "FILE", "write an HTML page that plots error against depth", NULL},
    {"--timeout", OPTION_SECONDS, "S", "how long a backend may stay silent on a small node (default 25)", NULL},
    {0},
};

/* A page plots the whole model, also if it passes. */
static bool read_localise(cli_job *job, miai_localise *when) {
    static const char *const words[] = {
        [MIAI_LOCALISE_ON_MISMATCH] = "mismatch", [MIAI_LOCALISE_ALWAYS] = "always", [MIAI_LOCALISE_NEVER] = "never"};
    const char *word = argument_text(&job->arguments, "--localise");
    if (!word) {
        *when = argument_given(&job->arguments, "--report") ? MIAI_LOCALISE_ALWAYS : MIAI_LOCALISE_ON_MISMATCH;
        return true;
    }
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (strcmp(word, words[i]) == 0) {
            *when = (miai_localise)i;
            return true;
        }
    }
    return fail(&job->error, "--localise takes mismatch, always or never, not \"%s\"", word);
}

static cJSON *compare_backends(cli_job *job, const input_set *inputs, const expected_set *expected) {
    miai_localise when = MIAI_LOCALISE_ON_MISMATCH;
    miai_config *against = NULL;
    if (!read_localise(job, &when) || !job_against(job, &against)) {
        return NULL;
    }
    miai_check_options options = {
        .size = MIAI_CHECK_OPTIONS_SIZE,
        .against = against,
        .exact = argument_given(&job->arguments, "--exact") || expected->is_exact,
        .expected = expected->tensors,
        .expected_count = expected->count,
        .expected_half = expected->half,
        .localise = when,
        .reproducer_dir = argument_text(&job->arguments, "--reproducer"),
    };
    cJSON *report = check_in_worker(job, inputs, &options);
    miai_config_free(against);
    return report;
}

static bool describe_job(cli_job *job, const input_set *inputs, cJSON *report) {
    inputs_describe(inputs, report);
    return report_nest(report, "model", miai_report_model(job->model, &job->error), &job->error);
}

static bool shows_fault(const cJSON *report) {
    const cJSON *output = NULL;
    bool found = field(report, "crash") || field(report, "run_failure") || *text_field(report, "stray_write");
    cJSON_ArrayForEach(output, field(report, "outputs")) {
        found = found || cJSON_IsFalse(field(output, "passed"));
    }
    return found;
}

/* A record stands for the graph as written, so the backend's run must first agree with its own run of that graph. */
static cJSON *save_record(cli_job *job) {
    input_set inputs = {0};
    miai_check_options options = {.size = MIAI_CHECK_OPTIONS_SIZE};
    cJSON *report = NULL;
    if (record_read_inputs(job, &inputs)) {
        options.against = job->config;
        report = check_in_worker(job, &inputs, &options);
    }
    if (report && shows_fault(report)) {
        terminal_error("nothing was saved, as the backend failed on this model");
        report = report_finish(report, describe_job(job, &inputs, report));
    } else if (report) {
        cJSON_Delete(report);
        report = record_save(job, &inputs);
    }
    inputs_free(&inputs);
    return report;
}

static cJSON *run_check(cli_job *job) {
    const char *page = argument_text(&job->arguments, "--report");
    if (argument_given(&job->arguments, "--save")) {
        return save_record(job);
    }
    input_set inputs = {0};
    expected_set expected = {0};
    /* With --reproducer, the page's folder may be one that is yet to be made. */
    bool ready = check_read_files(job, &inputs, &expected) &&
                 (!page || argument_given(&job->arguments, "--reproducer") || job_can_write(job, page));
    cJSON *report = ready ? compare_backends(job, &inputs, &expected) : NULL;
    bool done = report && describe_job(job, &inputs, report);
    if (done) {
        expected_describe(&expected, report);
        add_rerun_command(job, report, argument_text(&job->arguments, "--reproducer"));
        done = !page || check_page_write(job, report, page);
    }
    expected_free(&expected);
    inputs_free(&inputs);
    return report_finish(report, done);
}

static void print_comparison(const cJSON *output) {
    bool passed = cJSON_IsTrue(field(output, "passed"));
    printf("%-6s", passed ? "ok" : "FAIL");
    print_error_column(output, "mean_error");
    print_error_column(output, "p99_error");
    print_error_column(output, "max_error");
    print_error_column(output, "allowed_error");
    print_tensor(output);
    putchar('\n');
    if (!passed) {
        print_worst(output);
    }
}

static void print_outputs(const cJSON *outputs, const char *heading) {
    if (cJSON_GetArraySize(outputs) == 0) {
        return;
    }
    printf("\nerror mean      p99       max       allowed   %s\n", heading);
    const cJSON *output = NULL;
    cJSON_ArrayForEach(output, outputs) {
        print_comparison(output);
    }
}

static void print_conclusion(const cJSON *report) {
    if (*text_field(report, "inconclusive")) {
        printf("This check could not have failed: %s.\nINCONCLUSIVE\n", text_field(report, "inconclusive"));
        return;
    }
    if (cJSON_IsTrue(field(report, "same_backend"))) {
        printf("Backend %s was compared with itself, so this tests only fusion and the settings that differ.\n",
               text_field(cJSON_GetArrayItem(field(field(report, "session"), "backends"), 0), "name"));
    }
    puts(cJSON_IsTrue(field(report, "passed")) ? "passed" : "FAILED");
}

static void print_check(const cJSON *report) {
    if (is_record(report)) {
        print_record(report);
        return;
    }
    print_session("backend", field(report, "session"));
    if (field(report, "expected")) {
        print_expected(field(report, "expected"));
    } else {
        print_session("against", field(report, "against"));
    }
    if (cJSON_IsTrue(field(report, "exact"))) {
        puts("tolerance   equal bits");
    } else {
        printf("tolerance   floats within %g of each output's scale; other types bit for bit\n",
               number_field(report, "tolerance"));
    }
    print_outputs(field(report, "outputs"), "output");
    print_outputs(field(field(report, "unbatched"), "outputs"), "output, unbatched");
    print_metrics(field(report, "readouts"));
    print_other_faults(report);
    if (*text_field(report, "judged_by_steps")) {
        printf("\n%s, so each step was compared too.\n", text_field(report, "judged_by_steps"));
    }
    print_localisation(field(report, "localisation"));
    putchar('\n');
    print_conclusion(report);
}

const command check_command = {
    .syntax = {.name = "check",
               .summary = "Compare a model's outputs on two backends",
               .operands = {"MODEL"},
               .options = {check_options, input_options, sample_options, config_options}},
    .run = run_check,
    .print = print_check,
};
