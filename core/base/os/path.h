/* Paths, and the files that they lead to. */
#ifndef MIAI_BASE_OS_PATH_H
#define MIAI_BASE_OS_PATH_H

#include "core/base/arena.h"

/* ---- Telling files apart, whatever path or link leads to them ---- */

typedef struct file_id file_id;

/* A zeroed struct is an empty list. */
typedef struct file_list {
    file_id *ids;
    size_t count;
    size_t capacity;
} file_list;

/* Both give false when out of memory. A path that leads to no regular file adds nothing. */
bool file_list_add(file_list *list, const char *path);
bool file_list_add_all(file_list *list, const file_list *others);

/* The position of the file that `path` leads to, or SIZE_MAX. The list may be NULL. */
size_t file_list_find(const file_list *list, const char *path);
void file_list_free(file_list *list);

/* ---- Paths as text. Those that take an arena give NULL when out of memory. ---- */

bool path_is_absolute(const char *path);

/* Whether the path is relative, not empty, and has no ".." in it. */
bool path_stays_in_folder(const char *path);

/* The part after the last slash. */
const char *path_file_name(const char *path);

/* An empty `folder` is the current one. */
char *path_join(arena *memory, const char *folder, const char *name);

/* The path of `relative`, taken from the folder that holds `file`. */
char *path_beside(arena *memory, const char *file, const char *relative);

/* ---- Paths in the file system ---- */

typedef enum path_kind {
    PATH_FREE,
    PATH_REGULAR_FILE,
    PATH_OTHER
} path_kind;

/* With `follow_link` false, a symbolic link is PATH_OTHER. */
path_kind system_path_kind(const char *path, bool follow_link);

/* Where the symbolic links at the end of `path` lead, even if nothing is there. NULL on failure. */
const char *system_follow_links(const char *path, arena *memory, miai_error *error);

/* The part of `path` up to its last slash, or "./". NULL when out of memory. */
const char *system_folder_of(const char *path, arena *memory);
bool system_is_same_file(const char *path, const char *other);

#endif
