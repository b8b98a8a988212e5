#include "file_names.h"

#include "platform.h"
#include "terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

typedef enum spelling {
    SPELLING_ANY_SCRIPT,
    SPELLING_VERBATIM, /* as numpy.save(name) gives */
    SPELLING_ASCII     /* as miai 0.1 wrote */
} spelling;

typedef struct named_path {
    const char *name;
    char *path;
} named_path;

static char *join(const char *folder, const char *name, const char *suffix) {
    size_t size = strlen(folder) + strlen(name) + strlen(suffix) + sizeof "/";
    char *path = allocate_bytes(size);
    snprintf(path, size, "%s%s%s%s", folder, *folder && folder[strlen(folder) - 1] != '/' ? "/" : "", name, suffix);
    return path;
}

char *path_in(const char *folder, const char *name) {
    return join(folder, name, "");
}

char *path_for_command_line(const char *path) {
    return path_in(path[0] == '-' ? "." : "", path);
}

static void spell(char *file_name, spelling style) {
    if (style == SPELLING_ANY_SCRIPT) {
        terminal_clean_text(file_name);
    }
    for (char *byte = file_name; *byte; byte++) {
        bool kept = style == SPELLING_VERBATIM
                        ? *byte != '/'
                        : strchr(KEPT_BYTES, *byte) || (style == SPELLING_ANY_SCRIPT && (unsigned char)*byte >= 0x80);
        if (!kept) {
            *byte = '_';
        }
    }
}

void make_file_name(char *name) {
    spell(name, SPELLING_ANY_SCRIPT);
}

static char *spell_path(const char *folder, const char *name, spelling style) {
    char *path = join(folder, name, ".npy");
    spell(path + strlen(path) - strlen(name) - strlen(".npy"), style);
    return path;
}

char *tensor_file_path(const char *folder, const char *name) {
    return spell_path(folder, name, SPELLING_ANY_SCRIPT);
}

char *tensor_file_find(const char *folder, const char *name) {
    if (platform_is_regular_file(folder)) {
        return path_in(folder, name);
    }
    static const spelling styles[] = {SPELLING_ANY_SCRIPT, SPELLING_VERBATIM, SPELLING_ASCII};
    for (size_t i = 0; i < sizeof styles / sizeof *styles; i++) {
        char *path = spell_path(folder, name, styles[i]);
        if (platform_path_exists(path)) {
            return path;
        }
        free(path);
    }
    return tensor_file_path(folder, name);
}

miai_file tensor_file(const char *folder, const miai_tensor *tensor) {
    return (miai_file){.path = tensor_file_path(folder, tensor->name), .tensor = tensor};
}

void tensor_files_free(miai_file *files, size_t count) {
    for (size_t i = 0; i < count; i++) {
        free((char *)files[i].path);
    }
    free(files);
}

static int by_path(const void *left, const void *right) {
    return platform_compare_file_names(((const named_path *)left)->path, ((const named_path *)right)->path);
}

bool tensor_files_are_distinct(tensor_path_fn path_of, const char *folder, const char *const *names, size_t count,
                               miai_error *error) {
    named_path *files = allocate_zeroed(count, sizeof *files);
    for (size_t i = 0; i < count; i++) {
        files[i] = (named_path){names[i], path_of(folder, names[i])};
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
