#include "core/formats/manifest/files.h"

#include "core/base/error.h"
#include "core/base/os/path.h"
#include "core/formats/fields.h"

#include <strings.h>

#define WEIGHTS_SUFFIX ".safetensors"

/* The search for weights that belong to the manifest that is about to be replaced, and to nothing else. */
typedef struct search {
    const char *manifest;
    const char *weights;
    bool is_shared;
    arena *memory;
    bool ran_out;
} search;

static bool has_suffix(const char *name, const char *suffix) {
    size_t length = strlen(name);
    return length >= strlen(suffix) && strcasecmp(name + length - strlen(suffix), suffix) == 0;
}

/* A cheap test that avoids parsing the large JSON files of other programs. */
static bool mentions_version_key(const blob *bytes) {
    static const char key[] = "\"miai\"";
    for (size_t at = 0; at + strlen(key) <= bytes->size; at++) {
        if (memcmp(bytes->data + at, key, strlen(key)) == 0) {
            return true;
        }
    }
    return false;
}

/* The path of the weights that the file at `path` names, or NULL if it is no manifest with weights. */
static const char *weights_named_by(search *job, const char *path) {
    miai_error cause = {0};
    int64_t size = system_file_size(path);
    blob *bytes = size > 0 && size <= LIMIT_JSON_BYTES ? blob_from_file(path, &cause) : NULL;
    cJSON *root =
        bytes && mentions_version_key(bytes) ? json_parse(bytes->data, bytes->size, MIAI_ERROR_MODEL, &cause) : NULL;
    const char *name = field_value(root, "miai") ? field_text(root, "weights") : NULL;
    const char *weights = name ? path_beside(job->memory, path, name) : NULL;
    cJSON_Delete(root);
    blob_release(bytes);
    job->ran_out |= cause.status == MIAI_ERROR_MEMORY;
    return weights;
}

static miai_status note_other_manifest(const char *name, void *user, miai_error *error) {
    (void)error;
    search *job = user;
    const char *path =
        !job->is_shared && has_suffix(name, ".json") ? path_beside(job->memory, job->manifest, name) : NULL;
    /* A symbolic link to the manifest will lead to the new one, but a hard link will not. */
    bool is_itself = path && (strcmp(path, job->manifest) == 0 || (system_path_kind(path, false) == PATH_OTHER &&
                                                                   system_is_same_file(path, job->manifest)));
    const char *weights = path && !is_itself ? weights_named_by(job, path) : NULL;
    job->is_shared |= weights && system_is_same_file(weights, job->weights);
    return MIAI_OK;
}

/* Whether another manifest names the same weights, as a backup or an edited copy does. */
static bool is_shared(search *job) {
    const char *folder = system_folder_of(job->manifest, job->memory);
    job->ran_out |= !folder || system_list_folder(folder, note_other_manifest, job, NULL) != MIAI_OK;
    return job->is_shared;
}

static bool has_only(const safetensors *file, const tensor_list *kept) {
    size_t count = 0;
    for (size_t i = 0; i < kept->count; i++) {
        count += safetensors_has(file, kept->tensors[i].name);
    }
    return count == file->entries.count;
}

/* Whether miai wrote the weights. With `kept`, they must also have no tensor besides those. */
static bool is_expendable(search *job, const tensor_list *kept) {
    miai_error cause = {0};
    safetensors file = {0};
    bool expendable = safetensors_open_header(job->weights, &file, &cause) == MIAI_OK &&
                      safetensors_is_from_miai(&file) && (!kept || has_only(&file, kept));
    safetensors_close(&file);
    job->ran_out |= cause.status == MIAI_ERROR_MEMORY;
    return expendable;
}

static const char *earlier_weights(search *job, const file_list *inputs, const tensor_list *weights, bool onto_itself) {
    job->weights = weights_named_by(job, job->manifest);
    if (!job->weights) {
        return NULL;
    }
    bool is_beside = path_file_name(job->weights) - job->weights == path_file_name(job->manifest) - job->manifest;
    bool is_input = file_list_find(inputs, job->weights) != SIZE_MAX;
    bool replaceable = is_beside && system_path_kind(job->weights, false) == PATH_REGULAR_FILE &&
                       (!is_input || onto_itself) && is_expendable(job, is_input ? weights : NULL) && !is_shared(job);
    return replaceable ? job->weights : NULL;
}

/* STEM.safetensors, or else STEM-2.safetensors and so on. NULL when out of memory. */
static const char *free_weights_path(const char *manifest, arena *memory) {
    const char *dot = strrchr(path_file_name(manifest), '.');
    int stem = (int)(dot ? (size_t)(dot - manifest) : strlen(manifest));
    const char *path = arena_format(memory, "%.*s" WEIGHTS_SUFFIX, stem, manifest);
    for (size_t number = 2; path && system_path_kind(path, false) != PATH_FREE; number++) {
        path = arena_format(memory, "%.*s-%zu" WEIGHTS_SUFFIX, stem, manifest, number);
    }
    return path;
}

/* Weights are looked for beside the path that a manifest is opened by, so a link and its target must agree on them. */
static const char *follow_manifest_link(const char *path, bool has_weights, arena *memory, miai_error *error) {
    const char *target = system_follow_links(path, memory, error);
    if (!target || target == path || !has_weights) {
        return target;
    }
    const char *folder = system_folder_of(path, memory);
    const char *target_folder = system_folder_of(target, memory);
    if (!folder || !target_folder) {
        error_no_memory(error);
        return NULL;
    }
    if (!system_is_same_file(folder, target_folder)) {
        error_set(error, MIAI_ERROR_FILE,
                  "%s: cannot write: it is a link into another folder, and weights must lie beside their manifest; "
                  "give %s, or remove the link",
                  path, target);
        return NULL;
    }
    return target;
}

miai_status manifest_choose_files(const network *net, const manifest_target *target, const file_list *inputs,
                                  const tensor_list *weights, arena *memory, manifest_files *files, miai_error *error) {
    const char *path = target->path;
    if (path_file_name(path)[0] == '\0' || has_suffix(path, WEIGHTS_SUFFIX)) {
        return error_set(error, MIAI_ERROR_USAGE, "'%s' is no name for a manifest: give a file such as model.json",
                         path);
    }
    bool in_folder = target->is_in_output_folder;
    search job = {.manifest = in_folder ? path : follow_manifest_link(path, weights->count > 0, memory, error),
                  .memory = memory};
    if (!job.manifest) {
        return error->status;
    }
    /* A manifest that is converted onto itself stays the same model. */
    bool onto_itself = net->is_from_manifest && file_list_find(&net->sources, path) == 0;
    const char *weights_path = earlier_weights(&job, inputs, weights, onto_itself);
    if (!weights_path && weights->count > 0) {
        weights_path = free_weights_path(job.manifest, memory);
    }
    files->manifest =
        (output_file){.path = path, .follows_link = !in_folder, .makes_folder = in_folder, .may_be_input = onto_itself};
    files->weights = (output_file){.path = weights_path,
                                   .fill = weights->count > 0 ? safetensors_write : NULL,
                                   .user = weights,
                                   .makes_folder = in_folder,
                                   .may_be_input = onto_itself};
    return job.ran_out || memory->ran_out ? error_no_memory(error) : MIAI_OK;
}
