#include "core/backend/options.h"

#include "core/backend/plugin.h"
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/config/file.h"
#include "core/config/keys.h"
#include "core/formats/network.h"

#include <string.h>

/* A backend that cannot be listed or loaded only makes the suggestion poorer. */
static void offer_backend_options(suggestion *best, const miai_config *config) {
    arena memory = {0};
    const char **names = NULL;
    size_t count = 0;
    if (plugin_list(config, &memory, &names, &count, NULL) == MIAI_OK) {
        for (size_t i = 0; i < count; i++) {
            plugin loaded;
            if (plugin_load(config, names[i], &loaded, NULL) == MIAI_OK) {
                config_offer_options(best, names[i], loaded.table.options);
            }
        }
    }
    arena_free(&memory);
}

static bool belongs_to(const char *key, const char *owner) {
    size_t length = strlen(owner);
    return strncmp(key, owner, length) == 0 && key[length] == '.';
}

static miai_status check_declared(const miai_config *config, const config_option *given, const miai_option *declared,
                                  miai_error *error) {
    const char *own_part = strchr(given->key, '.') + 1;
    for (const miai_option *option = declared; option && option->key; option++) {
        if (strcmp(option->key, own_part) == 0) {
            bool allowed = !option->choices || config_choose(given->key, given->value, option->choices, error) >= 0;
            return allowed ? MIAI_OK : MIAI_ERROR_CONFIG;
        }
    }
    return config_refuse_key(config, given->key, offer_backend_options, error);
}

static miai_status check_backend_option(const miai_config *config, const config_option *given, arena *memory,
                                        miai_error *error) {
    const char **names = NULL;
    size_t count = 0;
    miai_status status = plugin_list(config, memory, &names, &count, error);
    if (status != MIAI_OK) {
        return status;
    }
    for (size_t i = 0; i < count; i++) {
        if (belongs_to(given->key, names[i])) {
            plugin loaded;
            status = plugin_load(config, names[i], &loaded, error);
            if (status != MIAI_OK) {
                error_prefix(error, "key '%s'", given->key);
                return status;
            }
            return check_declared(config, given, loaded.table.options, error);
        }
    }
    error_set(error, MIAI_ERROR_CONFIG, "unknown key '%s': no importer or backend named '%.*s' was found", given->key,
              (int)strcspn(given->key, "."), given->key);
    config_suggest_key(config, given->key, offer_backend_options, error);
    return MIAI_ERROR_CONFIG;
}

static miai_status check_option(const miai_config *config, const config_option *given, miai_error *error) {
    for (size_t i = 0; importer_at(i); i++) {
        if (belongs_to(given->key, importer_at(i)->name)) {
            return check_declared(config, given, importer_at(i)->options, error);
        }
    }
    arena memory = {0};
    miai_status status = check_backend_option(config, given, &memory, error);
    arena_free(&memory);
    return status;
}

miai_status options_check(const miai_config *config, miai_error *error) {
    config = config_or_defaults(config);
    for (size_t i = 0; i < config->option_count; i++) {
        const config_option *given = &config->options[i];
        miai_status status = check_option(config, given, error);
        if (status != MIAI_OK) {
            if (given->file) {
                error_prefix(error, "%s", given->file);
            }
            return status;
        }
    }
    return MIAI_OK;
}

/* ---- The config calls that need the plugin loader ---- */

miai_status miai_config_set(miai_config *config, const char *key, const char *value, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!config || !key || !value) {
        return config ? error_null_data(error, "key or value") : error_null_argument(error, "config");
    }
    return config_set_text(config, key, value, offer_backend_options, error);
}

miai_status miai_config_read(miai_config *config, const char *path, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    return config ? config_read_file(config, path, offer_backend_options, error) : error_null_argument(error, "config");
}

miai_status miai_config_add_backend(miai_config *config, const miai_backend *backend, miai_error *error) {
    if (!config || !backend) {
        return config ? error_null_data(error, "backend") : error_null_argument(error, "config");
    }
    plugin adopted;
    miai_status status = plugin_adopt(backend, &adopted, error);
    return status == MIAI_OK ? config_add_backend(config, backend, error) : status;
}
