/* The results of `miai conform` for a person, and as JUnit XML. */
#include "print.h"
#include "support/platform.h"
#include "support/report.h"
#include "support/terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SUBJECT_WIDTH 26
#define MOST_FAILURES_SHOWN 3 /* for each subject */

typedef void (*text_writer)(FILE *stream, const char *text);

static void write_plain(FILE *stream, const char *text) {
    fputs(text, stream);
}

static void write_element(FILE *stream, const cJSON *worst, const char *key, const char *bits_key) {
    if (cJSON_IsNumber(field(worst, key))) {
        fprintf(stream, "%.10g (%s)", number_field(worst, key), text_field(worst, bits_key));
    } else {
        fprintf(stream, "%s (%s)", text_field(worst, key), text_field(worst, bits_key));
    }
}

static void write_failure(FILE *stream, const cJSON *failure, text_writer write_text) {
    write_text(stream, text_field(failure, "message"));
    const cJSON *worst = field(field(failure, "output"), "worst");
    if (!worst) {
        return;
    }
    fputs("; the worst, at [", stream);
    const cJSON *place = NULL;
    cJSON_ArrayForEach(place, field(worst, "index")) {
        fprintf(stream, "%.0f%s", place->valuedouble, place->next ? ", " : "");
    }
    fputs("], is ", stream);
    write_element(stream, worst, "actual", "actual_bits");
    fputs(" and should be ", stream);
    write_element(stream, worst, "expected", "expected_bits");
}

/* A letter for each outcome among the cell's cases. Folded cases say nothing about the backend, so they show only if
 * the cell has no others. */
static void print_cell(const cJSON *counts) {
    char letters[8];
    snprintf(letters, sizeof letters, "%s%s%s", number_field(counts, "native") > 0 ? "N" : "",
             number_field(counts, "lowered") > 0 ? "L" : "", number_field(counts, "declined") > 0 ? "-" : "");
    if (number_field(counts, "failed") > 0) {
        fputs(" FAIL", stdout);
    } else if (*letters) {
        printf(" %4s", letters);
    } else {
        printf(" %4s", counts ? "f" : ".");
    }
}

static void print_matrix(const cJSON *matrix) {
    printf("\n%*s", SUBJECT_WIDTH, "");
    for (miai_dtype dtype = MIAI_F32; dtype <= MIAI_F64; dtype++) {
        printf(" %4s", miai_dtype_name(dtype));
    }
    const cJSON *row = NULL;
    cJSON_ArrayForEach(row, matrix) {
        printf("\n%-*s", SUBJECT_WIDTH, row->string);
        for (miai_dtype dtype = MIAI_F32; dtype <= MIAI_F64; dtype++) {
            print_cell(field(row, miai_dtype_name(dtype)));
        }
    }
    puts("\n\nN native, L lowered, - declined, f folded by the core, . no case");
}

static void print_failures(const cJSON *cases) {
    const char *subject = "";
    size_t in_subject = 0;
    size_t left_out = 0;
    const cJSON *result = NULL;
    cJSON_ArrayForEach(result, cases) {
        if (!field(result, "failure")) {
            continue;
        }
        in_subject = strcmp(subject, text_field(result, "subject")) == 0 ? in_subject + 1 : 1;
        subject = text_field(result, "subject");
        if (in_subject > MOST_FAILURES_SHOWN) {
            left_out++;
            continue;
        }
        printf("\nFAIL %s\n     ", text_field(result, "name"));
        write_failure(stdout, field(result, "failure"), write_plain);
        printf("\n     %s\n", text_field(result, "rerun"));
    }
    if (left_out > 0) {
        printf("\nand %zu more of the same ops; --json and --junit give them all\n", left_out);
    }
}

void conform_print(const cJSON *report) {
    const cJSON *item = NULL;
    if (!field(report, "totals")) {
        cJSON_ArrayForEach(item, field(report, "cases")) {
            puts(text_field(item, "name"));
        }
        return;
    }
    print_session("backend", field(report, "session"));
    print_matrix(field(report, "matrix"));
    print_failures(field(report, "cases"));
    printf("\n%d cases with seed %s:", cJSON_GetArraySize(field(report, "cases")), text_field(report, "seed"));
    cJSON_ArrayForEach(item, field(report, "totals")) {
        printf(" %.0f %s%s", item->valuedouble, item->string, item->next ? "," : "\n");
    }
    puts(cJSON_IsTrue(field(report, "passed")) ? "passed" : "FAILED");
}

/* The text is already valid UTF-8 without control characters. Of the rest, XML forbids U+FFFE and U+FFFF. */
static void write_xml(FILE *stream, const char *text) {
    for (; *text; text++) {
        if (strncmp(text, "\xef\xbf\xbe", 3) == 0 || strncmp(text, "\xef\xbf\xbf", 3) == 0) {
            fputc('?', stream);
            text += 2;
        } else if (strchr("<>&\"", *text)) {
            fprintf(stream, "&#%d;", *text);
        } else {
            fputc(*text, stream);
        }
    }
}

static void write_test_case(FILE *stream, const cJSON *result) {
    fprintf(stream, "    <testcase classname=\"%s\" name=\"%s\" time=\"%.6f\">", text_field(result, "subject"),
            text_field(result, "name"), number_field(result, "seconds"));
    const cJSON *failure = field(result, "failure");
    if (failure) {
        fprintf(stream, "<failure type=\"%s\" message=\"", text_field(failure, "kind"));
        write_failure(stream, failure, write_xml);
        fputs("\">", stream);
        write_xml(stream, text_field(result, "rerun"));
        fputs("</failure>", stream);
    } else if (strcmp(text_field(result, "outcome"), "declined") == 0) {
        fputs("<skipped message=\"declined\"/>", stream);
    }
    fputs("</testcase>\n", stream);
}

static void write_suite(FILE *stream, const cJSON *given) {
    cJSON *report = cJSON_Duplicate(given, true);
    terminal_clean_report(report);
    const cJSON *totals = field(report, "totals");
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"miai conform ", stream);
    write_xml(stream, text_field(cJSON_GetArrayItem(field(field(report, "session"), "backends"), 0), "name"));
    fprintf(stream, "\" tests=\"%d\" failures=\"%.0f\" errors=\"0\" skipped=\"%.0f\">\n",
            cJSON_GetArraySize(field(report, "cases")), number_field(totals, "failed"),
            number_field(totals, "declined"));
    const cJSON *result = NULL;
    cJSON_ArrayForEach(result, field(report, "cases")) {
        write_test_case(stream, result);
    }
    fputs("  </testsuite>\n</testsuites>\n", stream);
    cJSON_Delete(report);
}

bool conform_write_junit(cli_job *job, const char *path, const cJSON *report) {
    text_buffer buffer;
    write_suite(text_buffer_open(&buffer), report);
    char *text = text_buffer_close(&buffer);
    bool written = job_write_text(job, path, text);
    free(text);
    return written;
}
