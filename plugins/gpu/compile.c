#include "gpu/compile.h"

#include "gpu/epilogue.h"
#include "gpu/fusion.h"
#include "gpu/gpu.h"
#include "gpu/half/known_faults.h"
#include "gpu/half/notes.h"
#include "gpu/half/precision.h"
#include "gpu/ops/table.h"
#include "gpu/slots.h"

#include <stdlib.h>
#include <string.h>

static void place_inputs_and_outputs(gpu_builder *b) {
    const miai_graph *graph = b->program->graph;
    for (size_t i = 0; i < graph->input_count; i++) {
        const miai_node *input = graph->inputs[i];
        b->views[input->index] = gpu_port(b, input, i);
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        b->output_place[graph->outputs[i]->index] = i + 1;
    }
}

static void build_by_op(gpu_builder *b, const miai_node *first) {
    const gpu_op *op = gpu_op_for(first->op);
    (op ? op->build : gpu_build_elementwise)(b, first);
}

static void forget_views(gpu_view *views, size_t count, const gpu_storage *storage) {
    for (size_t i = 0; i < count; i++) {
        if (views[i].storage == storage) {
            views[i] = (gpu_view){0};
        }
    }
}

/* How far a program has grown. */
typedef struct program_mark {
    const gpu_storage *storages;
    size_t launch_count;
    size_t watch_count;
    size_t verdict_count;
} program_mark;

static void undo_step(gpu_builder *b, const program_mark *before) {
    gpu_program *program = b->program;
    size_t count = program->graph->node_count;
    while (program->storages != before->storages) {
        forget_views(b->views, count, program->storages);
        forget_views(b->half_copies, count, program->storages);
        gpu_drop_newest_storage(b->device, program);
    }
    forget_views(b->views, count, &b->placeholder);
    forget_views(b->half_copies, count, &b->placeholder);
    program->launch_count = before->launch_count;
    program->watch_count = before->watch_count;
    program->verdict_count = before->verdict_count;
    b->status = MIAI_OK;
}

/* Only a compiled kernel knows its own limit on threads. gpu_call_end lowers `max_group_size` to one that it misses. */
static void build_to_fit(gpu_builder *b, void (*build)(gpu_builder *b)) {
    const gpu_program *program = b->program;
    const program_mark before = {program->storages, program->launch_count, program->watch_count,
                                 program->verdict_count};
    gpu_limit_group_size(b, b->device->limits.max_work_group_size);
    for (;;) {
        size_t offered = b->max_group_size;
        build(b);
        if (b->max_group_size == offered) {
            return;
        }
        b->device->host->log(b->device->host, MIAI_LOG_DEBUG, "building step %zu again, with groups of at most %zu",
                             b->step, b->max_group_size);
        undo_step(b, &before);
    }
}

static void build_step(gpu_builder *b) {
    gpu_name_step(b, "%s", b->device->host->op_name(gpu_step_node(b)->op));
    b->program->build(b, gpu_step_node(b));
}

static void build_steps(gpu_builder *b) {
    for (b->step = 0; b->status == MIAI_OK && b->step < b->program->step_count; b->step++) {
        build_to_fit(b, build_step);
        if (b->device->is_open) {
            b->device->host->log(b->device->host, MIAI_LOG_DEBUG, "step %zu is %s", b->step,
                                 b->program->steps[b->step].name);
        }
    }
}

static bool allocate_tables(gpu_builder *b) {
    gpu_program *program = b->program;
    size_t count = program->graph->node_count;
    program->steps = calloc(count, sizeof *program->steps);
    program->step_nodes = calloc(count, sizeof(miai_node *));
    b->views = calloc(count, sizeof *b->views);
    b->half_copies = calloc(count, sizeof *b->half_copies);
    b->step_of = calloc(count, sizeof *b->step_of);
    b->leaves_step = calloc(count, sizeof *b->leaves_step);
    b->output_place = calloc(count, sizeof *b->output_place);
    b->is_f16 = calloc(count, sizeof *b->is_f16);
    return program->steps && program->step_nodes && b->views && b->half_copies && b->step_of && b->leaves_step &&
           b->output_place && b->is_f16;
}

/* Returns NULL if memory ran out. */
static gpu_program *new_program(const miai_graph *graph, gpu_build_fn build) {
    gpu_program *program = calloc(1, sizeof *program);
    uint8_t *kept_f32 = program ? calloc(graph->node_count, sizeof *kept_f32) : NULL;
    if (!kept_f32) {
        free(program);
        return NULL;
    }
    *program = (gpu_program){.graph = graph, .build = build, .kept_f32 = kept_f32};
    return program;
}

/* Returns the builder's program, or frees it and returns NULL. */
static gpu_program *build_program(gpu_builder *b) {
    if (b->program && b->status == MIAI_OK && allocate_tables(b)) {
        place_inputs_and_outputs(b);
        gpu_form_steps(b);
        gpu_recall_faults(b);
        gpu_choose_storage(b);
        build_steps(b);
        build_to_fit(b, gpu_add_scan);
        gpu_assign_slots(b);
    } else {
        gpu_fail(b, MIAI_ERROR_MEMORY, "out of memory");
    }
    if (b->status == MIAI_OK) {
        gpu_log_half_share(b);
    } else {
        gpu_program_free(b->device, b->program);
        b->program = NULL;
    }
    free(b->views);
    free(b->half_copies);
    free(b->step_of);
    free(b->leaves_step);
    free(b->output_place);
    free(b->is_f16);
    return b->program;
}

miai_status gpu_compile(void *device, const miai_graph *graph, miai_compiled *compiled, miai_error *error) {
    return gpu_compile_with(device, graph, build_by_op, compiled, error);
}

miai_status gpu_compile_with(gpu_device *device, const miai_graph *graph, gpu_build_fn build, miai_compiled *compiled,
                             miai_error *error) {
    gpu_builder b = {.device = device, .program = new_program(graph, build), .error = error};
    pthread_mutex_lock(&device->compile_lock);
    gpu_program *program = build_program(&b);
    pthread_mutex_unlock(&device->compile_lock);
    compiled->program = program;
    compiled->step_count = program ? program->step_count : 0;
    return b.status;
}

static void inherit(gpu_builder *b, const gpu_program *earlier, const uint8_t *kept_f32, const gpu_tuning *tunings) {
    gpu_program *program = b->program;
    for (size_t i = 0; i < earlier->graph->node_count; i++) {
        program->kept_f32[i] = earlier->kept_f32[i] | kept_f32[i];
    }
    if (!tunings) {
        return;
    }
    program->tunings = calloc(earlier->step_count, sizeof *tunings);
    if (program->tunings) {
        memcpy(program->tunings, tunings, earlier->step_count * sizeof *tunings);
    } else {
        gpu_fail(b, MIAI_ERROR_MEMORY, "out of memory");
    }
}

static miai_status rebuild(gpu_device *device, const gpu_program *earlier, const uint8_t *kept_f32,
                           const gpu_tuning *tunings, gpu_program **made, miai_error *error) {
    gpu_builder b = {
        .device = device, .program = new_program(earlier->graph, earlier->build), .is_rebuild = true, .error = error};
    if (b.program) {
        inherit(&b, earlier, kept_f32, tunings);
    }
    *made = build_program(&b);
    return b.status;
}

/* Tunings that fit float16 operands may not fit float32 ones. The defaults always do. */
miai_status gpu_compile_again(gpu_device *device, const gpu_program *earlier, const uint8_t *kept_f32,
                              gpu_program **made, miai_error *error) {
    miai_status status = rebuild(device, earlier, kept_f32, earlier->tunings, made, error);
    return status == MIAI_ERROR_UNSUPPORTED && earlier->tunings ? rebuild(device, earlier, kept_f32, NULL, made, error)
                                                                : status;
}
