#include "core/formats/tensors/npz.h"

#include "core/base/error.h"
#include "core/base/os/path.h"
#include "core/formats/tensors/npy.h"
#include "core/formats/tensors/zip.h"

#include <string.h>

#define SUFFIX ".npy"
#define SHOWN_NAMES 16

npz_path npz_split_path(const char *path, arena *memory) {
    if (system_path_kind(path, true) != PATH_FREE) {
        return (npz_path){path, NULL};
    }
    char *file = arena_text(memory, path);
    for (char *slash = file ? strchr(file, '/') : NULL; slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (system_path_kind(file, true) == PATH_REGULAR_FILE) {
            return (npz_path){file, slash + 1};
        }
        *slash = '/';
    }
    return (npz_path){file, NULL};
}

/* The length of the array's name in a member's. */
static size_t stem_length(const zip_member *member) {
    size_t suffix = strlen(SUFFIX);
    bool has_suffix =
        member->name_length >= suffix && memcmp(member->name + member->name_length - suffix, SUFFIX, suffix) == 0;
    return member->name_length - (has_suffix ? suffix : 0);
}

static bool is_called(const zip_member *member, const char *name) {
    size_t length = strlen(name);
    return (length == member->name_length || length == stem_length(member)) && memcmp(member->name, name, length) == 0;
}

static void refuse_missing(zip_reader reader, const char *name, miai_error *error) {
    if (name) {
        error_set(error, MIAI_ERROR_FILE, "the archive has no array '%s'; it has ", name);
    } else {
        error_set(error, MIAI_ERROR_FILE, "name one of the archive's arrays, as in FILE.npz/NAME; it has ");
    }
    error_append(error, "%s", reader.members_left == 0 ? "none" : "");
    zip_member member;
    for (int i = 0; i < SHOWN_NAMES && reader.members_left > 0 && zip_next(&reader, &member, NULL) == MIAI_OK; i++) {
        error_append(error, "%s'%.*s'", i ? ", " : "", (int)stem_length(&member), member.name);
    }
    error_append(error, "%s", reader.members_left > 0 ? " and more" : "");
}

/* Of two members with one name the later counts, as it does for NumPy. */
static bool find_member(const blob *file, const char *name, bool takes_only_one, zip_member *found, miai_error *error) {
    zip_reader start;
    if (zip_open(file, &start, error) != MIAI_OK) {
        return false;
    }
    bool exists = false;
    for (zip_reader reader = start; reader.members_left > 0;) {
        zip_member member;
        if (zip_next(&reader, &member, error) != MIAI_OK) {
            return false;
        }
        if ((name && is_called(&member, name)) || (takes_only_one && start.members_left == 1)) {
            *found = member;
            exists = true;
        }
    }
    if (!exists) {
        refuse_missing(start, name, error);
    }
    return exists;
}

miai_tensor *npz_read(const blob *file, const char *name, const tensor_request *request, miai_error *error) {
    const char *wanted_name = request->wanted ? request->wanted->name : NULL;
    zip_member member = {0};
    if (!find_member(file, name ? name : wanted_name, !name, &member, error)) {
        return NULL;
    }
    blob *content = zip_extract(file, &member, error);
    miai_tensor *tensor = content ? npy_read(content, request, error) : NULL;
    blob_release(content);
    if (!tensor) {
        error_prefix(error, "array '%.*s'", (int)stem_length(&member), member.name);
    }
    return tensor;
}
