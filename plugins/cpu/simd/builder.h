/*
 * The state and functions that planners use to add steps to a program.
 *
 * A step with an epilogue stays open after its own node, so that the elementwise nodes that follow can join it as
 * stages. The step is emitted when another node first asks for one of its values. By then everything that the step
 * reads has been emitted.
 *
 * No function here reports failure. When memory runs out, `failed` is set, and the planner finishes its node on a dummy
 * step.
 */
#ifndef MIAI_CPU_SIMD_BUILDER_H
#define MIAI_CPU_SIMD_BUILDER_H

#include "common/sensitivity.h"
#include "cpu/simd/program.h"

#define BYTES_PER_CYCLE 8 /* a rough memory throughput, for sizing the tasks of integer ops */

typedef struct builder builder;

/* Floats that are (bytes - zero) * scale. */
typedef struct decoding {
    const miai_node *bytes;
    float zero, scale;
    bool is_shared; /* a node on the way from the bytes has several readers */
} decoding;

/* What the builder knows about a node. */
typedef struct value {
    view stored;          /* has no place while the value exists only inside an open step */
    step *owner;          /* the step that computes the node; NULL at first for a view */
    bool is_open;         /* on a step's first node: the step is not emitted yet */
    bool is_skipped;      /* its only reader does its work, so it is not planned */
    bool is_placed;       /* `stored` was chosen before the step closed: it is a part of a Concat */
    size_t head;          /* the index of the step's first node */
    size_t tail;          /* on a step's first node: the index of the step's last node */
    size_t output_number; /* 1 for the graph's first output; 0 for a node that is no output */
    /* Set while no step computes the node, since its readers may do so themselves. value_view calls it. */
    void (*compute)(builder *b, const miai_node *node);
    decoding decoded; /* what such a node is */
} value;

/* Room for the epilogue of an open step. An emitted step keeps only the stages that it has. */
typedef struct open_epilogue {
    stage stages[MAX_STAGES];
    place places[MAX_STAGES];
    struct open_epilogue *next_free;
} open_epilogue;

struct builder {
    cpu_device *device;
    const kernels *kernels;
    const integer_kernels *const *integer;
    size_t threads;
    const miai_graph *graph;
    program *code;
    value *values;
    sensitivity *sensitive; /* by node index */
    size_t step_capacity;
    size_t buffer_capacity;
    float *staging; /* f32 weights on their way to int16 */
    size_t staging_floats;
    open_epilogue *free_epilogues;
    bool failed;
    step spare;
    open_epilogue spare_epilogue;
};

/* Makes a step, with a copy of `plan`. The step runs only once step_emit has appended it to the program. */
step *step_new(builder *b, const char *kernel, task_fn run, size_t task_count, const void *plan, size_t plan_bytes);
/* These append to the step's name in profiles. They are much quicker than snprintf. */
void step_name_add(step *named, const char *text);
void step_name_add_number(step *named, const char *prefix, size_t number);
void step_emit(builder *b, step *done);
/* Emits a step that writes all of `node` to its `output`, packed in `order`. */
void step_emit_node(builder *b, step *done, const miai_node *node, layout order);

/* The number of tasks for `count` items that take about `cycles` each. */
size_t task_count_for(const builder *b, size_t count, size_t cycles);

/* A new temporary buffer. */
view view_in_workspace(builder *b, view shape, layout order);
/* The caller's buffer for a node that is a graph output. */
view output_view(const builder *b, const miai_node *node);
/* Allocates a node's result: in the caller's buffer if the node is an output in that layout, else in the workspace. */
view value_allocate(builder *b, const miai_node *node, layout order);
/* The layout for a node that copies from `source` and has its axis 1: images stay NHWC, unless they are outputs. */
layout layout_like(const builder *b, const miai_node *node, const view *source);
/* Where a node's result is. Closes the node's step if that is still open. */
view value_view(builder *b, const miai_node *node);

/* Starts an empty epilogue on the step that computes `node`, and leaves the step open. */
void step_open(builder *b, step *opened, const miai_node *node, frame cut);
/* Appends a stage that reads or writes memory. */
void step_add_stage(step *opened, stage_kind kind, place at, frame_strides strides);
/* Allocates `node`, and appends a stage that stores the running value there. */
void step_add_store(builder *b, step *opened, const miai_node *node);
/* The builder's record for the first node of the step that covers `node`. */
value *step_head_of(const builder *b, const miai_node *node);
/* Emits the step that covers `node`, if that step is still open. */
void step_close(builder *b, const miai_node *node);

#endif
