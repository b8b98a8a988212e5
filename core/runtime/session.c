#include "core/runtime/session.h"

#include "core/backend/choice.h"
#include "core/backend/options.h"
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/base/os/system.h"
#include "core/base/pool.h"
#include "core/passes/rows.h"
#include "core/runtime/model.h"
#include "core/runtime/optimise.h"

#include <stdlib.h>
#include <string.h>

#define SLICE_ROWS_PER_THREAD 8
#define LEAST_PAGED_BYTES ((size_t)16 << 20) /* of weights: a smaller model never touches the disk */

static miai_status index_names(miai_session *session, miai_error *error) {
    const graph *g = session->graph;
    bool stored = true;
    for (size_t i = 0; stored && i < g->input_count; i++) {
        stored = map_put_text(&session->input_positions, g->inputs[i]->name, &g->inputs[i]);
    }
    for (size_t i = 0; stored && i < g->result_count; i++) {
        stored = map_put_text(&session->result_positions, g->outputs[i].name, &g->outputs[i]);
    }
    session->decides_shape = stored ? arena_alloc(&session->memory, g->input_count, sizeof(bool)) : NULL;
    return session->decides_shape ? find_stages(g, &session->staging, session->decides_shape, error)
                                  : error_no_memory(error);
}

/* A few rows per thread keep a CPU busy. Larger batches only cost memory, for buffers and plans, so they are sliced. */
static miai_status choose_slice_rows(miai_session *session, const miai_model *model, miai_error *error) {
    const backend *first = session->backends[0];
    bool slices =
        !session->staging && model->independent_rows && model->is_large && first->device->kind == MIAI_DEVICE_HOST;
    slices = slices && !graph_draws(session->graph); /* each would draw the same numbers */
    for (size_t i = 0; i < session->graph->input_count; i++) {
        slices = slices && !session->decides_shape[i];
    }
    miai_error cause;
    bool is_decided = false;
    miai_status status = slices ? rows_check(session->graph, NULL, NULL, &is_decided, &cause) : MIAI_OK;
    if (status == MIAI_ERROR_USAGE) {
        log_message(&session->config->log, MIAI_LOG_WARNING,
                    "%s: metadata.miai.independent_rows is true, but %s. Batches run whole", model->source,
                    cause.message);
        return MIAI_OK;
    }
    session->slice_rows = is_decided ? SLICE_ROWS_PER_THREAD * (int64_t)first->host.thread_count : 0;
    return status == MIAI_OK ? status : error_copy(error, &cause);
}

static const graph *graph_for(const miai_model *model, const miai_config *config) {
    const graph_alternative *other = &model->net.alternative;
    const char *value = other->graph ? config_option_value(config, other->key) : NULL;
    return value && strcmp(value, other->value) == 0 ? other->graph : model->net.graph;
}

graph *session_graph_as_written(const miai_model *model, const miai_config *config, miai_error *error) {
    bool reproducible = config && config->reproducible;
    return optimise_model_graph(graph_for(model, config), FUSES_NOTHING, NULL, false, reproducible, error);
}

/* Call this once the backends are open. Patterns are fused only under LOWERING_AUTO: in the other modes, a fused op
 * might have nowhere to run, or would only be taken apart again. But fusion is part of a reproducible result. */
static void set_up_planner(miai_session *session, bool fuses) {
    session->fuses = fuses;
    session->planner = (planner){
        .config = session->config,
        .backends = session->backends,
        .backend_count = session->backend_count,
        .fuses_patterns = fuses && (session->config->lowering == LOWERING_AUTO || session->config->reproducible),
    };
}

/* Only a host backend gains from integer ops. On a GPU the float kernels are the faster ones, and a plugin of ABI 1.0
 * has no others. A reproducible result must not depend on the backend. */
fusion_level session_fusion_level(const miai_session *session) {
    const backend *first = session->backends[0];
    bool gains = first->device->kind == MIAI_DEVICE_HOST && first->plugin.table.abi_minor >= 1;
    if (session->planner.fuses_patterns && (gains || session->config->reproducible)) {
        return FUSES_QDQ;
    }
    return session->fuses ? FUSES_FLOATS : FUSES_NOTHING;
}

/* On failure, `memory` records that it ran out. */
static const miai_tensor_info *copy_descriptions(arena *memory, const miai_tensor_info *described, size_t count) {
    miai_tensor_info *copies = arena_alloc(memory, count, sizeof *copies);
    for (size_t i = 0; copies && i < count; i++) {
        copies[i] = described[i];
        copies[i].name = arena_text(memory, described[i].name);
        for (int axis = 0; axis < described[i].rank; axis++) {
            const char *name = described[i].dim_names[axis];
            copies[i].dim_names[axis] = name ? arena_text(memory, name) : NULL;
            const char *label = described[i].dim_labels[axis];
            copies[i].dim_labels[axis] = label ? arena_text(memory, label) : NULL;
        }
    }
    return copies;
}

static miai_status copy_from_model(miai_session *session, const miai_model *model, miai_error *error) {
    arena *memory = &session->memory;
    session->source = arena_text(memory, model->source);
    session->finite = arena_copy(memory, model->finite, miai_model_output_count(model) * sizeof(bool));
    session->inputs = copy_descriptions(memory, model->inputs, miai_model_input_count(model));
    session->optional_inputs =
        copy_descriptions(memory, model->optional_inputs, miai_model_optional_input_count(model));
    session->outputs = copy_descriptions(memory, model->outputs, miai_model_output_count(model));
    return memory->ran_out ? error_no_memory(error) : MIAI_OK;
}

static bool prepare_graph(miai_session *session, const miai_model *model, bool fuses, miai_error *error) {
    set_up_planner(session, fuses);
    bool pages_out = model->weight_bytes >= LEAST_PAGED_BYTES && !session->config->keeps_sources;
    for (size_t i = 0; i < session->backend_count; i++) {
        session->backends[i]->pages_out = pages_out;
    }
    session->optional = optional_inputs_retain(model->net.optional);
    backend_list backends = planner_backends(&session->planner);
    backends.count = session->config->lowering == LOWERING_ALWAYS ? 0 : backends.count;
    session->graph = optimise_model_graph(graph_for(model, session->config), session_fusion_level(session), &backends,
                                          pages_out, session->config->reproducible, error);
    if (!session->graph || index_names(session, error) != MIAI_OK) {
        error_prefix(error, "%s", model->source);
        return false;
    }
    return choose_slice_rows(session, model, error) == MIAI_OK && copy_from_model(session, model, error) == MIAI_OK;
}

/* The high half of a seed counts runs, so that of a fresh one is 0. */
static miai_status choose_seed(miai_session *session, miai_error *error) {
    uint32_t fresh = 0;
    miai_status status = session->config->has_seed ? MIAI_OK : system_entropy(&fresh, error);
    session->seed = session->config->has_seed ? session->config->seed : fresh;
    return status;
}

static bool open_backends(miai_session *session, const miai_config *given, miai_error *error) {
    const miai_config *config = session->config = miai_config_copy(config_or_defaults(given), error);
    if (!config || options_check(config, error) != MIAI_OK || choose_seed(session, error) != MIAI_OK) {
        return false;
    }
    session->pool = config->pool ? pool_retain(config->pool) : miai_pool_new(config->threads, error);
    return session->pool &&
           backends_open(config, session->pool, session->backends, &session->backend_count, error) == MIAI_OK;
}

static miai_session *empty_session(miai_error *error) {
    miai_session *session = calloc(1, sizeof *session);
    if (!session) {
        error_no_memory(error);
        return NULL;
    }
    atomic_init(&session->references, 1);
    plan_cache_init(&session->plans, &session->planner);
    return session;
}

static miai_session *kept_if(bool complete, miai_session *session) {
    if (!complete) {
        miai_session_free(session);
    }
    return complete ? session : NULL;
}

miai_session *session_open_backends(const miai_config *config, miai_error *error) {
    miai_session *session = empty_session(error);
    return kept_if(session && open_backends(session, config, error), session);
}

miai_session *session_open(const miai_model *model, const miai_config *config, bool fuses, miai_error *error) {
    if (!model) {
        error_null_argument(error, "model");
        return NULL;
    }
    miai_config allowed = *config_or_defaults(config); /* a shallow copy: the session makes its own deep one */
    if (model->full_precision && allowed.precision != MIAI_PRECISION_FULL) {
        log_message(&allowed.log, MIAI_LOG_NOTICE,
                    "%s runs at full precision, as the model requires (metadata.miai.full_precision)", model->source);
        allowed.precision = MIAI_PRECISION_FULL;
    }
    miai_session *session = session_open_backends(&allowed, error);
    return kept_if(session && prepare_graph(session, model, fuses, error), session);
}

miai_session *miai_session_new(const miai_model *model, const miai_config *config, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    return session_open(model, config, true, error);
}

miai_session *session_new_guarded(miai_session *parent, const graph *g, bool fuses, miai_error *error) {
    miai_session *session = empty_session(error);
    if (!session) {
        return NULL;
    }
    session->parent = session_retain(parent);
    session->config = parent->config;
    session->pool = parent->pool;
    session->backend_count = parent->backend_count;
    memcpy(session->backends, parent->backends, sizeof session->backends);
    session->source = parent->source ? parent->source : "test graph";
    set_up_planner(session, fuses);
    session->planner.guards = true;
    session->graph = optimise_fragment(g, fuses, parent->config->reproducible, error);
    return kept_if(session->graph && index_names(session, error) == MIAI_OK, session);
}

static void close_backends(miai_session *session) {
    for (size_t i = 0; i < session->backend_count; i++) {
        backend_free(session->backends[i]);
    }
    miai_pool_free(session->pool);
    miai_config_free(session->config);
}

miai_session *session_retain(miai_session *session) {
    atomic_fetch_add(&session->references, 1);
    return session;
}

void miai_session_free(miai_session *session) {
    USE_DEFAULT_FLOAT_MODES();
    if (!session || atomic_fetch_sub(&session->references, 1) != 1) {
        return;
    }
    plan_cache_free(&session->plans);
    template_cache_free(&session->planner.templates);
    fold_cache_free(&session->planner.folded);
    if (session->parent) {
        miai_session_free(session->parent);
    } else {
        close_backends(session);
    }
    staging_free(session->staging);
    graph_free(session->graph);
    variants_free(&session->variants);
    optional_inputs_release(session->optional);
    map_free(&session->input_positions);
    map_free(&session->result_positions);
    arena_free(&session->memory);
    free(session);
}

size_t miai_session_input_count(const miai_session *session) {
    return session && session->inputs ? session->graph->input_count : 0;
}

size_t miai_session_optional_input_count(const miai_session *session) {
    return session ? optional_inputs_count(session->optional) : 0;
}

size_t miai_session_output_count(const miai_session *session) {
    return session && session->outputs ? session->graph->result_count : 0;
}

const miai_tensor_info *miai_session_input(const miai_session *session, size_t index) {
    return index < miai_session_input_count(session) ? &session->inputs[index] : NULL;
}

const miai_tensor_info *miai_session_optional_input(const miai_session *session, size_t index) {
    return index < miai_session_optional_input_count(session) ? &session->optional_inputs[index] : NULL;
}

const miai_tensor_info *miai_session_output(const miai_session *session, size_t index) {
    return index < miai_session_output_count(session) ? &session->outputs[index] : NULL;
}
