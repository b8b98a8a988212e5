/* The files and folders of system.h. */
#include "core/base/os/system.h"

#include "core/base/error.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static miai_status fail_with_errno(miai_error *error, const char *path, const char *action) {
    miai_status status = errno == ENOMEM ? MIAI_ERROR_MEMORY : MIAI_ERROR_FILE;
    return error_set(error, status, "%s: cannot %s: %s", path, action, strerror(errno));
}

bool system_file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool system_file_is_special(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 && !S_ISREG(found.st_mode) && !S_ISDIR(found.st_mode);
}

static bool make_one_folder(const char *path) {
    if (mkdir(path, 0777) == 0) {
        return true;
    }
    int cause = errno == EEXIST ? ENOTDIR : errno;
    struct stat found;
    bool exists = stat(path, &found) == 0 && S_ISDIR(found.st_mode);
    errno = cause;
    return exists;
}

miai_status system_make_folder(const char *path, miai_error *error) {
    char *part = strdup(path);
    if (!part) {
        return error_no_memory(error);
    }
    miai_status status = MIAI_OK;
    size_t length = strlen(path);
    for (size_t end = 1; end <= length && status == MIAI_OK; end++) {
        if (path[end] == '/' || end == length) {
            part[end] = '\0';
            if (!make_one_folder(part)) {
                status = fail_with_errno(error, part, "make the folder");
            }
            part[end] = path[end];
        }
    }
    free(part);
    return status;
}

static int by_name(const struct dirent **left, const struct dirent **right) {
    return strcmp((*left)->d_name, (*right)->d_name);
}

miai_status system_list_folder(const char *path, system_visit_fn visit, void *user, miai_error *error) {
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, by_name);
    if (count < 0) {
        return errno == ENOMEM ? error_no_memory(error) : MIAI_OK;
    }
    miai_status status = MIAI_OK;
    for (int i = 0; i < count; i++) {
        if (status == MIAI_OK) {
            status = visit(entries[i]->d_name, user, error);
        }
        free(entries[i]);
    }
    free(entries);
    return status;
}
