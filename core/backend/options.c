/* Holding NAME.key settings to what importers and backends declare. */
#include "core/backend/plugin.h"
#include "core/base/error.h"
#include "core/config/keys.h"
#include "core/formats/network.h"

#include <stdio.h>
#include <string.h>

static void offer_options(suggestion *best, const char *owner, const miai_option *options) {
    for (const miai_option *option = options; option && option->key; option++) {
        char key[sizeof best->nearest];
        (void)snprintf(key, sizeof key, "%s.%s", owner, option->key);
        suggest_offer(best, key);
    }
}

/* A backend that cannot be listed or loaded only makes the suggestion poorer. */
static void offer_backend_options(suggestion *best, const miai_config *config) {
    arena memory = {0};
    const char **names = NULL;
    size_t count = 0;
    if (plugin_list(config, &memory, &names, &count, NULL) == MIAI_OK) {
        for (size_t i = 0; i < count; i++) {
            plugin loaded;
            if (plugin_load(config, names[i], &loaded, NULL) == MIAI_OK) {
                offer_options(best, names[i], loaded.table.options);
            }
        }
    }
    arena_free(&memory);
}

static void append_nearest_key(const miai_config *config, const char *key, miai_error *error) {
    suggestion best = suggest_for(key);
    config_offer_own_keys(&best);
    for (size_t i = 0; importer_at(i); i++) {
        offer_options(&best, importer_at(i)->name, importer_at(i)->options);
    }
    offer_backend_options(&best, config);
    suggest_append(&best, error);
}

miai_status config_refuse_key(const miai_config *config, const char *key, miai_error *error) {
    error_set(error, MIAI_ERROR_CONFIG, "unknown key '%s'", key);
    append_nearest_key(config, key, error);
    return MIAI_ERROR_CONFIG;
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
    return config_refuse_key(config, given->key, error);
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
    append_nearest_key(config, given->key, error);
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

miai_status config_check_options(const miai_config *config, miai_error *error) {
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
