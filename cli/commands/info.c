/* miai info: what a model takes and gives, and how it would run. */
#include "command.h"
#include "support/inputs.h"
#include "support/platform.h"
#include "support/report.h"

#include <stdio.h>
#include <stdlib.h>

/* Shapes are enough unless values decide a shape or a branch, so data is sampled only when the plan asks for it. */
static char *plan_report(cli_job *job, input_set *inputs) {
    char *plan = miai_report_plan(job->context, inputs->tensors, inputs->count, &job->error);
    bool may_need_data = !plan && (job->error.status == MIAI_ERROR_INPUT || job->error.status == MIAI_ERROR_USAGE);
    if (may_need_data && inputs_sample(inputs)) {
        job->error.status = MIAI_OK;
        plan = miai_report_plan(job->context, inputs->tensors, inputs->count, &job->error);
    }
    return plan;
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
    const cJSON *stage = NULL;
    cJSON_ArrayForEach(stage, field(plan, "stages")) {
        print_stage(stage);
    }
}

static void print_model(const cJSON *model) {
    printf("model       %s (%s): %.0f nodes, %.0f parameters\n", text_field(model, "name"), text_field(model, "format"),
           number_field(model, "node_count"), number_field(model, "parameter_count"));
    print_tensors("inputs", field(model, "inputs"));
    print_tensors("optional", field(model, "optional_inputs"));
    print_tensors("outputs", field(model, "outputs"));
    fputs("ops         ", stdout);
    print_counts(field(model, "ops"));
    putchar('\n');
}

static void print_info(const cJSON *report) {
    print_model(field(report, "model"));
    print_session("backend", field(report, "session"));
    if (cJSON_IsNull(field(report, "plan"))) {
        printf("no plan     %s\n", text_field(report, "plan_error"));
        return;
    }
    print_tensors("planned for", field(report, "inputs"));
    print_plan(field(report, "plan"));
}

static void write_declarations(FILE *line, const char *label, const cJSON *tensors) {
    const cJSON *tensor = NULL;
    cJSON_ArrayForEach(tensor, tensors) {
        fprintf(line, "%s%s %s[", tensor == tensors->child ? label : ", ", text_field(tensor, "name"),
                text_field(tensor, "dtype"));
        const cJSON *size = NULL;
        cJSON_ArrayForEach(size, field(tensor, "shape")) {
            (void)(cJSON_IsString(size) ? fputs(size->valuestring, line) : fprintf(line, "%.0f", size->valuedouble));
            fputs(size->next ? ", " : "", line);
        }
        fputc(']', line);
    }
}

/* The names and sizes are what the user needs to mend the command. */
static void append_declarations(miai_error *error, const cJSON *model) {
    if (error->status != MIAI_ERROR_INPUT) {
        return;
    }
    text_buffer message;
    FILE *line = text_buffer_open(&message);
    fputs(error->message, line);
    write_declarations(line, ". The model takes ", field(model, "inputs"));
    write_declarations(line, ", and gives ", field(model, "outputs"));
    char *text = text_buffer_close(&message);
    fail(error, "%s", text);
    error->status = MIAI_ERROR_INPUT;
    free(text);
}

/* Sizes and values that the command made up are not the user's mistake, so it is no error if they do not fit. */
static bool add_plan(cli_job *job, input_set *inputs, cJSON *report) {
    if (report_nest(report, "plan", plan_report(job, inputs), &job->error)) {
        return true;
    }
    const argument_list *arguments = &job->arguments;
    if (job->error.status != MIAI_ERROR_INPUT || argument_given(arguments, "--dim") ||
        argument_given(arguments, "--input") || argument_given(arguments, "--input-dir")) {
        append_declarations(&job->error, field(report, "model"));
        return false;
    }
    text_buffer reason;
    fprintf(text_buffer_open(&reason), "%s. Give sizes with --dim, or inputs with --input-dir", job->error.message);
    char *text = text_buffer_close(&reason);
    cJSON_AddNullToObject(report, "plan");
    cJSON_AddStringToObject(report, "plan_error", text);
    free(text);
    job->error.status = MIAI_OK;
    return true;
}

static cJSON *run_info(cli_job *job) {
    miai_error *error = &job->error;
    cJSON *report = cJSON_CreateObject();
    input_set inputs = {0};
    bool done = job_load_model(job) && report_nest(report, "model", miai_report_model(job->model, error), error) &&
                inputs_read(&inputs, job, INPUTS_OPTIONAL) && job_open_session(job) &&
                report_nest(report, "session", miai_report_session(job->session, error), error) &&
                add_plan(job, &inputs, report);
    if (done) {
        /* As text, since cJSON would drop the last digits of some numbers. */
        cJSON *metadata = cJSON_CreateRaw(miai_model_metadata_json(job->model));
        cJSON_ReplaceItemInObjectCaseSensitive(cJSON_GetObjectItemCaseSensitive(report, "model"), "metadata", metadata);
        inputs_describe(&inputs, report);
    }
    inputs_free(&inputs);
    return report_finish(report, done);
}

const command info_command = {
    .syntax = {.name = "info",
               .summary = "Show a model's inputs, outputs, ops, FLOPs and placement",
               .operands = {"MODEL"},
               .options = {input_options, sample_options, config_options}},
    .run = run_info,
    .print = print_info,
};
