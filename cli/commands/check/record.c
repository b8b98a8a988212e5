#include "record.h"

#include "support/file_names.h"
#include "support/platform.h"
#include "support/report.h"

#include <errno.h>
#include <inttypes.h>
#include <miai/backend.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RECORD_KEY "miai_record"
#define RECORD_VERSION 1
#define RECORD_FILE "record.json"
#define RECORD_MAX_BYTES ((size_t)1 << 20)

/* `others` ends with NULL. */
static bool refuse_with(cli_job *job, const char *chosen, const char *const *others) {
    for (; *others; others++) {
        if (argument_given(&job->arguments, *others)) {
            return fail(&job->error, "%s cannot be combined with %s", chosen, *others);
        }
    }
    return true;
}

static bool files_are_distinct(cli_job *job, tensor_path_fn path_of, const char *folder, size_t count,
                               const miai_tensor_info *(*tensor_at)(const miai_model *, size_t)) {
    const char **names = (const char **)allocate_zeroed(count, sizeof(const char *));
    for (size_t i = 0; i < count; i++) {
        names[i] = tensor_at(job->model, i)->name;
    }
    bool distinct = tensor_files_are_distinct(path_of, folder, names, count, &job->error);
    free((void *)names);
    return distinct;
}

static bool read_or_sample(cli_job *job, input_set *inputs) {
    return job_load_model(job) && inputs_read(inputs, job, INPUTS_CHECKED) && inputs_sample(inputs);
}

/* ---- Saving ---- */

static cJSON *parse_file(FILE *file) {
    char *text = allocate_bytes(RECORD_MAX_BYTES);
    cJSON *root = cJSON_ParseWithLength(text, fread(text, 1, RECORD_MAX_BYTES, file));
    free(text);
    fclose(file);
    return root;
}

static bool holds_record(const char *folder) {
    char *path = path_in(folder, RECORD_FILE);
    FILE *file = platform_is_regular_file(path) ? fopen(path, "rb") : NULL;
    cJSON *root = file ? parse_file(file) : NULL;
    bool found = is_record(root);
    cJSON_Delete(root);
    free(path);
    return found;
}

/* The user named only the folder, so files in it are replaced only if they are an earlier record's. */
static bool replaces_no_foreign_file(cli_job *job, const char *folder, const miai_file *files, size_t count) {
    bool is_clear = true;
    for (size_t i = holds_record(folder) ? count : 0; is_clear && i < count; i++) {
        char *path = path_in(folder, files[i].path);
        is_clear = !platform_is_regular_file(path) ||
                   fail(&job->error, "%s: this file is not part of a record; name another folder", path);
        free(path);
    }
    return is_clear;
}

static bool write_record(cli_job *job, const input_set *inputs, const cJSON *record) {
    size_t output_count = miai_model_output_count(job->model);
    if (!files_are_distinct(job, tensor_file_path, "inputs", miai_model_input_count(job->model), miai_model_input) ||
        !files_are_distinct(job, tensor_file_path, "outputs", output_count, miai_model_output)) {
        return false;
    }
    miai_file *files = allocate_zeroed(inputs->count + output_count + 1, sizeof *files);
    size_t count = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        files[count++] = tensor_file("inputs", &inputs->tensors[i]);
    }
    for (size_t i = 0; i < output_count; i++) {
        files[count++] = tensor_file("outputs", miai_output(job->context, miai_model_output(job->model, i)->name));
    }
    char *text = cJSON_Print(record);
    files[count] = (miai_file){.path = RECORD_FILE, .text = text};
    const char *folder = argument_text(&job->arguments, "--save");
    bool done = replaces_no_foreign_file(job, folder, files, count + 1) &&
                miai_files_write(folder, files, count + 1, job->config, &job->error) == MIAI_OK;
    cJSON_free(text);
    tensor_files_free(files, count);
    return done;
}

bool record_read_inputs(cli_job *job, input_set *inputs) {
    static const char *const comparing[] = {"--against",    "--expected", "--exact", "--localise",
                                            "--reproducer", "--report",   NULL};
    return refuse_with(job, "--save", comparing) && read_or_sample(job, inputs);
}

/* The folder may still have the file of an optional input that only an earlier record was given. */
static void add_optional_inputs(const input_set *inputs, cJSON *record) {
    cJSON *names = inputs->loaded ? cJSON_AddArrayToObject(record, "optional_inputs") : NULL;
    for (size_t i = miai_model_input_count(inputs->loaded); names && i < inputs->count; i++) {
        cJSON_AddItemToArray(names, cJSON_CreateString(inputs->tensors[i].name));
    }
}

/* As text, since a JSON number does not hold 64 bits. */
static void add_seed(const miai_context *context, cJSON *record) {
    if (miai_context_run_seed(context) != 0) {
        char *digits = text_format("%" PRIu64, miai_context_run_seed(context));
        cJSON_AddStringToObject(record, "seed", digits);
        free(digits);
    }
}

cJSON *record_save(cli_job *job, const input_set *inputs) {
    miai_error *error = &job->error;
    cJSON *record = cJSON_CreateObject();
    cJSON_AddNumberToObject(record, RECORD_KEY, RECORD_VERSION);
    /* A check without a seed draws from seed 0, so a record does too. */
    bool done = miai_config_is_set(job->config, "seed") || miai_config_set(job->config, "seed", "0", error) == MIAI_OK;
    done = done && job_open_session(job) && miai_run(job->context, inputs->tensors, inputs->count, error) == MIAI_OK;
    if (done) {
        cJSON_AddStringToObject(record, "miai_version", miai_version());
        cJSON_AddStringToObject(record, "model_name", miai_model_name(job->model));
        add_optional_inputs(inputs, record);
        add_seed(job->context, record);
        done = report_nest(record, "session", miai_report_session(job->session, error), error) &&
               write_record(job, inputs, record);
    }
    return report_finish(record, done);
}

bool is_record(const cJSON *report) {
    return field(report, RECORD_KEY) != NULL;
}

void print_record(const cJSON *record) {
    print_session("backend", field(record, "session"));
    puts("\nsaved the inputs and outputs");
}

/* ---- Reading ---- */

static bool turns_mode_off(const argument_list *arguments) {
    bool is_off = false;
    size_t position = 0;
    for (const char *pair; (pair = argument_next(arguments, "--set", &position));) {
        is_off = strcmp(pair, "reproducible=false") == 0 || (is_off && strcmp(pair, "reproducible=true") != 0);
    }
    return is_off;
}

/* A reproducible record turns that mode on. If a flag turns it off, the ordinary tolerance holds. */
static bool adopt_mode(cli_job *job, const char *path, expected_set *expected) {
    const cJSON *session = field(expected->record, "session");
    if (!cJSON_IsTrue(field(session, "reproducible")) || turns_mode_off(&job->arguments)) {
        return true;
    }
    if (number_field(session, "arithmetic_version") != MIAI_ARITHMETIC_VERSION) {
        return fail(&job->error,
                    "%s: this record has version %g of the arithmetic, and this miai has %d. To compare within a "
                    "tolerance, pass --set reproducible=false",
                    path, number_field(session, "arithmetic_version"), MIAI_ARITHMETIC_VERSION);
    }
    expected->is_exact = true;
    return miai_config_set(job->config, "reproducible", "true", &job->error) == MIAI_OK;
}

static bool check_record(cli_job *job, const char *path, expected_set *expected) {
    const cJSON *record = expected->record;
    miai_error *error = &job->error;
    if (!cJSON_IsNumber(field(record, RECORD_KEY))) {
        return fail(error, "%s: this is not a record that `miai check --save` wrote", path);
    }
    if (number_field(record, RECORD_KEY) != RECORD_VERSION) {
        return fail(error, "%s: this record has version %g, and this miai reads version %d%s", path,
                    number_field(record, RECORD_KEY), RECORD_VERSION,
                    number_field(record, RECORD_KEY) > RECORD_VERSION ? ": upgrade miai" : "");
    }
    const char *precision = text_field(field(record, "session"), "precision");
    expected->half = strcmp(precision, "half") == 0;
    if (!expected->half && strcmp(precision, "full") != 0) {
        return fail(error, "%s: session.precision must be \"full\" or \"half\"", path);
    }
    if (strcmp(text_field(record, "model_name"), miai_model_name(job->model)) != 0) {
        return fail(error, "%s: it was recorded from model \"%s\", but %s is \"%s\"", path,
                    text_field(record, "model_name"), job->arguments.operands[0], miai_model_name(job->model));
    }
    if (miai_config_set(job->config, "seed", field(record, "seed") ? text_field(record, "seed") : "0", error) !=
        MIAI_OK) {
        return fail(error, "%s: seed must be the digits of a whole number below 2^64, as a string", path);
    }
    return adopt_mode(job, path, expected);
}

/* A folder without the file is a plain folder of outputs, and so is an archive. */
static bool read_record(cli_job *job, const char *path, expected_set *expected) {
    FILE *file = fopen(path, "rb");
    if (!file) {
        return errno == ENOENT || errno == ENOTDIR ||
               fail(&job->error, "%s: cannot open it: %s", path, strerror(errno));
    }
    expected->record = parse_file(file);
    return check_record(job, path, expected);
}

/* The size that the model or the inputs set for an output's axis, or -1. */
static int64_t known_size(const miai_tensor_info *info, int axis, const input_set *inputs) {
    for (size_t i = 0; info->shape[axis] < 0 && i < inputs->dim_count; i++) {
        if (strcmp(inputs->dims[i].name, info->dim_names[axis]) == 0) {
            return inputs->dims[i].size;
        }
    }
    return info->shape[axis];
}

/* The library compares shapes too, but only after the run, and it cannot name the file. */
static bool output_fits(const char *path, const miai_tensor *tensor, const miai_tensor_info *info,
                        const input_set *inputs) {
    miai_error *error = &inputs->job->error;
    /* The shapes that an ONNX file declares for its outputs do not bind a run. */
    if (miai_model_metadata_number(inputs->job->model, "onnx.ir_version", 0) > 0) {
        return true;
    }
    if (info->rank >= 0 && info->rank != tensor->rank) {
        return fail(error, "%s: its shape has rank %d, but output \"%s\" has rank %d", path, tensor->rank, info->name,
                    info->rank);
    }
    for (int axis = 0; axis < info->rank; axis++) {
        int64_t size = known_size(info, axis, inputs);
        if (size >= 0 && size != tensor->shape[axis]) {
            return fail(error, "%s: its shape has %" PRId64 " on axis %d, but these inputs give output \"%s\" %" PRId64,
                        path, tensor->shape[axis], axis, info->name, size);
        }
    }
    return true;
}

static bool read_outputs(cli_job *job, const char *folder, const input_set *inputs, expected_set *expected) {
    expected->count = miai_model_output_count(job->model);
    expected->tensors = allocate_zeroed(expected->count, sizeof(miai_tensor));
    expected->owned = (miai_tensor **)allocate_zeroed(expected->count, sizeof(miai_tensor *));
    bool done = files_are_distinct(job, tensor_file_find, folder, expected->count, miai_model_output);
    for (size_t i = 0; done && i < expected->count; i++) {
        const miai_tensor_info *info = miai_model_output(job->model, i);
        char *path = tensor_file_find(folder, info->name);
        expected->owned[i] = miai_tensor_load(path, info, job->config, &job->error);
        done = expected->owned[i] && output_fits(path, expected->owned[i], info, inputs);
        if (done) {
            expected->tensors[i] = *expected->owned[i];
        }
        free(path);
    }
    return done;
}

static bool read_expected(cli_job *job, input_set *inputs, expected_set *expected) {
    char *record_path = path_in(expected->folder, RECORD_FILE);
    char *input_folder = path_in(expected->folder, "inputs");
    char *output_folder = path_in(expected->folder, "outputs");
    bool has_inputs = argument_given(&job->arguments, "--input-dir") || argument_given(&job->arguments, "--input") ||
                      miai_model_input_count(job->model) == 0;
    bool done = read_record(job, record_path, expected) &&
                (expected->record || has_inputs ||
                 fail(&job->error, "%s: no such file; for a plain folder of outputs, give its inputs with --input-dir",
                      record_path)) &&
                inputs_read_recorded(inputs, job, expected->record ? input_folder : NULL,
                                     field(expected->record, "optional_inputs")) &&
                read_outputs(job, expected->record ? output_folder : expected->folder, inputs, expected);
    free(record_path);
    free(input_folder);
    free(output_folder);
    return done;
}

bool check_read_files(cli_job *job, input_set *inputs, expected_set *expected) {
    static const char *const unused[] = {"--against", "--seed", "--reproducer", "--report", NULL};
    expected->folder = argument_text(&job->arguments, "--expected");
    if (!expected->folder) {
        return read_or_sample(job, inputs);
    }
    return refuse_with(job, "--expected", unused) && job_load_model(job) && read_expected(job, inputs, expected);
}

void expected_describe(const expected_set *expected, cJSON *report) {
    if (expected->folder) {
        cJSON *object = cJSON_AddObjectToObject(report, "expected");
        cJSON_AddStringToObject(object, "folder", expected->folder);
        cJSON_AddItemToObject(object, "record",
                              expected->record ? cJSON_Duplicate(expected->record, true) : cJSON_CreateNull());
    }
}

void print_expected(const cJSON *described) {
    printf("%-12s%s\n", "against", text_field(described, "folder"));
    if (cJSON_IsObject(field(described, "record"))) {
        print_session("recorded on", field(field(described, "record"), "session"));
    }
}

void expected_free(expected_set *expected) {
    for (size_t i = 0; i < expected->count; i++) {
        miai_tensor_free(expected->owned[i]);
    }
    free((void *)expected->owned);
    free(expected->tensors);
    cJSON_Delete(expected->record);
}
