#include "core/check/harness.h"

#include "core/base/error.h"
#include "core/passes/patterns/fuse.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A NaN in each float type, and an unlikely integer. */
static const uint8_t poison[] = {0xa5, 0xff};

/* A run may take this many times the expected plans, and this many more. */
#define PLAN_FACTOR 4
#define SPARE_PLANS 1000

struct harness {
    miai_session *owner;
    work_watch watch;
    plan_observer observer;
    size_t most_plans; /* 0 for any number */
};

harness *harness_on_session(miai_session *session, miai_error *error) {
    harness *tester = calloc(1, sizeof *tester);
    if (!tester) {
        error_no_memory(error);
        return NULL;
    }
    tester->owner = session_retain(session);
    return tester;
}

harness *harness_open(const miai_config *config, miai_error *error) {
    miai_session *session = session_open_backends(config, error);
    harness *tester = session ? harness_on_session(session, error) : NULL;
    miai_session_free(session);
    return tester;
}

harness *harness_for_graph(const harness *like, const graph *g, miai_error *error) {
    miai_session *session = session_new_guarded(like->owner, g, like->owner->fuses, error);
    harness *tester = session ? harness_on_session(session, error) : NULL;
    miai_session_free(session);
    if (tester) {
        tester->watch = like->watch;
    }
    return tester;
}

miai_config *harness_reference_config(const miai_config *tested, miai_error *error) {
    miai_config *config = miai_config_copy(tested, error);
    if (config) {
        config->backends[0] = "reference";
        config->backend_count = 1;
        config->device = NULL;
        config->precision = MIAI_PRECISION_FULL;
        config->lowering = LOWERING_AUTO;
    }
    return config;
}

void harness_close(harness *tester) {
    if (tester) {
        miai_session_free(tester->owner);
        free(tester);
    }
}

const miai_session *harness_session(const harness *tester) {
    return tester->owner;
}

/* ---- Telling a watcher ---- */

void watch_announce(const work_watch *watch, const char *task, double operations) {
    if (watch->call) {
        miai_check_work work = watch->work;
        work.task = task;
        work.operations += operations;
        watch->call(watch->user, &work);
    }
}

void harness_set_watch(harness *tester, const work_watch *watch) {
    tester->watch = *watch;
}

void harness_set_piece(harness *tester, size_t piece) {
    tester->watch.work.piece = piece;
}

void harness_set_observer(harness *tester, void (*after)(void *user, miai_context *context), void *user) {
    tester->observer = (plan_observer){.after = after, .user = user};
}

void harness_expect_plans(harness *tester, size_t plan_count) {
    tester->most_plans = PLAN_FACTOR * plan_count + SPARE_PLANS;
}

/* Before a graph is sized, this counts its weights. */
static double count_operations(const graph *g, bool is_sized) {
    double count = 0;
    for (size_t i = 0; i < g->node_count; i++) {
        const miai_node *node = g->nodes[i];
        if (node->data || is_sized) {
            count += (double)miai_node_count(node) + (node->input_count > 0 ? node_flops(node) : 0);
        }
    }
    return count;
}

/* ---- Guards ---- */

static void fill_with_poison(uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        bytes[i] = poison[i % 2];
    }
}

static bool is_poison(const uint8_t *base, size_t start, size_t count) {
    bool intact = true;
    for (size_t i = start; i < start + count; i++) {
        intact &= base[i] == poison[i % 2];
    }
    return intact;
}

/* The first finding is kept. */
static void note_trespass(harness_run *result, const char *where, const char *name) {
    if (result->trespass[0] == '\0') {
        (void)snprintf(result->trespass, sizeof result->trespass, name ? "%s '%.128s'" : "%s its workspace", where,
                       name);
    }
}

static void inspect_guards(harness_run *result, const uint8_t *base, size_t offset, size_t bytes, const char *name) {
    if (!is_poison(base, offset + bytes, GUARD_BYTES)) {
        note_trespass(result, "past the end of", name);
    }
    if (!is_poison(base, offset - GUARD_BYTES, GUARD_BYTES)) {
        note_trespass(result, "before the start of", name);
    }
}

/* Poisoned room for the tensor between guards. If `is_unaligned`, it starts one element past an aligned address. */
static uint8_t *guarded_room(harness_run *result, const miai_tensor *tensor, bool is_unaligned) {
    size_t bytes = tensor_bytes(tensor) + 2 * GUARD_BYTES;
    size_t skew = is_unaligned ? miai_dtype_size(tensor->dtype) : 0;
    uint8_t *block = arena_alloc(&result->memory, bytes + skew, 1);
    if (!block) {
        return NULL;
    }
    fill_with_poison(block + skew, bytes);
    return block + skew + GUARD_BYTES;
}

/* Copies between guards, so that a read past either end meets NaN. */
static miai_tensor *guard_inputs(harness_run *result, const miai_tensor *inputs, size_t count, bool is_unaligned) {
    miai_tensor *guarded = arena_alloc(&result->memory, count, sizeof *guarded);
    for (size_t i = 0; guarded && i < count; i++) {
        size_t bytes = tensor_bytes(&inputs[i]);
        uint8_t *room = guarded_room(result, &inputs[i], is_unaligned);
        if (!room) {
            return NULL;
        }
        guarded[i] = inputs[i];
        guarded[i].name = NULL;
        guarded[i].data = bytes ? memcpy(room, inputs[i].data, bytes) : room;
    }
    return guarded;
}

static void inspect_inputs(harness_run *result, const graph *g, const miai_tensor *inputs, const miai_tensor *guarded) {
    for (size_t i = 0; i < g->input_count; i++) {
        size_t bytes = tensor_bytes(&inputs[i]);
        inspect_guards(result, (const uint8_t *)guarded[i].data - GUARD_BYTES, GUARD_BYTES, bytes, g->inputs[i]->name);
        if (bytes > 0 && memcmp(guarded[i].data, inputs[i].data, bytes) != 0) {
            note_trespass(result, "into its input", g->inputs[i]->name);
        }
    }
}

/* ---- Running ---- */

typedef struct observed_run {
    const harness *tester;
    harness_run *result;
    double weight_count;
} observed_run;

static bool is_too_long(void *user) {
    const observed_run *run = user;
    return run->result->plan_count > run->tester->most_plans;
}

static void poison_arena(void *user, miai_context *context) {
    const observed_run *run = user;
    harness_run *result = run->result;
    const plan *next = result->plan = context->current->plan;
    double operations = count_operations(next->graph, true);
    result->operations = operations + (context->staging ? result->operations : 0);
    result->plan_count++;
    for (size_t i = 0; i < next->parts.count; i++) {
        result->used_a_backend = true;
        result->used_first_backend |= next->parts.segments[i].backend == 0;
    }
    watch_announce(&run->tester->watch, "running", operations);
    fill_with_poison(context->arena, next->arena_bytes);
    /* A stage then writes between the arena's guards, and its results are copied to where they belong. */
    if (context->staging) {
        memset((void *)context->redirected, 0, next->graph->node_count * sizeof *context->redirected);
    }
}

static void inspect_arena(void *user, miai_context *context) {
    const observed_run *run = user;
    harness_run *result = run->result;
    const graph *g = result->plan->graph;
    for (size_t i = 0; i < g->node_count + result->plan->parts.count; i++) {
        const miai_lifetime *buffer = &result->plan->buffers[i];
        if (buffer->bytes > 0) {
            inspect_guards(result, context->arena, buffer->offset, buffer->bytes,
                           i < g->node_count ? g->nodes[i]->name : NULL);
        }
    }
    if (run->tester->observer.after) {
        run->tester->observer.after(run->tester->observer.user, context);
    }
    if (context->staging) {
        watch_announce(&run->tester->watch, "compiling", run->weight_count);
    }
}

/* On the harness's own session if `g` is NULL. */
static miai_status open_trial(harness *tester, const graph *g, bool fuses, harness_run *result, miai_error *error) {
    *result = (harness_run){0};
    miai_error cause = {0};
    watch_announce(&tester->watch, "compiling", count_operations(g ? g : tester->owner->graph, false));
    miai_session *session = g ? session_new_guarded(tester->owner, g, fuses, &cause) : session_retain(tester->owner);
    result->context = miai_context_new(session, &cause);
    miai_session_free(session);
    if (!result->context) {
        return error_copy(error, &cause);
    }
    result->context->keeps_seed = true;
    result->context->run_seed = tester->owner->config->seed;
    return MIAI_OK;
}

static miai_status run_guarded(const harness *tester, const miai_tensor *inputs, bool is_unaligned, harness_run *result,
                               miai_error *error) {
    miai_context *context = result->context;
    const graph *planned = context->session->graph;
    const miai_tensor *guarded = guard_inputs(result, inputs, planned->input_count, is_unaligned);
    if (!guarded) {
        return error_no_memory(error);
    }
    observed_run run = {tester, result, context->session->staging ? count_operations(planned, false) : 0};
    context->observer = (plan_observer){poison_arena, inspect_arena, &run};
    miai_context_set_cancel(context, tester->most_plans && context->session->staging ? is_too_long : NULL, &run);
    miai_status status = miai_run(context, guarded, planned->input_count, error);
    miai_context_set_cancel(context, NULL, NULL);
    context->observer = (plan_observer){0};
    if (status == MIAI_OK) {
        result->results = context->results;
        inspect_inputs(result, planned, inputs, guarded);
    }
    return status;
}

static miai_status run_trial(harness *tester, const graph *g, bool fuses, const miai_tensor *inputs,
                             harness_run *result, miai_error *error) {
    miai_status status = open_trial(tester, g, fuses, result, error);
    return result->context ? run_guarded(tester, inputs, false, result, error) : status;
}

miai_status harness_repeat(const harness *tester, const miai_tensor *inputs, harness_run *result, miai_error *error) {
    arena_free(&result->memory);
    return run_guarded(tester, inputs, false, result, error);
}

static void *place_unaligned(void *user, size_t index, const miai_tensor *output) {
    (void)index;
    return guarded_room(user, output, true);
}

miai_status harness_repeat_unaligned(const harness *tester, const miai_tensor *inputs, harness_run *result,
                                     miai_error *error) {
    miai_context_set_output_allocator(result->context, place_unaligned, result);
    miai_status status = run_guarded(tester, inputs, true, result, error);
    miai_context_set_output_allocator(result->context, NULL, NULL);
    for (size_t i = 0; status == MIAI_OK && i < result->context->session->graph->result_count; i++) {
        const miai_tensor *output = &result->results[i];
        inspect_guards(result, (const uint8_t *)output->data - GUARD_BYTES, GUARD_BYTES, tensor_bytes(output),
                       output->name);
    }
    return status;
}

miai_status harness_run_graph(harness *tester, const graph *g, const miai_tensor *inputs, harness_run *result,
                              miai_error *error) {
    return run_trial(tester, g, false, inputs, result, error);
}

miai_status harness_run_fused(harness *tester, const graph *g, const miai_tensor *inputs, harness_run *result,
                              miai_error *error) {
    return run_trial(tester, g, true, inputs, result, error);
}

miai_status harness_run_model(harness *tester, const miai_tensor *inputs, harness_run *result, miai_error *error) {
    return run_trial(tester, NULL, true, inputs, result, error);
}

miai_status harness_compile(harness *tester, const graph *g, const miai_tensor *inputs, harness_run *result,
                            miai_error *error) {
    miai_status status = open_trial(tester, g, false, result, error);
    status = result->context ? context_bind(result->context, inputs, g->input_count, error) : status;
    result->plan = result->context && status == MIAI_OK ? result->context->current->plan : NULL;
    return status;
}

graph *harness_sized_graph(const harness *tester, const miai_tensor *inputs, miai_error *error) {
    const miai_session *session = tester->owner;
    miai_tensor *shapes = calloc(session->graph->input_count + 1, sizeof *shapes);
    if (!shapes) {
        error_no_memory(error);
        return NULL;
    }
    for (size_t i = 0; i < session->graph->input_count; i++) {
        shapes[i] = inputs[i];
        if (!session->decides_shape[i]) {
            shapes[i].data = NULL;
        } else if (tensor_count(&inputs[i]) == 0) {
            shapes[i].data = shapes; /* an empty tensor may come without data, and must still become a constant */
        }
    }
    graph *sized = pass_specialise(session->graph, &(specialisation){.inputs = shapes}, NULL, error);
    free(shapes);
    return session->planner.fuses_patterns ? pass_fuse_patterns(sized, NULL, error) : sized;
}

void harness_run_end(harness_run *result) {
    miai_context_free(result->context);
    arena_free(&result->memory);
    *result = (harness_run){0};
}
