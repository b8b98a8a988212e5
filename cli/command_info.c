/* miai info: what a model takes and gives, and how it would run. */
#include "command.h"
#include "inputs.h"
#include "report.h"

#include <stdio.h>
#include <stdlib.h>

/* Shapes are enough unless an input's values decide a shape, so data is sampled only when the plan asks for it. */
static char *plan_report(cli_job *job, input_set *inputs) {
    char *plan = miai_report_plan(job->context, inputs->tensors, inputs->count, &job->error);
    bool may_need_data = !plan && (job->error.status == MIAI_ERROR_INPUT || job->error.status == MIAI_ERROR_USAGE);
    if (may_need_data && inputs_sample(inputs)) {
        job->error.status = MIAI_OK;
        plan = miai_report_plan(job->context, inputs->tensors, inputs->count, &job->error);
    }
    return plan;
}

static cJSON *run_info(cli_job *job) {
    miai_error *error = &job->error;
    cJSON *report = cJSON_CreateObject();
    input_set inputs = {0};
    bool done = job_load_model(job) && inputs_read(&inputs, job, INPUTS_OPTIONAL) && job_open_session(job) &&
                report_nest(report, "model", miai_report_model(job->model, error), error) &&
                report_nest(report, "session", miai_report_session(job->session, error), error) &&
                report_nest(report, "plan", plan_report(job, &inputs), error);
    if (done) {
        /* As text, since cJSON would drop the last digits of some numbers. */
        cJSON *metadata = cJSON_CreateRaw(miai_model_metadata_json(job->model));
        cJSON_ReplaceItemInObjectCaseSensitive(cJSON_GetObjectItemCaseSensitive(report, "model"), "metadata", metadata);
        inputs_describe(&inputs, report);
    }
    inputs_free(&inputs);
    return report_finish(report, done);
}

static void print_tensors(const char *label, const cJSON *tensors) {
    const cJSON *tensor = NULL;
    cJSON_ArrayForEach(tensor, tensors) {
        printf("%-12s", tensor == tensors->child ? label : "");
        print_tensor(tensor);
        putchar('\n');
    }
}

static void print_counts(const cJSON *counts) {
    const cJSON **sorted = report_sorted(counts, NULL);
    for (size_t i = 0; sorted[i]; i++) {
        printf("%s%s %.0f", i ? ", " : "", sorted[i]->string, sorted[i]->valuedouble);
    }
    puts(sorted[0] ? "" : "none");
    free((void *)sorted);
}

static void print_lowered(const cJSON *lowered) {
    cJSON *counts = cJSON_CreateObject();
    const cJSON *node = NULL;
    cJSON_ArrayForEach(node, lowered) {
        const char *op = text_field(node, "op");
        cJSON *count = cJSON_GetObjectItemCaseSensitive(counts, op);
        if (!count) {
            count = cJSON_AddNumberToObject(counts, op, 0);
        }
        cJSON_SetNumberHelper(count, count->valuedouble + 1);
    }
    fputs("lowered     ", stdout);
    print_counts(counts);
    cJSON_Delete(counts);
}

static void print_plan(const cJSON *plan) {
    print_tensors("gives", field(plan, "outputs"));
    printf("work        %s a run, in %d steps\n", phrase_amount(number_field(plan, "flops"), "FLOP").text,
           cJSON_GetArraySize(field(plan, "steps")));
    printf("memory      %s for a context\n", phrase_bytes(number_field(plan, "memory_bytes")).text);
    const cJSON *share = NULL;
    cJSON_ArrayForEach(share, field(plan, "placement")) {
        printf("placement   %.0f nodes on %s", number_field(share, "node_count"), text_field(share, "backend"));
        if (number_field(share, "tuned_node_count") > 0) {
            printf(", %.0f of them tuned", number_field(share, "tuned_node_count"));
        }
        fputs(": ", stdout);
        print_counts(field(share, "ops"));
    }
    print_lowered(field(plan, "lowered"));
}

static void print_info(const cJSON *report) {
    const cJSON *model = field(report, "model");
    printf("model       %s (%s): %.0f nodes, %.0f parameters\n", text_field(model, "name"), text_field(model, "format"),
           number_field(model, "node_count"), number_field(model, "parameter_count"));
    print_tensors("inputs", field(model, "inputs"));
    print_tensors("outputs", field(model, "outputs"));
    fputs("ops         ", stdout);
    print_counts(field(model, "ops"));
    putchar('\n');
    print_session("backend", field(report, "session"));
    print_tensors("planned for", field(report, "inputs"));
    print_plan(field(report, "plan"));
}

const command info_command = {
    {"info",
     "Show a model's inputs, outputs, ops, FLOPs and placement",
     {"MODEL"},
     {input_options, sample_options, config_options}},
    run_info,
    print_info,
};
