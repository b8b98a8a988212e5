#include "folders.h"

#include "file_names.h"
#include "platform.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER_MODE (S_IRWXU | S_IRWXG | S_IRWXO) /* before the umask */
#define COPY_BYTES ((size_t)1 << 20)

char *path_absolute(const char *path) {
    char here[PATH_MAX];
    return path_in(path[0] != '/' && getcwd(here, sizeof here) ? here : "", path);
}

const char *folder_for_temporary_files(void) {
    const char *named = getenv("TMPDIR");
    return named && *named ? named : "/tmp";
}

bool folder_is_writable(const char *folder, miai_error *error) {
    char *path = path_absolute(folder);
    struct stat found;
    for (char *slash; lstat(path, &found) != 0 && errno == ENOENT && (slash = strrchr(path, '/'));) {
        slash[slash == path] = '\0';
    }
    char *inside = path_in(path, ".");
    bool is_writable =
        access(inside, W_OK | X_OK) == 0 || fail(error, "%s: cannot write there: %s", folder, strerror(errno));
    free(inside);
    free(path);
    return is_writable;
}

/* A failure shows when something is made inside. */
static void make_with_parents(const char *folder) {
    char *path = path_in(folder, "");
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, FOLDER_MODE);
        *slash = '/';
    }
    free(path);
}

char *folder_make_new(const char *parent, const char *stem, miai_error *error) {
    make_with_parents(parent);
    char *first = path_in(parent, stem);
    char *path = text_format("%s", first);
    for (size_t number = 2; path && mkdir(path, FOLDER_MODE) != 0; number++) {
        bool is_taken = errno == EEXIST || fail(error, "%s: cannot make this folder: %s", path, strerror(errno));
        free(path);
        path = is_taken ? text_format("%s-%zu", first, number) : NULL;
    }
    free(first);
    return path;
}

void folder_remove(const char *folder) {
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        char *path = path_in(folder, entry->d_name);
        struct stat found;
        if (lstat(path, &found) != 0 || !S_ISDIR(found.st_mode)) {
            unlink(path);
        } else if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            folder_remove(path);
        }
        free(path);
    }
    if (entries) {
        closedir(entries);
    }
    rmdir(folder);
}

static bool copy_stream(FILE *source, const char *path) {
    FILE *target = fopen(path, "wbx");
    if (!target) {
        return false;
    }
    char *buffer = allocate_bytes(COPY_BYTES);
    while (!feof(source) && !ferror(source) && !ferror(target)) {
        fwrite(buffer, 1, fread(buffer, 1, COPY_BYTES, source), target);
    }
    free(buffer);
    bool is_whole = !ferror(source) && !ferror(target);
    return fclose(target) == 0 && is_whole;
}

bool folder_copy_file(const char *from_folder, const char *to_folder, const char *name, miai_error *error) {
    char *from = path_in(from_folder, name);
    char *to = path_in(to_folder, name);
    char *draft = text_format("%s.part", to);
    FILE *source = fopen(from, "rb");
    bool done = source && copy_stream(source, draft) && rename(draft, to) == 0;
    if (!done) {
        fail(error, "%s: cannot write: %s", to, strerror(errno));
        unlink(draft);
    }
    if (source) {
        fclose(source);
    }
    free(draft);
    free(to);
    free(from);
    return done;
}
