/* The files that stand for tensors in a folder. */
#ifndef MIAI_CLI_SUPPORT_FILE_NAMES_H
#define MIAI_CLI_SUPPORT_FILE_NAMES_H

#include <miai/tools.h>

/* Each of these gives a path to free with free(). An empty folder is the current one. */
char *path_in(const char *folder, const char *name);

/* The same path, with ./ before a dash at its start, which would read as an option. */
char *path_for_command_line(const char *path);

/* Turns a name into that of a file, in place, as tensor_file_path does. */
void make_file_name(char *name);

/* Where to write a tensor: FOLDER/NAME.npy, with '_' for control characters, and for ASCII outside A-Za-z0-9._- */
char *tensor_file_path(const char *folder, const char *name);

/* Where to read it: there, or under another spelling of its name that exists. The folder may be a .npz archive. */
char *tensor_file_find(const char *folder, const char *name);

/* Fails if two of the tensors would share a file. */
typedef char *(*tensor_path_fn)(const char *folder, const char *name);
bool tensor_files_are_distinct(tensor_path_fn path_of, const char *folder, const char *const *names, size_t count,
                               miai_error *error);

/* An entry for miai_files_write. tensor_files_free frees the paths of `count` such entries, and the list. */
miai_file tensor_file(const char *folder, const miai_tensor *tensor);
void tensor_files_free(miai_file *files, size_t count);

#endif
