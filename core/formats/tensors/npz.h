/* NumPy's .npz files: zip archives with a member NAME.npy for each array. */
#ifndef MIAI_FORMATS_TENSORS_NPZ_H
#define MIAI_FORMATS_TENSORS_NPZ_H

#include "core/base/arena.h"
#include "core/base/blob.h"
#include "core/formats/tensors/array.h"

/* A path may lead into an archive as into a folder: "all.npz/x". */
typedef struct npz_path {
    const char *file;  /* NULL when out of memory */
    const char *array; /* NULL if the path is that of the file itself */
} npz_path;

npz_path npz_split_path(const char *path, arena *memory);

/* Reads the array `name`, which may end in ".npy". If that is NULL, reads the array with the wanted tensor's name, or
 * else the only one. A missing array is MIAI_ERROR_FILE. The caller adds the file's name to errors. */
miai_tensor *npz_read(const blob *file, const char *name, const tensor_request *request, miai_error *error);

#endif
