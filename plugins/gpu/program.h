/* A compiled graph: a list of launches over numbered buffers. Once it is built, only `successor` changes. */
#ifndef MIAI_GPU_PROGRAM_H
#define MIAI_GPU_PROGRAM_H

#include "gpu/device.h"

#include <stdatomic.h>

/* A stream has one buffer for each slot. The inputs that a run uploads share the first slot, and the outputs that it
 * downloads the second. The others are tensors on the device, so only a run knows where each lies. */
enum {
    GPU_SLOT_INPUTS,
    GPU_SLOT_OUTPUTS,
    GPU_SLOT_NOTES, /* half/notes.h. All zeros between runs */
    GPU_FIRST_FREE_SLOT
};

static inline bool gpu_is_port_slot(size_t slot) {
    return slot == GPU_SLOT_INPUTS || slot == GPU_SLOT_OUTPUTS;
}

/* Device memory as a program sees it: weights, or else one of the stream's slots. */
typedef struct gpu_storage gpu_storage;
struct gpu_storage {
    gpu_storage *next;
    gpu_cached_weights *weights;
    size_t slot;
    size_t port; /* in the first two slots: the position among the graph's inputs, its outputs and the verdicts */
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

/* What stays float32 about a node, at half precision. */
enum {
    GPU_F32_RESULT = 1,
    GPU_F32_OPERANDS = 2
};

/* A tensor whose range is noted in each run (half/notes.h). */
typedef struct gpu_watch {
    const miai_node *node;
    uint8_t faults; /* the bits of a verdict that make the run wrong */
    uint8_t remedy; /* GPU_F32_RESULT or GPU_F32_OPERANDS */
    size_t first_verdict;
    size_t verdict_count;
} gpu_watch;

/* The knobs of a step, if the host changed them from their defaults. */
typedef struct gpu_tuning {
    uint64_t knobs; /* a hash of those that were offered, or 0 */
    int64_t values[MIAI_MAX_KNOBS];
} gpu_tuning;

typedef struct gpu_builder gpu_builder;

/* Adds the launches of the step that starts with this node. If a kernel cannot have the threads that it asked for, the
 * step is undone, and this is called again with a smaller `max_group_size`. */
typedef void (*gpu_build_fn)(gpu_builder *b, const miai_node *first);

typedef struct gpu_program gpu_program;
struct gpu_program {
    const miai_graph *graph;
    gpu_build_fn build;
    gpu_launch *launches;
    size_t launch_count;
    gpu_step *steps;
    size_t step_count;
    const miai_node **step_nodes; /* the array that each step's `nodes` points into */
    gpu_storage *storages;
    size_t *slot_bytes;
    size_t slot_count;

    /* These are for half precision. If anything is watched, the last launch makes the verdicts. */
    uint8_t *kept_f32;   /* by node index */
    gpu_tuning *tunings; /* by step; NULL if no step has one */
    gpu_watch *watches;
    size_t watch_count;
    size_t verdict_count;
    size_t note_bytes;
    _Atomic(gpu_program *) successor; /* runs in place of this one, and is freed with it (half/widen.h) */
};

const gpu_program *gpu_newest(const gpu_program *program);

/* Frees the program and its successors. The caller holds the device's compile_lock. */
void gpu_program_free(gpu_device *device, gpu_program *program);

void gpu_drop_newest_storage(gpu_device *device, gpu_program *program);

#endif
