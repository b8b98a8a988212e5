#include "core/passes/stages/unchanged.h"

#include "core/base/error.h"
#include "core/passes/rewrite.h"
#include "core/passes/simplify.h"

/* The lists are by node index. */
typedef struct dropper {
    const miai_node **same_as;  /* an earlier node with the same value, or NULL */
    size_t **new_positions;     /* for a Loop: the position that each of its results gets */
    const miai_node **initials; /* for a LoopValue that is dropped: what replaces it in the new graph */
    arena scratch;
} dropper;

static const miai_node *first_alike(const dropper *job, const miai_node *node) {
    return job->same_as[node->index] ? job->same_as[node->index] : node;
}

static bool is_dropped(const dropper *job, const miai_node *loop, size_t position) {
    return loop_carries(loop, position) && job->same_as[loop_value(loop, position)->index];
}

static void find_in_loop(dropper *job, const miai_node *loop) {
    size_t *positions = arena_alloc(&job->scratch, loop_result_count(loop), sizeof *positions);
    job->new_positions[loop->index] = positions;
    for (size_t i = 0, kept = 0; positions && i < loop_result_count(loop); i++) {
        if (loop_carries(loop, i)) {
            const miai_node *value = loop_value(loop, i);
            const miai_node *initial = first_alike(job, value->inputs[1]);
            const miai_node *next = first_alike(job, loop_next(loop, i));
            job->same_as[value->index] = next == value || next == initial ? initial : job->same_as[value->index];
        }
        positions[i] = kept;
        kept += !is_dropped(job, loop, i);
    }
}

/* An inner loop comes first, so a value that passes through it unchanged is known when the outer one is reached. */
static void find_unchanged(dropper *job, const graph *g) {
    for (size_t i = 0; i < g->node_count; i++) {
        const miai_node *node = g->nodes[i];
        if (node->op == MIAI_OP_LOOP) {
            find_in_loop(job, node);
        } else if (node->op == MIAI_OP_LOOP_RESULT && is_dropped(job, node->inputs[0], (size_t)node->attrs->position)) {
            job->same_as[i] = job->same_as[loop_value(node->inputs[0], (size_t)node->attrs->position)->index];
        }
    }
}

static const miai_node *shorten_loop(graph *g, dropper *job, const miai_node *old, const miai_node *const *inputs) {
    const miai_node **kept = arena_alloc(&job->scratch, old->input_count, sizeof(miai_node *));
    if (!kept) {
        return graph_no_memory(g);
    }
    size_t count = 0;
    for (size_t k = 0; k < old->input_count; k++) {
        if (k < 2 || !is_dropped(job, old, k / 2 - 1)) {
            kept[count++] = inputs[k];
        }
    }
    miai_attrs attrs = {.carried = old->attrs->carried - (int64_t)(old->input_count - count) / 2};
    return rewrite_keep_names(g, graph_add(g, MIAI_OP_LOOP, kept, count, &attrs), old);
}

static const miai_node *drop_node(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    dropper *job = user;
    if (old->op == MIAI_OP_LOOP) {
        return shorten_loop(g, job, old, inputs);
    }
    if (job->same_as[old->index] && old->op == MIAI_OP_LOOP_VALUE) {
        return job->initials[old->index] = inputs[1];
    }
    if (job->same_as[old->index]) {
        return job->initials[loop_value(old->inputs[0], (size_t)old->attrs->position)->index];
    }
    if (old->op == MIAI_OP_LOOP_RESULT) {
        miai_attrs attrs = {.position = (int64_t)job->new_positions[old->inputs[0]->index][old->attrs->position]};
        return rewrite_keep_names(g, graph_add(g, MIAI_OP_LOOP_RESULT, inputs, 1, &attrs), old);
    }
    /* Sizes become known here, and with them the conditions that keep a branch from sizes that do not fit it. */
    return fold_with_known(g, graph_add_like(g, old, inputs), NULL);
}

static graph *drop_unchanged(const graph *from, miai_error *error) {
    dropper job = {0};
    job.same_as = arena_alloc(&job.scratch, from->node_count, sizeof(miai_node *));
    job.new_positions = arena_alloc(&job.scratch, from->node_count, sizeof(size_t *));
    job.initials = arena_alloc(&job.scratch, from->node_count, sizeof(miai_node *));
    if (!job.scratch.ran_out) {
        find_unchanged(&job, from);
    }
    graph *result = NULL;
    if (job.scratch.ran_out) {
        error_no_memory(error);
    } else {
        result = graph_rewrite(from, &(rewrite){.visit = drop_node, .user = &job}, error);
    }
    arena_free(&job.scratch);
    return result;
}

/* Cutting into stages refuses a LoopValue that is not listed exactly once, so such a graph is left for that. */
static bool has_proper_loops(const graph *g) {
    size_t value_count = 0;
    size_t listed_count = 0;
    for (size_t i = 0; i < g->node_count; i++) {
        value_count += g->nodes[i]->op == MIAI_OP_LOOP_VALUE;
        listed_count += g->nodes[i]->op == MIAI_OP_LOOP ? (size_t)g->nodes[i]->attrs->carried : 0;
    }
    return value_count > 0 && value_count == listed_count;
}

graph *pass_drop_unchanged(graph *from, miai_error *error) {
    if (!from || !has_proper_loops(from)) {
        return from;
    }
    graph *simplified = pass_simplify(from, NULL, error);
    graph_free(from);
    if (!simplified) {
        return NULL;
    }
    miai_error cause;
    graph *result = drop_unchanged(simplified, &cause);
    /* The sizes may not fit a part of the body, which is a fault only once that part runs. */
    if (!result && cause.status == MIAI_ERROR_MODEL) {
        return simplified;
    }
    if (!result) {
        error_copy(error, &cause);
    }
    graph_free(simplified);
    return result;
}
