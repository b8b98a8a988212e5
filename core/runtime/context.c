#include "core/runtime/context.h"

#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/base/suggest.h"
#include "core/runtime/inputs.h"

#include <stdlib.h>
#include <string.h>

/* Returns `table` if that holds `count` items, or else a new one that does. On failure `*capacity` stays too small. */
static void *with_room(miai_context *context, void *table, size_t *capacity, size_t count, size_t size) {
    void *grown = table && count <= *capacity ? NULL : arena_alloc(&context->memory, count, size);
    *capacity = grown ? count : *capacity;
    return grown ? grown : table;
}

/* The most bytes of an input that decides a shape. Any longer list would pass the limit on ranks. */
#define MOST_DECIDING_BYTES (KNOWN_MAX * sizeof(int64_t))

static size_t longest_key(const graph *g, const staging *cut) {
    size_t longest = 0;
    for (size_t i = 0; i < (cut ? cut->stage_count : 1); i++) {
        const graph *planned = cut ? cut->stages[i].graph : g;
        size_t bytes = sizeof(uintptr_t) + planned->result_count * sizeof(bool) +
                       planned->input_count * (1 + MIAI_MAX_RANK * sizeof(int64_t) + MOST_DECIDING_BYTES);
        longest = bytes > longest ? bytes : longest;
    }
    return longest;
}

/* Makes `g` the graph that inputs are matched with. */
static miai_status use_graph(miai_context *context, const graph *g, const bool *decides_shape, const staging *cut,
                             miai_error *error) {
    size_t key_bytes = longest_key(g, cut);
    size_t symbols = g->dims.count + 1;
    context->key = with_room(context, context->key, &context->key_capacity, key_bytes, 1);
    context->symbol_sizes =
        with_room(context, context->symbol_sizes, &context->symbol_capacity, symbols, sizeof(int64_t));
    if (context->key_capacity < key_bytes || context->symbol_capacity < symbols) {
        return error_no_memory(error);
    }
    slot_table *slots =
        cut ? slot_table_for(&context->slot_tables, context->session, cut, &context->run_seed, error) : NULL;
    if (cut && !slots) {
        return MIAI_ERROR_MEMORY;
    }
    context->graph = g;
    context->staging = cut;
    context->slots = slots;
    context->decides_shape = decides_shape;
    return MIAI_OK;
}

static miai_status allocate_tables(miai_context *context, miai_error *error) {
    const miai_session *session = context->session;
    const graph *g = session->graph;
    arena *memory = &context->memory;
    size_t optional_count = optional_inputs_count(session->optional);
    context->wanted = arena_alloc(memory, g->result_count, sizeof *context->wanted);
    context->given = arena_alloc(memory, optional_count, sizeof *context->given);
    context->inputs = arena_alloc(memory, g->input_count + optional_count, sizeof *context->inputs);
    context->shapes = arena_alloc(memory, g->input_count + optional_count, sizeof *context->shapes);
    context->whole = arena_alloc(memory, g->input_count, sizeof *context->whole);
    context->sliced = arena_alloc(memory, g->input_count, sizeof *context->sliced);
    context->results = arena_alloc(memory, g->result_count, sizeof *context->results);
    context->destinations = arena_alloc(memory, g->result_count, sizeof *context->destinations);
    context->input_values = arena_alloc(memory, g->input_count + optional_count, sizeof(miai_value *));
    context->output_values = arena_alloc(memory, g->result_count, sizeof(miai_value *));
    context->is_listed = arena_alloc(memory, g->input_count + optional_count, sizeof *context->is_listed);
    context->merged = arena_alloc(memory, g->input_count + optional_count, sizeof *context->merged);
    context->keeps_tensors = session_keeps_tensors(session);
    if (memory->ran_out) {
        return error_no_memory(error);
    }
    miai_status status = use_graph(context, g, session->decides_shape, session->staging, error);
    return status == MIAI_OK ? miai_context_select_outputs(context, NULL, 0, error) : status;
}

static miai_status open_streams(miai_context *context, miai_error *error) {
    for (size_t i = 0; i < context->session->backend_count; i++) {
        const backend *owner = context->session->backends[i];
        miai_error cause;
        backend_clear_cause(&cause);
        if (owner->plugin.table.stream_new) {
            miai_status status = owner->plugin.table.stream_new(owner->opened.device, &context->streams[i], &cause);
            if (status != MIAI_OK) {
                return backend_explain(owner, status, &cause, error);
            }
        }
        context->stream_count++;
    }
    return MIAI_OK;
}

miai_context *miai_context_new(miai_session *session, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!session) {
        error_null_argument(error, "session");
        return NULL;
    }
    miai_context *context = calloc(1, sizeof *context);
    if (!context) {
        error_no_memory(error);
        return NULL;
    }
    context->session = session_retain(session);
    if (allocate_tables(context, error) != MIAI_OK || open_streams(context, error) != MIAI_OK) {
        miai_context_free(context);
        return NULL;
    }
    return context;
}

/* Waits until the device has stopped using the context's memory. Only a plan's last segment can still be running. */
static void abandon_run(miai_context *context) {
    if (context->state != CONTEXT_IN_FLIGHT || context->is_sliced || context->staging) {
        return;
    }
    const plan *current = context->current->plan;
    if (current->parts.count > 0) {
        context->last_args.is_cancelled = NULL; /* a repeated run would ask, and the callback's data may be gone */
        (void)program_wait(&current->segments[current->parts.count - 1].program, &context->last_args, NULL);
    }
}

static void unbind_values(miai_context *context) {
    const miai_session *session = context->session;
    for (size_t i = 0; i < session->graph->input_count + optional_inputs_count(session->optional); i++) {
        miai_value_free(context->input_values[i]);
    }
    for (size_t i = 0; i < session->graph->result_count; i++) {
        miai_value_free(context->output_values[i]);
    }
}

void miai_context_free(miai_context *context) {
    USE_DEFAULT_FLOAT_MODES();
    if (!context) {
        return;
    }
    miai_session *session = context->session;
    abandon_run(context);
    for (size_t i = 0; i < context->stream_count; i++) {
        const backend *owner = session->backends[i];
        if (owner->plugin.table.stream_new && owner->plugin.table.stream_free) {
            owner->plugin.table.stream_free(owner->opened.device, context->streams[i]);
        }
    }
    if (context->value_count > 0) {
        unbind_values(context);
    }
    slot_tables_free(context->slot_tables);
    plan_cache_drop(&session->plans, context->held);
    for (size_t i = 0; i < context->prepared_count; i++) {
        plan_cache_drop(&session->plans, context->prepared[i]);
    }
    plan_cache_trim(&session->plans);
    miai_buffer_free(context->arena);
    miai_buffer_free(context->joined);
    miai_buffer_free(context->lent_arena.data);
    miai_buffer_free(context->lent_joined.data);
    free(context->value_twins.items);
    free(context->addresses);
    free(context->redirected);
    free(context->prepared);
    arena_free(&context->memory);
    free(context);
    miai_session_free(session);
}

miai_status context_check_idle(const miai_context *context, miai_error *error) {
    if (!context) {
        return error_null_argument(error, "context");
    }
    if (context->state == CONTEXT_IN_FLIGHT) {
        return error_set(error, MIAI_ERROR_USAGE, "the context has a run in flight; call miai_wait first");
    }
    return MIAI_OK;
}

static bool lies_in(const void *data, const uint8_t *buffer, size_t bytes) {
    return buffer && (uintptr_t)data - (uintptr_t)buffer < bytes;
}

bool context_owns(const miai_context *context, const void *data) {
    return lies_in(data, context->arena, context->arena_bytes) ||
           lies_in(data, context->joined, context->joined_bytes) || slot_tables_own(context->slot_tables, data);
}

static void swap_if_holds(uint8_t **buffer, size_t *bytes, memory_span *lent, const void *data) {
    if (lies_in(data, *buffer, *bytes)) {
        memory_span other = *lent;
        *lent = (memory_span){*buffer, *bytes};
        *buffer = other.data;
        *bytes = other.bytes;
    }
}

void context_set_aside(miai_context *context, const void *data) {
    swap_if_holds(&context->arena, &context->arena_bytes, &context->lent_arena, data);
    swap_if_holds(&context->joined, &context->joined_bytes, &context->lent_joined, data);
    slot_tables_set_aside(context->slot_tables, data);
}

twin *context_twin_at(const miai_context *context, const void *address) {
    if (!context->keeps_tensors) {
        return NULL;
    }
    twin *found = twin_list_find(&context->value_twins, address);
    return found || !context->slots ? found : twin_list_find(&context->slots->twins, address);
}

miai_status context_fetch(const miai_context *context, const void *address, miai_error *error) {
    return twin_fetch(context_twin_at(context, address), error);
}

miai_status context_copy(const miai_context *context, void *to, const void *from, size_t bytes, miai_error *error) {
    if (to == from || bytes == 0) {
        return MIAI_OK;
    }
    miai_status status = context_fetch(context, from, error);
    if (status == MIAI_OK) {
        memcpy(to, from, bytes);
    }
    return status;
}

static miai_status report_unknown_output(const graph *g, const char *name, miai_error *error) {
    suggestion best = suggest_for(name);
    for (size_t i = 0; i < g->result_count; i++) {
        suggest_offer(&best, g->outputs[i].name);
    }
    error_set(error, MIAI_ERROR_USAGE, "the model has no output '%s'", name);
    suggest_append(&best, error);
    return MIAI_ERROR_USAGE;
}

miai_status context_find_output(const miai_context *context, const char *name, size_t *position, miai_error *error) {
    const graph *g = context->session->graph;
    const graph_output *output = name ? map_get_text(&context->session->result_positions, name) : NULL;
    if (!output) {
        return report_unknown_output(g, name ? name : "", error);
    }
    *position = (size_t)(output - g->outputs);
    return MIAI_OK;
}

miai_status miai_context_select_outputs(miai_context *context, const char *const *names, size_t count,
                                        miai_error *error) {
    miai_status status = context_check_idle(context, error);
    if (status != MIAI_OK) {
        return status;
    }
    if (!names && count > 0) {
        return error_null_data(error, "list of names");
    }
    size_t position = 0;
    for (size_t i = 0; i < count; i++) {
        if (context_find_output(context, names[i], &position, error) != MIAI_OK) {
            return MIAI_ERROR_USAGE;
        }
    }
    for (size_t i = 0; i < context->session->graph->result_count; i++) {
        context->wanted[i] = count == 0;
    }
    for (size_t i = 0; i < count; i++) {
        (void)context_find_output(context, names[i], &position, NULL);
        context->wanted[position] = true;
    }
    return MIAI_OK;
}

void miai_context_set_cancel(miai_context *context, miai_cancel_fn is_cancelled, void *user) {
    if (context) {
        context->is_cancelled = is_cancelled;
        context->cancel_user = user;
    }
}

/* Fills the running graph's `shapes`, and its plan's key: the graph, the wanted results, the inputs' sizes, and values
 * that decide a shape. */
static miai_status make_key(miai_context *context, const bool *decides_shape, const bool *wanted, size_t *key_size,
                            miai_error *error) {
    const graph *g = context->running.graph;
    uintptr_t identity = (uintptr_t)g; /* the session's graphs last as long as its plans */
    memcpy(context->key, &identity, sizeof identity);
    uint8_t *end = context->key + sizeof identity;
    memcpy(end, wanted, g->result_count * sizeof(bool));
    end += g->result_count * sizeof(bool);
    for (size_t i = 0; i < g->input_count; i++) {
        miai_tensor *shape = &context->running.shapes[i];
        *shape = context->running.inputs[i];
        *end++ = (uint8_t)shape->rank;
        memcpy(end, shape->shape, (size_t)shape->rank * sizeof(int64_t));
        end += (size_t)shape->rank * sizeof(int64_t);
        if (!decides_shape[i]) {
            shape->data = NULL;
            continue;
        }
        size_t bytes = tensor_bytes(shape);
        shape->data = bytes ? shape->data : end;
        if (!shape->data) {
            return error_set(error, MIAI_ERROR_INPUT, "input '%s' decides a shape, so planning needs its values",
                             shape->name);
        }
        if (bytes > MOST_DECIDING_BYTES) {
            return error_set(error, MIAI_ERROR_INPUT, "'%s' is %s, but it decides a shape, whose rank limit is %d",
                             shape->name, shape_describe(shape->dtype, shape->rank, shape->shape).text, MIAI_MAX_RANK);
        }
        miai_status status = context_fetch(context, shape->data, error);
        if (status != MIAI_OK) {
            return status;
        }
        memmove(end, shape->data, bytes);
        end += bytes;
    }
    *key_size = (size_t)(end - context->key);
    return MIAI_OK;
}

static miai_status reserve_streams(miai_context *context, const plan *chosen, miai_error *error) {
    for (size_t i = 0; i < chosen->parts.count; i++) {
        const plan_segment *compiled = &chosen->segments[i];
        const backend *owner = compiled->program.owner;
        if (owner->plugin.table.compile && owner->plugin.table.stream_reserve) {
            miai_error cause;
            backend_clear_cause(&cause);
            miai_status status = owner->plugin.table.stream_reserve(
                owner->opened.device, context->streams[compiled->part->backend], compiled->program.handle, &cause);
            if (status != MIAI_OK) {
                return backend_explain(owner, status, &cause, error);
            }
        }
    }
    return MIAI_OK;
}

static bool grow_addresses(void ***addresses, size_t *capacity, size_t count) {
    if (*addresses && count <= *capacity) {
        return true;
    }
    void **grown = realloc(*addresses, (count + 1) * sizeof *grown);
    *addresses = grown ? grown : *addresses;
    *capacity = grown ? count : *capacity;
    return grown != NULL;
}

static miai_status reserve(miai_context *context, const plan *chosen, miai_error *error) {
    if (!context->arena || chosen->arena_bytes > context->arena_bytes) {
        context->arena =
            buffer_regrow(context->session, context->arena, &context->arena_bytes, chosen->arena_bytes, error);
        if (!context->arena) {
            return MIAI_ERROR_MEMORY;
        }
    }
    if (!grow_addresses(&context->addresses, &context->address_capacity, 2 * chosen->widest_segment) ||
        !grow_addresses(&context->redirected, &context->redirected_capacity, chosen->graph->node_count)) {
        return error_no_memory(error);
    }
    return reserve_streams(context, chosen, error);
}

size_t joined_result_bytes(const miai_node *result, int64_t rows) {
    size_t bytes = miai_node_bytes(result) / (size_t)result->shape[0] * (size_t)rows;
    return (bytes + MIAI_ALIGNMENT - 1) / MIAI_ALIGNMENT * MIAI_ALIGNMENT;
}

miai_status context_reserve_joined(miai_context *context, int64_t rows, miai_error *error) {
    const graph *g = context->current->plan->graph;
    size_t bytes = 0;
    for (size_t i = 0; i < g->result_count; i++) {
        bytes += joined_result_bytes(g->outputs[i].node, rows);
    }
    if (!context->joined || bytes > context->joined_bytes) {
        miai_buffer_free(context->joined);
        context->joined_bytes = bytes;
        context->joined = miai_buffer_new(context->session, bytes, error);
    }
    return context->joined ? MIAI_OK : MIAI_ERROR_MEMORY;
}

static miai_status switch_plan(miai_context *context, cached_plan **held, const bool *wanted, size_t key_size,
                               miai_error *error) {
    if (*held && (*held)->key_size == key_size && memcmp((*held)->key, context->key, key_size) == 0) {
        return MIAI_OK;
    }
    miai_error cause;
    specialisation target = {
        .source = context->running.graph, .inputs = context->running.shapes, .wanted_results = wanted};
    cached_plan *next = plan_cache_hold(&context->session->plans, context->key, key_size, &target, &cause);
    if (!next) {
        return error_copy(error, &cause);
    }
    plan_cache_drop(&context->session->plans, *held);
    *held = next;
    return MIAI_OK;
}

miai_status context_choose_plan(miai_context *context, cached_plan **held, const bool *decides_shape,
                                const bool *wanted, miai_error *error) {
    size_t key_size = 0;
    miai_status status = make_key(context, decides_shape, wanted, &key_size, error);
    status = status == MIAI_OK ? switch_plan(context, held, wanted, key_size, error) : status;
    context->current = *held;
    return status == MIAI_OK && *held ? reserve(context, (*held)->plan, error) : status;
}

/* Fills `inputs`, for the session's own graph, or for a variant if some of those given are optional. */
static miai_status match_inputs(miai_context *context, const miai_tensor *inputs, size_t count, miai_error *error) {
    miai_session *session = context->session;
    const variant *chosen = NULL;
    miai_error cause;
    if (optional_inputs_mark(session->optional, inputs, count, context->given)) {
        chosen = variant_for(&session->variants, session->optional, context->given, session_fusion_level(session),
                             session->config->reproducible, &cause);
        if (!chosen) {
            cause.status = cause.status == MIAI_ERROR_MODEL ? MIAI_ERROR_INPUT : cause.status;
            return error_copy(error, &cause);
        }
    }
    const graph *g = chosen ? chosen->graph : session->graph;
    if (g != context->graph && use_graph(context, g, chosen ? chosen->decides_shape : session->decides_shape,
                                         chosen ? chosen->staging : session->staging, error) != MIAI_OK) {
        return MIAI_ERROR_MEMORY;
    }
    const map *positions = chosen ? &chosen->input_positions : &session->input_positions;
    return inputs_match(g, positions, inputs, count, context->inputs, context->symbol_sizes, error);
}

miai_status context_bind(miai_context *context, const miai_tensor *inputs, size_t count, miai_error *error) {
    const miai_session *session = context->session;
    context->state = CONTEXT_IDLE;
    miai_status status = buffer_check_supplier(session, error);
    status = status == MIAI_OK ? match_inputs(context, inputs, count, error) : status;
    if (status == MIAI_OK && context->staging) {
        context->current = NULL;
        slot_table_bind(context->slots, context->inputs, context->wanted);
    } else if (status == MIAI_OK) {
        context->running = (running_graph){context->graph, context->inputs, context->shapes, 0};
        status = context_choose_plan(context, &context->held, context->decides_shape, context->wanted, error);
    }
    if (status != MIAI_OK) {
        error_prefix(error, "%s", session->source);
    }
    return status;
}
