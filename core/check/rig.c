#include "core/check/rig.h"

#include "core/base/error.h"
#include "core/runtime/context.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A NaN in each float type, and an unlikely integer. */
static const uint8_t poison[] = {0xa5, 0xff};

struct rig {
    miai_session *owner;
};

rig *rig_on_session(miai_session *session, miai_error *error) {
    rig *bench = malloc(sizeof *bench);
    if (!bench) {
        error_no_memory(error);
        return NULL;
    }
    bench->owner = session_retain(session);
    return bench;
}

rig *rig_open(const miai_config *config, miai_error *error) {
    miai_session *session = session_open_backends(config, error);
    rig *bench = session ? rig_on_session(session, error) : NULL;
    miai_session_free(session);
    return bench;
}

miai_config *rig_reference_config(const miai_config *tested, miai_error *error) {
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

void rig_close(rig *bench) {
    if (bench) {
        miai_session_free(bench->owner);
        free(bench);
    }
}

const miai_session *rig_session(const rig *bench) {
    return bench->owner;
}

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
static void note_trespass(trial *result, const char *where, const char *name) {
    if (result->trespass[0] == '\0') {
        (void)snprintf(result->trespass, sizeof result->trespass, name ? "%s '%.128s'" : "%s its workspace", where,
                       name);
    }
}

static void inspect_guards(trial *result, const uint8_t *base, size_t offset, size_t bytes, const char *name) {
    if (!is_poison(base, offset + bytes, GUARD_BYTES)) {
        note_trespass(result, "past the end of", name);
    }
    if (!is_poison(base, offset - GUARD_BYTES, GUARD_BYTES)) {
        note_trespass(result, "before the start of", name);
    }
}

/* Copies between guards, so that a read past either end meets NaN. */
static miai_tensor *guard_inputs(trial *result, const miai_tensor *inputs, size_t count) {
    miai_tensor *guarded = region_alloc(&result->memory, count, sizeof *guarded);
    for (size_t i = 0; guarded && i < count; i++) {
        size_t bytes = tensor_bytes(&inputs[i]);
        uint8_t *block = region_alloc(&result->memory, bytes + 2 * GUARD_BYTES, 1);
        if (!block) {
            return NULL;
        }
        fill_with_poison(block, bytes + 2 * GUARD_BYTES);
        guarded[i] = inputs[i];
        guarded[i].name = NULL;
        guarded[i].data = bytes ? memcpy(block + GUARD_BYTES, inputs[i].data, bytes) : block + GUARD_BYTES;
    }
    return guarded;
}

static void inspect(trial *result, const miai_tensor *inputs, const miai_tensor *guarded) {
    const graph *g = result->plan->graph;
    for (size_t i = 0; i < g->node_count + result->plan->parts.count; i++) {
        const miai_lifetime *buffer = &result->plan->buffers[i];
        if (buffer->bytes > 0) {
            inspect_guards(result, result->context->arena, buffer->offset, buffer->bytes,
                           i < g->node_count ? g->nodes[i]->name : NULL);
        }
    }
    for (size_t i = 0; i < g->input_count; i++) {
        size_t bytes = tensor_bytes(&inputs[i]);
        inspect_guards(result, (const uint8_t *)guarded[i].data - GUARD_BYTES, GUARD_BYTES, bytes, g->inputs[i]->name);
        if (bytes > 0 && memcmp(guarded[i].data, inputs[i].data, bytes) != 0) {
            note_trespass(result, "into its input", g->inputs[i]->name);
        }
    }
}

miai_status rig_run(rig *bench, const graph *g, const miai_tensor *inputs, trial *result, miai_error *error) {
    *result = (trial){0};
    miai_error cause = {0};
    miai_session *session = session_for_trial(bench->owner, g, false, &cause);
    miai_context *context = result->context = miai_context_new(session, &cause);
    miai_session_free(session);
    if (!context) {
        return error_copy(error, &cause);
    }
    const miai_tensor *guarded = guard_inputs(result, inputs, g->input_count);
    miai_status status = guarded ? context_bind(context, guarded, g->input_count, error) : error_no_memory(error);
    if (status != MIAI_OK) {
        return status;
    }
    result->plan = context->current->plan;
    fill_with_poison(context->arena, context->arena_bytes);
    status = miai_run(context, guarded, g->input_count, error);
    if (status == MIAI_OK) {
        result->results = context->results;
        inspect(result, inputs, guarded);
    }
    return status;
}

void trial_end(trial *result) {
    miai_context_free(result->context);
    region_free(&result->memory);
    *result = (trial){0};
}
