/* NumPy's .npy files, versions 1 to 3. */
#ifndef MIAI_FORMATS_NPY_H
#define MIAI_FORMATS_NPY_H

#include "core/base/log.h"

/* With `wanted`, the result has that name and type; without, the file's own type, or f32 for float64. */
miai_tensor *npy_read(const char *path, const miai_tensor_info *wanted, const logger *log, miai_error *error);

/* NumPy has no bf16, so that is written as float32. */
miai_status npy_write(const miai_tensor *tensor, const char *path, miai_error *error);

#endif
