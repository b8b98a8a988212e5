/* Reading a tensor from a .npy, .npz or ONNX file, and saving one as .npy. */
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/base/os/system.h"
#include "core/config/config.h"
#include "core/formats/onnx/container_file.h"
#include "core/formats/onnx/tensor.h"
#include "core/formats/tensors/npy.h"
#include "core/formats/tensors/npz.h"
#include "core/formats/tensors/zip.h"

#include <miai/tools.h>

static miai_tensor *read_tensor(const blob *file, const char *array, const tensor_request *request, miai_error *error) {
    if (zip_recognises(file)) {
        return npz_read(file, array, request, error);
    }
    if (array && onnx_is_container_part(array) && (file->size == 0 || onnx_is_tensor_file(file))) {
        return onnx_read_container_file(file, array, request, error);
    }
    if (array) {
        error_set(error, MIAI_ERROR_INPUT, "cannot look for '%s' in it: it is neither a folder nor a .npz archive",
                  array);
        return NULL;
    }
    return onnx_is_tensor_file(file) ? onnx_read_tensor_file(file, request, error) : npy_read(file, request, error);
}

miai_tensor *miai_tensor_load(const char *path, const miai_tensor_info *wanted, const miai_config *config,
                              miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!path) {
        error_null_data(error, "path");
        return NULL;
    }
    arena memory = {0};
    npz_path place = npz_split_path(path, &memory);
    if (!place.file) {
        error_no_memory(error);
        return NULL;
    }
    blob *file = blob_from_file(place.file, error);
    tensor_request request = {path, wanted, &config_or_defaults(config)->log};
    miai_tensor *tensor = file ? read_tensor(file, place.array, &request, error) : NULL;
    if (file && !tensor) {
        error_prefix(error, "%s", place.file);
    }
    blob_release(file);
    arena_free(&memory);
    return tensor;
}

miai_status miai_tensor_save(const miai_tensor *tensor, const char *path, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!tensor || !path) {
        return tensor ? error_null_data(error, "path") : error_null_argument(error, "tensor");
    }
    return system_write_file(path, npy_write, tensor, error);
}
