#include "core/runtime/plan.h"

#include "core/base/error.h"
#include "core/passes/memory.h"
#include "core/passes/patterns/fuse.h"
#include "core/runtime/inputs.h"

#include <stdlib.h>
#include <string.h>

#define STEP_BYTES 768 /* about what a backend keeps for a step */

/* A plugin that predates a type would take it for another, and may still accept it. */
static bool knows_dtypes(const miai_backend *table, const miai_node *node) {
    uint64_t used = MIAI_DTYPE_BIT(node->dtype);
    for (size_t i = 0; i < node->input_count; i++) {
        used |= MIAI_DTYPE_BIT(node->inputs[i]->dtype);
    }
    return (used & ~table->newer_dtypes) >> (MIAI_BOOL + 1) == 0;
}

/* Reproducible arithmetic on 16-bit floats is by definition its lowering. */
static bool backend_supports(void *user, size_t index, const miai_node *node) {
    const backend *asked = ((const planner *)user)->backends[index];
    if (asked->host.reproducible && computes_in_16_bits(node)) {
        return false;
    }
    return knows_dtypes(&asked->plugin.table, node) && asked->plugin.table.supports(asked->opened.device, node);
}

backend_list planner_backends(planner *maker) {
    return (backend_list){maker->backend_count, backend_supports, maker, maker->config->precision,
                          maker->config->reproducible};
}

/* Tensors pass between segments through host memory, so only a backend that works there can have them for free. */
static bool shares_segments(const planner *maker) {
    const backend *first = maker->backends[0];
    return maker->backend_count == 1 && !maker->guards && first->device->kind == MIAI_DEVICE_HOST &&
           first->plugin.table.compile;
}

/* The sized graph, with its patterns fused. With `folds_all`, nothing that can be folded is left to the run. */
static graph *size_and_fuse(plan *built, planner *maker, const specialisation *target, const backend_list *backends,
                            bool folds_all, miai_error *error) {
    int64_t batch = folds_all ? DIM_UNKNOWN : inputs_batch_symbol(target->source);
    template_request request = {
        .target = target, .batch = batch, .sharer = shares_segments(maker) ? backends : NULL, .cache = &maker->folded};
    if (maker->fuses_patterns && !folds_all && template_cache_serve(&maker->templates, &request, error) != MIAI_OK) {
        return NULL;
    }
    if (request.sized) {
        built->is_from_template = request.sized->lender != NULL;
        built->fixed = fixed_part_retain(request.fixed);
        return request.sized;
    }
    graph *sized = pass_specialise_for_plan(target, batch, &maker->folded, error);
    if (!sized) {
        /* The model was valid for symbolic sizes, so these input sizes are at fault. */
        error->status = error->status == MIAI_ERROR_MODEL ? MIAI_ERROR_INPUT : error->status;
    }
    return maker->fuses_patterns ? pass_fuse_patterns(sized, &maker->folded, error) : sized;
}

static miai_status place_nodes(plan *built, planner *maker, const specialisation *target, bool folds_all,
                               miai_error *error) {
    backend_list backends = planner_backends(maker);
    /* Patterns see what is folded. For the same bits on every backend, they are fused before more is. */
    bool folds_late = folds_all && backends.reproducible;
    graph *sized = size_and_fuse(built, maker, target, &backends, folds_all && !folds_late, error);
    sized = folds_late ? pass_fold_deferred(sized, &maker->folded, error) : sized;
    built->source = target->source;
    built->graph = pass_lower(sized, maker->config->lowering, &backends, &maker->folded, error);
    if (!built->graph) {
        return error->status;
    }
    miai_status status = built->fixed ? fixed_part_join(built->fixed, built->graph, &backends, &built->parts, error)
                                      : pass_partition(built->graph, &backends, &built->parts, error);
    if (status == MIAI_ERROR_UNSUPPORTED) {
        error_append(error, ". Add a backend that does to the list, as in --backend ");
        for (size_t i = 0; i < maker->backend_count; i++) {
            error_append(error, "%s,", maker->backends[i]->plugin.table.name);
        }
        error_append(error, "reference%s", maker->config->lowering == LOWERING_NEVER ? ", or allow lowering" : "");
    }
    return status;
}

/* A backend need not support the ops that planning can fold. If it declines some that were left to the run to save
 * memory, they are folded after all. */
static miai_status place_graph(plan *built, planner *maker, const specialisation *target, miai_error *error) {
    miai_status status = place_nodes(built, maker, target, false, error);
    bool may_fold_more = maker->templates.outlines || inputs_batch_symbol(target->source) != DIM_UNKNOWN;
    if (status != MIAI_ERROR_UNSUPPORTED || !may_fold_more) {
        return status;
    }
    partition_free(&built->parts);
    graph_free(built->graph);
    fixed_part_release(built->fixed);
    *built = (plan){0};
    return place_nodes(built, maker, target, true, error);
}

static miai_status compile_segments(plan *built, const planner *maker, miai_error *error) {
    built->segments = arena_alloc(&built->memory, built->parts.count, sizeof *built->segments);
    const program **of_kind = arena_alloc(&built->memory, built->parts.count, sizeof(program *));
    if (!built->segments || !of_kind) {
        return error_no_memory(error);
    }
    miai_status status = MIAI_OK;
    if (built->fixed) {
        status = shared_programs_hold(built->fixed, maker->backends[0], &built->shared, error);
    }
    for (size_t i = 0, fixed_count = 0; status == MIAI_OK && i < built->parts.count; i++) {
        plan_segment *compiled = &built->segments[i];
        const segment *part = compiled->part = &built->parts.segments[i];
        bool is_fixed = built->fixed && !part->members;
        const program *existing = is_fixed ? &built->shared->programs[fixed_count++] : of_kind[part->kind];
        if (existing) {
            memcpy(&compiled->program, existing, sizeof *existing);
            compiled->borrows_program = true;
        } else {
            of_kind[part->kind] = &compiled->program;
            status =
                program_compile(&compiled->program, maker->backends[part->backend], &part->view, &built->memory, error);
        }
        size_t width = part->view.input_count + part->view.output_count;
        built->widest_segment = width > built->widest_segment ? width : built->widest_segment;
        built->step_count += compiled->program.step_count;
    }
    return status;
}

static void find_lifetimes(const plan *built, miai_lifetime *lifetimes) {
    const graph *g = built->graph;
    size_t end = built->parts.count;
    for (size_t step = 0; step < end; step++) {
        const segment *part = built->segments[step].part;
        for (size_t i = 0; i < part->view.output_count; i++) {
            lifetimes[part->writes[i]->index] = (miai_lifetime){miai_node_bytes(part->writes[i]), step, step, 0};
        }
        for (size_t i = 0; i < part->view.input_count; i++) {
            lifetimes[part->reads[i]->index].last = step;
        }
        lifetimes[g->node_count + step] = (miai_lifetime){built->segments[step].program.workspace_bytes, step, step, 0};
    }
    for (size_t i = 0; i < g->output_count; i++) {
        const miai_node *node = g->outputs[i].node;
        if (node->input_count == 0) {
            lifetimes[node->index] = (miai_lifetime){.bytes = miai_node_bytes(node)};
        }
        lifetimes[node->index].last = end;
    }
}

/* For the test harness: no two buffers share memory, and each has guard bytes on both sides. */
static miai_status plan_guarded_memory(miai_lifetime *buffers, size_t count, size_t *total_bytes, miai_error *error) {
    for (size_t i = 0; i < count; i++) {
        buffers[i] = (miai_lifetime){.bytes = buffers[i].bytes ? buffers[i].bytes + 2 * GUARD_BYTES : 0};
    }
    miai_status status = plan_memory(buffers, count, MIAI_ALIGNMENT, total_bytes, error);
    for (size_t i = 0; i < count; i++) {
        if (buffers[i].bytes > 0) {
            buffers[i].bytes -= 2 * GUARD_BYTES;
            buffers[i].offset += GUARD_BYTES;
        }
    }
    return status;
}

static miai_status lay_out_arena(plan *built, bool guarded, miai_error *error) {
    const graph *g = built->graph;
    size_t count = g->node_count + built->parts.count;
    miai_lifetime *buffers = built->buffers = arena_alloc(&built->memory, count, sizeof *buffers);
    built->input_positions = arena_alloc(&built->memory, g->node_count, sizeof *built->input_positions);
    if (!buffers || !built->input_positions) {
        return error_no_memory(error);
    }
    for (size_t i = 0; i < g->input_count; i++) {
        built->input_positions[g->inputs[i]->index] = i;
    }
    find_lifetimes(built, buffers);
    return guarded ? plan_guarded_memory(buffers, count, &built->arena_bytes, error)
                   : plan_memory(buffers, count, MIAI_ALIGNMENT, &built->arena_bytes, error);
}

plan *plan_build(planner *maker, const specialisation *target, miai_error *error) {
    plan *built = calloc(1, sizeof *built);
    if (!built) {
        error_no_memory(error);
        return NULL;
    }
    miai_error cause;
    miai_status placed = place_graph(built, maker, target, &cause);
    maker->declined = placed == MIAI_ERROR_UNSUPPORTED;
    if (placed != MIAI_OK || compile_segments(built, maker, &cause) != MIAI_OK ||
        lay_out_arena(built, maker->guards, &cause) != MIAI_OK) {
        error_copy(error, &cause);
        plan_free(built);
        built = NULL;
    }
    fold_cache_trim(&maker->folded);
    return built;
}

size_t plan_structure_bytes(const plan *built) {
    size_t bytes =
        sizeof *built + arena_bytes(&built->memory) + arena_bytes(&built->parts.memory) + graph_own_bytes(built->graph);
    for (size_t i = 0; i < built->parts.count; i++) {
        bytes += built->parts.segments[i].graph ? graph_own_bytes(built->parts.segments[i].graph) : 0;
        bytes += built->segments[i].borrows_program ? 0 : built->segments[i].program.step_count * STEP_BYTES;
    }
    return bytes;
}

size_t plan_constant_bytes(const plan *built) {
    return 2 * graph_unshared_constant_bytes(built->graph); /* a backend may pack or upload a copy */
}

void plan_free(plan *built) {
    for (size_t i = 0; built->segments && i < built->parts.count; i++) {
        if (!built->segments[i].borrows_program) {
            program_release(&built->segments[i].program);
        }
    }
    shared_programs_drop(built->shared);
    fixed_part_release(built->fixed);
    partition_free(&built->parts);
    graph_free(built->graph);
    arena_free(&built->memory);
    free(built);
}
