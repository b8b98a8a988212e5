/* Paths that one file gives for another. */
#ifndef MIAI_FORMATS_PATH_H
#define MIAI_FORMATS_PATH_H

#include "core/base/arena.h"
#include "core/base/blob.h"
#include "core/base/error.h"
#include "core/base/os/path.h"

#include <string.h>

static inline const char *path_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static inline bool path_stays_in_folder(const char *path) {
    for (const char *dots = strstr(path, ".."); dots; dots = strstr(dots + 1, "..")) {
        if ((dots == path || dots[-1] == '/') && (dots[2] == '\0' || dots[2] == '/')) {
            return false;
        }
    }
    return path[0] != '/' && path[0] != '\0';
}

/* `relative`, taken from the folder of `file`. NULL when out of memory. */
static inline char *path_beside(arena *memory, const char *file, const char *relative) {
    return arena_format(memory, "%.*s%s", (int)(path_file_name(file) - file), file, relative);
}

/* Reads a file that a model names. An archive can bring a pipe, or a link to a terminal, which would never end.
 * The file is added to `sources`, unless that is NULL. */
static inline blob *path_read_named(const char *path, file_list *sources, miai_error *error) {
    if (sources && !file_list_add(sources, path)) {
        error_no_memory(error);
        return NULL;
    }
    if (system_file_is_special(path)) {
        error_set(error, MIAI_ERROR_FILE, "%s: cannot read: it is not a regular file", path);
        return NULL;
    }
    return blob_from_file(path, error);
}

#endif
