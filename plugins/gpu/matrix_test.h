/* The known-answer tests of the matrix unit. */
#ifndef MIAI_GPU_MATRIX_TEST_H
#define MIAI_GPU_MATRIX_TEST_H

#include "gpu/device.h"

/* Sets device->has_matrix_family. A family that fails is left to the plain kernels, with a warning. */
miai_status gpu_test_matrix_unit(gpu_device *device, miai_error *error);

#endif
