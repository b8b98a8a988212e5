/* A compiled graph: steps that run one after another, each as tasks that may run at once. */
#ifndef MIAI_CPU_SIMD_PROGRAM_H
#define MIAI_CPU_SIMD_PROGRAM_H

#include <stdatomic.h>

#include "cpu/simd/device.h"
#include "cpu/simd/view.h"

#define MAX_STAGES 12
#define MAX_STEP_INPUTS 4
#define NO_TASK SIZE_MAX

/* The elementwise ops at the end of a step. The last stage stores the result. */
typedef struct step_epilogue {
    frame cut;
    size_t samples, points, columns;
    size_t count;
    stage stages[MAX_STAGES]; /* without their `data` */
    place places[MAX_STAGES];
} step_epilogue;

typedef struct job job;
typedef void (*task_fn)(const job *run, size_t task, void *scratch);

typedef struct step {
    char kernel[64];
    task_fn run;
    size_t task_count;
    size_t phase_count;    /* all tasks run this many times, and a phase ends before the next starts */
    size_t scratch_floats; /* for each worker */
    place inputs[MAX_STEP_INPUTS];
    place output; /* unless the epilogue stores it */
    step_epilogue epilogue;
    packed_weights *weights;
    const miai_node **nodes;
    size_t node_count;
    void *plan; /* the sizes that `run` needs, in a type of its own */
    struct step *made_before;
} step;

/* A step, with the addresses of one run. */
struct job {
    const step *step;
    const kernels *kernels;
    const void *plan;
    const void *inputs[MAX_STEP_INPUTS];
    void *output;
    stage stages[MAX_STAGES];
    size_t phase;
    size_t next_task; /* the one that this worker is likely to run next, or NO_TASK */
};

/* Counts what has been taken from one worker's range of tasks. It lies in the workspace, on a cache line of its own. */
typedef struct task_range {
    _Alignas(MIAI_ALIGNMENT) atomic_size_t taken;
    atomic_size_t stolen;
} task_range;

typedef struct program {
    step *last_made; /* owns all steps */
    step **steps;
    size_t step_count;
    const miai_node **step_nodes;
    miai_lifetime *buffers;
    size_t buffer_count;
    size_t ranges_offset;  /* bytes into the workspace */
    size_t scratch_offset; /* likewise */
    size_t scratch_stride; /* floats */
    size_t workspace_bytes;
} program;

void program_free(cpu_device *device, program *code); /* accepts NULL */
void program_run(const cpu_device *device, const program *code, const miai_run_args *args);

/* Runs the epilogue on rows that are counted through all samples: `rows.point` may lie past the first sample. */
void job_run_epilogue(const job *run, patch rows);

/* Strides of an odd number of cache lines spread rows over all sets of the cache. */
static inline size_t odd_cache_lines(size_t floats) {
    const size_t line = MIAI_ALIGNMENT / sizeof(float);
    return (divide_up(floats, line) | 1) * line;
}

/* Part `index` of `count` even parts of `total` starts here. */
static inline size_t part_start(size_t total, size_t index, size_t count) {
    return total / count * index + smaller(index, total % count);
}

#endif
