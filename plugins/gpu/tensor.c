/* Tensors that stay on the device between runs. Each is a buffer of the driver. Also pinned host memory. */
#include "gpu/device.h"
#include "gpu/gpu.h"

miai_status gpu_tensor_new(void *opened, size_t bytes, void **tensor, miai_error *error) {
    const gpu_device *device = opened;
    gpu_buffer *buffer = NULL;
    miai_status status = device->driver->buffer_new(device->context, bytes, NULL, &buffer, error);
    *tensor = buffer;
    return status;
}

miai_status gpu_tensor_read(void *opened, void *tensor, size_t bytes, void *to, miai_error *error) {
    const gpu_device *device = opened;
    return device->driver->buffer_read(device->context, tensor, bytes, to, error);
}

void gpu_tensor_free(void *opened, void *tensor) {
    ((const gpu_device *)opened)->driver->buffer_free(tensor);
}

void *gpu_pinned_new(void *opened, size_t bytes) {
    const gpu_device *device = opened;
    return device->driver->pinned->allocate(device->context, bytes);
}

void gpu_pinned_free(void *opened, void *memory) {
    const gpu_device *device = opened;
    device->driver->pinned->deallocate(device->context, memory);
}
