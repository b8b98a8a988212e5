/* miai conform: chooses the cases, has them run, and sums up. */
#include "commands/conform/print.h"
#include "commands/conform/worker.h"

#include "command.h"
#include "support/platform.h"
#include "support/report.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <miai/conform.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_TIMEOUT 60

static const option conform_options[] = {
    {"--filter", OPTION_TEXT, "TEXT", "a case's name, part of one, or a shell pattern; may be repeated", NULL},
    {"--list", OPTION_FLAG, NULL, "print the cases' names, and run nothing", NULL},
    {"--sample", OPTION_WHOLE, "N", "run one in N of each op's cases", NULL},
    {"--seed", OPTION_WHOLE, "N", "seeds the data and the sample (default 1)", NULL},
    {"--timeout", OPTION_SECONDS, "S", "fail a case that takes longer (default 60)", NULL},
    {"--junit", OPTION_TEXT, "FILE", "also write the results as JUnit XML", NULL},
    {0},
};

typedef struct candidate {
    cJSON *item;
    const char *name;
    bool chosen;
} candidate;

/* A whole name selects that case alone, though it may be part of others. */
static bool choose_matches(candidate *all, const char *filter) {
    for (candidate *each = all; each->item; each++) {
        if (strcmp(each->name, filter) == 0) {
            each->chosen = true;
            return true;
        }
    }
    bool found = false;
    for (candidate *each = all; each->item; each++) {
        if (strstr(each->name, filter) || fnmatch(filter, each->name, 0) == 0) {
            found = each->chosen = true;
        }
    }
    return found;
}

static bool keep_filtered(cli_job *job, cJSON *cases) {
    candidate *all = allocate_zeroed((size_t)cJSON_GetArraySize(cases) + 1, sizeof *all);
    candidate *end = all;
    for (cJSON *item = cases->child; item; item = item->next) {
        *end++ = (candidate){item, text_field(item, "name"), !argument_given(&job->arguments, "--filter")};
    }
    bool matched = true;
    size_t position = 0;
    for (const char *filter; matched && (filter = argument_next(&job->arguments, "--filter", &position));) {
        matched = choose_matches(all, filter) ||
                  fail(&job->error, "--filter \"%s\" matches no case; see `miai conform --list`", filter);
    }
    for (candidate *each = all; each < end; each++) {
        if (!each->chosen) {
            cJSON_Delete(cJSON_DetachItemViaPointer(cases, each->item));
        }
    }
    free(all);
    return matched;
}

/* Keeps one of every `share` neighbours. Cases are sorted by type and form, so the sample of each op covers both. */
static void keep_sample(cJSON *cases, uint64_t share, uint64_t seed) {
    for (cJSON *first = cases->child, *end; first; first = end) {
        uint64_t count = 0;
        const char *subject = text_field(first, "subject");
        for (end = first; end && count < share && strcmp(text_field(end, "subject"), subject) == 0; end = end->next) {
            count++;
        }
        seed = seed * 6364136223846793005U + 1442695040888963407U; /* Knuth's generator; its high bits are good */
        uint64_t kept = (seed >> 32) * count >> 32;
        for (uint64_t i = 0; i < count; i++) {
            cJSON *item = first;
            first = first->next;
            if (i != kept) {
                cJSON_Delete(cJSON_DetachItemViaPointer(cases, item));
            }
        }
    }
}

static void add_rerun(cJSON *result, const cli_job *job, uint64_t seed) {
    text_buffer buffer;
    FILE *line = text_buffer_open(&buffer);
    fputs("miai conform", line);
    job_write_settings(job, line, (const char *const[]){"--timeout", NULL});
    fprintf(line, " --seed %" PRIu64 " --filter", seed);
    write_shell_word(line, text_field(result, "name"));
    char *text = text_buffer_close(&buffer);
    cJSON_AddStringToObject(result, "rerun", text);
    free(text);
}

static void count_outcome(cJSON *counts, const char *outcome) {
    static const char *const outcomes[] = {"native", "lowered", "folded", "declined", "failed", NULL};
    for (const char *const *each = outcomes; *each; each++) {
        cJSON *count = cJSON_GetObjectItemCaseSensitive(counts, *each);
        count = count ? count : cJSON_AddNumberToObject(counts, *each, 0);
        cJSON_SetNumberHelper(count, count->valuedouble + (strcmp(*each, outcome) == 0));
    }
}

static cJSON *member_object(cJSON *parent, const char *key) {
    cJSON *found = cJSON_GetObjectItemCaseSensitive(parent, key);
    return found ? found : cJSON_AddObjectToObject(parent, key);
}

static void sum_up(cJSON *report, const cli_job *job, uint64_t seed) {
    char seed_text[24];
    snprintf(seed_text, sizeof seed_text, "%" PRIu64, seed);
    cJSON_AddStringToObject(report, "seed", seed_text);
    cJSON *totals = member_object(report, "totals");
    cJSON *matrix = member_object(report, "matrix");
    cJSON *result = NULL;
    cJSON_ArrayForEach(result, field(report, "cases")) {
        const char *outcome = text_field(result, "outcome");
        cJSON *row = member_object(matrix, text_field(result, "subject"));
        count_outcome(member_object(row, text_field(result, "dtype")), outcome);
        count_outcome(totals, outcome);
        if (field(result, "failure")) {
            add_rerun(result, job, seed);
        }
    }
    cJSON_AddBoolToObject(report, "passed", number_field(totals, "failed") == 0);
}

static bool run_chosen(cli_job *job, const conform_settings *settings, cJSON *report) {
    const char *junit = argument_text(&job->arguments, "--junit");
    if (!job_configure(job) || (junit && !job_can_write(job, junit)) || !conform_run_cases(job, settings, report)) {
        return false;
    }
    sum_up(report, job, settings->seed);
    return !junit || conform_write_junit(job, junit, report);
}

static cJSON *run_conform(cli_job *job) {
    conform_settings settings = {
        .seed = argument_whole(&job->arguments, "--seed", 1),
        .timeout = argument_seconds(&job->arguments, "--timeout", DEFAULT_TIMEOUT),
    };
    uint64_t share = argument_whole(&job->arguments, "--sample", 1);
    if (share == 0) {
        fail(&job->error, "--sample needs a number above 0");
        return NULL;
    }
    cJSON *report = report_parse(miai_conform_list(&job->error), &job->error);
    cJSON *cases = cJSON_GetObjectItemCaseSensitive(report, "cases");
    if (!cases || !keep_filtered(job, cases)) {
        return report_finish(report, false);
    }
    keep_sample(cases, share, settings.seed);
    return report_finish(report, argument_given(&job->arguments, "--list") || run_chosen(job, &settings, report));
}

const command conform_command = {
    .syntax = {.name = "conform",
               .summary = "Test a backend on every op and type",
               .options = {conform_options, config_options}},
    .run = run_conform,
    .print = conform_print,
};
