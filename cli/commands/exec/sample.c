#include "sample.h"

#include "exec_protocol.h"
#include "support/file_names.h"
#include "support/platform.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define LONGEST_FILE_STEM 200

/* ---- Reading ---- */

static char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    if (!file) {
        return NULL;
    }
    struct stat found;
    *size = fstat(fileno(file), &found) == 0 ? (size_t)found.st_size : 0;
    char *bytes = allocate_bytes(*size);
    *size = fread(bytes, 1, *size, file);
    fclose(file);
    return bytes;
}

/* Gives the bytes that it took, or 0 if the tensor is cut short. */
static size_t take_tensor(run_sample *sample, const char *at, size_t left) {
    exec_tensor header;
    if (left < sizeof header) {
        return 0;
    }
    memcpy(&header, at, sizeof header);
    size_t data_offset = sizeof header + exec_padded(header.name_bytes);
    size_t bytes = data_offset + exec_padded(header.data_bytes);
    if (bytes > left) {
        return 0;
    }
    size_t count = sample->input_count + sample->output_count;
    sample->tensors = platform_or_exit(realloc(sample->tensors, (count + 1) * sizeof *sample->tensors));
    miai_tensor *tensor = &sample->tensors[count];
    *tensor = (miai_tensor){.name = at + sizeof header,
                            .dtype = (miai_dtype)header.dtype,
                            .rank = (int)header.rank,
                            .data = at + data_offset};
    memcpy(tensor->shape, header.shape, sizeof tensor->shape);
    sample->seed = header.seed;
    ++*(header.is_output ? &sample->output_count : &sample->input_count);
    return bytes;
}

bool sample_read(run_sample *sample, const char *path, miai_error *error) {
    size_t size = 0;
    *sample = (run_sample){.bytes = read_file(path, &size), .tensors = allocate_zeroed(1, sizeof(miai_tensor))};
    if (!sample->bytes) {
        return fail(error, "%s: cannot open it: %s", path, strerror(errno));
    }
    for (size_t used = 0, taken = 0; used < size; used += taken) {
        taken = take_tensor(sample, sample->bytes + used, size - used);
        if (taken == 0) {
            return fail(error, "%s: the file is cut short", path);
        }
    }
    return true;
}

void sample_free(run_sample *sample) {
    free(sample->tensors);
    free(sample->bytes);
}

/* ---- Saving ---- */

static bool names_suit_files(const miai_tensor *tensors, size_t count) {
    const char **names = (const char **)allocate_zeroed(count, sizeof(const char *));
    bool are_short = true;
    for (size_t i = 0; i < count; i++) {
        names[i] = tensors[i].name;
        are_short = are_short && strlen(names[i]) <= LONGEST_FILE_STEM;
    }
    bool suit = are_short && tensor_files_are_distinct(tensor_file_path, "", names, count, &(miai_error){0});
    free((void *)names);
    return suit;
}

/* Frees `value`. */
static void add_option(cJSON *words, const char *name, char *value) {
    if (words) {
        cJSON_AddItemToArray(words, cJSON_CreateString(name));
        cJSON_AddItemToArray(words, cJSON_CreateString(value));
    }
    free(value);
}

/* If the tensors' names cannot name the files, those are numbered. `words` may be NULL. */
static bool save_tensors(const miai_tensor *tensors, size_t count, const char *parent, const char *name, cJSON *words,
                         miai_error *error) {
    char *folder = path_in(parent, name);
    bool by_name = names_suit_files(tensors, count);
    miai_file *files = allocate_zeroed(count, sizeof *files);
    for (size_t i = 0; i < count; i++) {
        files[i] = by_name ? tensor_file("", &tensors[i])
                           : (miai_file){.path = text_format("%zu.npy", i), .tensor = &tensors[i]};
        if (!by_name) {
            add_option(words, "--input", text_format("%s=%s/%s", tensors[i].name, folder, files[i].path));
        }
    }
    if (by_name && count > 0) {
        add_option(words, "--input-dir", text_format("%s", folder));
    }
    bool done = count == 0 || miai_files_write(folder, files, count, NULL, error) == MIAI_OK;
    tensor_files_free(files, count);
    free(folder);
    return done;
}

bool sample_save(const run_sample *sample, const char *folder, cJSON *words, miai_error *error) {
    return save_tensors(sample->tensors, sample->input_count, folder, "inputs", words, error) &&
           save_tensors(sample->tensors + sample->input_count, sample->output_count, folder, "outputs", NULL, error);
}
