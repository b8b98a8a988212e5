/* A probe is a separate process, so that no driver starts in a program that will not use it. */
#ifndef MIAI_GPU_PROBE_H
#define MIAI_GPU_PROBE_H

#include <miai/backend.h>

typedef miai_status (*gpu_list_fn)(const miai_host *host, miai_device_info *const *infos, size_t capacity,
                                   size_t *count, miai_error *error);

/* All of a probe's `main`. `list_devices` gets a host that has only `fail`. */
int gpu_probe(gpu_list_fn list_devices);

#endif
