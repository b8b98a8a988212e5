#include "core/config/keys.h"

#include "core/base/error.h"
#include "core/config/paths.h"
#include "core/formats/fields.h"
#include "core/formats/network.h"
#include "core/formats/number.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A key with its value as text. The items and `file` are in the config's arena. */
typedef struct setting {
    const char *key;
    const char **items; /* one, unless the key takes a list */
    size_t count;
    const char *file;
} setting;

/* ---- The keys. A setter changes the config only if it succeeds. ---- */

int config_choose(const char *key, const char *value, const char *choices, miai_error *error) {
    int index = 0;
    for (const char *choice = choices; *choice; index++) {
        size_t length = strcspn(choice, "|");
        if (length == strlen(value) && strncmp(choice, value, length) == 0) {
            return index;
        }
        choice += length + (choice[length] == '|');
    }
    error_set(error, MIAI_ERROR_CONFIG, "%s must be one of %s, not '%s'", key, choices, value);
    return -1;
}

static miai_status set_precision(miai_config *config, const setting *given, miai_error *error) {
    int choice = config_choose(given->key, given->items[0], "full|half", error);
    if (choice < 0) {
        return MIAI_ERROR_CONFIG;
    }
    config->precision = (miai_precision)choice;
    return MIAI_OK;
}

static miai_status set_reproducible(miai_config *config, const setting *given, miai_error *error) {
    int choice = config_choose(given->key, given->items[0], "true|false", error);
    if (choice < 0) {
        return MIAI_ERROR_CONFIG;
    }
    config->reproducible = choice == 0;
    return MIAI_OK;
}

static miai_status set_lowering(miai_config *config, const setting *given, miai_error *error) {
    int choice = config_choose(given->key, given->items[0], "auto|always|never", error);
    if (choice < 0) {
        return MIAI_ERROR_CONFIG;
    }
    config->lowering = (lowering_mode)choice;
    return MIAI_OK;
}

static miai_status set_tunings(miai_config *config, const setting *given, miai_error *error) {
    int choice = config_choose(given->key, given->items[0], "auto|off", error);
    if (choice < 0) {
        return MIAI_ERROR_CONFIG;
    }
    config->ignores_tunings = choice == 1;
    return MIAI_OK;
}

static miai_status set_paging(miai_config *config, const setting *given, miai_error *error) {
    int choice = config_choose(given->key, given->items[0], "auto|off", error);
    if (choice < 0) {
        return MIAI_ERROR_CONFIG;
    }
    config->keeps_sources = choice == 1;
    return MIAI_OK;
}

static miai_status set_count(size_t *count, size_t least, size_t most, const setting *given, miai_error *error) {
    const char *text = given->items[0];
    unsigned long long value = strtoull(text, NULL, 10);
    if (text[0] == '\0' || text[strspn(text, "0123456789")] != '\0' || value < least || value > most) {
        return error_set(error, MIAI_ERROR_CONFIG, "%s must be a whole number from %zu to %zu, not '%s'", given->key,
                         least, most, text);
    }
    *count = (size_t)value;
    return MIAI_OK;
}

static miai_status set_threads(miai_config *config, const setting *given, miai_error *error) {
    return set_count(&config->threads, 0, LIMIT_THREADS, given, error);
}

static miai_status set_max_cached_plans(miai_config *config, const setting *given, miai_error *error) {
    return set_count(&config->max_cached_plans, 1, LIMIT_PLAN_CACHE, given, error);
}

static miai_status set_plan_cache_mib(miai_config *config, const setting *given, miai_error *error) {
    return set_count(&config->plan_cache_mib, 0, LIMIT_PLAN_CACHE_MIB, given, error);
}

static miai_status set_seed(miai_config *config, const setting *given, miai_error *error) {
    const char *text = given->items[0];
    errno = 0;
    uint64_t seed = strtoull(text, NULL, 10);
    if (text[0] == '\0' || text[strspn(text, "0123456789")] != '\0' || errno == ERANGE) {
        return error_set(error, MIAI_ERROR_CONFIG, "seed must be a whole number from 0 to 2^64 - 1, not '%s'", text);
    }
    config->seed = seed;
    config->has_seed = true;
    return MIAI_OK;
}

static miai_status set_device(miai_config *config, const setting *given, miai_error *error) {
    (void)error;
    config->device = given->items[0][0] != '\0' ? given->items[0] : NULL;
    return MIAI_OK;
}

static miai_status check_backend_name(const setting *given, size_t index, miai_error *error) {
    const char *name = given->items[index];
    if (!config_is_backend_name(name)) {
        return error_set(error, MIAI_ERROR_CONFIG,
                         "backend: '%s' is not a backend's name, which is short and made of a-z, 0-9, _ and -", name);
    }
    if (strcmp(name, "auto") == 0) {
        return error_set(error, MIAI_ERROR_CONFIG, "backend: 'auto' cannot be listed with other backends");
    }
    for (size_t i = 0; i < index; i++) {
        if (strcmp(given->items[i], name) == 0) {
            return error_set(error, MIAI_ERROR_CONFIG, "backend: '%s' is listed twice", name);
        }
    }
    return MIAI_OK;
}

static miai_status set_backend(miai_config *config, const setting *given, miai_error *error) {
    if (given->count == 0 || given->count > LIMIT_BACKENDS) {
        return error_set(error, MIAI_ERROR_CONFIG, "backend must be 'auto', or 1 to %d names", LIMIT_BACKENDS);
    }
    size_t count = given->count == 1 && strcmp(given->items[0], "auto") == 0 ? 0 : given->count;
    for (size_t i = 0; i < count; i++) {
        if (check_backend_name(given, i, error) != MIAI_OK) {
            return MIAI_ERROR_CONFIG;
        }
    }
    memset(config->backends, 0, sizeof config->backends);
    memcpy(config->backends, given->items, count * sizeof *given->items);
    config->backend_count = count;
    return MIAI_OK;
}

static miai_status set_cache_dir(miai_config *config, const setting *given, miai_error *error) {
    bool empty = given->items[0][0] == '\0';
    const char *folder = empty ? NULL : config_resolve_path(&config->memory, given->items[0], given->file);
    if (!empty && !folder) {
        return error_no_memory(error);
    }
    config->cache_dir = folder;
    return MIAI_OK;
}

static miai_status set_plugin_path(miai_config *config, const setting *given, miai_error *error) {
    size_t count = 0;
    for (size_t i = 0; i < given->count; i++) {
        if (given->items[i][0] != '\0') { /* an empty entry does not mean the current folder */
            given->items[count] = config_resolve_path(&config->memory, given->items[i], given->file);
            if (!given->items[count++]) {
                return error_no_memory(error);
            }
        }
    }
    config->plugin_path = given->items;
    config->plugin_path_count = count;
    return MIAI_OK;
}

static miai_status set_nothing(miai_config *config, const setting *given, miai_error *error) {
    (void)config;
    (void)given;
    (void)error;
    return MIAI_OK;
}

static miai_status set_option(miai_config *config, const setting *given, miai_error *error) {
    size_t index = 0;
    while (index < config->option_count && strcmp(config->options[index].key, given->key) != 0) {
        index++;
    }
    if (index == LIMIT_CONFIG_OPTIONS) {
        return error_set(error, MIAI_ERROR_CONFIG, "there are more NAME.key settings than the limit of %d",
                         LIMIT_CONFIG_OPTIONS);
    }
    config_option *options = config_copy_array(config, config->options, config->option_count, sizeof *options);
    const char *key = arena_text(&config->memory, given->key);
    if (!options || !key) {
        return error_no_memory(error);
    }
    options[index] = (config_option){key, given->items[0], given->file};
    config->options = options;
    config->option_count += index == config->option_count;
    return MIAI_OK;
}

typedef struct key_spec {
    const char *name;
    int kinds;              /* the JSON types that its value may have */
    const char *separators; /* between the items of a list that is given as text */
    miai_status (*set)(miai_config *config, const setting *given, miai_error *error);
} key_spec;

static const key_spec own_keys[] = {
    {"backend", cJSON_String | cJSON_Array, ", ", set_backend},
    {"device", cJSON_String | cJSON_Number, NULL, set_device},
    {"precision", cJSON_String, NULL, set_precision},
    {"reproducible", FIELD_BOOL, NULL, set_reproducible},
    {"lowering", cJSON_String, NULL, set_lowering},
    {"tunings", cJSON_String, NULL, set_tunings},
    {"threads", cJSON_Number, NULL, set_threads},
    {"max_cached_plans", cJSON_Number, NULL, set_max_cached_plans},
    {"plan_cache_mib", cJSON_Number, NULL, set_plan_cache_mib},
    {"paging", cJSON_String, NULL, set_paging},
    {"seed", cJSON_String | cJSON_Number, NULL, set_seed},
    {"cache_dir", cJSON_String, NULL, set_cache_dir},
    {"plugin_path", cJSON_String | cJSON_Array, ":", set_plugin_path},
    {"$schema", cJSON_String, NULL, set_nothing},
};

static const key_spec *find_key(const char *key) {
    static const key_spec option = {"NAME.key", cJSON_String | cJSON_Number | FIELD_BOOL, NULL, set_option};
    for (size_t i = 0; i < COUNT_OF(own_keys); i++) {
        if (strcmp(own_keys[i].name, key) == 0) {
            return &own_keys[i];
        }
    }
    return strchr(key, '.') ? &option : NULL;
}

_Static_assert(COUNT_OF(own_keys) <= 32, "keys_set has a bit for each key");

/* 0 for a NAME.key, which is set if it is among the options. */
static uint32_t key_bit(const char *key) {
    return strchr(key, '.') || !find_key(key) ? 0 : UINT32_C(1) << (find_key(key) - own_keys);
}

static miai_status apply_setting(miai_config *config, const key_spec *spec, const setting *given, miai_error *error) {
    miai_status status = spec->set(config, given, error);
    config->keys_set |= status == MIAI_OK ? key_bit(given->key) : 0;
    return status;
}

bool miai_config_is_set(const miai_config *config, const char *key) {
    return config && key && ((config->keys_set & key_bit(key)) || config_option_value(config, key));
}

/* ---- Unknown keys ---- */

void config_offer_options(suggestion *best, const char *owner, const miai_option *options) {
    for (const miai_option *option = options; option && option->key; option++) {
        char key[sizeof best->nearest];
        (void)snprintf(key, sizeof key, "%s.%s", owner, option->key);
        suggest_offer(best, key);
    }
}

void config_suggest_key(const miai_config *config, const char *key, key_offerer backend_keys, miai_error *error) {
    suggestion best = suggest_for(key);
    for (size_t i = 0; i < COUNT_OF(own_keys); i++) {
        suggest_offer(&best, own_keys[i].name);
    }
    for (size_t i = 0; importer_at(i); i++) {
        config_offer_options(&best, importer_at(i)->name, importer_at(i)->options);
    }
    backend_keys(&best, config);
    suggest_append(&best, error);
}

miai_status config_refuse_key(const miai_config *config, const char *key, key_offerer backend_keys, miai_error *error) {
    error_set(error, MIAI_ERROR_CONFIG, "unknown key '%s'", key);
    config_suggest_key(config, key, backend_keys, error);
    return MIAI_ERROR_CONFIG;
}

/* ---- From text ---- */

static miai_status set_from_text(miai_config *config, const key_spec *spec, setting given, const char *value,
                                 miai_error *error) {
    char *text = arena_text(&config->memory, value);
    given.items = arena_alloc(&config->memory, spec->separators ? strlen(value) / 2 + 1 : 1, sizeof *given.items);
    if (!text || !given.items) {
        return error_no_memory(error);
    }
    if (!spec->separators) {
        given.items[given.count++] = text;
        return apply_setting(config, spec, &given, error);
    }
    char *rest = NULL;
    for (char *item = strtok_r(text, spec->separators, &rest); item; item = strtok_r(NULL, spec->separators, &rest)) {
        given.items[given.count++] = item;
    }
    return apply_setting(config, spec, &given, error);
}

miai_status config_set_text(miai_config *config, const char *key, const char *value, key_offerer backend_keys,
                            miai_error *error) {
    const key_spec *spec = find_key(key);
    return spec ? set_from_text(config, spec, (setting){.key = key}, value, error)
                : config_refuse_key(config, key, backend_keys, error);
}

/* ---- From JSON ---- */

static miai_status set_from_list(miai_config *config, const key_spec *spec, setting given, const cJSON *list,
                                 miai_error *error) {
    given.items = arena_alloc(&config->memory, field_count(list), sizeof *given.items);
    if (!given.items) {
        return error_no_memory(error);
    }
    for (const cJSON *item = list->child; item; item = item->next) {
        if (!cJSON_IsString(item)) {
            return error_set(error, MIAI_ERROR_CONFIG, "%s[%zu] must be a string", given.key, given.count);
        }
        given.items[given.count] = arena_text(&config->memory, item->valuestring);
        if (!given.items[given.count++]) {
            return error_no_memory(error);
        }
    }
    return apply_setting(config, spec, &given, error);
}

miai_status config_set_json(miai_config *config, const cJSON *value, const char *file, key_offerer backend_keys,
                            miai_error *error) {
    setting given = {.key = value->string, .file = file};
    const key_spec *spec = find_key(given.key);
    if (!spec && cJSON_IsObject(value) && value->child) {
        return error_set(error, MIAI_ERROR_CONFIG, "unknown key '%s'; keys are not nested, but written as '%s.%s'",
                         given.key, given.key, value->child->string);
    }
    if (!spec) {
        return config_refuse_key(config, given.key, backend_keys, error);
    }
    if (fields_expect(value, spec->kinds, given.key, MIAI_ERROR_CONFIG, error) != MIAI_OK) {
        return MIAI_ERROR_CONFIG;
    }
    if (cJSON_IsArray(value)) {
        return set_from_list(config, spec, given, value, error);
    }
    if (cJSON_IsNumber(value)) {
        number_text number = number_write_real(value->valuedouble);
        return set_from_text(config, spec, given, number.text, error);
    }
    if (cJSON_IsBool(value)) {
        return set_from_text(config, spec, given, cJSON_IsTrue(value) ? "true" : "false", error);
    }
    return set_from_text(config, spec, given, value->valuestring, error);
}
