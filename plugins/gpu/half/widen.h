/* After a run has left float16's range: a program that keeps more in float32, to repeat that run and for later ones. */
#ifndef MIAI_GPU_HALF_WIDEN_H
#define MIAI_GPU_HALF_WIDEN_H

#include "gpu/builder.h"

/*
 * Reads the verdicts of a run of `ran`, which has been repeated `repeats` times. Sets `must_repeat` if they show a
 * fault, and then sees to it that `ran` has a successor.
 */
miai_status gpu_judge_run(gpu_device *device, const gpu_program *ran, const uint8_t *verdicts, size_t repeats,
                          bool *must_repeat, miai_error *error);

#endif
