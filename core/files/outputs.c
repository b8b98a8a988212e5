/* Writing a command's output files, without overwriting its inputs. */
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/base/os/write.h"
#include "core/config/config.h"
#include "core/formats/tensors/npy.h"
#include "core/formats/tensors/npz.h"
#include "core/runtime/model.h"

#include <miai/tools.h>

miai_status miai_config_protect_file(miai_config *config, const char *path, miai_error *error) {
    if (!config || !path) {
        return config ? error_null_data(error, "path") : error_null_argument(error, "config");
    }
    arena memory = {0};
    const char *file = npz_split_path(path, &memory).file;
    bool added = file && file_list_add(&config->protected_files, file);
    arena_free(&memory);
    return added ? MIAI_OK : error_no_memory(error);
}

miai_status miai_config_protect_model(miai_config *config, const miai_model *model, miai_error *error) {
    if (!config || !model) {
        return error_null_argument(error, config ? "model" : "config");
    }
    return file_list_add_all(&config->protected_files, &model->net.sources) ? MIAI_OK : error_no_memory(error);
}

static miai_status write_text(FILE *stream, const void *text, miai_error *error) {
    (void)error;
    (void)fputs(text, stream);
    return MIAI_OK;
}

static miai_status describe_output(const char *folder, const miai_file *file, arena *memory, output_file *output,
                                   miai_error *error) {
    if (!file->path || !file->tensor == !file->text) {
        return error_set(error, MIAI_ERROR_USAGE, "a file to write needs a path, and either a tensor or a text");
    }
    *output = (output_file){
        .path = folder ? path_join(memory, folder, file->path) : file->path,
        .fill = file->tensor ? npy_write : write_text,
        .user = file->tensor ? (const void *)file->tensor : file->text,
        .follows_link = !folder,
        .makes_folder = folder != NULL,
    };
    return output->path ? MIAI_OK : error_no_memory(error);
}

miai_status miai_files_write(const char *folder, const miai_file *files, size_t count, const miai_config *config,
                             miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!files && count > 0) {
        return error_null_data(error, "list of files");
    }
    arena memory = {0};
    output_file *outputs = arena_alloc(&memory, count, sizeof *outputs);
    if (!outputs) {
        return error_no_memory(error);
    }
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < count; i++) {
        status = describe_output(folder, &files[i], &memory, &outputs[i], error);
    }
    if (status == MIAI_OK) {
        status = system_write_files(outputs, count, &config_or_defaults(config)->protected_files, error);
    }
    arena_free(&memory);
    return status;
}

miai_status miai_file_check_writable(const char *path, const miai_config *config, miai_error *error) {
    return path ? system_check_writable(path, &config_or_defaults(config)->protected_files, error)
                : error_null_data(error, "path");
}
