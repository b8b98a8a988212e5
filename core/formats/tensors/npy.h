/* NumPy's .npy files, versions 1 to 3. */
#ifndef MIAI_FORMATS_TENSORS_NPY_H
#define MIAI_FORMATS_TENSORS_NPY_H

#include "core/base/blob.h"
#include "core/formats/tensors/array.h"

/* The caller adds the file's name to errors. */
miai_tensor *npy_read(const blob *file, const tensor_request *request, miai_error *error);

/* A system_write_fn for a miai_tensor. NumPy has no bf16, so that is written as float32. */
miai_status npy_write(FILE *stream, const void *user, miai_error *error);

#endif
