#include "metrics.h"

#include "support/report.h"

#include <stdio.h>

void print_error_column(const cJSON *object, const char *key) {
    const cJSON *value = field(object, key);
    if (cJSON_IsNumber(value)) {
        printf("%-10.3g", value->valuedouble);
    } else {
        printf("%-10s", cJSON_IsString(value) ? value->valuestring : "-");
    }
}

static void print_metric(const cJSON *metric, const cJSON *errors) {
    bool passed = cJSON_IsTrue(field(errors, "passed"));
    const char *verdict = passed ? "ok" : "FAIL";
    printf("%-6s", cJSON_IsNumber(field(metric, "limit")) ? verdict : "");
    print_error_column(errors, "mean_error");
    print_error_column(errors, "p99_error");
    print_error_column(errors, "max_error");
    print_error_column(metric, "limit");
    fputs(text_field(metric, "name"), stdout);
    if (*text_field(metric, "unit")) {
        printf(" (%s)", text_field(metric, "unit"));
    }
    if (field(errors, "changed_count")) {
        printf("; another choice in %.0f of %.0f rows", number_field(errors, "changed_count"),
               number_field(errors, "row_count"));
    }
    if (!passed) {
        printf("; worst in row %.0f", number_field(errors, "worst_row"));
    }
    putchar('\n');
}

static void print_table(const cJSON *metrics, const char *mode) {
    if (!cJSON_IsObject(field(cJSON_GetArrayItem(metrics, 0), mode))) {
        return;
    }
    printf("\nerror mean      p99       max       limit     metric, %s\n", mode);
    for (const cJSON *metric = metrics->child; metric; metric = metric->next) {
        print_metric(metric, field(metric, mode));
    }
}

void print_metrics(const cJSON *metrics) {
    print_table(metrics, "batched");
    print_table(metrics, "unbatched");
}
