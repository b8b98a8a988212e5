/* miai ops: the op table. */
#include "command.h"
#include "support/report.h"

#include <stdio.h>

static cJSON *run_ops(cli_job *job) {
    return report_parse(miai_report_ops(&job->error), &job->error);
}

static void print_attribute(const cJSON *attribute) {
    printf("  attribute %s: %s", text_field(attribute, "name"), text_field(attribute, "kind"));
    if (field(attribute, "default")) {
        fputs(", default ", stdout);
        print_value(field(attribute, "default"));
    }
    puts(cJSON_IsTrue(field(attribute, "required")) ? ", required" : "");
}

static void print_ops(const cJSON *report) {
    const cJSON *op = NULL;
    cJSON_ArrayForEach(op, field(report, "ops")) {
        printf("%s(%s)\n  %s\n  types: ", text_field(op, "name"), text_field(op, "signature"),
               text_field(op, "meaning"));
        print_list(field(op, "types"));
        putchar('\n');
        const cJSON *attribute = NULL;
        cJSON_ArrayForEach(attribute, field(op, "attributes")) {
            print_attribute(attribute);
        }
        if (cJSON_GetArraySize(field(op, "lowered_types")) > 0) {
            fputs("  has a lowering for: ", stdout);
            print_list(field(op, "lowered_types"));
            putchar('\n');
        }
        fputs(op->next ? "\n" : "", stdout);
    }
}

const command ops_command = {
    .syntax = {.name = "ops", .summary = "List the ops that a manifest may use"},
    .run = run_ops,
    .print = print_ops,
};
