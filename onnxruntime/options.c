#include "options.h"

#include "status.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtSessionOptions defaults = {.log.level = -1};

const OrtSessionOptions *options_or_defaults(const OrtSessionOptions *options) {
    return options ? options : &defaults;
}

OrtStatus *ort_CreateSessionOptions(OrtSessionOptions **out) {
    return ort_CloneSessionOptions(&defaults, out);
}

static OrtStatus *copy_values(value_list *list, const value_list *from) {
    OrtStatus *status = NULL;
    for (size_t i = 0; !status && i < from->count; i++) {
        status = value_list_set(list, from->names[i], from->values[i]);
    }
    return status;
}

OrtStatus *ort_CloneSessionOptions(const OrtSessionOptions *options, OrtSessionOptions **out) {
    OrtSessionOptions *copy = malloc(sizeof *copy);
    if (!copy) {
        return status_no_memory();
    }
    *copy = (OrtSessionOptions){
        .threads = options->threads,
        .shares_threads = options->shares_threads,
        .wants_profile = options->wants_profile,
        .wants_model_file = options->wants_model_file,
        .log = {.function = options->log.function, .user = options->log.user, .level = options->log.level},
    };
    bool has_pairs = pairs_set_all(&copy->entries, &options->entries) &&
                     pairs_set_all(&copy->providers, &options->providers) &&
                     pairs_set_all(&copy->fixed_dims, &options->fixed_dims) &&
                     pairs_set_all(&copy->denoted_dims, &options->denoted_dims);
    OrtStatus *status = has_pairs ? copy_values(&copy->files, &options->files) : status_no_memory();
    status = status ? status : copy_values(&copy->initializers, &options->initializers);
    status = status || !options->log.id ? status : text_replace(&copy->log.id, options->log.id);
    if (status) {
        ort_ReleaseSessionOptions(copy);
        return status;
    }
    *out = copy;
    return NULL;
}

void ort_ReleaseSessionOptions(OrtSessionOptions *options) {
    if (options) {
        pairs_clear(&options->entries);
        pairs_clear(&options->providers);
        pairs_clear(&options->fixed_dims);
        pairs_clear(&options->denoted_dims);
        value_list_clear(&options->files);
        value_list_clear(&options->initializers);
        free(options->log.id);
        free(options);
    }
}

OrtStatus *ort_SetIntraOpNumThreads(OrtSessionOptions *options, int threads) {
    options->threads = threads;
    return NULL;
}

OrtStatus *ort_DisablePerSessionThreads(OrtSessionOptions *options) {
    options->shares_threads = true;
    return NULL;
}

/* miai always optimises, so a valid level changes nothing. */
OrtStatus *ort_SetSessionGraphOptimizationLevel(OrtSessionOptions *options, GraphOptimizationLevel level) {
    (void)options;
    if (level > ORT_ENABLE_LAYOUT && level != ORT_ENABLE_ALL) {
        return status_new(ORT_INVALID_ARGUMENT, "%d is not a graph optimization level", (int)level);
    }
    return NULL;
}

OrtStatus *ort_SetOptimizedModelFilePath(OrtSessionOptions *options, const char *path) {
    options->wants_model_file = path && *path;
    return NULL;
}

OrtStatus *ort_EnableProfiling(OrtSessionOptions *options, const char *prefix) {
    (void)prefix;
    options->wants_profile = true;
    return NULL;
}

OrtStatus *ort_DisableProfiling(OrtSessionOptions *options) {
    options->wants_profile = false;
    return NULL;
}

OrtStatus *ort_SetSessionLogId(OrtSessionOptions *options, const char *id) {
    return text_replace(&options->log.id, id);
}

OrtStatus *ort_SetSessionLogSeverityLevel(OrtSessionOptions *options, int level) {
    options->log.level = level;
    return NULL;
}

OrtStatus *ort_SetUserLoggingFunction(OrtSessionOptions *options, OrtLoggingFunction function, void *user) {
    options->log.function = function;
    options->log.user = user;
    return NULL;
}

static OrtStatus *set_size(OrtKeyValuePairs *sizes, const char *key, int64_t size) {
    char digits[24];
    snprintf(digits, sizeof digits, "%lld", (long long)size);
    return pairs_set(sizes, key, digits) ? NULL : status_no_memory();
}

OrtStatus *ort_AddFreeDimensionOverrideByName(OrtSessionOptions *options, const char *label, int64_t size) {
    return set_size(&options->fixed_dims, label, size);
}

OrtStatus *ort_AddFreeDimensionOverride(OrtSessionOptions *options, const char *denotation, int64_t size) {
    return set_size(&options->denoted_dims, denotation, size);
}

OrtStatus *ort_AddSessionConfigEntry(OrtSessionOptions *options, const char *key, const char *value) {
    return pairs_set_entry(&options->entries, key, value);
}

OrtStatus *ort_HasSessionConfigEntry(const OrtSessionOptions *options, const char *key, int *out) {
    *out = ort_GetKeyValue(&options->entries, key) != NULL;
    return NULL;
}

OrtStatus *ort_GetSessionConfigEntry(const OrtSessionOptions *options, const char *key, char *buffer, size_t *size) {
    const char *value = ort_GetKeyValue(&options->entries, key);
    if (!value) {
        return status_new(ORT_INVALID_ARGUMENT, "the config entry '%s' is not set", key ? key : "");
    }
    size_t room = *size;
    *size = strlen(value) + 1;
    if (buffer && room < *size) {
        return status_new(ORT_INVALID_ARGUMENT, "the config entry '%s' needs %zu bytes, not %zu", key, *size, room);
    }
    if (buffer) {
        memcpy(buffer, value, *size);
    }
    return NULL;
}

OrtStatus *ort_GetSessionOptionsConfigEntries(const OrtSessionOptions *options, OrtKeyValuePairs **out) {
    ort_CreateKeyValuePairs(out);
    if (*out && !pairs_set_all(*out, &options->entries)) {
        ort_ReleaseKeyValuePairs(*out);
        *out = NULL;
    }
    return status_if_null(*out);
}

/* ---- Weights from outside the model's file ---- */

static OrtStatus *add_once(value_list *list, const char *name, const OrtValue *value) {
    if (!value) {
        return status_new(ORT_INVALID_ARGUMENT, "the value for '%s' is NULL", name ? name : "");
    }
    for (size_t i = 0; name && i < list->count; i++) {
        if (strcmp(list->names[i], name) == 0) {
            return status_new(ORT_INVALID_ARGUMENT, "'%s' was already added", name);
        }
    }
    return value_list_set(list, name, value);
}

OrtStatus *ort_AddInitializer(OrtSessionOptions *options, const char *name, const OrtValue *value) {
    OrtStatus *status = value ? value_expose(value) : NULL;
    return status ? status : add_once(&options->initializers, name, value);
}

OrtStatus *ort_AddExternalInitializers(OrtSessionOptions *options, const char *const *names,
                                       const OrtValue *const *values, size_t count) {
    OrtStatus *status = NULL;
    for (size_t i = 0; !status && i < count; i++) {
        status = ort_AddInitializer(options, names[i], values[i]);
    }
    return status;
}

OrtStatus *ort_AddExternalInitializersFromFilesInMemory(OrtSessionOptions *options, const char *const *names,
                                                        char *const *contents, const size_t *sizes, size_t count) {
    OrtStatus *status = NULL;
    for (size_t i = 0; !status && i < count; i++) {
        OrtValue *bytes = NULL;
        status = ort_CreateTensorWithDataAsOrtValue(memory_of_host(), contents[i], sizes[i], &(int64_t){sizes[i]}, 1,
                                                    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, &bytes);
        status = status ? status : add_once(&options->files, names[i], bytes);
        ort_ReleaseValue(bytes);
    }
    return status;
}

/* ---- Runs ---- */

OrtStatus *ort_CreateRunOptions(OrtRunOptions **out) {
    *out = calloc(1, sizeof **out);
    if (*out) {
        (*out)->log_level = -1;
    }
    return status_if_null(*out);
}

void ort_ReleaseRunOptions(OrtRunOptions *options) {
    if (options) {
        pairs_clear(&options->entries);
        free(options->tag);
        free(options);
    }
}

OrtStatus *ort_RunOptionsSetTerminate(OrtRunOptions *options) {
    atomic_store(&options->is_terminated, true);
    return NULL;
}

OrtStatus *ort_RunOptionsUnsetTerminate(OrtRunOptions *options) {
    atomic_store(&options->is_terminated, false);
    return NULL;
}

OrtStatus *ort_RunOptionsSetRunLogVerbosityLevel(OrtRunOptions *options, int verbosity) {
    options->log_verbosity = verbosity;
    return NULL;
}

OrtStatus *ort_RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions *options, int *out) {
    *out = options->log_verbosity;
    return NULL;
}

OrtStatus *ort_RunOptionsSetRunLogSeverityLevel(OrtRunOptions *options, int level) {
    options->log_level = level;
    return NULL;
}

OrtStatus *ort_RunOptionsGetRunLogSeverityLevel(const OrtRunOptions *options, int *out) {
    *out = options->log_level;
    return NULL;
}

OrtStatus *ort_RunOptionsSetRunTag(OrtRunOptions *options, const char *tag) {
    return text_replace(&options->tag, tag);
}

OrtStatus *ort_RunOptionsGetRunTag(const OrtRunOptions *options, const char **out) {
    *out = options->tag ? options->tag : "";
    return NULL;
}

OrtStatus *ort_AddRunConfigEntry(OrtRunOptions *options, const char *key, const char *value) {
    return pairs_set_entry(&options->entries, key, value);
}

const char *ort_GetRunConfigEntry(const OrtRunOptions *options, const char *key) {
    return ort_GetKeyValue(&options->entries, key);
}
