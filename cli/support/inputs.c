#include "inputs.h"

#include "file_names.h"
#include "platform.h"
#include "report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_SEED 1

const option input_options[] = {
    {"--input", OPTION_TEXT, "NAME=FILE", "read one input from a .npy, .npz or .pb file, or all from FILE.npz alone",
     NULL},
    {"--input-dir", OPTION_TEXT, "DIR", "read DIR/NAME.npy for each input that --input does not give", NULL},
    {"--dim", OPTION_SIZE_PAIR, "NAME=N", "the size of a symbolic dimension, such as batch=8; may be repeated", NULL},
    {0},
};

const option sample_options[] = {
    {"--seed", OPTION_WHOLE, "N", "the seed of the inputs that no file gives (default 1)", NULL},
    {0},
};

typedef struct input_source {
    const miai_tensor_info *info;
    char *path;
    miai_tensor *from_file;
    miai_tensor *sample;
    char *rows; /* the file's data at another batch size */
} input_source;

/* The name of the axis's dimension; NULL if its size is fixed or has no name. */
static const char *axis_name(const miai_tensor_info *info, int axis) {
    bool named = axis < info->rank && info->shape[axis] < 0 && strcmp(info->dim_names[axis], "?") != 0;
    return named ? info->dim_names[axis] : NULL;
}

static bool same_name(const char *left, const char *right) {
    return left && right && strcmp(left, right) == 0;
}

/* Adds a name to a list in a message, unless it is there. */
static void list_name(char *list, size_t size, const char *name) {
    char quoted[MIAI_MESSAGE_SIZE];
    snprintf(quoted, sizeof quoted, "\"%s\"", name);
    size_t used = strlen(list);
    if (!strstr(list, quoted)) {
        snprintf(list + used, size - used, "%s\"%s\"", used ? ", " : "", name);
    }
}

/* ---- Finding the files ---- */

static bool names_archive(const char *word) {
    const char *dot = strrchr(word, '.');
    return dot && strcmp(dot, ".npz") == 0 && (!strchr(word, '=') || platform_is_regular_file(word));
}

static void set_path(input_source *source, const char *file, const char *part) {
    size_t size = strlen(file) + strlen(part) + 1;
    free(source->path);
    source->path = allocate_bytes(size);
    snprintf(source->path, size, "%s%s", file, part);
}

/* One ONNX file gives all tensors of a sequence or an optional, which follow each other among the inputs. */
static void assign_container(input_set *inputs, input_source *first, const char *file) {
    static const char *const parts[][4] = {{"sequence", "/elements", "/shapes"},
                                           {"optional", "/value", "/present"},
                                           {"optional sequence", "/value.elements", "/value.shapes", "/present"}};
    cJSON *metadata = cJSON_Parse(miai_model_metadata_json(inputs->job->model));
    const char *kind = text_field(field(field(metadata, "onnx"), "containers"), first->info->name);
    size_t room = inputs->count - (size_t)(first - inputs->sources);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        for (size_t k = 0; strcmp(kind, parts[i][0]) == 0 && k < 3 && k < room && parts[i][k + 1]; k++) {
            set_path(first + k, file, parts[i][k + 1]);
        }
    }
    cJSON_Delete(metadata);
}

/* Both a name and a path may hold '=', so the longest input name that fits is the one meant. */
static bool assign_file(input_set *inputs, const char *pair) {
    if (!strchr(pair, '=')) {
        return fail(&inputs->job->error, "--input needs NAME=FILE, or FILE.npz, but got \"%s\"", pair);
    }
    input_source *chosen = NULL;
    size_t longest = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        size_t length = strlen(inputs->sources[i].info->name);
        if (length >= longest && strncmp(pair, inputs->sources[i].info->name, length) == 0 && pair[length] == '=') {
            chosen = &inputs->sources[i];
            longest = length;
        }
    }
    if (!chosen) {
        char names[MIAI_MESSAGE_SIZE / 2] = "";
        for (size_t i = 0; i < inputs->count; i++) {
            list_name(names, sizeof names, inputs->sources[i].info->name);
        }
        return fail(&inputs->job->error, "--input %s: %s has no such input; it has %s", pair,
                    inputs->job->arguments.operands[0], *names ? names : "none");
    }
    const char *path = pair + longest + 1;
    set_path(chosen, path, "");
    const char *dot = strrchr(path, '.');
    if (dot && strcmp(dot, ".pb") == 0) {
        assign_container(inputs, chosen, path);
    }
    return true;
}

/* The only way to learn whether an archive has an array is to try to read it. */
static bool folder_has(const char *folder, const char *name) {
    char *path = tensor_file_find(folder, name);
    bool exists = platform_path_exists(path);
    if (!exists && platform_is_regular_file(folder)) {
        miai_error error = {0};
        miai_tensor_free(miai_tensor_load(path, NULL, NULL, &error));
        exists = error.status != MIAI_ERROR_FILE;
    }
    free(path);
    return exists;
}

/* What a record has. Zero is no record. */
typedef struct recorded_inputs {
    const char *folder;
    const cJSON *optional_names;
} recorded_inputs;

static bool lists_name(const cJSON *names, const char *name) {
    const cJSON *each = NULL;
    cJSON_ArrayForEach(each, names) {
        if (same_name(cJSON_GetStringValue(each), name)) {
            return true;
        }
    }
    return false;
}

static bool assign_folder(input_set *inputs, const char *given_folder, recorded_inputs record) {
    const char *folder = given_folder ? given_folder : record.folder;
    const char **names = (const char **)allocate_zeroed(inputs->count, sizeof(const char *));
    size_t count = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        input_source *source = &inputs->sources[i];
        bool is_required = i < miai_model_input_count(inputs->job->model);
        const char *name = source->info->name;
        if (!source->path &&
            (is_required || (given_folder ? folder_has(folder, name) : lists_name(record.optional_names, name)))) {
            names[count++] = name;
            source->path = tensor_file_find(folder, name);
        }
    }
    bool distinct = tensor_files_are_distinct(tensor_file_find, folder, names, count, &inputs->job->error);
    free((void *)names);
    return distinct;
}

static bool assign_files(input_set *inputs, recorded_inputs record) {
    const argument_list *arguments = &inputs->job->arguments;
    const char *folder = argument_text(arguments, "--input-dir");
    size_t position = 0;
    for (const char *word; (word = argument_next(arguments, "--input", &position));) {
        bool is_archive = names_archive(word);
        if (is_archive && folder) {
            return fail(&inputs->job->error, "%s and %s would both give all inputs; use --input NAME=FILE", folder,
                        word);
        }
        if (is_archive && !platform_is_regular_file(word)) {
            return fail(&inputs->job->error, "%s: no such file", word);
        }
        if (!is_archive && !assign_file(inputs, word)) {
            return false;
        }
        folder = is_archive ? word : folder;
    }
    return !(folder || record.folder) || assign_folder(inputs, folder, record);
}

/* Drops the optional inputs that have no file. From here on, the others are inputs like any other. */
static bool require_given(input_set *inputs) {
    cli_job *job = inputs->job;
    size_t required = miai_model_input_count(job->model);
    const char **names = (const char **)allocate_zeroed(inputs->count, sizeof(const char *));
    size_t given = 0;
    for (size_t i = required; i < inputs->count; i++) {
        if (inputs->sources[i].path) {
            names[given] = inputs->sources[i].info->name;
            inputs->sources[required + given++] = inputs->sources[i];
        }
    }
    inputs->count = required + given;
    miai_model *model = given ? miai_model_require_inputs(job->model, names, given, &job->error) : NULL;
    free((void *)names);
    if (model) {
        inputs->loaded = job->model;
        job->model = model;
    }
    return given == 0 || model;
}

/* ---- Dimensions ---- */

/* The position of a dimension in `dims`, where it is added with `size` if it is new. */
static size_t bind_dim(input_set *inputs, const char *name, int64_t size, const char *file) {
    for (size_t i = 0; i < inputs->dim_count; i++) {
        if (strcmp(inputs->dims[i].name, name) == 0) {
            return i;
        }
    }
    inputs->dims[inputs->dim_count] = (miai_dim){name, size};
    inputs->dim_files[inputs->dim_count] = file;
    return inputs->dim_count++;
}

static bool bind_file_dims(input_set *inputs, const input_source *source) {
    const miai_tensor_info *info = source->info;
    miai_error *error = &inputs->job->error;
    if (info->rank >= 0 && info->rank != source->from_file->rank) {
        return fail(error, "%s: its shape has rank %d, but input \"%s\" needs rank %d", source->path,
                    source->from_file->rank, info->name, info->rank);
    }
    for (int axis = 0; axis < info->rank; axis++) {
        int64_t size = source->from_file->shape[axis];
        if (info->shape[axis] >= 0 && info->shape[axis] != size) {
            return fail(error, "%s: its shape has %" PRId64 " on axis %d, but input \"%s\" needs %" PRId64,
                        source->path, size, axis, info->name, info->shape[axis]);
        }
        const char *name = axis_name(info, axis);
        size_t bound = name ? bind_dim(inputs, name, size, source->path) : 0;
        if (!name || inputs->dims[bound].size == size) {
            continue;
        }
        inputs->dim_is_mixed[bound] = true;
        if (miai_model_metadata_number(inputs->job->model, "miai.dims_are_labels", 0) == 0) {
            return fail(error, "%s: input \"%s\" has %s=%" PRId64 " on axis %d, but %s has %s=%" PRId64, source->path,
                        info->name, name, size, axis, inputs->dim_files[bound], name, inputs->dims[bound].size);
        }
    }
    return true;
}

/* The model's own copy of the name in NAME=N. */
static const char *find_dim_name(input_set *inputs, const char *pair, size_t length) {
    char names[MIAI_MESSAGE_SIZE / 2] = "";
    for (size_t i = 0; i < inputs->count; i++) {
        for (int axis = 0; axis < MIAI_MAX_RANK; axis++) {
            const char *name = axis_name(inputs->sources[i].info, axis);
            if (name && strncmp(name, pair, length) == 0 && name[length] == '\0') {
                return name;
            }
            if (name) {
                list_name(names, sizeof names, name);
            }
        }
    }
    fail(&inputs->job->error, "--dim %s: %s has no such dimension; it has %s", pair, inputs->job->arguments.operands[0],
         *names ? names : "none");
    return NULL;
}

static bool apply_dim_flag(input_set *inputs, const char *pair) {
    const char *equals = strrchr(pair, '=');
    const char *name = find_dim_name(inputs, pair, (size_t)(equals - pair));
    if (!name) {
        return false;
    }
    int64_t size = strtoll(equals + 1, NULL, 10);
    size_t bound = bind_dim(inputs, name, size, NULL);
    if (inputs->dim_is_mixed[bound]) {
        return fail(&inputs->job->error, "--dim %s contradicts the files, which give %s several sizes", pair, name);
    }
    bool may_differ = inputs->policy >= INPUTS_REBATCHED && same_name(name, inputs_batch_name(inputs));
    if (inputs->dim_files[bound] && inputs->dims[bound].size != size && !may_differ) {
        return fail(&inputs->job->error, "--dim %s contradicts %s, which has %s=%" PRId64, pair,
                    inputs->dim_files[bound], name, inputs->dims[bound].size);
    }
    inputs->dims[bound].size = size;
    return true;
}

/* ---- Making the tensors ---- */

/* Repeats or cuts `tensor` along one axis, to `size`. */
static bool resize_axis(input_source *source, miai_tensor *tensor, int axis, int64_t size, miai_error *error) {
    size_t old_size = (size_t)tensor->shape[axis];
    if (old_size == 0) {
        return fail(error, "%s: it has no rows to repeat", source->path);
    }
    size_t outer = miai_shape_count(axis, tensor->shape);
    size_t row = miai_shape_count(tensor->rank - axis - 1, tensor->shape + axis + 1) * miai_dtype_size(tensor->dtype);
    char *rows = allocate_zeroed((size_t)size, outer * row);
    for (size_t block = 0; row > 0 && block < outer; block++) {
        for (size_t i = 0; i < (size_t)size; i++) {
            memcpy(rows + (block * (size_t)size + i) * row,
                   (const char *)tensor->data + (block * old_size + i % old_size) * row, row);
        }
    }
    free(source->rows);
    tensor->data = source->rows = rows;
    tensor->shape[axis] = size;
    return true;
}

/* Replaces the planned shape in `tensor` with the file's tensor, at the planned batch. */
static bool take_file(input_set *inputs, input_source *source, miai_tensor *tensor) {
    miai_tensor planned = *tensor;
    *tensor = *source->from_file;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (same_name(axis_name(source->info, axis), inputs_batch_name(inputs)) &&
            planned.shape[axis] != tensor->shape[axis] &&
            !resize_axis(source, tensor, axis, planned.shape[axis], &inputs->job->error)) {
            return false;
        }
    }
    return true;
}

static uint64_t seed_of(const input_set *inputs) {
    return argument_whole(&inputs->job->arguments, "--seed", DEFAULT_SEED);
}

static miai_status choose_shapes(input_set *inputs) {
    cli_job *job = inputs->job;
    if (inputs->policy == INPUTS_REQUIRED) {
        return miai_model_input_shapes(job->model, inputs->dims, inputs->dim_count, inputs->tensors, &job->error);
    }
    for (size_t i = 0; i < inputs->count; i++) {
        inputs->tensors[i] = inputs->sources[i].from_file ? *inputs->sources[i].from_file : (miai_tensor){0};
    }
    int64_t batch = inputs->policy == INPUTS_CHECKED ? 2 : 1;
    return miai_model_sample_shapes(job->model, inputs->dims, inputs->dim_count, batch, seed_of(inputs),
                                    inputs->tensors, &job->error);
}

static bool make_tensors(input_set *inputs) {
    if (choose_shapes(inputs) != MIAI_OK) {
        return false;
    }
    for (size_t i = 0; i < inputs->count; i++) {
        if (inputs->sources[i].from_file && !take_file(inputs, &inputs->sources[i], &inputs->tensors[i])) {
            return false;
        }
    }
    return true;
}

static bool read_source(input_set *inputs, input_source *source) {
    cli_job *job = inputs->job;
    if (!source->path) {
        return inputs->policy != INPUTS_REQUIRED ||
               fail(&job->error, "%s needs input \"%s\"; give it with --input %s=FILE.npy or --input-dir DIR",
                    job->arguments.operands[0], source->info->name, source->info->name);
    }
    source->from_file = miai_tensor_load(source->path, source->info, job->config, &job->error);
    return source->from_file && miai_config_protect_file(job->config, source->path, &job->error) == MIAI_OK &&
           bind_file_dims(inputs, source);
}

static bool read_inputs(input_set *inputs, cli_job *job, input_policy policy, recorded_inputs record) {
    size_t required = miai_model_input_count(job->model);
    size_t count = required + miai_model_optional_input_count(job->model);
    *inputs = (input_set){
        .job = job,
        .policy = policy,
        .count = count,
        .tensors = allocate_zeroed(count, sizeof(miai_tensor)),
        .sources = allocate_zeroed(count, sizeof(input_source)),
        .dims = allocate_zeroed(count * MIAI_MAX_RANK, sizeof(miai_dim)),
        .dim_files = (const char **)allocate_zeroed(count * MIAI_MAX_RANK, sizeof(const char *)),
        .dim_is_mixed = allocate_zeroed(count * MIAI_MAX_RANK, sizeof(bool)),
    };
    for (size_t i = 0; i < count; i++) {
        inputs->sources[i].info =
            i < required ? miai_model_input(job->model, i) : miai_model_optional_input(job->model, i - required);
    }
    bool done = assign_files(inputs, record) && require_given(inputs);
    for (size_t i = 0; done && i < inputs->count; i++) {
        done = read_source(inputs, &inputs->sources[i]);
    }
    size_t position = 0;
    for (const char *pair; done && (pair = argument_next(&job->arguments, "--dim", &position));) {
        done = apply_dim_flag(inputs, pair);
    }
    return done && make_tensors(inputs);
}

bool inputs_read(input_set *inputs, cli_job *job, input_policy policy) {
    return read_inputs(inputs, job, policy, (recorded_inputs){0});
}

bool inputs_read_recorded(input_set *inputs, cli_job *job, const char *folder, const cJSON *optional_names) {
    return read_inputs(inputs, job, INPUTS_REQUIRED, (recorded_inputs){folder, optional_names});
}

bool inputs_sample(input_set *inputs) {
    cli_job *job = inputs->job;
    for (size_t i = 0; i < inputs->count; i++) {
        input_source *source = &inputs->sources[i];
        if (source->from_file) {
            continue;
        }
        miai_tensor *sample = miai_tensor_sample(job->model, &inputs->tensors[i], seed_of(inputs), &job->error);
        if (!sample) {
            return false;
        }
        miai_tensor_free(source->sample);
        source->sample = sample;
        inputs->tensors[i] = *sample;
    }
    return true;
}

const char *inputs_batch_name(const input_set *inputs) {
    const char *name = inputs->count > 0 ? axis_name(inputs->sources[0].info, 0) : NULL;
    for (size_t i = 0; i < inputs->dim_count; i++) {
        name = inputs->dim_is_mixed[i] && same_name(inputs->dims[i].name, name) ? NULL : name;
    }
    return name;
}

int64_t inputs_batch(const input_set *inputs) {
    return inputs->count > 0 && inputs->tensors[0].rank > 0 ? inputs->tensors[0].shape[0] : 1;
}

bool inputs_set_batch(input_set *inputs, int64_t batch) {
    size_t bound = bind_dim(inputs, inputs_batch_name(inputs), batch, NULL);
    inputs->dims[bound].size = batch;
    return make_tensors(inputs) && inputs_sample(inputs);
}

void inputs_describe(const input_set *inputs, cJSON *report) {
    cJSON *list = cJSON_AddArrayToObject(report, "inputs");
    for (size_t i = 0; i < inputs->count; i++) {
        const char *path = inputs->sources[i].path;
        cJSON_AddItemToObject(report_append_tensor(list, &inputs->tensors[i]), "file",
                              path ? cJSON_CreateString(path) : cJSON_CreateNull());
    }
}

/* Seeded values cannot know what a model asks of them, such as sizes that fit a Reshape. */
static void blame_samples(const input_set *inputs) {
    for (size_t i = 0; i < inputs->count && inputs->job->error.status == MIAI_ERROR_INPUT; i++) {
        if (inputs->sources[i].sample) {
            char *message = inputs->job->error.message;
            size_t length = strlen(message);
            snprintf(message + length, MIAI_MESSAGE_SIZE - length,
                     ". Inputs without a file got seeded values: give real ones with --input or --input-dir");
            return;
        }
    }
}

void inputs_free(input_set *inputs) {
    blame_samples(inputs);
    for (size_t i = 0; i < inputs->count; i++) {
        free(inputs->sources[i].path);
        miai_tensor_free(inputs->sources[i].from_file);
        miai_tensor_free(inputs->sources[i].sample);
        free(inputs->sources[i].rows);
    }
    if (inputs->loaded) {
        miai_model_free(inputs->job->model);
        inputs->job->model = inputs->loaded;
    }
    free(inputs->tensors);
    free(inputs->sources);
    free(inputs->dims);
    free((void *)inputs->dim_files);
    free(inputs->dim_is_mixed);
}
