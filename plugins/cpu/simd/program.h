/* A compiled graph: a sequence of steps, each of which is a set of tasks that may run in parallel. */
#ifndef MIAI_CPU_SIMD_PROGRAM_H
#define MIAI_CPU_SIMD_PROGRAM_H

#include <stdatomic.h>

#include "cpu/simd/device.h"
#include "cpu/simd/view.h"

#define MAX_STAGES 16
#define MAX_STEP_INPUTS 5
#define NO_TASK SIZE_MAX

/* The elementwise ops that are fused onto the end of a step. The last stage stores the result. */
typedef struct step_epilogue {
    frame cut;
    size_t samples, points, columns;
    size_t count;
    stage *stages; /* `data` is filled in for each run, from `places` */
    place *places;
    uint8_t rereads[MAX_STAGES]; /* of a store: how many readers its value has besides the next stage */
    bool rounds_each_op;         /* in reproducible mode, no two ops may share a rounding */
} step_epilogue;

typedef struct job job;
typedef void (*task_fn)(const job *run, size_t task, void *scratch);

typedef struct step {
    char kernel[64];
    task_fn run;
    size_t task_count;
    size_t phase_count;    /* all tasks run once in each phase, with a barrier between phases */
    size_t scratch_floats; /* for each worker */
    place inputs[MAX_STEP_INPUTS];
    place output; /* unless the epilogue stores it */
    step_epilogue epilogue;
    packed_weights *weights;
    const miai_node **nodes;
    size_t node_count;
    void *plan; /* the parameters of `run`, in a struct of its own */
    struct step *made_before;
} step;

/* A step with its addresses resolved for one run. */
struct job {
    const step *step;
    const kernels *kernels;
    const void *plan;
    const void *inputs[MAX_STEP_INPUTS];
    void *output;
    stage stages[MAX_STAGES];
    size_t phase;
    size_t next_task; /* the task that this worker is likely to run next, for prefetching; or NO_TASK */
};

/* The tasks that one worker starts with. Each range has its own cache line in the workspace. */
typedef struct task_range {
    _Alignas(MIAI_ALIGNMENT) atomic_size_t taken; /* by anyone */
    atomic_size_t stolen;
    size_t first; /* only its owner uses this, and advances it */
    size_t end, count;
    double clock; /* its owner's, in a simulation */
} task_range;

/* A block of a program's memory. Steps are cut from these, since a new length must be quick to compile and to free. */
typedef struct program_block {
    struct program_block *next;
    size_t used;
    size_t size;
    max_align_t data[];
} program_block;

typedef struct program {
    program_block *blocks;
    step *last_made; /* the list of all steps, and once compiled, of those with weights */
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
/* False if the run was cancelled. */
bool program_run(const cpu_device *device, const program *code, const miai_run_args *args);
/* Runs on this thread alone, and fills `args->step_splits` with how as many cores as there are threads would fare. */
miai_status program_split(const cpu_device *device, const program *code, const miai_run_args *args, miai_error *error);

/* Runs the step's epilogue. `rows.point` counts across all samples, and the rows may span several. */
void job_run_epilogue(const job *run, patch rows);
/* The same, for values that have been through the stages before `first`. */
void job_run_stages(const job *run, size_t first, patch rows);

/* Rounds up to an odd number of cache lines. Rows with such a stride spread over all sets of the cache. */
static inline size_t odd_cache_lines(size_t floats) {
    const size_t line = MIAI_ALIGNMENT / sizeof(float);
    return (divide_up(floats, line) | 1) * line;
}

/* Where part `index` starts when `total` items are split into `count` nearly equal parts. */
static inline size_t part_start(size_t total, size_t index, size_t count) {
    return total / count * index + smaller(index, total % count);
}

#endif
