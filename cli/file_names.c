#include "file_names.h"

#include "platform.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

typedef struct tensor_file {
    const char *name;
    char *path;
} tensor_file;

char *tensor_file_path(const char *folder, const char *name) {
    size_t size = strlen(folder) + strlen(name) + sizeof "/.npy";
    char *path = allocate_bytes(size);
    const char *separator = folder[strlen(folder) - 1] == '/' ? "" : "/";
    snprintf(path, size, "%s%s%s.npy", folder, separator, name);
    for (char *byte = path + strlen(folder) + strlen(separator); *byte; byte++) {
        if (!strchr(KEPT_BYTES, *byte)) {
            *byte = '_';
        }
    }
    return path;
}

static int by_path(const void *left, const void *right) {
    return platform_compare_file_names(((const tensor_file *)left)->path, ((const tensor_file *)right)->path);
}

bool tensor_files_are_distinct(const char *folder, const char *const *names, size_t count, miai_error *error) {
    tensor_file *files = allocate_zeroed(count, sizeof *files);
    for (size_t i = 0; i < count; i++) {
        files[i] = (tensor_file){names[i], tensor_file_path(folder, names[i])};
    }
    qsort(files, count, sizeof *files, by_path);
    bool distinct = true;
    for (size_t i = 1; distinct && i < count; i++) {
        if (by_path(&files[i - 1], &files[i]) == 0) {
            distinct = fail(error, "%s: the names \"%s\" and \"%s\" collide in this file name", files[i].path,
                            files[i - 1].name, files[i].name);
        }
    }
    for (size_t i = 0; i < count; i++) {
        free(files[i].path);
    }
    free(files);
    return distinct;
}
