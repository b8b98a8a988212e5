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
    /* An empty tensor may have no address, but kernels still add to it. */
    static const max_align_t nothing;
    return base ? (void *)(base + at.offset) : at.kind == PLACE_NONE ? NULL : (void *)&nothing;
}

static void run_task(void *user, size_t task, size_t worker) {
    const job *run = user;
    run->step->run(run, task, run->scratch + worker * run->scratch_stride);
}

static void run_step(const cpu_device *device, const program *code, const miai_run_args *args, const step *now) {
    job run;
    run.step = now;
    run.kernels = device->kernels;
    run.plan = now->plan;
    run.output = address_of(code, args, now->output);
    run.scratch = (float *)((char *)args->workspace + code->scratch_offset);
    run.scratch_stride = code->scratch_stride;
    for (size_t i = 0; i < MAX_STEP_INPUTS; i++) {
        run.inputs[i] = address_of(code, args, now->inputs[i]);
    }
    for (size_t i = 0; i < now->finish.count; i++) {
        run.stages[i] = now->finish.stages[i];
        run.stages[i].data = address_of(code, args, now->finish.places[i]);
    }
    if (now->task_count == 1) {
        run_task(&run, 0, 0);
    } else {
        device->host->parallel_for(device->host, now->task_count, run_task, &run);
    }
}

void program_run(const cpu_device *device, const program *code, const miai_run_args *args) {
    for (size_t i = 0; i < code->step_count; i++) {
        double start = args->step_seconds ? device->host->seconds() : 0;
        run_step(device, code, args, code->steps[i]);
        if (args->step_seconds) {
            args->step_seconds[i] = device->host->seconds() - start;
        }
    }
}

void job_finish_rows(const job *run, patch rows) {
    const epilogue *finish = &run->step->finish;
    size_t left = rows.point_count;
    rows.sample = rows.point / finish->points;
    rows.point %= finish->points;
    for (; left > 0; rows.sample++, rows.point = 0) {
        rows.point_count = smaller(left, finish->points - rows.point);
        run->kernels->finish(run->stages, finish->count, &rows);
        left -= rows.point_count;
        rows.values = rows.values ? rows.values + rows.point_count * rows.stride : NULL;
    }
}

void program_free(cpu_device *device, program *code) {
    if (!code) {
        return;
    }
    while (code->last_made) {
        step *gone = code->last_made;
        code->last_made = gone->made_before;
        weights_release(device, gone->weights);
        free(gone->plan);
        free(gone);
    }
    free((void *)code->steps);
    free((void *)code->step_nodes);
    free(code->buffers);
    free(code);
}
