/* Creating, copying and freeing a config, and the settings that are not keys. A config's arrays live in its arena and
 * are replaced rather than edited, so a shallow copy is a snapshot. */
#include "core/config/config.h"

#include "core/base/error.h"
#include "core/base/pool.h"

#include <stdlib.h>
#include <string.h>

#define DEFAULT_PLAN_CACHE 64
#define DEFAULT_PLAN_CACHE_MIB 48
#define LONGEST_BACKEND_NAME 64

const miai_config *config_or_defaults(const miai_config *config) {
    static const miai_config defaults = {.max_cached_plans = DEFAULT_PLAN_CACHE,
                                         .plan_cache_mib = DEFAULT_PLAN_CACHE_MIB};
    return config ? config : &defaults;
}

void *config_copy_array(miai_config *config, const void *items, size_t count, size_t size) {
    void *copy = arena_alloc(&config->memory, count + 1, size);
    if (copy && count > 0) {
        memcpy(copy, items, count * size);
    }
    return copy;
}

static bool own_text(miai_config *config, const char **text) {
    if (!*text) {
        return true;
    }
    *text = arena_text(&config->memory, *text);
    return *text != NULL;
}

/* Turns a shallow copy into a deep one, in the copy's own arena. */
static bool own_settings(miai_config *config) {
    config->plugin_path =
        config_copy_array(config, config->plugin_path, config->plugin_path_count, sizeof *config->plugin_path);
    config->options = config_copy_array(config, config->options, config->option_count, sizeof *config->options);
    config->added_backends =
        config_copy_array(config, config->added_backends, config->added_backend_count, sizeof(const miai_backend *));
    bool owned = config->plugin_path && config->options && config->added_backends &&
                 own_text(config, &config->device) && own_text(config, &config->cache_dir);
    for (size_t i = 0; i < config->backend_count && owned; i++) {
        owned = own_text(config, &config->backends[i]);
    }
    for (size_t i = 0; i < config->plugin_path_count && owned; i++) {
        owned = own_text(config, &config->plugin_path[i]);
    }
    for (size_t i = 0; i < config->option_count && owned; i++) {
        config_option *option = &config->options[i];
        owned = own_text(config, &option->key) && own_text(config, &option->value) && own_text(config, &option->file);
    }
    return owned;
}

miai_config *miai_config_copy(const miai_config *config, miai_error *error) {
    miai_config *copy = malloc(sizeof *copy);
    if (copy) {
        *copy = *config_or_defaults(config);
        copy->memory = (arena){0};
        copy->protected_files = (file_list){0};
        copy->pool = pool_retain(copy->pool);
    }
    if (!copy || !own_settings(copy) ||
        !file_list_add_all(&copy->protected_files, &config_or_defaults(config)->protected_files)) {
        miai_config_free(copy);
        error_no_memory(error);
        return NULL;
    }
    return copy;
}

miai_config *miai_config_new(miai_error *error) {
    return miai_config_copy(NULL, error);
}

void miai_config_free(miai_config *config) {
    if (config) {
        miai_pool_free(config->pool);
        file_list_free(&config->protected_files);
        arena_free(&config->memory);
        free(config);
    }
}

void miai_config_set_log(miai_config *config, miai_log_fn log, void *user) {
    if (config) {
        config->log.log = log;
        config->log.log_user = user;
    }
}

void miai_config_set_progress(miai_config *config, miai_progress_fn progress, void *user) {
    if (config) {
        config->log.progress = progress;
        config->log.progress_user = user;
    }
}

void miai_config_set_pool(miai_config *config, miai_pool *pool) {
    if (config) {
        miai_pool *previous = config->pool;
        config->pool = pool_retain(pool);
        miai_pool_free(previous);
    }
}

bool config_is_backend_name(const char *name) {
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-");
    return length > 0 && length <= LONGEST_BACKEND_NAME && name[length] == '\0';
}

miai_status config_add_backend(miai_config *config, const miai_backend *backend, miai_error *error) {
    size_t count = config->added_backend_count;
    for (size_t i = 0; i < count; i++) {
        if (strcmp(config->added_backends[i]->name, backend->name) == 0) {
            return error_set(error, MIAI_ERROR_CONFIG, "a backend named '%s' was already added", backend->name);
        }
    }
    const miai_backend **added = config_copy_array(config, config->added_backends, count, sizeof(const miai_backend *));
    if (!added) {
        return error_no_memory(error);
    }
    added[count] = backend;
    config->added_backends = added;
    config->added_backend_count++;
    return MIAI_OK;
}

const char *config_option_value(const miai_config *config, const char *key) {
    config = config_or_defaults(config);
    for (size_t i = 0; i < config->option_count; i++) {
        if (strcmp(config->options[i].key, key) == 0) {
            return config->options[i].value;
        }
    }
    return NULL;
}
