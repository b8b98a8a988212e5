/* Running a program. */
#include "cpu/simd/program.h"

#include <math.h>
#include <stdlib.h>

#define SPLIT_RUNS 3 /* one interrupted task would spoil the balance of its whole step */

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

/* One phase of a step. Workers read little else that the caller has just written, since each such line is a miss. */
typedef struct phase_state {
    _Alignas(MIAI_ALIGNMENT) const cpu_device *device;
    const program *code;
    const miai_run_args *args;
    const step *now;
    size_t phase;
    size_t range_count;
    task_range *ranges;
    _Alignas(MIAI_ALIGNMENT) atomic_bool is_drained; /* some worker has found every range empty */
} phase_state;

static void resolve_job(const phase_state *all, job *run) {
    const step *now = all->now;
    run->step = now;
    run->kernels = all->device->kernels;
    run->plan = now->plan;
    run->output = address_of(all->code, all->args, now->output);
    run->phase = all->phase;
    for (size_t i = 0; i < MAX_STEP_INPUTS; i++) {
        run->inputs[i] = address_of(all->code, all->args, now->inputs[i]);
    }
    for (size_t i = 0; i < now->epilogue.count; i++) {
        run->stages[i] = now->epilogue.stages[i];
        run->stages[i].data = address_of(all->code, all->args, now->epilogue.places[i]);
    }
}

static float *scratch_of(const phase_state *all, size_t worker) {
    return (float *)((char *)all->args->workspace + all->code->scratch_offset) + worker * all->code->scratch_stride;
}

static void fill_ranges(phase_state *all) {
    atomic_init(&all->is_drained, false);
    size_t least = all->now->task_count / all->range_count;
    size_t longer_ranges = all->now->task_count % all->range_count;
    for (size_t i = 0, end = 0; i < all->range_count; i++) {
        task_range *range = &all->ranges[i];
        atomic_init(&range->taken, 0);
        atomic_init(&range->stolen, 0);
        range->first = end;
        range->count = least + (i < longer_ranges);
        range->end = end += range->count;
        range->clock = 0;
    }
}

/* Takes from the front of a worker's own range, or from the back of another's, which it only reads if that is empty. */
static size_t take_from_range(task_range *range, bool is_own, size_t *next_task) {
    if (!is_own && atomic_load_explicit(&range->taken, memory_order_relaxed) >= range->count) {
        return NO_TASK;
    }
    size_t taken = atomic_fetch_add_explicit(&range->taken, 1, memory_order_relaxed);
    if (taken >= range->count) {
        return NO_TASK;
    }
    size_t task = is_own ? range->first++ : range->end - 1 - atomic_fetch_add(&range->stolen, 1);
    *next_task = taken + 1 == range->count ? NO_TASK : is_own ? task + 1 : task - 1;
    return task;
}

/*
 * Work stealing. A worker starts on its own range of tasks, so that it reads what it wrote in the previous step and
 * knows what to prefetch. Then it steals from the other ranges, since cores seldom run equally fast. `turn` counts the
 * ranges that it has emptied.
 */
static size_t take_task(phase_state *all, size_t worker, size_t *turn, size_t *next_task) {
    for (; *turn < all->range_count; ++*turn) {
        if (*turn > 0 && atomic_load_explicit(&all->is_drained, memory_order_relaxed)) {
            return NO_TASK;
        }
        size_t owner = worker + *turn < all->range_count ? worker + *turn : worker + *turn - all->range_count;
        size_t task = take_from_range(&all->ranges[owner], *turn == 0, next_task);
        if (task != NO_TASK) {
            return task;
        }
    }
    atomic_store_explicit(&all->is_drained, true, memory_order_relaxed);
    return NO_TASK;
}

static void work(void *user, size_t worker) {
    phase_state *all = user;
    job run;
    resolve_job(all, &run);
    for (size_t turn = 0, task; (task = take_task(all, worker, &turn, &run.next_task)) != NO_TASK;) {
        all->now->run(&run, task, scratch_of(all, worker));
    }
}

/* `least_seconds` is NULL, or keeps each task's least time, where 0 is none yet. */
static void work_alone(const phase_state *all, double *least_seconds) {
    job run;
    resolve_job(all, &run);
    for (size_t task = 0; task < all->now->task_count; task++) {
        double start = least_seconds ? all->device->host->seconds() : 0;
        run.next_task = task + 1 < all->now->task_count ? task + 1 : NO_TASK;
        all->now->run(&run, task, scratch_of(all, 0));
        if (least_seconds) {
            double seconds = all->device->host->seconds() - start;
            least_seconds[task] = least_seconds[task] > 0 ? fmin(least_seconds[task], seconds) : seconds;
        }
    }
}

static phase_state state_for(const cpu_device *device, const program *code, const miai_run_args *args) {
    task_range *ranges = (task_range *)((char *)args->workspace + code->ranges_offset);
    return (phase_state){.device = device, .code = code, .args = args, .ranges = ranges};
}

static void start_step(phase_state *all, size_t index) {
    all->now = all->code->steps[index];
    all->range_count = smaller(all->device->host->thread_count, larger(all->now->task_count, 1));
    all->phase = 0;
}

bool program_run(const cpu_device *device, const program *code, const miai_run_args *args) {
    const miai_host *host = device->host;
    phase_state all = state_for(device, code, args);
    for (size_t i = 0; i < code->step_count; i++) {
        if (miai_run_is_cancelled(host, args)) {
            return false;
        }
        double start = args->step_seconds ? host->seconds() : 0;
        for (start_step(&all, i); all.phase < all.now->phase_count; all.phase++) {
            if (all.range_count > 1) {
                fill_ranges(&all);
                host->parallel_workers(host, all.range_count, work, &all);
            } else {
                work_alone(&all, NULL);
            }
        }
        if (args->step_seconds) {
            args->step_seconds[i] = host->seconds() - start;
        }
    }
    return true;
}

/* Hands out a phase's tasks to workers that each have a clock, and returns the last one's time. */
static double simulate_phase(phase_state *all, const double *task_seconds) {
    fill_ranges(all);
    double longest = 0;
    for (size_t done = 0; done < all->now->task_count; done++) {
        size_t worker = 0;
        for (size_t i = 1; i < all->range_count; i++) {
            worker = all->ranges[i].clock < all->ranges[worker].clock ? i : worker;
        }
        all->ranges[worker].clock += task_seconds[take_task(all, worker, &(size_t){0}, &(size_t){0})];
        longest = fmax(longest, all->ranges[worker].clock);
    }
    return longest;
}

/* `task_seconds` has the least time so far of each task in each phase. */
static miai_step_split split_step(phase_state *all, double *task_seconds) {
    miai_step_split split = {.task_count = all->now->task_count, .phase_count = all->now->phase_count};
    for (; all->phase < split.phase_count; all->phase++, task_seconds += split.task_count) {
        work_alone(all, task_seconds);
        for (size_t task = 0; task < split.task_count; task++) {
            split.task_seconds += task_seconds[task];
        }
        split.longest_seconds += simulate_phase(all, task_seconds);
    }
    return split;
}

miai_status program_split(const cpu_device *device, const program *code, const miai_run_args *args, miai_error *error) {
    size_t count = 0;
    for (size_t i = 0; i < code->step_count; i++) {
        count += code->steps[i]->task_count * code->steps[i]->phase_count;
    }
    double *task_seconds = calloc(count + 1, sizeof *task_seconds);
    if (!task_seconds) {
        return device->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    phase_state all = state_for(device, code, args);
    bool goes_on = true;
    for (size_t run = 0; goes_on && run < SPLIT_RUNS; run++) {
        for (size_t i = 0, first = 0; i < code->step_count && (goes_on = !miai_run_is_cancelled(device->host, args));
             i++) {
            start_step(&all, i);
            args->step_splits[i] = split_step(&all, task_seconds + first);
            first += all.now->task_count * all.now->phase_count;
        }
    }
    free(task_seconds);
    return goes_on ? MIAI_OK : MIAI_ERROR_CANCELLED;
}

void job_run_epilogue(const job *run, patch rows) {
    job_run_stages(run, 0, rows);
}

void job_run_stages(const job *run, size_t first, patch rows) {
    const step_epilogue *epilogue = &run->step->epilogue;
    size_t left = rows.point_count;
    rows.sample = rows.point / epilogue->points;
    rows.point %= epilogue->points;
    for (; left > 0; rows.sample++, rows.point = 0) {
        rows.point_count = smaller(left, epilogue->points - rows.point);
        run->kernels->run_epilogue(run->stages + first, epilogue->count - first, &rows);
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
