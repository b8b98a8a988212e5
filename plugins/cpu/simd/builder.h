/*
 * What the planner of each op works with.
 *
 * A step with an epilogue stays open after its own node: the elementwise nodes that follow join it as stages. It is
 * emitted when some other node first asks for one of its values, so all that it reads has been emitted before it.
 *
 * Nothing here fails. When memory runs out, `failed` is set and planning goes on into spare storage until the node
 * ends.
 */
#ifndef MIAI_CPU_SIMD_BUILDER_H
#define MIAI_CPU_SIMD_BUILDER_H

#include "cpu/simd/program.h"

#define BYTES_PER_CYCLE 8 /* about what an exact kernel reads and writes */

/* Whether a tensor's small elements matter as much as its large ones. A product is then never quantised. */
typedef enum sensitivity {
    INSENSITIVE,
    SENSITIVE_UNLESS_POOLED, /* it leads to a divisor or a root, and a reduction on the way makes that a norm */
    SENSITIVE_ALWAYS
} sensitivity;

/* What is known of a node. */
typedef struct value {
    view stored;          /* in no place while it only exists inside an open step */
    step *owner;          /* the step that covers it; NULL, at first, for a mere view */
    bool is_open;         /* on a step's first node: the step is not emitted yet */
    size_t head;          /* the index of its step's first node */
    size_t tail;          /* on a step's first node: the index of its last node */
    size_t output_number; /* 1 for the graph's first output; 0 if it is none */
    sensitivity sensitive;
} value;

typedef struct builder {
    cpu_device *device;
    const kernels *kernels;
    const integer_kernels *const *integer;
    size_t threads;
    const miai_graph *graph;
    program *code;
    value *values;
    size_t step_capacity;
    size_t buffer_capacity;
    bool failed;
    step spare;
} builder;

/* Copies `plan`. */
step *step_new(builder *b, const char *kernel, task_fn run, size_t task_count, const void *plan, size_t plan_bytes);
void step_emit(builder *b, step *done);
/* Emits a step that writes all of `node` to its `output`, packed in `order`. */
void step_emit_node(builder *b, step *done, const miai_node *node, layout order);

/* How many tasks to make of `count` items that take about `cycles` each. */
size_t task_count_for(const builder *b, size_t count, size_t cycles);

view view_in_workspace(builder *b, view shape, layout order);
/* Gives a node its own storage: the caller's buffer if it is an output in that layout. */
view value_allocate(builder *b, const miai_node *node, layout order);
/* A node's elements, once all steps emitted so far have run. */
view value_view(builder *b, const miai_node *node);
view value_packed(builder *b, const miai_node *node, layout order);

/* ---- movement.c ---- */

void copy_line(const char *from, ptrdiff_t from_stride, char *to, ptrdiff_t to_stride, size_t count, size_t size);
/* Puts the axes in the order of `to`, and joins those that both walk with one stride. At least two are left. */
void join_axes(view *from, view *to);
step *emit_copy(builder *b, view from, view to);
/* These two copy only if they must. The second broadcasts to `shape` too. */
view ensure_packed(builder *b, view source, layout order);
view ensure_fits(builder *b, view source, int rank, const int64_t *shape, const frame *cut, frame_strides *strides);

/* ---- fusion.c ---- */

/* Gives a step that computes `node` an empty epilogue, and leaves it open. */
void step_open(builder *b, step *opened, const miai_node *node, frame cut);
/* Adds a stage that reads `operand`, broadcast to the shape of `node`. */
void step_add_operand(builder *b, step *opened, const miai_node *node, stage_kind kind, view operand);
/* Emits the step of `node`, if it is open. */
void step_close(builder *b, const miai_node *node);
bool is_fusable(const miai_node *node);
bool fuse_rotary_embedding(builder *b, const miai_node *node);

/* ---- fold.c ---- */

typedef struct reduction_sizes {
    size_t outer, reduced, inner;
} reduction_sizes;

/* The step, not emitted yet, that ends a reduction of packed integers or bools. */
step *integer_reduction_step(builder *b, const miai_node *node, place source, reduction_sizes sizes);

/* ---- One planner for each kind of node ---- */

void plan_fusable(builder *b, const miai_node *node);
void plan_map(builder *b, const miai_node *node);
void plan_gather(builder *b, const miai_node *node);
void plan_scalar(builder *b, const miai_node *node);
void plan_view(builder *b, const miai_node *node);
void plan_concat(builder *b, const miai_node *node);
void plan_matmul(builder *b, const miai_node *node);
void plan_conv(builder *b, const miai_node *node);
void plan_attention(builder *b, const miai_node *node);
void plan_rotary_embedding(builder *b, const miai_node *node);
void plan_norm(builder *b, const miai_node *node);
void plan_softmax(builder *b, const miai_node *node);
void plan_reduction(builder *b, const miai_node *node);
void plan_pool(builder *b, const miai_node *node);
void plan_cumulative_sum(builder *b, const miai_node *node);
void plan_arg_sort(builder *b, const miai_node *node);
void plan_scatter(builder *b, const miai_node *node);

#endif
