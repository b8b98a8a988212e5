#include "gpu/compile.h"

#include "gpu/epilogue.h"
#include "gpu/fusion.h"
#include "gpu/gpu.h"
#include "gpu/half/precision.h"
#include "gpu/ops/table.h"
#include "gpu/slots.h"

#include <stdlib.h>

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

static void build_steps(gpu_builder *b, gpu_build_fn build) {
    for (b->step = 0; b->status == MIAI_OK && b->step < b->program->step_count; b->step++) {
        const miai_node *first = b->program->steps[b->step].nodes[0];
        gpu_name_step(b, "%s", b->device->host->op_name(first->op));
        b->max_group_size = b->device->limits.max_work_group_size;
        build(b, first);
        b->device->host->log(b->device->host, MIAI_LOG_DEBUG, "step %zu is %s", b->step,
                             b->program->steps[b->step].name);
    }
}

static bool allocate_tables(gpu_builder *b, const miai_graph *graph) {
    size_t count = graph->node_count;
    gpu_program *program = b->program;
    program->graph = graph;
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

miai_status gpu_compile(void *device, const miai_graph *graph, miai_compiled *compiled, miai_error *error) {
    return gpu_compile_with(device, graph, build_by_op, compiled, error);
}

miai_status gpu_compile_with(gpu_device *device, const miai_graph *graph, gpu_build_fn build, miai_compiled *compiled,
                             miai_error *error) {
    gpu_builder b = {.device = device, .program = calloc(1, sizeof *b.program), .error = error};
    if (b.program && allocate_tables(&b, graph)) {
        place_inputs_and_outputs(&b);
        gpu_form_steps(&b);
        gpu_choose_storage(&b);
        build_steps(&b, build);
        gpu_assign_slots(&b);
        compiled->program = b.program;
        compiled->step_count = b.program->step_count;
    } else {
        gpu_fail(&b, MIAI_ERROR_MEMORY, "out of memory");
    }
    free(b.views);
    free(b.half_copies);
    free(b.step_of);
    free(b.leaves_step);
    free(b.output_place);
    free(b.is_f16);
    if (b.program && b.status != MIAI_OK) {
        gpu_release(device, b.program);
    }
    return b.status;
}
