#include "core/base/os/path.h"

#include "core/base/error.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_LINKS 40

/* The size and the time tell a file from a later one that got its inode after it was deleted. */
struct file_id {
    uint64_t device;
    uint64_t inode;
    int64_t size;
    int64_t modified_seconds;
    int64_t modified_nanoseconds;
};

static bool identify(const char *path, file_id *id) {
    struct stat found;
    if (stat(path, &found) != 0 || !S_ISREG(found.st_mode)) {
        return false;
    }
#ifdef __APPLE__
    struct timespec modified = found.st_mtimespec;
#else
    struct timespec modified = found.st_mtim;
#endif
    *id = (file_id){(uint64_t)found.st_dev, found.st_ino, found.st_size, modified.tv_sec, modified.tv_nsec};
    return true;
}

static bool append(file_list *list, file_id id) {
    if (!array_make_room(&list->ids, &list->capacity, list->count, sizeof id)) {
        return false;
    }
    list->ids[list->count++] = id;
    return true;
}

bool file_list_add(file_list *list, const char *path) {
    file_id id;
    return !identify(path, &id) || append(list, id);
}

bool file_list_add_all(file_list *list, const file_list *others) {
    bool added = true;
    for (size_t i = 0; added && i < others->count; i++) {
        added = append(list, others->ids[i]);
    }
    return added;
}

size_t file_list_find(const file_list *list, const char *path) {
    file_id id;
    size_t count = list && identify(path, &id) ? list->count : 0;
    for (size_t i = 0; i < count; i++) {
        if (memcmp(&list->ids[i], &id, sizeof id) == 0) {
            return i;
        }
    }
    return SIZE_MAX;
}

void file_list_free(file_list *list) {
    free(list->ids);
    *list = (file_list){0};
}

bool path_is_absolute(const char *path) {
    return path[0] == '/';
}

bool path_stays_in_folder(const char *path) {
    for (const char *dots = strstr(path, ".."); dots; dots = strstr(dots + 1, "..")) {
        if ((dots == path || dots[-1] == '/') && (dots[2] == '\0' || dots[2] == '/')) {
            return false;
        }
    }
    return !path_is_absolute(path) && path[0] != '\0';
}

const char *path_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_join(arena *memory, const char *folder, const char *name) {
    bool needs_slash = folder[0] != '\0' && folder[strlen(folder) - 1] != '/';
    return arena_format(memory, "%s%s%s", folder, needs_slash ? "/" : "", name);
}

char *path_beside(arena *memory, const char *file, const char *relative) {
    return arena_format(memory, "%.*s%s", (int)(path_file_name(file) - file), file, relative);
}

path_kind system_path_kind(const char *path, bool follow_link) {
    struct stat found;
    if ((follow_link ? stat(path, &found) : lstat(path, &found)) != 0) {
        return PATH_FREE;
    }
    return S_ISREG(found.st_mode) ? PATH_REGULAR_FILE : PATH_OTHER;
}

static int folder_length(const char *path) {
    return (int)(path_file_name(path) - path);
}

const char *system_follow_links(const char *path, arena *memory, miai_error *error) {
    /* stat refuses a loop, and may refuse another user's link in a shared folder. readlink checks neither. */
    struct stat found;
    if (stat(path, &found) != 0 && errno != ENOENT) {
        error_set(error, MIAI_ERROR_FILE, "%s: cannot write: %s", path, strerror(errno));
        return NULL;
    }
    for (int i = 0; path && i < MOST_LINKS; i++) {
        char target[PATH_MAX];
        ssize_t length = readlink(path, target, sizeof target);
        if (length <= 0) {
            break;
        }
        path = arena_format(memory, "%.*s%.*s", path_is_absolute(target) ? 0 : folder_length(path), path, (int)length,
                            target);
    }
    if (!path) {
        error_no_memory(error);
    }
    return path;
}

const char *system_folder_of(const char *path, arena *memory) {
    return folder_length(path) > 0 ? arena_format(memory, "%.*s", folder_length(path), path) : "./";
}

bool system_is_same_file(const char *path, const char *other) {
    struct stat first;
    struct stat second;
    return stat(path, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}
