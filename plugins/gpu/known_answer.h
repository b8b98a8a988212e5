/* The self-test that a device must pass when it is opened. */
#ifndef MIAI_GPU_KNOWN_ANSWER_H
#define MIAI_GPU_KNOWN_ANSWER_H

#include "gpu/device.h"

miai_status gpu_known_answer_test(gpu_device *device, miai_error *error);

/* Runs a program with one output, on a stream of its own. */
miai_status gpu_run_once(gpu_device *device, const void *program, const void *const *inputs, void *output,
                         miai_error *error);

#endif
