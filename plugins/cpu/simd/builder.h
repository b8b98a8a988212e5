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

/* A new temporary buffer. */
view view_in_workspace(builder *b, view shape, layout order);
/* The caller's buffer for a node that is a graph output. */
view output_view(const builder *b, const miai_node *node);
/* Gives a node its own storage: the caller's buffer if it is an output in that layout. */
view value_allocate(builder *b, const miai_node *node, layout order);
/* A node's elements, once all steps emitted so far have run. */
view value_view(builder *b, const miai_node *node);

/* Starts an empty epilogue on the step that computes `node`, and leaves the step open. */
void step_open(builder *b, step *opened, const miai_node *node, frame cut);
/* Appends a stage that reads or writes memory. */
void step_add_stage(step *opened, stage_kind kind, place at, frame_strides strides);
/* Allocates `node`, and appends a stage that stores the running value there. */
void step_add_store(builder *b, step *opened, const miai_node *node);
/* The value of the first node of the step that covers `node`. */
value *step_head_of(const builder *b, const miai_node *node);
/* Emits the step that covers `node`, if that step is still open. */
void step_close(builder *b, const miai_node *node);

#endif
