/*
 * What an op's code uses to turn a node into launches: views of tensors, temporaries, weights.
 * Failure is sticky. After one, every function still returns something harmless, so op code checks nothing.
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
    bool halved; /* an f32 tensor that is stored as float16 */
    int64_t offset;
    int64_t strides[MIAI_MAX_RANK];
} gpu_view;

/* Axes from the slowest to the fastest. Where an order is asked for, NULL is row-major. */
typedef const int *gpu_order;
extern const int gpu_channels_last[4];

typedef struct gpu_builder {
    gpu_device *device;
    gpu_program *program;
    size_t launch_capacity;
    gpu_view *views;      /* by node index; `storage` is NULL until there is one */
    size_t *step_of;      /* by node index, for computed nodes */
    bool *leaves_step;    /* by node index: another step reads it, or it is an output */
    size_t *output_place; /* by node index: one more than its position among the outputs, or 0 */
    bool *halved;         /* by node index: to be stored as float16 */
    gpu_storage *outputs;
    size_t step;         /* the one being built */
    gpu_storage nowhere; /* stands in after a failure */
    miai_status status;
    miai_error *error;
} gpu_builder;

/* Adds the launches of the step that starts with this node. */
typedef void (*gpu_build_fn)(gpu_builder *b, const miai_node *first);

/* MIAI_ERROR_UNSUPPORTED is for knob values that do not go together or do not fit the device. */
void gpu_fail(gpu_builder *b, miai_status status, const char *format, ...) MIAI_PRINTF(3, 4);

/* Names the step for profiles. Without this it is named after its first node's op. */
void gpu_name_step(gpu_builder *b, const char *format, ...) MIAI_PRINTF(2, 3);

/* Where an earlier node's elements are. A constant is uploaded as it is. */
gpu_view gpu_view_of(gpu_builder *b, const miai_node *node);

/* The order that a node's elements have now, by falling stride. A broadcast axis follows the one before it. */
void gpu_order_of(gpu_builder *b, const miai_node *node, int order[MIAI_MAX_RANK]);

/* Scratch for `count` elements, reused after the last launch that names it. Its strides are 0. */
gpu_view gpu_temporary(gpu_builder *b, miai_dtype dtype, bool halved, size_t count);

/* `count` packed floats, shared between programs. `key` must cover the source's content_id and the layout. */
gpu_view gpu_weights(gpu_builder *b, uint64_t key, bool halved, size_t count, gpu_pack_fn pack, const void *user);

/* Gives a node of the current step its memory: among the outputs if it is one, or else dense in `order`. */
gpu_view gpu_place(gpu_builder *b, const miai_node *node, gpu_order order);

size_t gpu_element_bytes(gpu_view view);

/* A view of `node` as it broadcasts to `rank` axes: those that it lacks, or where it has size 1, get stride 0. */
gpu_view gpu_broadcast(gpu_view view, const miai_node *node, int rank);

/* A new entry in the list of launches, or NULL after a failure. */
gpu_launch *gpu_add_launch(gpu_builder *b);

/* The driver's library_gemm, on views that are not halved. Their offsets are added to the shape's. */
void gpu_library_gemm(gpu_builder *b, gpu_gemm_shape shape, gpu_view left, gpu_view right, gpu_view result);

#endif
