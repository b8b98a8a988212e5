/* miai check: one backend's outputs against another's. */
#include "command.h"
#include "inputs.h"
#include "report.h"

#include <stdio.h>

static const option check_options[] = {
    {"--against", OPTION_TEXT, "NAME", "the backend to compare with (default: reference, at full precision)", NULL},
    {"--exact", OPTION_FLAG, NULL, "floats too must have equal bits", NULL},
    {0},
};

/* The device is dropped because it names one of the tested backend's. */
static miai_config *config_with_backend(cli_job *job, const char *backend) {
    miai_config *config = miai_config_copy(job->config, &job->error);
    if (config && (miai_config_set(config, "backend", backend, &job->error) != MIAI_OK ||
                   miai_config_set(config, "device", "", &job->error) != MIAI_OK)) {
        miai_config_free(config);
        return NULL;
    }
    return config;
}

static cJSON *compare_backends(cli_job *job, const input_set *inputs) {
    const char *backend = argument_text(&job->arguments, "--against");
    miai_config *against = backend ? config_with_backend(job, backend) : NULL;
    if (backend && !against) {
        return NULL;
    }
    miai_check_options options = {
        .size = MIAI_CHECK_OPTIONS_SIZE,
        .against = against,
        .exact = argument_given(&job->arguments, "--exact"),
    };
    char *text = miai_check(job->model, job->config, inputs->tensors, inputs->count, &options, &job->error);
    miai_config_free(against);
    return report_parse(text, &job->error);
}

static cJSON *run_check(cli_job *job) {
    input_set inputs = {0};
    bool ready = job_load_model(job) && inputs_read(&inputs, job, INPUTS_REBATCHED) && inputs_sample(&inputs);
    cJSON *report = ready ? compare_backends(job, &inputs) : NULL;
    bool done = report && report_nest(report, "model", miai_report_model(job->model, &job->error), &job->error);
    if (done) {
        inputs_describe(&inputs, report);
    }
    inputs_free(&inputs);
    return report_finish(report, done);
}

static void print_error(const cJSON *output, const char *key) {
    if (cJSON_IsNumber(field(output, key))) {
        printf("%-10.3g", number_field(output, key));
    } else {
        printf("%-10s", text_field(output, key));
    }
}

static void print_worst(const cJSON *output) {
    const cJSON *worst = field(output, "worst");
    printf("      %.0f of %.0f elements differ; the worst, at [", number_field(output, "mismatch_count"),
           number_field(output, "element_count"));
    print_list(field(worst, "index"));
    fputs("], is ", stdout);
    print_value(field(worst, "actual"));
    printf(" (%s) and should be ", text_field(worst, "actual_bits"));
    print_value(field(worst, "expected"));
    printf(" (%s)\n", text_field(worst, "expected_bits"));
}

static void print_comparison(const cJSON *output) {
    bool passed = cJSON_IsTrue(field(output, "passed"));
    printf("%-6s", passed ? "ok" : "FAIL");
    print_error(output, "mean_error");
    print_error(output, "p99_error");
    print_error(output, "max_error");
    print_error(output, "allowed_error");
    print_tensor(output);
    putchar('\n');
    if (!passed) {
        print_worst(output);
    }
}

static void print_check(const cJSON *report) {
    print_session("backend", field(report, "session"));
    print_session("against", field(report, "against"));
    if (cJSON_IsTrue(field(report, "exact"))) {
        puts("tolerance   equal bits");
    } else {
        printf("tolerance   floats within %g of each output's largest magnitude; other types bit for bit\n",
               number_field(report, "tolerance"));
    }
    puts("\nerror mean      p99       max       allowed   output");
    const cJSON *output = NULL;
    cJSON_ArrayForEach(output, field(report, "outputs")) {
        print_comparison(output);
    }
    putchar('\n');
    if (cJSON_IsTrue(field(report, "same_backend"))) {
        printf("Backend %s was compared with itself, so this tests only the settings that differ.\n",
               text_field(cJSON_GetArrayItem(field(field(report, "session"), "backends"), 0), "name"));
    }
    puts(cJSON_IsTrue(field(report, "passed")) ? "passed" : "FAILED");
}

const command check_command = {
    {"check",
     "Compare a model's outputs on two backends",
     {"MODEL"},
     {check_options, input_options, sample_options, config_options}},
    run_check,
    print_check,
};
