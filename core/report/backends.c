/* Reports on backends: all that can be found, and those that a session has opened. */
#include "core/backend/device_search.h"
#include "core/backend/options.h"
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/base/pool.h"
#include "core/config/paths.h"
#include "core/report/common.h"
#include "core/runtime/session.h"

#include <stdio.h>
#include <string.h>

static const char *const device_kinds[] = {"other", "host", "integrated_gpu", "unified_gpu", "discrete_gpu"};
static const char *const precision_names[] = {"full", "half"};
static const char *const lowering_names[] = {"auto", "always", "never"};

/* `choices` is a list such as "a|b", or NULL if any text will do. */
static void add_choices(json_builder *json, cJSON *option, const char *choices) {
    cJSON *list = json_add(json, option, "choices", choices ? cJSON_CreateArray() : cJSON_CreateNull());
    arena memory = {0};
    char *words = choices ? arena_text(&memory, choices) : NULL;
    json->failed |= choices && !words;
    char *rest = NULL;
    for (char *word = words ? strtok_r(words, "|", &rest) : NULL; word; word = strtok_r(NULL, "|", &rest)) {
        json_add_text(json, list, NULL, word);
    }
    arena_free(&memory);
}

/* Only opening a device shows whether it is reproducible. */
static void add_refusal(json_builder *json, cJSON *device, const backend *listed, size_t index) {
    miai_error cause;
    miai_pool *pool = miai_pool_new(1, &cause);
    backend *tried = pool ? backend_load(listed->config, listed->plugin.table.name, &cause) : NULL;
    bool opens = tried && backend_list_devices(tried, &cause) == MIAI_OK &&
                 backend_open_checked(tried, &tried->devices[index], pool, &cause) == MIAI_OK;
    json->failed |= !opens && cause.status == MIAI_ERROR_MEMORY;
    json_add_text(json, device, "not_reproducible", opens ? NULL : cause.message);
    backend_free(tried);
    miai_pool_free(pool);
}

static void add_devices_and_options(json_builder *json, cJSON *entry, const backend *loaded) {
    cJSON *devices = json_add_array(json, entry, "devices");
    for (size_t i = 0; loaded && i < loaded->device_count; i++) {
        cJSON *device = json_add_object(json, devices, NULL);
        json_add_number(json, device, "index", (double)i);
        json_add_text(json, device, "name", loaded->devices[i].name);
        json_add_text(json, device, "kind", device_kinds[loaded->devices[i].kind]);
        json_add_text(json, device, "driver", loaded->devices[i].driver);
        if (loaded->config->reproducible) {
            add_refusal(json, device, loaded, i);
        }
    }
    cJSON *options = json_add_array(json, entry, "options");
    for (const miai_option *option = loaded ? loaded->plugin.table.options : NULL; option && option->key; option++) {
        cJSON *described = json_add_object(json, options, NULL);
        json_add_text(json, described, "key", option->key);
        add_choices(json, described, option->choices);
        json_add_text(json, described, "help", option->help ? option->help : "");
    }
}

static void add_backend(json_builder *json, cJSON *list, const miai_config *config, const char *name) {
    miai_error cause;
    backend *loaded = backend_load(config, name, &cause);
    bool usable = loaded && backend_list_devices(loaded, &cause) == MIAI_OK;
    json->failed |= !usable && cause.status == MIAI_ERROR_MEMORY;
    char abi[16] = "";
    if (loaded) {
        (void)snprintf(abi, sizeof abi, "%d.%d", loaded->plugin.table.abi_major, loaded->plugin.table.abi_minor);
    }
    cJSON *entry = json_add_object(json, list, NULL);
    json_add_text(json, entry, "name", name);
    json_add_bool(json, entry, "loaded", loaded != NULL);
    json_add_text(json, entry, "path", loaded && loaded->plugin.path[0] ? loaded->plugin.path : NULL);
    json_add_text(json, entry, "description", loaded ? loaded->plugin.table.description : NULL);
    json_add_text(json, entry, "abi", loaded ? abi : NULL);
    json_add_number(json, entry, "arithmetic_version", loaded ? loaded->plugin.table.arithmetic_version : 0);
    json_add_text(json, entry, "error", usable ? NULL : cause.message);
    add_devices_and_options(json, entry, loaded);
    backend_free(loaded);
}

char *miai_report_backends(const miai_config *config, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    config = config_or_defaults(config);
    arena memory = {0};
    const char **folders = NULL;
    const char **names = NULL;
    size_t folder_count = 0;
    size_t name_count = 0;
    char *text = NULL;
    if (options_check(config, error) == MIAI_OK &&
        config_plugin_folders(config, &memory, &folders, &folder_count, error) == MIAI_OK &&
        plugin_list(config, &memory, &names, &name_count, error) == MIAI_OK) {
        json_builder json = json_begin();
        cJSON *path = json_add_array(&json, json.root, "search_path");
        for (size_t i = 0; i < folder_count; i++) {
            json_add_text(&json, path, NULL, folders[i]);
        }
        cJSON *list = json_add_array(&json, json.root, "backends");
        for (size_t i = 0; i < name_count; i++) {
            add_backend(&json, list, config, names[i]);
        }
        text = json_finish_text(&json, error);
    }
    arena_free(&memory);
    return text;
}

void report_session(json_builder *json, cJSON *object, const miai_session *session) {
    cJSON *list = json_add_array(json, object, "backends");
    for (size_t i = 0; i < session->backend_count; i++) {
        const backend *open = session->backends[i];
        cJSON *entry = json_add_object(json, list, NULL);
        json_add_text(json, entry, "name", open->plugin.table.name);
        json_add_text(json, entry, "device", open->device->name);
        json_add_text(json, entry, "driver", open->device->driver);
        json_add_text(json, entry, "arithmetic", open->opened.arithmetic);
        json_add_text(json, entry, "variant", open->opened.variant);
    }
    json_add_text(json, object, "precision", precision_names[session->config->precision]);
    json_add_bool(json, object, "reproducible", session->config->reproducible);
    if (session->config->reproducible) {
        json_add_number(json, object, "arithmetic_version", MIAI_ARITHMETIC_VERSION);
    }
    json_add_text(json, object, "lowering", lowering_names[session->config->lowering]);
    json_add_number(json, object, "threads", (double)pool_thread_count(session->pool));
}

char *miai_report_session(const miai_session *session, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!session) {
        error_null_argument(error, "session");
        return NULL;
    }
    json_builder json = json_begin();
    report_session(&json, json.root, session);
    return json_finish_text(&json, error);
}
