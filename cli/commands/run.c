/* miai run: one run, with a summary of each output. */
#include "command.h"
#include "support/file_names.h"
#include "support/inputs.h"
#include "support/platform.h"
#include "support/report.h"
#include "support/sha256.h"

#include <inttypes.h>
#include <math.h>
#include <miai/half.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHOWN_VALUES 8
#define SIGN_BIT ((uint64_t)1 << 63)

static const option run_options[] = {
    {"--output-dir", OPTION_TEXT, "DIR", "write DIR/NAME.npy for each output; DIR is made if it is missing", NULL},
    {"--output", OPTION_TEXT, "NAME", "compute only this output; may be repeated", NULL},
    {0},
};

typedef struct name_list {
    const char **names;
    size_t count;
} name_list;

/* An element's bits, sign-extended if its type is signed. */
static uint64_t element_bits(const miai_tensor *tensor, size_t index) {
    size_t size = miai_dtype_size(tensor->dtype);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)tensor->data + index * size, size);
    uint64_t sign = miai_dtype_is_signed(tensor->dtype) ? (uint64_t)1 << (8 * size - 1) : 0;
    return (bits ^ sign) - sign;
}

static double element_number(const miai_tensor *tensor, size_t index) {
    uint64_t bits = element_bits(tensor, index);
    switch (tensor->dtype) {
    case MIAI_F32:
        return miai_f32_from_bits((uint32_t)bits);
    case MIAI_F64:
        return ((const double *)tensor->data)[index];
    case MIAI_F16:
        return miai_f16_to_f32((uint16_t)bits);
    case MIAI_BF16:
        return miai_bf16_to_f32((uint16_t)bits);
    case MIAI_BOOL:
        return bits != 0;
    default:
        return miai_dtype_is_signed(tensor->dtype) ? (double)(int64_t)bits : (double)bits;
    }
}

/* Exact also for 64-bit integers, which doubles are not. */
static bool element_is_less(const miai_tensor *tensor, size_t left, size_t right) {
    if (!miai_dtype_is_integer(tensor->dtype)) {
        return element_number(tensor, left) < element_number(tensor, right);
    }
    uint64_t flip = miai_dtype_is_signed(tensor->dtype) ? SIGN_BIT : 0;
    return (element_bits(tensor, left) ^ flip) < (element_bits(tensor, right) ^ flip);
}

/* What a JSON number cannot hold is a string. */
static cJSON *element_json(const miai_tensor *tensor, size_t index) {
    double number = element_number(tensor, index);
    char text[32];
    if (tensor->dtype == MIAI_I64) {
        snprintf(text, sizeof text, "%" PRId64, (int64_t)element_bits(tensor, index));
    } else if (tensor->dtype == MIAI_U64) {
        snprintf(text, sizeof text, "%" PRIu64, element_bits(tensor, index));
    } else if (!isfinite(number)) {
        snprintf(text, sizeof text, "%g", isnan(number) ? (double)NAN : number);
    } else {
        return cJSON_CreateNumber(number);
    }
    return cJSON_CreateString(text);
}

static void add_summary(cJSON *output, const miai_tensor *tensor) {
    size_t count = miai_shape_count(tensor->rank, tensor->shape);
    cJSON *first_values = cJSON_AddArrayToObject(output, "first_values");
    for (size_t i = 0; i < count && i < SHOWN_VALUES; i++) {
        cJSON_AddItemToArray(first_values, element_json(tensor, i));
    }
    size_t finite = 0;
    size_t least = 0;
    size_t most = 0;
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        double number = element_number(tensor, i);
        if (isfinite(number)) {
            least = finite == 0 || element_is_less(tensor, i, least) ? i : least;
            most = finite == 0 || element_is_less(tensor, most, i) ? i : most;
            sum += number;
            finite++;
        }
    }
    cJSON_AddNumberToObject(output, "element_count", (double)count);
    cJSON_AddNumberToObject(output, "not_finite_count", (double)(count - finite));
    cJSON_AddItemToObject(output, "min", finite ? element_json(tensor, least) : cJSON_CreateNull());
    cJSON_AddItemToObject(output, "max", finite ? element_json(tensor, most) : cJSON_CreateNull());
    cJSON_AddItemToObject(output, "mean", finite ? cJSON_CreateNumber(sum / (double)finite) : cJSON_CreateNull());
}

static void add_output(cli_job *job, cJSON *outputs, const char *name, const char *folder) {
    const miai_tensor *tensor = miai_output(job->context, name);
    cJSON *output = report_append_tensor(outputs, tensor);
    add_summary(output, tensor);
    char *path = folder ? tensor_file_path(folder, name) : NULL;
    cJSON_AddItemToObject(output, "file", path ? cJSON_CreateString(path) : cJSON_CreateNull());
    free(path);
}

static bool save_outputs(cli_job *job, const name_list *chosen, const char *folder) {
    miai_file *files = allocate_zeroed(chosen->count, sizeof *files);
    for (size_t i = 0; i < chosen->count; i++) {
        files[i] = tensor_file("", miai_output(job->context, chosen->names[i]));
    }
    bool saved = miai_files_write(folder, files, chosen->count, job->config, &job->error) == MIAI_OK;
    tensor_files_free(files, chosen->count);
    return saved;
}

/* Those that --output names, each once, or else all. */
static name_list chosen_outputs(const cli_job *job) {
    size_t all = miai_model_output_count(job->model);
    name_list list = {(const char **)allocate_zeroed(all + job->arguments.count, sizeof(const char *)), 0};
    size_t position = 0;
    for (const char *name; (name = argument_next(&job->arguments, "--output", &position));) {
        bool repeated = false;
        for (size_t i = 0; i < list.count; i++) {
            repeated = repeated || strcmp(list.names[i], name) == 0;
        }
        if (!repeated) {
            list.names[list.count++] = name;
        }
    }
    if (list.count == 0) {
        for (; list.count < all; list.count++) {
            list.names[list.count] = miai_model_output(job->model, list.count)->name;
        }
    }
    return list;
}

static void hash_output(sha256 *hash, const miai_tensor *tensor) {
    sha256_add(hash, tensor->name, strlen(tensor->name) + 1);
    const char *dtype = miai_dtype_name(tensor->dtype);
    sha256_add(hash, dtype, strlen(dtype) + 1);
    for (int axis = 0; axis < tensor->rank; axis++) {
        char size[32];
        snprintf(size, sizeof size, "%s%" PRId64, axis ? "," : "", tensor->shape[axis]);
        sha256_add(hash, size, strlen(size));
    }
    sha256_add(hash, "", 1);
    sha256_add(hash, tensor->data, miai_shape_count(tensor->rank, tensor->shape) * miai_dtype_size(tensor->dtype));
}

static int by_name(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* docs/reproducible.md specifies it. */
static void add_digest(const cli_job *job, const name_list *chosen, cJSON *report) {
    const char **sorted = (const char **)allocate_zeroed(chosen->count + 1, sizeof *sorted);
    memcpy((void *)sorted, (const void *)chosen->names, chosen->count * sizeof *sorted);
    qsort((void *)sorted, chosen->count, sizeof *sorted, by_name);
    sha256 hash = sha256_begin();
    for (size_t i = 0; i < chosen->count; i++) {
        hash_output(&hash, miai_output(job->context, sorted[i]));
    }
    char digest[SHA256_TEXT_BYTES];
    sha256_finish(&hash, digest);
    cJSON_AddStringToObject(report, "digest", digest);
    free((void *)sorted);
}

static bool run_and_save(cli_job *job, const input_set *inputs, const name_list *chosen, cJSON *report) {
    miai_error *error = &job->error;
    const char *folder = argument_text(&job->arguments, "--output-dir");
    bool done = (!folder || tensor_files_are_distinct(tensor_file_path, folder, chosen->names, chosen->count, error)) &&
                job_open_session(job) &&
                miai_context_select_outputs(job->context, chosen->names, chosen->count, error) == MIAI_OK &&
                miai_run(job->context, inputs->tensors, inputs->count, error) == MIAI_OK &&
                report_nest(report, "model", miai_report_model(job->model, error), error) &&
                report_nest(report, "session", miai_report_session(job->session, error), error) &&
                (!folder || save_outputs(job, chosen, folder));
    inputs_describe(inputs, report);
    cJSON *outputs = cJSON_AddArrayToObject(report, "outputs");
    for (size_t i = 0; done && i < chosen->count; i++) {
        add_output(job, outputs, chosen->names[i], folder);
    }
    if (done) {
        add_digest(job, chosen, report);
    }
    return done;
}

static cJSON *run_model(cli_job *job) {
    if (!job_load_model(job)) {
        return NULL;
    }
    cJSON *report = cJSON_CreateObject();
    name_list chosen = chosen_outputs(job);
    input_set inputs = {0};
    bool done = inputs_read(&inputs, job, INPUTS_REQUIRED) && run_and_save(job, &inputs, &chosen, report);
    inputs_free(&inputs);
    free((void *)chosen.names);
    return report_finish(report, done);
}

static void print_output(const cJSON *output) {
    print_tensor(output);
    printf("%s%s\n  values ", *text_field(output, "file") ? " -> " : "", text_field(output, "file"));
    print_list(field(output, "first_values"));
    puts(number_field(output, "element_count") > SHOWN_VALUES ? ", ..." : "");
    if (!cJSON_IsNull(field(output, "mean"))) {
        fputs("  min ", stdout);
        print_value(field(output, "min"));
        fputs(", max ", stdout);
        print_value(field(output, "max"));
        printf(", mean %.6g\n", number_field(output, "mean"));
    }
    if (number_field(output, "not_finite_count") > 0) {
        printf("  NaN or infinite: %.0f of %.0f\n", number_field(output, "not_finite_count"),
               number_field(output, "element_count"));
    }
}

static void print_run(const cJSON *report) {
    print_session("backend", field(report, "session"));
    putchar('\n');
    const cJSON *output = NULL;
    cJSON_ArrayForEach(output, field(report, "outputs")) {
        print_output(output);
    }
    if (cJSON_IsTrue(field(field(report, "session"), "reproducible"))) {
        printf("\ndigest      %s\n", text_field(report, "digest"));
    }
}

const command run_command = {
    .syntax = {.name = "run",
               .summary = "Run a model on given inputs",
               .operands = {"MODEL"},
               .options = {run_options, input_options, config_options}},
    .run = run_model,
    .print = print_run,
};
