#include "core/tune/save.h"

#include "core/base/error.h"
#include "core/formats/fields.h"

#include <math.h>
#include <stdlib.h>

void tuning_describe(json_builder *json, cJSON *object, const tunable *shape, const search_result *result) {
    json_add_ints(json, object, "verified_batches", result->batches, result->batch_count);
    knobs_write(json, object, "knobs", &shape->knobs, &result->values);
    json_add_number(json, object, "default_seconds", round(result->default_seconds * 1e9) / 1e9);
    json_add_number(json, object, "tuned_seconds", round(result->tuned_seconds * 1e9) / 1e9);
}

static miai_status write_bytes(FILE *stream, const void *user, miai_error *error) {
    (void)error;
    const blob *bytes = user;
    (void)fwrite(bytes->data, 1, bytes->size, stream);
    return MIAI_OK;
}

static miai_status write_document(FILE *stream, const void *root, miai_error *error) {
    char *text = json_print(root, error);
    if (!text) {
        return MIAI_ERROR_MEMORY;
    }
    (void)fprintf(stream, "%s\n", text);
    free(text);
    return MIAI_OK;
}

static cJSON *empty_store(miai_error *error) {
    json_builder json = json_begin();
    json_add_number(&json, json.root, TUNINGS_VERSION_KEY, TUNINGS_VERSION);
    json_add_array(&json, json.root, "entries");
    return json_finish(&json, error);
}

/* Reads the store again. A damaged file is copied aside, since it may be a user's edit with one typo. */
static cJSON *read_for_merge(const char *path, arena *memory, miai_error *error) {
    if (!system_file_exists(path)) {
        return empty_store(error);
    }
    blob *bytes = blob_from_file(path, error);
    cJSON *root = bytes ? tunings_parse(path, bytes->data, bytes->size, error) : NULL;
    if (bytes && !root && error->status == MIAI_ERROR_CONFIG) {
        const char *copy = arena_format(memory, "%s.damaged", path);
        if ((copy ? system_write_file(copy, write_bytes, bytes, error) : error_no_memory(error)) == MIAI_OK) {
            root = empty_store(error);
        }
    }
    blob_release(bytes);
    return root;
}

static cJSON *find_entry(const cJSON *root, const cJSON *identity) {
    cJSON *entries = field_value(root, "entries");
    cJSON *entry = entries ? entries->child : NULL;
    while (entry && (!cJSON_IsObject(entry) || tuning_differs(entry, identity))) {
        entry = entry->next;
    }
    return entry;
}

static double effort_of(const cJSON *entry, const char *path) {
    return fmax(cJSON_GetNumberValue(json_at(entry, path)), 0); /* 0 if it is missing */
}

/* If another tuner saved an entry meanwhile, the two were never timed together. The longer search wins. */
static bool may_replace(const cJSON *stored, const cJSON *raced, const search_result *result) {
    return !cJSON_IsTrue(field_value(stored, "pinned")) &&
           (cJSON_Compare(field_value(stored, "knobs"), field_value(raced, "knobs"), true) ||
            effort_of(stored, "effort.seconds") <= result->search_seconds);
}

static miai_status merge(cJSON *root, const tunable *shape, const search_result *result, bool *changed,
                         miai_error *error) {
    json_builder json = json_begin();
    tunable_identify(&json, shape);
    json_add_number(&json, json.root, "batch", (double)shape->batch);
    cJSON *stored = json.failed ? NULL : find_entry(root, json.root);
    *changed = !stored || may_replace(stored, find_entry(shape->owner->tunings.user.root, json.root), result);
    tuning_describe(&json, json.root, shape, result);
    cJSON *effort = json_add_object(&json, json.root, "effort");
    json_add_number(&json, effort, "candidate_count",
                    effort_of(stored, "effort.candidate_count") + (double)result->candidate_count);
    json_add_number(&json, effort, "seconds",
                    round((effort_of(stored, "effort.seconds") + result->search_seconds) * 1e3) / 1e3);
    json_add_bool(&json, json.root, "pinned", false);
    cJSON *entry = json_finish(&json, error);
    cJSON *entries = field_value(root, "entries");
    if (entry && *changed) {
        (void)(stored ? cJSON_ReplaceItemViaPointer(entries, stored, entry) : cJSON_AddItemToArray(entries, entry));
        return MIAI_OK;
    }
    miai_status status = entry ? MIAI_OK : MIAI_ERROR_MEMORY;
    cJSON_Delete(entry);
    return status;
}

miai_status tuning_save(const tunable *shape, const search_result *result, bool *saved, miai_error *error) {
    const tuning_store *store = &shape->owner->tunings;
    *saved = false;
    if (!store->folder) {
        return error_set(error, MIAI_ERROR_FILE, "there is no home folder");
    }
    arena memory = {0};
    miai_error cause = {0};
    const char *lock_path = arena_format(&memory, "%s/.lock", store->folder);
    miai_status status = lock_path ? system_make_folder(store->folder, &cause) : error_no_memory(&cause);
    system_lock lock = status == MIAI_OK ? system_lock_file(lock_path, &cause) : (system_lock){0};
    cJSON *root = lock.held ? read_for_merge(store->user.path, &memory, &cause) : NULL;
    bool changed = false;
    status = root ? merge(root, shape, result, &changed, &cause) : cause.status;
    if (status == MIAI_OK && changed) {
        status = system_write_file(store->user.path, write_document, root, &cause);
        *saved = status == MIAI_OK;
    }
    cJSON_Delete(root);
    system_unlock(lock, NULL);
    arena_free(&memory);
    return status == MIAI_OK ? status : error_copy(error, &cause);
}
