/* The public face of .npy files. */
#include "core/base/error.h"
#include "core/formats/npy.h"
#include "core/runtime/config.h"

#include <miai/tools.h>

miai_tensor *miai_tensor_read(const char *path, const miai_tensor_info *wanted, const miai_config *config,
                              miai_error *error) {
    if (!path) {
        error_null_data(error, "path");
        return NULL;
    }
    return npy_read(path, wanted, &config_or_defaults(config)->log, error);
}

miai_status miai_tensor_write(const miai_tensor *tensor, const char *path, miai_error *error) {
    if (!tensor || !path) {
        return tensor ? error_null_data(error, "path") : error_null_argument(error, "tensor");
    }
    return npy_write(tensor, path, error);
}
