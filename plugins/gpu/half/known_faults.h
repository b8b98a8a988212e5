/* The tensors that have left float16's range. A device remembers them by name, for programs of other sizes. */
#ifndef MIAI_GPU_HALF_KNOWN_FAULTS_H
#define MIAI_GPU_HALF_KNOWN_FAULTS_H

#include "gpu/builder.h"

uint64_t gpu_model_id(const miai_graph *graph);

/* These return false if memory ran out. */
bool gpu_remember_fault(gpu_device *device, uint64_t model, const miai_node *node, uint8_t remedy);
bool gpu_remember_all_float32(gpu_device *device, uint64_t model);

/* Adds to `kept_f32` what runs of the same model at other sizes have shown. */
void gpu_recall_faults(gpu_builder *b);

#endif
