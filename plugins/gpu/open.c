/* Opening and closing a device. */
#include "gpu/device.h"
#include "gpu/gpu.h"
#include "gpu/known_answer.h"
#include "gpu/matrix_test.h"
#include "gpu/sources.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Increase this when host code changes what a knob means. Changes to kernel source change the hash anyway. */
#define SCHEDULE_VERSION 1

const miai_option gpu_options[] = {
    {"keep_f32", NULL, "tensors that stay float32 at half precision, separated by commas"},
    {0},
};

static uint64_t build_hash(const gpu_driver *driver) {
    uint64_t hash = gpu_hash(driver->prelude, strlen(driver->prelude), SCHEDULE_VERSION);
    if (driver->matrix_prelude) {
        hash = gpu_hash(driver->matrix_prelude, strlen(driver->matrix_prelude), hash);
    }
    for (const char *const *source = gpu_all_sources; *source; source++) {
        hash = gpu_hash(*source, strlen(*source), hash);
    }
    return hash;
}

static const char *arithmetic_of(const gpu_device *device) {
    if (device->precision != MIAI_PRECISION_HALF) {
        return "f32";
    }
    return device->limits.matrix_unit != GPU_NO_MATRIX_UNIT ? "f16 storage and gemms, f32 sums"
                                                            : "f16 storage, f32 arithmetic";
}

miai_status gpu_open(const miai_host *host, const miai_open_args *args, const gpu_driver *driver, gpu_context *context,
                     const gpu_limits *limits, miai_opened *opened, miai_error *error) {
    if (host->abi_minor < 1) { /* nodes have no `family` there */
        driver->close(context);
        return host->fail(error, MIAI_ERROR_UNSUPPORTED, "this plugin needs a libmiai with plugin ABI 1.1 or later");
    }
    gpu_device *device = calloc(1, sizeof *device);
    if (!device) {
        driver->close(context);
        return host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    pthread_mutex_init(&device->compile_lock, NULL);
    device->host = host;
    device->driver = driver;
    device->context = context;
    device->limits = *limits;
    device->precision = args->precision;
    miai_status status = gpu_known_answer_test(device, error);
    status = status == MIAI_OK ? gpu_test_matrix_unit(device, error) : status;
    if (status != MIAI_OK) {
        gpu_close(device);
        return status;
    }
    device->is_open = true;
    opened->device = device;
    (void)snprintf(opened->arithmetic, sizeof opened->arithmetic, "%s", arithmetic_of(device));
    (void)snprintf(opened->build, sizeof opened->build, "%016llx", (unsigned long long)build_hash(driver));
    return MIAI_OK;
}

void gpu_close(void *opened) {
    gpu_device *device = opened;
    gpu_device_free_caches(device);
    pthread_mutex_destroy(&device->compile_lock);
    device->driver->close(device->context);
    free(device);
}
