/*
 * The interface that an op uses to turn a node into kernel launches: tensor views, temporaries and weights. Errors are
 * sticky: after the first, every function still returns a harmless value, so op code need not check.
 */
#ifndef MIAI_GPU_BUILDER_H
#define MIAI_GPU_BUILDER_H

#include "common/sizes.h"
#include "common/strides.h"
#include "gpu/program.h"

/* A tensor's elements in device memory. Offset and strides count elements. */
typedef struct gpu_view {
    gpu_storage *storage;
    miai_dtype dtype;
    bool is_f16; /* an f32 tensor that is stored as float16 */
    int64_t offset;
    int64_t strides[MIAI_MAX_RANK];
} gpu_view;

static inline size_t gpu_element_bytes(gpu_view view) {
    return view.is_f16 ? sizeof(uint16_t) : miai_dtype_size(view.dtype);
}

/* Whether vectors of `count` elements are aligned, if they start at multiples of `stride` from the view's offset. */
static inline bool gpu_is_aligned(gpu_view view, size_t stride, size_t count) {
    return (size_t)view.offset % count == 0 && stride % count == 0;
}

/* A permutation of the axes, from outermost to innermost. NULL means row-major. */
typedef const int *gpu_order;
extern const int gpu_nhwc[4];

struct gpu_builder {
    gpu_device *device;
    gpu_program *program;
    bool is_rebuild; /* of a program that left float16's range. Its tunings stand in for the host's */
    size_t launch_capacity;
    gpu_view *views;         /* by node index; `storage` is NULL until the node has a view */
    gpu_view *half_copies;   /* likewise: the copy that gpu_dense_half last made */
    size_t *step_of;         /* by node index, for computed nodes */
    bool *leaves_step;       /* by node index: read by another step, or a graph output */
    size_t *output_place;    /* by node index: 1 + its position among the outputs, or 0 */
    bool *is_f16;            /* by node index: stored, or for a constant packed, as float16 */
    size_t step;             /* the step being built */
    size_t max_group_size;   /* the most threads in a work-group of this step: a power of two */
    gpu_storage placeholder; /* handed out after an error */
    miai_status status;
    miai_error *error;
};

/* MIAI_ERROR_UNSUPPORTED is for knob values that do not go together or do not fit the device. */
void gpu_fail(gpu_builder *b, miai_status status, const char *format, ...) MIAI_PRINTF(3, 4);

/* The current step's first node: the one with a kernel of its own, if it has one. */
static inline const miai_node *gpu_step_node(const gpu_builder *b) {
    return b->program->steps[b->step].nodes[0];
}

/* Lets the host replace the defaults in `values`, for the step's first node. Knobs without a name are left out. */
void gpu_choose(gpu_builder *b, const miai_knob *knobs, size_t count, int64_t *values);

/* Sets `max_group_size` to the largest that is at most `threads`. */
void gpu_limit_group_size(gpu_builder *b, size_t threads);

/* Sets the name that profiles show for the current step. The default is the op name of its first node. */
void gpu_name_step(gpu_builder *b, const char *format, ...) MIAI_PRINTF(2, 3);

/* Returns the view of an earlier node. A constant is uploaded unchanged on first use. */
gpu_view gpu_view_of(gpu_builder *b, const miai_node *node);

/* Sorts the node's axes by descending stride. A broadcast axis goes right after the axis before it. */
void gpu_order_of(gpu_builder *b, const miai_node *node, int order[MIAI_MAX_RANK]);

/* Fails unless the device has buffers of this size, and kernels can index this many elements. */
void gpu_check_buffer(gpu_builder *b, size_t count, size_t bytes);

/* Allocates `count` elements, whose memory is reused after the last launch that uses them. The strides are 0. */
gpu_view gpu_temporary(gpu_builder *b, miai_dtype dtype, bool is_f16, size_t count);

/* Returns `count` packed floats from the weight cache. `key` must depend on the content_id and on the layout. */
gpu_view gpu_weights(gpu_builder *b, uint64_t key, bool is_f16, size_t count, gpu_pack_fn pack, const void *user);

/* The row-major view of an input or output, by its position among the graph's inputs and then its outputs. */
gpu_view gpu_port(gpu_builder *b, const miai_node *node, size_t port);

/* Allocates a node's result: row-major for a graph output, else a temporary in `order`. */
gpu_view gpu_place(gpu_builder *b, const miai_node *node, gpu_order order);

/* Broadcasts a view of `node` to `rank` axes. Missing axes and axes of size 1 get stride 0. */
gpu_view gpu_broadcast(gpu_view view, const miai_node *node, int rank);

/* Appends an empty launch to the program. Returns NULL after an error. */
gpu_launch *gpu_add_launch(gpu_builder *b);

/* Adds a call of the driver's library_gemm, into a float32 view. The views' offsets are added to those in `shape`. */
void gpu_library_gemm(gpu_builder *b, gpu_gemm_shape shape, gpu_view lhs, gpu_view rhs, gpu_view result);

#endif
