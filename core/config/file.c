#include "core/config/file.h"

#include "core/base/blob.h"
#include "core/base/error.h"
#include "core/base/os/system.h"
#include "core/config/paths.h"
#include "core/formats/fields.h"

/* Sets every key, or none. */
static miai_status set_from_object(miai_config *config, const cJSON *root, const char *path, key_offerer backend_keys,
                                   miai_error *error) {
    miai_config draft = *config;
    const char *file = arena_text(&draft.memory, path);
    miai_status status = file ? MIAI_OK : error_no_memory(error);
    for (const cJSON *value = root->child; value && status == MIAI_OK; value = value->next) {
        status = config_set_json(&draft, value, file, backend_keys, error);
    }
    config->memory = draft.memory;
    if (status == MIAI_OK) {
        *config = draft;
    }
    return status;
}

static miai_status read_file(miai_config *config, const char *path, key_offerer backend_keys, miai_error *error) {
    if (!file_list_add(&config->protected_files, path)) {
        return error_no_memory(error);
    }
    miai_error cause = {0};
    blob *bytes = blob_from_file(path, &cause);
    if (!bytes) {
        return error_copy(error, &cause);
    }
    cJSON *root = fields_parse(bytes->data, bytes->size, MIAI_ERROR_CONFIG, &cause);
    bool done = root && set_from_object(config, root, path, backend_keys, &cause) == MIAI_OK;
    cJSON_Delete(root);
    blob_release(bytes);
    if (!done) {
        error_prefix(&cause, "%s", path);
        return error_copy(error, &cause);
    }
    log_message(&config->log, MIAI_LOG_DEBUG, "read the config %s", path);
    return MIAI_OK;
}

static miai_status read_default_file(miai_config *config, key_offerer backend_keys, miai_error *error) {
    arena memory = {0};
    const char *path = config_default_file(&memory);
    miai_status status = memory.ran_out ? error_no_memory(error) : MIAI_OK;
    if (status == MIAI_OK && system_file_exists(path)) {
        status = read_file(config, path, backend_keys, error);
    }
    arena_free(&memory);
    return status;
}

miai_status config_read_file(miai_config *config, const char *path, key_offerer backend_keys, miai_error *error) {
    if (path) {
        return read_file(config, path, backend_keys, error);
    }
    const char *named = system_variable("MIAI_CONFIG");
    if (named) {
        miai_status status = read_file(config, named, backend_keys, error);
        if (status != MIAI_OK) {
            error_prefix(error, "MIAI_CONFIG");
        }
        return status;
    }
    return read_default_file(config, backend_keys, error);
}
