/* Running a program. */
#include "cpu/simd/program.h"

#include <stdlib.h>

static void *address_of(const program *code, const miai_run_args *args, place at) {
    const char *base = NULL;
    switch (at.kind) {
    case PLACE_NONE:
        break;
    case PLACE_CONSTANT:
        base = at.data;
        break;
    case PLACE_INPUT:
        base = args->inputs[at.index];
        break;
    case PLACE_OUTPUT:
        base = args->outputs[at.index];
        break;
    case PLACE_WORKSPACE:
        base = (char *)args->workspace + code->buffers[at.index].offset;
        break;
    }
    /* An empty tensor may have a NULL address, but kernels still add offsets to it. */
    static const max_align_t nothing;
    return base ? (void *)(base + at.offset) : at.kind == PLACE_NONE ? NULL : (void *)&nothing;
}

typedef struct phase_state {
    const job *run;
    size_t size;
    task_range *ranges;
    float *scratch;
    size_t scratch_stride;
} phase_state;

/*
 * Work stealing. A worker starts on its own range of tasks, so that it reads what it wrote in the previous step and
 * knows what to prefetch. Then it steals from the far ends of the other ranges, since cores seldom run equally fast.
 */
static void work(void *user, size_t index, size_t worker) {
    (void)index;
    const phase_state *all = user;
    job run = *all->run;
    for (size_t turn = 0; turn < all->size; turn++) {
        size_t owner = (worker + turn) % all->size;
        bool is_own = owner == worker;
        task_range *range = &all->ranges[owner];
        size_t first = part_start(run.step->task_count, owner, all->size);
        size_t count = part_start(run.step->task_count, owner + 1, all->size) - first;
        for (size_t done = 0, taken; (taken = atomic_fetch_add(&range->taken, 1)) < count; done++) {
            size_t task = first + (is_own ? done : count - 1 - atomic_fetch_add(&range->stolen, 1));
            run.next_task = taken + 1 == count ? NO_TASK : is_own ? task + 1 : task - 1;
            run.step->run(&run, task, all->scratch + worker * all->scratch_stride);
        }
    }
}

static void run_phase(const miai_host *host, const program *code, char *workspace, const job *run) {
    phase_state all = {run, smaller(host->thread_count, run->step->task_count),
                       (task_range *)(workspace + code->ranges_offset), (float *)(workspace + code->scratch_offset),
                       code->scratch_stride};
    for (size_t i = 0; i < all.size; i++) {
        atomic_init(&all.ranges[i].taken, 0);
        atomic_init(&all.ranges[i].stolen, 0);
    }
    if (all.size == 1) {
        work(&all, 0, 0);
    } else {
        host->parallel_for(host, all.size, work, &all);
    }
}

static void run_step(const cpu_device *device, const program *code, const miai_run_args *args, const step *now) {
    job run;
    run.step = now;
    run.kernels = device->kernels;
    run.plan = now->plan;
    run.output = address_of(code, args, now->output);
    run.next_task = NO_TASK;
    for (size_t i = 0; i < MAX_STEP_INPUTS; i++) {
        run.inputs[i] = address_of(code, args, now->inputs[i]);
    }
    for (size_t i = 0; i < now->epilogue.count; i++) {
        run.stages[i] = now->epilogue.stages[i];
        run.stages[i].data = address_of(code, args, now->epilogue.places[i]);
    }
    for (run.phase = 0; run.phase < now->phase_count; run.phase++) {
        run_phase(device->host, code, args->workspace, &run);
    }
}

bool program_run(const cpu_device *device, const program *code, const miai_run_args *args) {
    for (size_t i = 0; i < code->step_count; i++) {
        if (miai_run_is_cancelled(device->host, args)) {
            return false;
        }
        double start = args->step_seconds ? device->host->seconds() : 0;
        run_step(device, code, args, code->steps[i]);
        if (args->step_seconds) {
            args->step_seconds[i] = device->host->seconds() - start;
        }
    }
    return true;
}

void job_run_epilogue(const job *run, patch rows) {
    const step_epilogue *epilogue = &run->step->epilogue;
    size_t left = rows.point_count;
    rows.sample = rows.point / epilogue->points;
    rows.point %= epilogue->points;
    for (; left > 0; rows.sample++, rows.point = 0) {
        rows.point_count = smaller(left, epilogue->points - rows.point);
        run->kernels->run_epilogue(run->stages, epilogue->count, &rows);
        left -= rows.point_count;
        rows.values = rows.values ? rows.values + rows.point_count * rows.stride : NULL;
    }
}

void program_free(cpu_device *device, program *code) {
    if (!code) {
        return;
    }
    for (step *gone = code->last_made; gone; gone = gone->made_before) {
        weights_release(device, gone->weights);
    }
    while (code->blocks) {
        program_block *gone = code->blocks;
        code->blocks = gone->next;
        free(gone);
    }
    free((void *)code->steps);
    free((void *)code->step_nodes);
    free(code->buffers);
    free(code);
}
