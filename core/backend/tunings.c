#include "core/backend/tunings.h"

#include "core/base/blob.h"
#include "core/base/error.h"
#include "core/base/os/system.h"
#include "core/config/paths.h"
#include "core/formats/fields.h"

#include <math.h>
#include <string.h>

#define FILE_NAME_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

/* A list of the entries that have the same shape. */
typedef struct entry_link {
    const cJSON *entry;
    const struct entry_link *next;
} entry_link;

void tunings_warn(tuning_store *store, const char *format, ...) {
    miai_error text;
    va_list values;
    va_start(values, format);
    error_set_v(&text, MIAI_OK, format, values);
    va_end(values);
    store->setup.host->log(store->setup.host, store->has_warned ? MIAI_LOG_DEBUG : MIAI_LOG_WARNING, "%s",
                           text.message);
    store->has_warned = true;
}

cJSON *tunings_parse(const char *path, const void *text, size_t size, miai_error *error) {
    cJSON *root = fields_parse(text, size, MIAI_ERROR_CONFIG, error);
    double version = cJSON_GetNumberValue(field_value(root, TUNINGS_VERSION_KEY));
    if (version == TUNINGS_VERSION && cJSON_IsArray(field_value(root, "entries"))) {
        return root;
    }
    if (version > TUNINGS_VERSION) {
        error_set(error, MIAI_ERROR_UNSUPPORTED, "a newer miai wrote it in version %.0f, and this one reads %d",
                  version, TUNINGS_VERSION);
    } else if (root) {
        error_set(error, MIAI_ERROR_CONFIG, "expected \"%s\": %d and a list \"entries\"", TUNINGS_VERSION_KEY,
                  TUNINGS_VERSION);
    }
    error_prefix(error, "%s", path);
    cJSON_Delete(root);
    return NULL;
}

static bool is_whole_entry(const cJSON *entry) {
    return cJSON_IsObject(entry) && cJSON_IsString(field_value(entry, "shape")) &&
           cJSON_IsNumber(field_value(entry, "batch")) && cJSON_IsArray(field_value(entry, "verified_batches")) &&
           cJSON_IsObject(field_value(entry, "knobs"));
}

static bool index_entries(tuning_store *store, tuning_file *file) {
    size_t position = 0;
    const cJSON *entry = NULL;
    const cJSON *entries = field_value(file->root, "entries");
    for (entry = entries->child; entry; entry = entry->next, position++) {
        if (!is_whole_entry(entry)) {
            tunings_warn(store, "ignoring a tuning: %s: entries[%zu] needs shape, batch, verified_batches and knobs",
                         file->path, position);
            continue;
        }
        const char *shape = field_text(entry, "shape");
        entry_link link = {entry, map_get_text(&file->by_shape, shape)};
        const entry_link *kept = arena_copy(&store->memory, &link, sizeof link);
        if (!kept || !map_put_text(&file->by_shape, shape, kept)) {
            return false;
        }
    }
    return true;
}

/* BACKEND-DEVICE.json in `folder`, with '_' for each byte that is unsafe in a file name. NULL when out of memory. */
static const char *file_path(tuning_store *store, const char *folder) {
    char *name = arena_format(&store->memory, "%s-%s.json", store->setup.backend_name, store->setup.device->name);
    if (!name) {
        return NULL;
    }
    for (char *unsafe = name; *(unsafe += strspn(unsafe, FILE_NAME_BYTES));) {
        *unsafe = '_';
    }
    return path_join(&store->memory, folder, name);
}

static bool load_file(tuning_store *store, tuning_file *file, const char *folder) {
    file->path = file_path(store, folder);
    if (!file->path) {
        return false;
    }
    if (!system_file_exists(file->path)) {
        return true;
    }
    miai_error cause = {0};
    blob *bytes = blob_from_file(file->path, &cause);
    file->root = bytes ? tunings_parse(file->path, bytes->data, bytes->size, &cause) : NULL;
    blob_release(bytes);
    if (cause.status == MIAI_ERROR_MEMORY) {
        return false;
    }
    if (!file->root) {
        tunings_warn(store, "ignoring the stored tunings: %s", cause.message);
    }
    return !file->root || index_entries(store, file);
}

/* Reproducible mode takes only the tunings that were shown to keep its bits. */
static const char *precision_of(const miai_config *config) {
    if (config->reproducible) {
        return "reproducible";
    }
    return config->precision == MIAI_PRECISION_FULL ? "full" : "half";
}

static cJSON *describe_target(const tuning_store *store) {
    json_builder json = json_begin();
    json_add_text(&json, json.root, "backend", store->setup.backend_name);
    json_add_text(&json, json.root, "device", store->setup.device->name);
    json_add_text(&json, json.root, "variant", store->setup.opened->variant);
    json_add_text(&json, json.root, "precision", precision_of(store->setup.config));
    if (store->setup.device->kind == MIAI_DEVICE_HOST) {
        json_add_number(&json, json.root, "threads", (double)store->setup.host->thread_count);
    }
    /* These two go last, so that an entry which first differs in one of them is known to be stale. */
    json_add_text(&json, json.root, "driver", store->setup.device->driver);
    json_add_text(&json, json.root, "build", store->setup.opened->build);
    return json_finish(&json, NULL);
}

bool tunings_load(tuning_store *store) {
    if (store->is_loaded) {
        return true;
    }
    const char *cache_dir = config_cache_dir(store->setup.config, &store->memory);
    store->folder = cache_dir ? path_join(&store->memory, cache_dir, "tunings") : NULL;
    store->target = describe_target(store);
    store->is_loaded = store->target && !store->memory.ran_out &&
                       (!store->folder || load_file(store, &store->user, store->folder)) &&
                       load_file(store, &store->system, config_system_tunings_dir());
    if (!store->is_loaded) {
        tunings_free(store);
    }
    return store->is_loaded;
}

void tunings_free(tuning_store *store) {
    cJSON_Delete(store->target);
    cJSON_Delete(store->user.root);
    cJSON_Delete(store->system.root);
    map_free(&store->user.by_shape);
    map_free(&store->system.by_shape);
    arena_free(&store->memory);
    *store =
        (tuning_store){.setup = store->setup, .has_warned = store->has_warned, .answer_count = store->answer_count};
}

const char *tuning_differs(const cJSON *entry, const cJSON *wanted) {
    for (const cJSON *item = wanted->child; item; item = item->next) {
        if (!cJSON_Compare(field_value(entry, item->string), item, true)) {
            return item->string;
        }
    }
    return NULL;
}

static bool serves_batch(const cJSON *entry, int64_t batch) {
    const cJSON *item = field_value(entry, "verified_batches")->child;
    while (item && cJSON_GetNumberValue(item) != (double)batch) {
        item = item->next;
    }
    return item != NULL;
}

static bool is_pinned(const cJSON *entry) {
    return cJSON_IsTrue(field_value(entry, "pinned"));
}

static bool ranks_before(const cJSON *entry, const cJSON *other, int64_t batch) {
    if (is_pinned(entry) != is_pinned(other)) {
        return is_pinned(entry);
    }
    return fabs(field_value(entry, "batch")->valuedouble - (double)batch) <
           fabs(field_value(other, "batch")->valuedouble - (double)batch);
}

static const cJSON *best_entry(tuning_store *store, const tuning_file *file, const char *signature, int64_t batch,
                               tuning_match *match) {
    const cJSON *best = NULL;
    for (const entry_link *link = map_get_text(&file->by_shape, signature); link; link = link->next) {
        const char *difference = tuning_differs(link->entry, store->target);
        if (!serves_batch(link->entry, batch)) {
            difference = "batch";
        }
        if (!difference) {
            best = !best || ranks_before(link->entry, best, batch) ? link->entry : best;
            continue;
        }
        store->setup.host->log(store->setup.host, MIAI_LOG_DEBUG, "a tuning of %s differs in its %s", signature,
                               difference);
        if (strcmp(difference, "driver") == 0 || strcmp(difference, "build") == 0) {
            match->stale = difference;
            match->path = file->path;
        }
    }
    return best;
}

tuning_match tunings_find(tuning_store *store, const char *signature, int64_t batch, const knob_list *list) {
    const tuning_file *files[] = {&store->user, &store->system};
    tuning_match match = {0};
    for (size_t i = 0; i < COUNT_OF(files) && !match.found; i++) {
        const cJSON *entry = best_entry(store, files[i], signature, batch, &match);
        miai_error cause;
        if (entry && knobs_read(field_value(entry, "knobs"), list, &match.values, &cause) != MIAI_OK) {
            tunings_warn(store, "ignoring a tuning: %s: %s: %s", files[i]->path, signature, cause.message);
        } else if (entry) {
            match.found = true;
            match.pinned = i == 0 && is_pinned(entry);
            match.path = files[i]->path;
        }
    }
    return match;
}

void tunings_choose(void *user, const miai_node *node, const miai_knob *knobs, size_t knob_count, int64_t *values) {
    tuning_store *store = user;
    knob_list list = knobs_offered(knobs, knob_count, values);
    if (list.count == 0 || store->withheld || store->ran_out) {
        return;
    }
    store->ran_out = !tunings_load(store);
    if (!store->user.root && !store->system.root) {
        return;
    }
    arena memory = {0};
    const char *signature = node_signature(node, &memory);
    store->ran_out = !signature;
    tuning_match match = signature ? tunings_find(store, signature, node_batch(node), &list) : (tuning_match){0};
    if (match.found) {
        memcpy(values, match.values.of, list.count * sizeof *values);
        store->answer_count += node != store->last_answered;
        store->last_answered = node;
    } else if (match.stale) {
        tunings_warn(store, "ignoring tunings in %s that were made with another %s; run `miai tune` again", match.path,
                     match.stale);
    }
    arena_free(&memory);
}
