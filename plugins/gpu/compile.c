#include "gpu/compile.h"

#include "gpu/epilogue.h"
#include "gpu/fusion.h"
#include "gpu/gpu.h"
#include "gpu/half/precision.h"
#include "gpu/ops/table.h"
#include "gpu/slots.h"

#include <stdlib.h>

/* Places the tensors one after another, aligned. Returns their total size in bytes. */
static size_t lay_out(const miai_node *const *nodes, size_t count, size_t *offsets) {
    size_t end = 0;
    for (size_t i = 0; i < count; i++) {
        offsets[i] = round_up(end, MIAI_ALIGNMENT);
        end = offsets[i] + miai_node_bytes(nodes[i]);
    }
    return end;
}

static gpu_storage *fixed_slot(gpu_builder *b, size_t slot, size_t bytes) {
    gpu_storage *storage = gpu_temporary(b, MIAI_U8, false, bytes).storage;
    storage->slot = slot;
    storage->has_slot = true;
    return storage;
}

static void place_inputs_and_outputs(gpu_builder *b) {
    gpu_program *program = b->program;
    const miai_graph *graph = program->graph;
    gpu_storage *inputs =
        fixed_slot(b, GPU_SLOT_INPUTS, lay_out(graph->inputs, graph->input_count, program->input_offsets));
    b->outputs = fixed_slot(b, GPU_SLOT_OUTPUTS, lay_out(graph->outputs, graph->output_count, program->output_offsets));
    for (size_t i = 0; i < graph->input_count; i++) {
        const miai_node *input = graph->inputs[i];
        gpu_view *view = &b->views[input->index];
        *view = (gpu_view){.storage = inputs, .dtype = input->dtype};
        view->offset = (int64_t)(program->input_offsets[i] / miai_dtype_size(input->dtype));
        strides_dense(input->rank, input->shape, NULL, view->strides);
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
    program->input_offsets = calloc(graph->input_count + 1, sizeof *program->input_offsets);
    program->output_offsets = calloc(graph->output_count + 1, sizeof *program->output_offsets);
    b->views = calloc(count, sizeof *b->views);
    b->step_of = calloc(count, sizeof *b->step_of);
    b->leaves_step = calloc(count, sizeof *b->leaves_step);
    b->output_place = calloc(count, sizeof *b->output_place);
    b->is_f16 = calloc(count, sizeof *b->is_f16);
    return program->steps && program->step_nodes && program->input_offsets && program->output_offsets && b->views &&
           b->step_of && b->leaves_step && b->output_place && b->is_f16;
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
    free(b.step_of);
    free(b.leaves_step);
    free(b.output_place);
    free(b.is_f16);
    if (b.program && b.status != MIAI_OK) {
        gpu_release(device, b.program);
    }
    return b.status;
}
