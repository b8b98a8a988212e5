/* miai convert: any model as a manifest with its safetensors file. */
#include "command.h"
#include "support/report.h"

#include <stdio.h>

static cJSON *run_convert(cli_job *job) {
    miai_error *error = &job->error;
    cJSON *model = job_load_model(job) ? report_parse(miai_report_model(job->model, error), error) : NULL;
    const char *path = job->arguments.operands[1];
    cJSON *report = model ? report_parse(miai_convert(job->model, path, job->config, error), error) : NULL;
    if (!cJSON_AddItemToObject(report, "model", model)) {
        cJSON_Delete(model);
    }
    return report;
}

static void print_convert(const cJSON *report) {
    const cJSON *model = field(report, "model");
    const char *weights = text_field(report, "weights");
    printf("wrote %s%s%s: %.0f nodes, %.0f parameters\n", text_field(report, "manifest"), *weights ? " and " : "",
           weights, number_field(model, "node_count"), number_field(model, "parameter_count"));
}

const command convert_command = {
    .syntax = {.name = "convert",
               .summary = "Write a model as a manifest with a safetensors file",
               .operands = {"MODEL", "OUT.json"},
               .options = {config_options}},
    .run = run_convert,
    .print = print_convert,
};
