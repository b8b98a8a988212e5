/* Listing devices, and finding a compiler for each. The probe uses this too. */
#ifndef MIAI_CUDA_DEVICES_H
#define MIAI_CUDA_DEVICES_H

#include "cuda/loader.h"
#include "gpu/driver.h"

/* An architecture is a compute capability times ten, as in sm_90. */
typedef struct cuda_device {
    CUdevice handle;
    char name[128];
    int architecture;
    const nvrtc_functions *nvrtc;
    int target; /* what NVRTC compiles for. If that is older than the device, it makes PTX for the driver to finish */
    bool is_integrated;
    gpu_limits limits;
} cuda_device;

/* The backend's slot, which starts the driver. It fails unless some device has a compiler. */
miai_status cuda_list_devices(const miai_host *host, miai_device_info *const *infos, size_t capacity, size_t *count,
                              miai_error *error);

/* Fails if the device has no compiler. */
miai_status cuda_find_device(const miai_host *host, size_t index, cuda_device *device, miai_error *error);

#endif
