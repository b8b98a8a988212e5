/* The public face of tensor files. */
#include "core/base/error.h"
#include "core/formats/npy.h"
#include "core/formats/onnx/tensor.h"
#include "core/runtime/config.h"

#include <miai/tools.h>

miai_tensor *miai_tensor_load(const char *path, const miai_tensor_info *wanted, const miai_config *config,
                              miai_error *error) {
    if (!path) {
        error_null_data(error, "path");
        return NULL;
    }
    blob *file = blob_from_file(path, error);
    if (!file) {
        return NULL;
    }
    tensor_request request = {path, wanted, &config_or_defaults(config)->log};
    miai_tensor *tensor =
        onnx_is_tensor_file(file) ? onnx_read_tensor_file(file, &request, error) : npy_read(file, &request, error);
    if (!tensor) {
        error_prefix(error, "%s", path);
    }
    blob_release(file);
    return tensor;
}

miai_status miai_tensor_save(const miai_tensor *tensor, const char *path, miai_error *error) {
    if (!tensor || !path) {
        return tensor ? error_null_data(error, "path") : error_null_argument(error, "tensor");
    }
    return npy_write(tensor, path, error);
}
