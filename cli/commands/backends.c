/* miai backends: each plugin and device, and why one did not load. */
#include "command.h"
#include "support/report.h"

#include <stdio.h>
#include <string.h>

static cJSON *run_backends(cli_job *job) {
    return job_configure(job) ? report_parse(miai_report_backends(job->config, &job->error), &job->error) : NULL;
}

/* Prints nothing if the text is empty. */
static void print_labelled_lines(const char *label, const char *text) {
    for (; *text; label = "") {
        size_t length = strcspn(text, "\n");
        printf("  %-10s%.*s\n", label, (int)length, text);
        text += length + (text[length] == '\n');
    }
}

/* The core starts the message with the backend's name, which is already printed. */
static const char *without_name(const char *problem) {
    const char *end = strstr(problem, "': ");
    return end ? end + strlen("': ") : problem;
}

static void print_key(const char *backend, const cJSON *key) {
    printf("  key       %s.%s", backend, text_field(key, "key"));
    const cJSON *choices = field(key, "choices");
    const cJSON *choice = NULL;
    cJSON_ArrayForEach(choice, choices) {
        printf("%c%s", choice == choices->child ? '=' : '|', choice->valuestring);
    }
    printf(": %s\n", text_field(key, "help"));
}

static void print_backend(const cJSON *backend) {
    bool loaded = cJSON_IsTrue(field(backend, "loaded"));
    const char *problem = text_field(backend, "error");
    if (loaded && *problem && !strchr(problem, '\n')) {
        printf("%s: %s\n\n", text_field(backend, "name"), without_name(problem));
        return;
    }
    printf("%s: %s\n", text_field(backend, "name"), loaded ? text_field(backend, "description") : "not loaded");
    print_labelled_lines("plugin", text_field(backend, "path"));
    print_labelled_lines("problem", problem);
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, field(backend, "devices")) {
        const char *driver = text_field(item, "driver");
        printf("  device %-2.0f %s (%s%s%s)\n", number_field(item, "index"), text_field(item, "name"),
               text_field(item, "kind"), *driver ? ", " : "", driver);
        if (field(item, "not_reproducible")) {
            print_labelled_lines("", *text_field(item, "not_reproducible") ? text_field(item, "not_reproducible")
                                                                           : "reproducible");
        }
    }
    cJSON_ArrayForEach(item, field(backend, "options")) {
        print_key(text_field(backend, "name"), item);
    }
    putchar('\n');
}

static void print_backends(const cJSON *report) {
    const cJSON *backend = NULL;
    cJSON_ArrayForEach(backend, field(report, "backends")) {
        print_backend(backend);
    }
    fputs("Plugins are searched in: ", stdout);
    print_list(field(report, "search_path"));
    putchar('\n');
}

const command backends_command = {
    .syntax = {.name = "backends",
               .summary = "List each backend and device, and why one did not load",
               .options = {config_options}},
    .run = run_backends,
    .print = print_backends,
};
