/* miai convert: any model as a manifest with its safetensors file. */
#include "command.h"
#include "report.h"

#include <stdio.h>

static cJSON *run_convert(cli_job *job) {
    const char *path = job->arguments.operands[1];
    cJSON *report = cJSON_CreateObject();
    cJSON_AddStringToObject(report, "manifest", path);
    bool done = job_load_model(job) &&
                report_nest(report, "model", miai_report_model(job->model, &job->error), &job->error) &&
                miai_model_save(job->model, path, &job->error) == MIAI_OK;
    return report_finish(report, done);
}

static void print_convert(const cJSON *report) {
    const cJSON *model = field(report, "model");
    printf("wrote %s: %.0f nodes, %.0f parameters\n", text_field(report, "manifest"), number_field(model, "node_count"),
           number_field(model, "parameter_count"));
}

const command convert_command = {
    {"convert", "Write a model as a manifest with a safetensors file", {"MODEL", "OUT.json"}, {config_options}},
    run_convert,
    print_convert,
};
