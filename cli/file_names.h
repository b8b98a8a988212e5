/* The files that stand for tensors in a folder. */
#ifndef MIAI_CLI_FILE_NAMES_H
#define MIAI_CLI_FILE_NAMES_H

#include <miai/types.h>

/* FOLDER/NAME.npy, with each byte of the name outside A-Za-z0-9._- as '_'. Free it with free(). */
char *tensor_file_path(const char *folder, const char *name);

/* Fails if two of the tensors would share a file. */
bool tensor_files_are_distinct(const char *folder, const char *const *names, size_t count, miai_error *error);

#endif
