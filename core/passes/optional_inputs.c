#include "core/passes/optional_inputs.h"

#include "core/base/error.h"
#include "core/passes/rewrite.h"

#include <stdlib.h>
#include <string.h>

optional_inputs *optional_inputs_new(miai_error *error) {
    optional_inputs *optional = calloc(1, sizeof *optional);
    graph *declared = optional ? graph_new(error) : NULL;
    if (!declared) {
        free(optional);
        error_no_memory(error);
        return NULL;
    }
    optional->declared = declared;
    atomic_init(&optional->references, 1);
    return optional;
}

optional_inputs *optional_inputs_retain(optional_inputs *optional) {
    if (optional) {
        atomic_fetch_add(&optional->references, 1);
    }
    return optional;
}

void optional_inputs_release(optional_inputs *optional) {
    if (optional && atomic_fetch_sub(&optional->references, 1) == 1) {
        map_free(&optional->positions);
        graph_free(optional->declared);
        graph_free(optional->whole);
        free(optional);
    }
}

size_t optional_inputs_count(const optional_inputs *optional) {
    return optional ? optional->declared->result_count : 0;
}

bool optional_inputs_find(const optional_inputs *optional, const char *name, size_t *position) {
    const size_t *found = optional && name ? map_get_text(&optional->positions, name) : NULL;
    *position = found ? *found : 0;
    return found != NULL;
}

void optional_inputs_add(optional_inputs *optional, const miai_node *input, const miai_node *value) {
    graph *g = optional->declared;
    if (!input || !value) {
        return;
    }
    const size_t *position = arena_copy(&g->memory, &g->result_count, sizeof g->result_count);
    if (!position || !map_put_text(&optional->positions, input->name, position)) {
        graph_no_memory(g);
    }
    graph_add_result(g, input->name, value);
}

bool optional_inputs_mark(const optional_inputs *optional, const miai_tensor *tensors, size_t count, bool *given) {
    bool any = false;
    if (optional && tensors) {
        memset(given, 0, optional_inputs_count(optional) * sizeof *given);
        for (size_t i = 0, position = 0; i < count; i++) {
            if (optional_inputs_find(optional, tensors[i].name, &position)) {
                any = given[position] = true;
            }
        }
    }
    return any;
}

typedef struct binding {
    const optional_inputs *optional;
    const bool *given;
} binding;

static const miai_node *bind_node(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    const binding *job = user;
    size_t position = 0;
    if (old->op != MIAI_OP_INPUT || !optional_inputs_find(job->optional, old->name, &position) ||
        (job->given && job->given[position])) {
        return graph_add_like(g, old, inputs);
    }
    const miai_node *value = job->optional->declared->outputs[position].node;
    g->constant_bytes += (int64_t)miai_node_bytes(value);
    return rewrite_keep_names(g, graph_add_like(g, value, NULL), old);
}

graph *optional_inputs_bind(const optional_inputs *optional, const bool *given, miai_error *error) {
    if (!optional->whole) {
        error_set(error, MIAI_ERROR_INPUT, "the inputs that have a default cannot be given, since without those %s",
                  optional->refusal.message);
        return NULL;
    }
    binding job = {optional, given};
    return graph_rewrite(optional->whole, &(rewrite){.visit = bind_node, .user = &job}, error);
}
