#include "core/backend/program.h"

#include "core/base/error.h"
#include "core/base/os/system.h"
#include "core/base/pool.h"
#include "core/passes/memory.h"

#include <stdlib.h>

typedef enum slot_kind {
    SLOT_WORKSPACE,
    SLOT_INPUT,
    SLOT_OUTPUT
} slot_kind;

struct node_slot {
    slot_kind kind;
    size_t at; /* an offset, or a position in the run's list */
};

static bool runs_by_node(const program *compiled) {
    return !compiled->owner->plugin.table.compile;
}

/* The workspace starts with one node's list of input pointers, and the intermediates follow. */
static miai_status plan_slots(program *compiled, miai_lifetime *lifetimes, miai_error *error) {
    const miai_graph *g = compiled->graph;
    for (size_t i = 0; i < g->input_count; i++) {
        compiled->slots[g->inputs[i]->index] = (node_slot){SLOT_INPUT, i};
    }
    for (size_t i = 0; i < g->output_count; i++) {
        compiled->slots[g->outputs[i]->index] = (node_slot){SLOT_OUTPUT, i};
    }
    size_t widest = 0;
    for (size_t step = 0; step < compiled->computed_count; step++) {
        const miai_node *node = compiled->computed[step];
        if (compiled->slots[node->index].kind == SLOT_WORKSPACE) {
            lifetimes[node->index] = (miai_lifetime){miai_node_bytes(node), step, step, 0};
        }
        for (size_t i = 0; i < node->input_count; i++) {
            lifetimes[node->inputs[i]->index].last = step;
        }
        widest = node->input_count > widest ? node->input_count : widest;
    }
    size_t list_bytes = (widest * sizeof(void *) / MIAI_ALIGNMENT + 1) * MIAI_ALIGNMENT;
    miai_status status = plan_memory(lifetimes, g->node_count, MIAI_ALIGNMENT, &compiled->workspace_bytes, error);
    compiled->workspace_bytes += list_bytes;
    for (size_t i = 0; i < g->node_count; i++) {
        if (compiled->slots[i].kind == SLOT_WORKSPACE) {
            compiled->slots[i].at = list_bytes + lifetimes[i].offset;
        }
    }
    return status;
}

static miai_status compile_by_node(program *compiled, arena *memory, miai_error *error) {
    size_t count = compiled->graph->node_count;
    miai_lifetime *lifetimes = calloc(count, sizeof *lifetimes);
    compiled->slots = arena_alloc(memory, count, sizeof *compiled->slots);
    compiled->step_count = compiled->computed_count;
    compiled->reports_steps = true;
    miai_status status = lifetimes && compiled->slots ? plan_slots(compiled, lifetimes, error) : error_no_memory(error);
    free(lifetimes);
    return status;
}

/* Stored tunings never stop a run: if the backend refuses them, the graph is compiled again with the defaults. */
static miai_status compile_whole(program *compiled, backend *owner, miai_compiled *result, miai_error *cause) {
    tuning_store *store = &owner->tunings;
    store->answer_count = 0;
    store->last_answered = NULL;
    store->ran_out = false;
    backend_clear_cause(cause);
    system_signal_guard guard = backend_guard_signals(owner);
    miai_status status = owner->plugin.table.compile(compiled->device, compiled->graph, result, cause);
    backend_restore_signals(owner, &guard);
    compiled->tuned_count = store->answer_count;
    if (status != MIAI_ERROR_UNSUPPORTED || compiled->tuned_count == 0) {
        return status;
    }
    tunings_warn(store, "ignoring the stored tunings, which do not fit: %.400s; run `miai tune` again", cause->message);
    *result = (miai_compiled){0};
    store->withheld = true;
    status = compile_whole(compiled, owner, result, cause);
    store->withheld = false;
    return status;
}

static miai_status compile_by_backend(program *compiled, backend *owner, miai_error *error) {
    miai_compiled result = {0};
    miai_error cause;
    miai_status status = compile_whole(compiled, owner, &result, &cause);
    if (status != MIAI_OK) {
        return backend_explain(owner, status, &cause, error);
    }
    compiled->owner = owner;
    compiled->handle = result.program;
    compiled->workspace_bytes = result.workspace_bytes;
    compiled->reports_steps = result.step_count > 0 && owner->plugin.table.describe_step;
    compiled->step_count = compiled->reports_steps ? result.step_count : 1;
    /* A program that missed its tunings could round differently from one that had them. */
    return owner->tunings.ran_out ? error_no_memory(error) : MIAI_OK;
}

miai_status program_compile(program *compiled, backend *owner, const miai_graph *g, arena *memory, miai_error *error) {
    *compiled = (program){.device = owner->opened.device,
                          .graph = g,
                          .computed = arena_alloc(memory, g->node_count, sizeof(miai_node *))};
    if (!compiled->computed) {
        return error_no_memory(error);
    }
    for (size_t i = 0; i < g->node_count; i++) {
        if (g->nodes[i]->input_count > 0) {
            compiled->computed[compiled->computed_count++] = g->nodes[i];
        }
    }
    if (owner->plugin.table.compile) {
        return compile_by_backend(compiled, owner, error);
    }
    compiled->owner = owner;
    return compile_by_node(compiled, memory, error);
}

void program_release(program *compiled) {
    if (compiled->owner && !runs_by_node(compiled)) {
        compiled->owner->plugin.table.release(compiled->device, compiled->handle);
    }
    compiled->owner = NULL;
}

static void *slot_address(const program *compiled, const miai_run_args *args, const miai_node *node) {
    node_slot slot = compiled->slots[node->index];
    if (node->data || slot.kind == SLOT_INPUT) {
        return (void *)(node->data ? node->data : args->inputs[slot.at]);
    }
    return slot.kind == SLOT_OUTPUT ? args->outputs[slot.at] : (char *)args->workspace + slot.at;
}

static miai_status run_by_node(const program *compiled, const miai_run_args *args, miai_error *cause) {
    const backend *owner = compiled->owner;
    const void **inputs = args->workspace;
    for (size_t step = 0; step < compiled->computed_count; step++) {
        if (miai_run_is_cancelled(&owner->host, args)) {
            return MIAI_ERROR_CANCELLED;
        }
        const miai_node *node = compiled->computed[step];
        for (size_t i = 0; i < node->input_count; i++) {
            inputs[i] = slot_address(compiled, args, node->inputs[i]);
        }
        double start = args->step_seconds ? system_seconds() : 0;
        miai_status status =
            owner->plugin.table.run_node(compiled->device, node, inputs, slot_address(compiled, args, node), cause);
        if (status != MIAI_OK) {
            error_prefix(cause, "node '%s'", node_title(node));
            return status;
        }
        if (args->step_seconds) {
            args->step_seconds[step] = system_seconds() - start;
        }
    }
    return MIAI_OK;
}

static void begin_run(const program *compiled, const miai_run_args *args) {
    program *shared = (program *)compiled;
    if (shared->owner->has_driver && !atomic_load(&shared->has_run) && !atomic_exchange(&shared->has_run, true)) {
        shared->first_run_guard = system_guard_signals();
        atomic_store(&shared->first_run, args);
    }
}

static void end_run(const program *compiled, const miai_run_args *args) {
    program *shared = (program *)compiled;
    if (atomic_load(&shared->first_run) == args) {
        atomic_store(&shared->first_run, NULL);
        system_restore_signals(&shared->first_run_guard);
    }
}

static bool runs_until_waited_for(const program *compiled) {
    return !runs_by_node(compiled) && compiled->owner->plugin.table.wait;
}

miai_status program_report_cancelled(miai_error *error) {
    return error_set(error, MIAI_ERROR_CANCELLED, "the run was cancelled");
}

static miai_status explain_run(const backend *owner, miai_status status, miai_error *cause, miai_error *error) {
    return status == MIAI_ERROR_CANCELLED ? program_report_cancelled(error)
                                          : backend_explain(owner, status, cause, error);
}

miai_status program_submit(const program *compiled, const miai_run_args *args, miai_error *error) {
    const backend *owner = compiled->owner;
    miai_error cause;
    backend_clear_cause(&cause);
    begin_run(compiled, args);
    miai_pool *pool = owner->has_driver ? NULL : owner->pool; /* a thread that feeds a device mostly waits */
    pool_count_run(pool, 1);
    miai_status status = runs_by_node(compiled)
                             ? run_by_node(compiled, args, &cause)
                             : owner->plugin.table.submit(compiled->device, compiled->handle, args, &cause);
    pool_count_run(pool, -1);
    if (status != MIAI_OK || !runs_until_waited_for(compiled)) {
        end_run(compiled, args);
    }
    return explain_run(owner, status, &cause, error);
}

miai_status program_wait(const program *compiled, const miai_run_args *args, miai_error *error) {
    const backend *owner = compiled->owner;
    if (!runs_until_waited_for(compiled)) {
        return MIAI_OK;
    }
    miai_error cause;
    backend_clear_cause(&cause);
    late_guard late;
    backend_begin_wait(&late);
    miai_status status = owner->plugin.table.wait(compiled->device, compiled->handle, args, &cause);
    backend_end_wait(&late);
    end_run(compiled, args);
    return explain_run(owner, status, &cause, error);
}

miai_step program_step(const program *compiled, size_t index) {
    if (runs_by_node(compiled)) {
        return (miai_step){op_name(compiled->computed[index]->op), &compiled->computed[index], 1};
    }
    if (!compiled->reports_steps) {
        return (miai_step){"program", compiled->computed, compiled->computed_count};
    }
    miai_step step = {0};
    compiled->owner->plugin.table.describe_step(compiled->handle, index, &step);
    step.kernel = step.kernel ? step.kernel : "step";
    return step;
}
