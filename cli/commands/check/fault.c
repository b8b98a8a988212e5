#include "fault.h"

#include "support/file_names.h"
#include "support/platform.h"
#include "support/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *explain_verdict(const cJSON *localisation) {
    static const char *const sentences[][2] = {
        {"no_fault", "Every step is right when it is fed the expected inputs."},
        {"fault", "This node is wrong by itself, when it is fed the expected inputs."},
        {"fault_in_fusion", "These nodes are wrong when fused, though each is right by itself."},
        {"fault_in_context", "These nodes are wrong when they run together, though each step is right by itself."},
        {"fault_in_pattern", "These nodes give another result once miai fuses them, whatever the backend. They "
                             "lose precision as they are written, or the fusion rule is wrong."},
        {"crash", "It does the same on these nodes alone."},
        {"accumulated", "No node is wrong by itself: errors within the tolerance add up."},
        {"diverged",
         "Each stage is right on the inputs that it gets. Small errors add up from one to the next, and may "
         "change a size or a branch."},
        {"not_reproducible", "The mismatch did not come back when the model ran again."},
        {"not_finite", "Both sides give NaN or infinity from here on: the cause is in the model or its inputs."},
        {"overflow", "A value between these nodes is too large for float16. Name its tensor in the backend's key "
                     "keep_f32, or use precision full or smaller inputs."},
    };
    if (strcmp(text_field(localisation, "verdict"), "crash") == 0 && !field(localisation, "crash")) {
        return "No node and no step does the same alone.";
    }
    for (size_t i = 0; i < sizeof sentences / sizeof *sentences; i++) {
        if (strcmp(sentences[i][0], text_field(localisation, "verdict")) == 0) {
            return sentences[i][1];
        }
    }
    return "";
}

const cJSON *blamed_nodes(const cJSON *localisation) {
    return field(localisation, field(localisation, "crash") ? "crash" : "fault");
}

static void write_path(FILE *line, const char *path) {
    char *text = path_for_command_line(path);
    write_shell_word(line, text);
    free(text);
}

void add_rerun_command(const cli_job *job, cJSON *report, const char *folder) {
    cJSON *reproducer = cJSON_GetObjectItem(cJSON_GetObjectItem(report, "localisation"), "reproducer");
    if (!reproducer) {
        return;
    }
    text_buffer command;
    FILE *stream = text_buffer_open(&command);
    fputs("miai check", stream);
    write_path(stream, text_field(reproducer, "manifest"));
    fputs(" --input-dir", stream);
    write_path(stream, folder);
    job_write_settings(job, stream, (const char *const[]){"--against", "--exact", "--timeout", NULL});
    char *text = text_buffer_close(&command);
    cJSON_AddStringToObject(reproducer, "rerun", text);
    free(text);
}

void print_other_faults(const cJSON *report) {
    if (*text_field(report, "stray_write")) {
        printf("\nFAIL  The backend wrote %s.\n", text_field(report, "stray_write"));
    }
    if (*text_field(report, "not_finite")) {
        printf("\nFAIL  The model declares it finite, but %s.\n", text_field(report, "not_finite"));
    }
    if (field(report, "run_failure")) {
        printf("\nFAIL  Only the tested side's run failed: %s.\n", text_field(report, "run_failure"));
    }
    if (field(report, "crash")) {
        printf("\nFAIL  In this model %s.\n", text_field(field(report, "crash"), "message"));
    }
}

void print_worst(const cJSON *comparison) {
    if (field(comparison, "actual_shape")) {
        fputs("      its shape is [", stdout);
        print_list(field(comparison, "actual_shape"));
        puts("]: the two sides computed different sizes, or took different branches");
        return;
    }
    const cJSON *worst = field(comparison, "worst");
    printf("      %.0f of %.0f elements differ; the worst, at [", number_field(comparison, "mismatch_count"),
           number_field(comparison, "element_count"));
    print_list(field(worst, "index"));
    fputs("], is ", stdout);
    print_value(field(worst, "actual"));
    printf(" (%s) and should be ", text_field(worst, "actual_bits"));
    print_value(field(worst, "expected"));
    printf(" (%s)\n", text_field(worst, "expected_bits"));
}

static void print_node(const cJSON *node) {
    printf("node        %s (%s)\n", text_field(node, "name"), text_field(node, "op"));
    const cJSON *input = NULL;
    cJSON_ArrayForEach(input, field(node, "inputs")) {
        printf("      %-6s", cJSON_IsTrue(field(input, "constant")) ? "const" : "in");
        print_tensor(input);
        putchar('\n');
    }
    fputs("      out   ", stdout);
    print_tensor(field(node, "output"));
    putchar('\n');
}

static void print_fault(const cJSON *fault) {
    const cJSON *node = NULL;
    cJSON_ArrayForEach(node, field(fault, "nodes")) {
        print_node(node);
    }
    if (cJSON_GetArraySize(field(fault, "kernels")) > 0) {
        fputs("kernel      ", stdout);
        print_list(field(fault, "kernels"));
        putchar('\n');
    }
    if (*text_field(fault, "stray_write")) {
        printf("stray write %s\n", text_field(fault, "stray_write"));
    }
    if (cJSON_IsFalse(field(field(fault, "output"), "passed"))) {
        printf("wrong       %s\n", text_field(field(fault, "output"), "name"));
        print_worst(field(fault, "output"));
    }
    if (cJSON_IsFalse(field(fault, "repeats"))) {
        puts("The fault comes and goes: the last run of these nodes was right.");
    }
}

void print_localisation(const cJSON *localisation) {
    if (!localisation) {
        return;
    }
    printf("\nverdict     %s\n", explain_verdict(localisation));
    if (field(localisation, "stage")) {
        printf("stage       %.0f, in its run %.0f\n", number_field(localisation, "stage"),
               number_field(localisation, "stage_run"));
    }
    if (cJSON_IsNumber(field(localisation, "depth"))) {
        int depth = (int)number_field(localisation, "depth");
        printf("depth       %d, of steps 0 to %.0f", depth, number_field(localisation, "group_count") - 1);
        if (!field(localisation, "fault")) {
            const cJSON *group = cJSON_GetArrayItem(field(localisation, "groups"), depth);
            printf(": their sum first passes the tolerance at %s",
                   text_field(cJSON_GetArrayItem(field(group, "nodes"), 0), "name"));
        }
        putchar('\n');
    }
    const cJSON *overflow = field(localisation, "overflow");
    if (overflow) {
        printf("overflow    tensor %s, the result of %s, reaches %g\n", text_field(overflow, "tensor"),
               text_field(overflow, "node"), number_field(overflow, "largest"));
    }
    print_fault(blamed_nodes(localisation));
    const cJSON *reproducer = field(localisation, "reproducer");
    if (reproducer) {
        printf("reproducer  %s\n", text_field(reproducer, "rerun"));
        if (cJSON_IsFalse(field(reproducer, "fails"))) {
            puts("The reproducer passed when it was tried by itself.");
        }
    }
}
