#include "core/runtime/shared_programs.h"

#include "core/base/error.h"
#include "core/graph/attrs.h"

#include <stdlib.h>

miai_status shared_programs_hold(fixed_part *fixed, backend *owner, shared_programs **held, miai_error *error) {
    shared_programs *shared = *held = fixed->compiled ? fixed->compiled : calloc(1, sizeof *shared);
    if (!shared) {
        return error_no_memory(error);
    }
    if (shared->holders++ > 0) {
        return MIAI_OK;
    }
    fixed->compiled = shared;
    shared->fixed = fixed;
    shared->programs = arena_alloc(&shared->memory, fixed->parts.count, sizeof *shared->programs);
    miai_status status = shared->programs ? MIAI_OK : error_no_memory(error);
    for (size_t i = 0; shared->programs && status == MIAI_OK && i < fixed->parts.count; i++) {
        status = program_compile(&shared->programs[i], owner, &fixed->parts.segments[i].view, &shared->memory, error);
    }
    return status;
}

void shared_programs_drop(shared_programs *held) {
    if (!held || --held->holders > 0) {
        return;
    }
    for (size_t i = 0; held->programs && i < held->fixed->parts.count; i++) {
        program_release(&held->programs[i]);
    }
    held->fixed->compiled = NULL;
    arena_free(&held->memory);
    free(held);
}

static uint64_t hash_positions(const miai_node *const *nodes, size_t count, uint64_t hash) {
    for (size_t i = 0; i < count; i++) {
        hash = hash_bytes(&nodes[i]->index, sizeof nodes[i]->index, hash);
    }
    return hash;
}

/* A hash of all that a backend can see of a graph, but its names. */
static uint64_t hash_graph(const miai_graph *g) {
    uint64_t hash = g->node_count;
    for (size_t i = 0; i < g->node_count; i++) {
        const miai_node *node = g->nodes[i];
        uint64_t parts[] = {node->dtype, node->input_count, node->content_id};
        hash = hash_bytes(node->shape, (size_t)node->rank * sizeof(int64_t), hash_bytes(parts, sizeof parts, hash));
        hash = hash_positions(node->inputs, node->input_count, attrs_hash(node->op, node->attrs, hash));
    }
    return hash_positions(g->outputs, g->output_count, hash);
}

const program *find_repeat(repeat_finder *repeats, const miai_graph *g, const program *own) {
    uint64_t key = hash_graph(g);
    for (size_t i = 0; i < repeats->count && i < MOST_REPEATED; i++) {
        if (repeats->keys[i] == key) {
            return repeats->programs[i];
        }
    }
    repeats->keys[repeats->count % MOST_REPEATED] = key;
    repeats->programs[repeats->count++ % MOST_REPEATED] = own;
    return NULL;
}
