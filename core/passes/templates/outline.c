#include "core/passes/templates/outline.h"

#include "core/base/error.h"
#include "core/graph/attrs.h"
#include "core/passes/rewrite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct probe {
    const miai_node *node;
    bool is_computed; /* its value is needed, and not just its shape */
    size_t *operands; /* for each input: the position of the probe that computes it, or NO_PROBE */
};

#define NO_PROBE SIZE_MAX

typedef struct node_role {
    uint64_t value_key; /* the same for nodes that are computed in the same way */
    bool is_probe;
    bool is_computed;
    size_t position; /* among the probes */
} node_role;

typedef struct outliner {
    const specialisation *target;
    const int64_t *codes; /* of the next input */
    fold_cache *cache;
    node_role *roles; /* by index in the new graph */
    size_t role_count;
    size_t role_capacity;
    map classes; /* a node of each class, and each list of sizes, by its key */
    arena scratch;
} outliner;

/* The pointer is valid until the next call. */
static node_role *role_of(outliner *job, graph *g, const miai_node *node) {
    while (job->role_count <= node->index) {
        if (!array_make_room(&job->roles, &job->role_capacity, job->role_count, sizeof *job->roles)) {
            graph_no_memory(g);
            return NULL;
        }
        job->roles[job->role_count] = (node_role){.value_key = job->role_count};
        job->role_count++;
    }
    return &job->roles[node->index];
}

static uint64_t type_key(const miai_node *node) {
    return hash_bytes(node->shape, (size_t)node->rank * sizeof(int64_t), node->dtype);
}

static uint64_t value_key(const outliner *job, const miai_node *node) {
    if (node->data) {
        return node->content_id;
    }
    return node->index < job->role_count ? job->roles[node->index].value_key : node->index;
}

/* A hash of all that the node's shape depends on, or with `of_value`, of all that its value does. */
static uint64_t key_of(const outliner *job, const miai_node *node, bool of_value) {
    uint64_t key = attrs_hash(node->op, node->attrs, of_value);
    for (size_t i = 0; i < node->input_count; i++) {
        const miai_node *input = node->inputs[i];
        uint64_t part = of_value || op_input_decides_shape(node->op, i) ? value_key(job, input) : type_key(input);
        key = hash_bytes(&part, sizeof part, key);
    }
    return key;
}

static const miai_node *remember(outliner *job, graph *g, uint64_t key, const miai_node *node) {
    const uint64_t *kept = node ? arena_copy(&job->scratch, &key, sizeof key) : NULL;
    return kept && map_put(&job->classes, kept, sizeof key, node) ? node : graph_no_memory(g);
}

static int64_t named_symbol(graph *g, const char *kind, int64_t number) {
    char name[48];
    snprintf(name, sizeof name, "\n%s %lld", kind, (long long)number); /* no model has such a name */
    return dim_symbol(&g->dims, name);
}

static int64_t or_new_symbol(graph *g, int64_t dim) {
    return dim != DIM_UNKNOWN ? dim : named_symbol(g, "size", (int64_t)g->dims.count);
}

static bool all_known(const miai_node *node) {
    const int64_t *known = node->dtype == MIAI_I64 ? notes_of(node)->known : NULL;
    for (size_t i = 0; known && i < miai_node_count(node); i++) {
        known = known[i] != DIM_UNKNOWN ? known : NULL;
    }
    return known != NULL;
}

/* Replaces a node whose elements are all known, so that it no longer reads the tensors that it measured. */
static const miai_node *as_size_list(outliner *job, graph *g, const miai_node *node) {
    uint64_t key = hash_bytes(notes_of(node)->known, miai_node_bytes(node), type_key(node));
    const miai_node *earlier = map_get(&job->classes, &key, sizeof key);
    if (earlier) {
        return earlier;
    }
    graph_node list = node_draft(node);
    list.node.op = MIAI_OP_SHAPE;
    list.node.family = MIAI_FAMILY_PLANNING;
    list.node.input_count = 0;
    list.node.content_id = g->node_count; /* so that a copy in another graph can find this one */
    return remember(job, g, key, graph_add_copy(g, &list.node, NULL));
}

/* Whether the node adds or divides sizes, which gives sizes again. Other arithmetic may give negative numbers. */
static bool gives_sizes(const graph *g, const miai_node *node) {
    bool gives =
        (node->op == MIAI_OP_ADD || node->op == MIAI_OP_DIV) && node->dtype == MIAI_I64 && notes_of(node)->known;
    for (size_t i = 0; gives && i < node->input_count; i++) {
        int64_t values[KNOWN_MAX];
        size_t count = 0;
        gives = node_known_values(node->inputs[i], values, &count);
        for (size_t k = 0; k < count; k++) {
            gives = gives && dim_is_size(&g->dims, values[k]);
        }
    }
    return gives;
}

static bool needs_probe(const miai_node *node) {
    bool needs = !node_is_sized(node);
    for (size_t i = 0; !needs && i < node->input_count; i++) {
        needs = !node_is_sized(node->inputs[i]) || op_input_decides_shape(node->op, i);
    }
    return needs;
}

/* Gives the node's unknown sizes the symbols of its class, or with `of_value`, its unknown elements. */
static const miai_node *join_class(outliner *job, graph *g, const miai_node *node, bool of_value) {
    uint64_t key = key_of(job, node, of_value);
    const miai_node *first = map_get(&job->classes, &key, sizeof key);
    graph_node named = node_draft(node);
    for (int axis = 0; axis < node->rank; axis++) {
        named.node.shape[axis] = first ? first->shape[axis] : or_new_symbol(g, node->shape[axis]);
    }
    int64_t known[KNOWN_MAX];
    for (size_t i = 0; of_value && i < miai_node_count(node); i++) {
        known[i] = first ? notes_of(first)->known[i] : or_new_symbol(g, notes_of(node)->known[i]);
        named.notes.known = known;
    }
    if (of_value || memcmp(named.node.shape, node->shape, sizeof node->shape) != 0) {
        node = graph_add_copy(g, &named.node, node->inputs);
    }
    node_role *role = node && !first ? role_of(job, g, node) : NULL;
    if (role) {
        role->is_probe = true;
        role->is_computed = of_value;
    }
    return role ? remember(job, g, key, node) : node;
}

static const miai_node *bind_input(outliner *job, graph *g, const miai_node *old) {
    const miai_tensor *given = &job->target->inputs[g->input_count];
    int64_t shape[MIAI_MAX_RANK];
    for (int axis = 0; axis < given->rank; axis++) {
        int64_t code = *job->codes++;
        shape[axis] = code >= 0 ? code : named_symbol(g, "input", -code);
    }
    return graph_input(g, old->name, given->dtype, given->rank, shape);
}

static const miai_node *outline_node(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    outliner *job = user;
    if (old->op == MIAI_OP_INPUT) {
        return bind_input(job, g, old);
    }
    size_t first_new = g->node_count;
    const miai_node *node = simplify_added(g, graph_add_like(g, old, inputs), fold_with_known, job->cache);
    if (!node || node->data || node->index < first_new) {
        return node;
    }
    if (node->rank == RANK_UNKNOWN || node->op == MIAI_OP_IF) {
        return graph_fail(g, MIAI_ERROR_UNSUPPORTED, "a rank or a branch depends on the sizes");
    }
    if (!all_known(node) && (gives_sizes(g, node) || needs_probe(node))) {
        node = join_class(job, g, node, gives_sizes(g, node));
    }
    if (!node || all_known(node)) {
        return node ? as_size_list(job, g, node) : NULL;
    }
    uint64_t key = key_of(job, node, true);
    node_role *role = role_of(job, g, node);
    if (role) {
        role->value_key = key;
    }
    return node;
}

static bool reads_value(const node_role *role, const miai_node *node, size_t input) {
    return role->is_computed || op_input_decides_shape(node->op, input);
}

/* Also makes a probe of each node whose value a probe needs. Returns their number. */
static size_t mark_computed(const graph *g, node_role *roles) {
    size_t count = 0;
    for (size_t i = g->node_count; i-- > 0;) {
        const miai_node *node = g->nodes[i];
        for (size_t k = 0; roles[i].is_probe && k < node->input_count; k++) {
            node_role *input = &roles[node->inputs[k]->index];
            input->is_computed |= reads_value(&roles[i], node, k);
            input->is_probe |= input->is_computed;
        }
        count += roles[i].is_probe;
    }
    return count;
}

static miai_status list_probes(outliner *job, outline *made, miai_error *error) {
    graph *g = made->graph;
    if (g->node_count > 0 && !role_of(job, g, g->nodes[g->node_count - 1])) {
        return error_no_memory(error);
    }
    made->probes = arena_alloc(&g->memory, mark_computed(g, job->roles), sizeof *made->probes);
    for (size_t i = 0; i < g->node_count && !g->memory.ran_out; i++) {
        const miai_node *node = g->nodes[i];
        node_role *role = &job->roles[i];
        size_t *operands = role->is_probe ? arena_alloc(&g->memory, node->input_count, sizeof *operands) : NULL;
        for (size_t k = 0; operands && k < node->input_count; k++) {
            operands[k] = reads_value(role, node, k) ? job->roles[node->inputs[k]->index].position : NO_PROBE;
        }
        if (operands) {
            role->position = made->probe_count++;
            made->probes[role->position] = (probe){node, role->is_computed, operands};
        }
    }
    return g->memory.ran_out ? error_no_memory(error) : MIAI_OK;
}

miai_status outline_make(outline *made, const specialisation *target, const int64_t *codes, fold_cache *cache,
                         miai_error *error) {
    outliner job = {.target = target, .codes = codes, .cache = cache};
    rewrite how = {.visit = outline_node,
                   .user = &job,
                   .wanted_results = target->wanted_results,
                   .drops_met_requirements = true,
                   .keeps_unused = true};
    *made = (outline){.graph = graph_rewrite(target->source, &how, error)};
    miai_status status = made->graph ? list_probes(&job, made, error) : error->status;
    free(job.roles);
    map_free(&job.classes);
    arena_free(&job.scratch);
    if (status != MIAI_OK) {
        outline_free(made);
    }
    return status;
}

void outline_free(outline *gone) {
    graph_free(gone->graph);
    *gone = (outline){0};
}

/* ---- Measuring ---- */

typedef struct measurer {
    const outline *shapes;
    const miai_tensor *inputs;
    int64_t *sizes;
    graph *g;                  /* holds the probes at these sizes */
    const miai_node **results; /* by probe */
} measurer;

const miai_node *outline_add_sizes(const outline *shapes, const miai_node *list, const int64_t *sizes, graph *g) {
    int64_t values[KNOWN_MAX];
    for (size_t i = 0; i < miai_node_count(list); i++) {
        values[i] = dim_evaluate(&shapes->graph->dims, notes_of(list)->known[i], sizes);
        if (values[i] == DIM_UNKNOWN) {
            return graph_fail(g, MIAI_ERROR_LIMIT, "a size overflows");
        }
    }
    return graph_constant(g, MIAI_I64, list->rank, list->shape, values);
}

/* A symbol takes the first size that it meets. All later ones must agree with the outline. */
static void match_sizes(const measurer *job, const int64_t *dims, const int64_t *real, size_t count) {
    const dim_table *table = &job->shapes->graph->dims;
    for (size_t i = 0; i < count; i++) {
        if (real[i] >= 0 && dim_is_symbol(table, dims[i]) && job->sizes[dim_position(dims[i])] == DIM_UNKNOWN) {
            job->sizes[dim_position(dims[i])] = real[i];
        }
        if (dims[i] != DIM_UNKNOWN && dim_evaluate(table, dims[i], job->sizes) != real[i]) {
            graph_fail(job->g, MIAI_ERROR_UNSUPPORTED, "a size differs from the outline's");
        }
    }
}

/* An input with the node's type and sizes, for a probe that does not read its value. */
static const miai_node *placeholder(const measurer *job, const miai_node *node) {
    graph_node input = node_draft(node);
    for (int axis = 0; axis < node->rank; axis++) {
        input.node.shape[axis] = dim_evaluate(&job->shapes->graph->dims, node->shape[axis], job->sizes);
        if (input.node.shape[axis] < 0) {
            return graph_fail(job->g, MIAI_ERROR_UNSUPPORTED, "a size is unknown");
        }
    }
    return graph_input_like(job->g, &input.node);
}

static const miai_node *source_value(const measurer *job, const miai_node *node) {
    if (node->op != MIAI_OP_INPUT) {
        return is_size_list(node) ? outline_add_sizes(job->shapes, node, job->sizes, job->g)
                                  : graph_add_copy(job->g, node, NULL);
    }
    const miai_tensor *given = job->inputs;
    while (job->shapes->graph->inputs[given - job->inputs] != node) {
        given++;
    }
    return given->data ? graph_constant(job->g, given->dtype, given->rank, given->shape, given->data) : NULL;
}

static const miai_node *run_probe(const measurer *job, const probe *each) {
    const miai_node *old = each->node;
    if (old->input_count == 0) {
        return source_value(job, old);
    }
    const miai_node **inputs = arena_alloc(&job->g->memory, old->input_count, sizeof(miai_node *));
    if (!inputs) {
        return graph_no_memory(job->g);
    }
    for (size_t i = 0; i < old->input_count; i++) {
        inputs[i] = each->operands[i] == NO_PROBE ? placeholder(job, old->inputs[i]) : job->results[each->operands[i]];
    }
    const miai_node *node = graph_add_like(job->g, old, inputs);
    return each->is_computed ? fold_node(job->g, node, NULL) : node;
}

static void measure_probe(const measurer *job, size_t position) {
    const probe *each = &job->shapes->probes[position];
    const miai_node *node = job->results[position] = run_probe(job, each);
    if (!node || node->rank != each->node->rank || !node_is_sized(node) || (each->is_computed && !node->data)) {
        graph_fail(job->g, MIAI_ERROR_UNSUPPORTED, "a size depends on more than the outline knows");
        return;
    }
    match_sizes(job, each->node->shape, node->shape, (size_t)node->rank);
    if (each->is_computed && all_known(each->node)) {
        match_sizes(job, notes_of(each->node)->known, node->data, miai_node_count(node));
    }
}

miai_status outline_measure(const outline *shapes, const miai_tensor *inputs, int64_t *sizes, miai_error *error) {
    graph *from = shapes->graph;
    measurer job = {shapes, inputs, sizes, graph_new(error), NULL};
    if (!job.g) {
        return MIAI_ERROR_MEMORY;
    }
    graph_borrow_from(job.g, from);
    job.results = arena_alloc(&job.g->memory, shapes->probe_count, sizeof(miai_node *));
    for (size_t i = 0; i < from->dims.count; i++) {
        sizes[i] = DIM_UNKNOWN;
    }
    for (size_t i = 0; i < from->input_count; i++) {
        match_sizes(&job, from->inputs[i]->shape, inputs[i].shape, (size_t)inputs[i].rank);
    }
    for (size_t i = 0; job.results && i < shapes->probe_count && job.g->error.status == MIAI_OK; i++) {
        measure_probe(&job, i);
    }
    miai_status status = job.results ? graph_status(job.g, error) : error_no_memory(error);
    graph_free(job.g);
    return status;
}
