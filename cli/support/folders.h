/* Making, copying into and removing folders. Paths that these return are freed with free(). */
#ifndef MIAI_CLI_SUPPORT_FOLDERS_H
#define MIAI_CLI_SUPPORT_FOLDERS_H

#include <miai/types.h>

/* The same file from any working directory. Links stay as they are. */
char *path_absolute(const char *path);

/* $TMPDIR, or /tmp. */
const char *folder_for_temporary_files(void);

/* Whether the folder, or else the nearest that exists above it, may be written. Nothing is made. */
bool folder_is_writable(const char *folder, miai_error *error);

/* Makes PARENT/STEM, or STEM-2 and so on if that name is taken, and any folder that is missing above it. */
char *folder_make_new(const char *parent, const char *stem, miai_error *error);

/* Removes the folder with all that it holds, and follows no link. */
void folder_remove(const char *folder);

/* The copy gets its name only once it is whole. */
bool folder_copy_file(const char *from_folder, const char *to_folder, const char *name, miai_error *error);

#endif
