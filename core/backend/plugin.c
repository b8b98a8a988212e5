#include "core/backend/plugin.h"

#include "core/base/error.h"
#include "core/base/os/system.h"
#include "core/config/paths.h"
#include "plugins/cpu/reference/reference.h"

#include <stdlib.h>
#include <string.h>

#define FILE_PREFIX "miai-"
#define FILE_SUFFIX ".so"

miai_status plugin_adopt(const miai_backend *table, plugin *result, miai_error *error) {
    if (!table) {
        return error_set(error, MIAI_ERROR_BACKEND, "it gave no table");
    }
    if (table->abi_major != MIAI_ABI_MAJOR) {
        return error_set(error, MIAI_ERROR_BACKEND, "it was built for ABI %d.%d, but this miai has ABI %d.%d; %s",
                         table->abi_major, table->abi_minor, MIAI_ABI_MAJOR, MIAI_ABI_MINOR,
                         table->abi_major > MIAI_ABI_MAJOR ? "upgrade miai" : "rebuild the backend");
    }
    *result = (plugin){0};
    size_t size = table->size < sizeof *table ? table->size : sizeof *table;
    memcpy(&result->table, table, size - size % sizeof(void *));
    const miai_backend *slots = &result->table;
    if (!slots->name || !config_is_backend_name(slots->name)) {
        return error_set(error, MIAI_ERROR_BACKEND, "its table has no name made of a-z, 0-9, _ and -");
    }
    if (!slots->supports || !(slots->compile ? slots->release && slots->submit : slots->run_node != NULL)) {
        return error_set(error, MIAI_ERROR_BACKEND,
                         "its table needs `supports`, and either `run_node` or `compile`, `release` and `submit`");
    }
    return MIAI_OK;
}

/* `error` is not NULL. */
static miai_status load_file(const char *path, const char *name, plugin *result, miai_error *error) {
    system_function entry = system_load_function(path, "miai_backend_entry", error);
    if (!entry || plugin_adopt(((const miai_backend *(*)(void))entry)(), result, error) != MIAI_OK) {
        return error->status;
    }
    if (strcmp(result->table.name, name) != 0) {
        return error_set(error, MIAI_ERROR_BACKEND, "it calls itself '%s'", result->table.name);
    }
    (void)snprintf(result->path, sizeof result->path, "%s", path);
    return MIAI_OK;
}

static void advise_on_missing(const miai_config *config, const char *name, arena *memory, miai_error *error) {
    const char **names = NULL;
    size_t count = 0;
    error_append(error,
                 "\nThe plugin " FILE_PREFIX "%s" FILE_SUFFIX " is missing. A backend is usually a separate package: "
                 "install it, or add its folder to plugin_path or MIAI_PLUGIN_PATH.",
                 name);
    if (plugin_list(config, memory, &names, &count, NULL) == MIAI_OK) {
        for (size_t i = 0; i < count; i++) {
            error_append(error, i ? ", %s" : "\nBackends found: %s", names[i]);
        }
    }
}

/* The first file that exists is final: if that one is broken, a later build of the same name is not tried. */
static miai_status search(const miai_config *config, const char *name, arena *memory, plugin *result,
                          miai_error *error) {
    const char **folders = NULL;
    size_t count = 0;
    miai_status status = config_plugin_folders(config, memory, &folders, &count, error);
    if (status != MIAI_OK) {
        return status;
    }
    const char *file = arena_format(memory, FILE_PREFIX "%s" FILE_SUFFIX, name);
    miai_error tried;
    error_set(&tried, MIAI_ERROR_BACKEND, "backend '%s' could not be loaded. Tried:", name);
    for (size_t i = 0; i < count; i++) {
        const char *path = file ? path_join(memory, folders[i], file) : NULL;
        miai_error reason;
        if (!path) {
            return error_no_memory(error);
        }
        if (load_file(path, name, result, &reason) == MIAI_OK) {
            return MIAI_OK;
        }
        if (reason.status == MIAI_ERROR_MEMORY) {
            return error_set(error, MIAI_ERROR_MEMORY, "%s: out of memory while loading it", path);
        }
        bool names_path = strncmp(reason.message, path, strlen(path)) == 0;
        error_append(&tried, "\n  %s%s%s", names_path ? "" : path, names_path ? "" : ": ", reason.message);
        if (system_file_exists(path)) {
            return error_copy(error, &tried);
        }
    }
    advise_on_missing(config, name, memory, &tried);
    return error_copy(error, &tried);
}

miai_status plugin_load(const miai_config *config, const char *name, plugin *result, miai_error *error) {
    for (size_t i = 0; i < config->added_backend_count; i++) {
        if (strcmp(config->added_backends[i]->name, name) == 0) {
            return plugin_adopt(config->added_backends[i], result, error);
        }
    }
    if (strcmp(name, reference_backend.name) == 0) {
        return plugin_adopt(&reference_backend, result, error);
    }
    if (!config_is_backend_name(name)) {
        return error_set(error, MIAI_ERROR_CONFIG, "'%s' is no backend's name: use a-z, 0-9, _ and -", name);
    }
    arena memory = {0};
    miai_status status = search(config, name, &memory, result, error);
    arena_free(&memory);
    return status;
}

typedef struct name_list {
    const char **names;
    size_t count;
    size_t capacity;
    arena *memory;
} name_list;

static miai_status add_name(name_list *list, const char *name, miai_error *error) {
    for (size_t i = 0; name && i < list->count; i++) {
        if (strcmp(list->names[i], name) == 0) {
            return MIAI_OK;
        }
    }
    if (!name || !array_make_room(&list->names, &list->capacity, list->count, sizeof(char *))) {
        return error_no_memory(error);
    }
    list->names[list->count++] = name;
    return MIAI_OK;
}

static miai_status add_file_name(const char *file, void *user, miai_error *error) {
    name_list *list = user;
    const char *suffix = strrchr(file, '.');
    if (strncmp(file, FILE_PREFIX, strlen(FILE_PREFIX)) != 0 || !suffix || strcmp(suffix, FILE_SUFFIX) != 0) {
        return MIAI_OK;
    }
    const char *start = file + strlen(FILE_PREFIX);
    const char *name = arena_format(list->memory, "%.*s", (int)(suffix - start), start);
    return !name || config_is_backend_name(name) ? add_name(list, name, error) : MIAI_OK;
}

miai_status plugin_list(const miai_config *config, arena *memory, const char ***names, size_t *count,
                        miai_error *error) {
    name_list list = {.memory = memory};
    const char **folders = NULL;
    size_t folder_count = 0;
    miai_status status = config_plugin_folders(config, memory, &folders, &folder_count, error);
    for (size_t i = 0; status == MIAI_OK && i < config->added_backend_count; i++) {
        status = add_name(&list, config->added_backends[i]->name, error);
    }
    for (size_t i = 0; status == MIAI_OK && i < folder_count; i++) {
        status = system_list_folder(folders[i], add_file_name, &list, error);
    }
    if (status == MIAI_OK) {
        status = add_name(&list, reference_backend.name, error);
    }
    *names = status == MIAI_OK ? arena_copy(memory, list.names, list.count * sizeof(char *)) : NULL;
    *count = *names ? list.count : 0;
    free(list.names);
    return status == MIAI_OK && !*names ? error_no_memory(error) : status;
}
