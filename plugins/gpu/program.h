/* A compiled graph: a list of launches over numbered buffers. It never changes once it is built. */
#ifndef MIAI_GPU_PROGRAM_H
#define MIAI_GPU_PROGRAM_H

#include "gpu/device.h"

/* A stream has one buffer for each slot. The inputs that a run uploads share the first slot, and the outputs that it
 * downloads the second. The others are tensors on the device, so only a run knows where each lies. */
enum {
    GPU_SLOT_INPUTS,
    GPU_SLOT_OUTPUTS,
    GPU_FIRST_FREE_SLOT
};

/* Device memory as a program sees it: weights, or else one of the stream's slots. */
typedef struct gpu_storage gpu_storage;
struct gpu_storage {
    gpu_storage *next;
    gpu_cached_weights *weights;
    size_t slot;
    size_t port; /* in the first two slots: the position among the graph's inputs and then its outputs */
    size_t bytes;
    bool has_slot;
    size_t last_launch;
};

/* The parameter that holds a view's offset in its storage. */
typedef struct gpu_offset {
    uint8_t parameter;
    uint8_t element_bytes;
} gpu_offset;

typedef struct gpu_launch {
    gpu_kernel *kernel; /* NULL for a call of the library's GEMM */
    gpu_gemm_shape gemm;
    gpu_storage *buffers[GPU_MAX_BUFFERS];
    gpu_offset offsets[GPU_MAX_BUFFERS];
    size_t buffer_count;
    uint32_t parameters[GPU_MAX_PARAMETERS];
    size_t parameter_count;
    size_t groups[3];
    size_t work_group_size[3];
    size_t local_bytes;
    size_t step;
} gpu_launch;

typedef struct gpu_step {
    char name[64];
    const miai_node **nodes;
    size_t node_count;
} gpu_step;

typedef struct gpu_program {
    const miai_graph *graph;
    gpu_launch *launches;
    size_t launch_count;
    gpu_step *steps;
    size_t step_count;
    const miai_node **step_nodes; /* the array that each step's `nodes` points into */
    gpu_storage *storages;
    size_t *slot_bytes;
    size_t slot_count;
} gpu_program;

#endif
