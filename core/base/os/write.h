/* Replacing a set of files: all or none, and never one of the inputs. */
#ifndef MIAI_BASE_OS_WRITE_H
#define MIAI_BASE_OS_WRITE_H

#include "core/base/os/path.h"
#include "core/base/os/system.h"

typedef struct output_file {
    const char *path;
    system_write_fn fill; /* NULL removes the file */
    const void *user;
    bool follows_link; /* for a path that the user gave. Otherwise a link is replaced, and its target stays */
    bool makes_folder; /* and those above it */
    bool may_be_input; /* the caller knows that the new content loses nothing of the old */
} output_file;

/* Replaces all of the files or none, and keeps their permissions. Changing one of `inputs`, which may be NULL, is
 * refused. List last the file that refers to the others, since that one is removed first and put in place last. */
miai_status system_write_files(const output_file *files, size_t count, const file_list *inputs, miai_error *error);

/* Finds out whether the user's `path` could be written, and leaves it as it is. */
miai_status system_check_writable(const char *path, const file_list *inputs, miai_error *error);

#endif
