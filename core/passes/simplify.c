#include "core/passes/simplify.h"

#include "core/base/error.h"
#include "core/graph/build.h"
#include "core/passes/rewrite.h"
#include "core/passes/stages/origin.h"

#include <stdlib.h>
#include <string.h>

static bool keeps_shape(const miai_node *node) {
    const miai_node *x = node->inputs[0];
    return node_is_sized(node) && node->rank == x->rank && memcmp(node->shape, x->shape, sizeof x->shape) == 0;
}

static bool counts_up(miai_ints list, int64_t first, int64_t step) {
    for (size_t i = 0; i < list.count; i++) {
        if (list.items[i] != first + (int64_t)i * step) {
            return false;
        }
    }
    return true;
}

static bool changes_nothing(const miai_node *node) {
    switch (node->op) {
    case MIAI_OP_IDENTITY:
        return true;
    case MIAI_OP_CONCAT:
        return node->input_count == 1;
    case MIAI_OP_CAST: /* from bool to bool still turns each true byte into 1 */
        return node->dtype == node->inputs[0]->dtype && node->dtype != MIAI_BOOL;
    case MIAI_OP_RESHAPE:
    case MIAI_OP_EXPAND:
        return keeps_shape(node);
    case MIAI_OP_SLICE:
        return node->input_count == 1 && keeps_shape(node) && counts_up(node->attrs->steps, 1, 0);
    case MIAI_OP_TRANSPOSE:
        return node->rank != RANK_UNKNOWN && counts_up(node->attrs->perm, 0, 1);
    default:
        return false;
    }
}

/* Merges two consecutive Reshapes, or two consecutive Transposes, into one. */
static const miai_node *merge_moves(graph *g, const miai_node *node) {
    const miai_node *first = node->input_count ? node->inputs[0] : NULL;
    if (!first || first->op != node->op || !node_is_sized(node)) {
        return node;
    }
    if (node->op == MIAI_OP_RESHAPE) {
        return rewrite_keep_names(g, build_reshape_exact(g, first->inputs[0], node->rank, node->shape), node);
    }
    if (node->op == MIAI_OP_TRANSPOSE) {
        int64_t perm[MIAI_MAX_RANK];
        for (int axis = 0; axis < node->rank; axis++) {
            perm[axis] = first->attrs->perm.items[node->attrs->perm.items[axis]];
        }
        return rewrite_keep_names(g, build_transpose(g, first->inputs[0], (miai_ints){(size_t)node->rank, perm}), node);
    }
    return node;
}

const miai_node *simplify_added(graph *g, const miai_node *node, fold_fn fold, fold_cache *cache) {
    node = node ? merge_moves(g, node) : NULL;
    if (node && changes_nothing(node)) {
        return node->inputs[0];
    }
    return fold ? fold(g, node, cache) : node;
}

static const miai_node *simplify_with(graph *g, const miai_node *old, const miai_node *const *inputs, fold_fn fold,
                                      fold_cache *cache) {
    return simplify_added(g, graph_add_like(g, old, inputs), fold, cache);
}

static const miai_node *simplify_node(graph *g, const miai_node *old, const miai_node *const *inputs, void *cache) {
    const miai_node *node = simplify_with(g, old, inputs, fold_node, cache);
    for (size_t i = 0; g->pages_out && node && node->data && i < old->input_count; i++) {
        /* The model still holds the weights that this has replaced. */
        if (old->inputs[i]->use_count == 1 && inputs[i]->data != node->data) {
            g->pages_out = g->pages_out && !node_page_out(inputs[i]);
        }
    }
    return node;
}

graph *pass_simplify(const graph *from, fold_cache *cache, miai_error *error) {
    return graph_rewrite(from, &(rewrite){.visit = simplify_node, .user = cache}, error);
}

static const miai_node *fold_deferred(graph *g, const miai_node *old, const miai_node *const *inputs, void *cache) {
    graph_node draft = node_draft(old);
    draft.notes.is_deferred = false;
    return simplify_with(g, &draft.node, inputs, fold_node, cache);
}

graph *pass_fold_deferred(graph *from, fold_cache *cache, miai_error *error) {
    graph *folded = from ? graph_rewrite(from, &(rewrite){.visit = fold_deferred, .user = cache}, error) : NULL;
    graph_free(from);
    return folded;
}

miai_status find_deciding_inputs(const graph *g, bool *decides, miai_error *error) {
    bool *value_needed = find_deciding_values(g, error);
    if (!value_needed) {
        return MIAI_ERROR_MEMORY;
    }
    for (size_t i = 0; i < g->input_count; i++) {
        decides[i] = value_needed[g->inputs[i]->index];
    }
    free(value_needed);
    return MIAI_OK;
}

typedef struct specialiser {
    const specialisation *target;
    fold_cache *cache;
    int64_t batch;            /* for bind_all_but_batch: the symbol that stays */
    const bool *value_needed; /* if set, other large results are not folded */
} specialiser;

static const miai_node *bind_input(graph *g, const miai_node *old, const miai_tensor *given, const int64_t *shape) {
    const miai_node *input = graph_input(g, old->name, given->dtype, given->rank, shape);
    return given->data
               ? rewrite_keep_names(g, graph_constant(g, given->dtype, given->rank, given->shape, given->data), old)
               : input;
}

static const miai_node *specialise_node(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    const specialiser *job = user;
    if (old->op == MIAI_OP_INPUT) {
        const miai_tensor *given = &job->target->inputs[g->input_count];
        return bind_input(g, old, given, given->shape);
    }
    bool may_defer = job->value_needed && !job->value_needed[old->index];
    const miai_node *node = simplify_with(g, old, inputs, may_defer ? fold_unless_large : fold_node, job->cache);
    for (size_t i = 0; node && i < node->input_count; i++) {
        if (op_input_decides_shape(node->op, i)) {
            return graph_fail(g, MIAI_ERROR_LIMIT, "its shape comes from tensors too large to compute while planning");
        }
    }
    if (node && job->target->fitting_count) {
        ++*job->target->fitting_count;
    }
    return node;
}

static graph *specialise(const graph *from, rewrite_fn visit, specialiser job, miai_error *error) {
    rewrite how = {
        .visit = visit, .user = &job, .wanted_results = job.target->wanted_results, .drops_met_requirements = true};
    return graph_rewrite(from, &how, error);
}

graph *pass_specialise(const graph *from, const specialisation *target, fold_cache *cache, miai_error *error) {
    return specialise(from, specialise_node, (specialiser){.target = target, .cache = cache}, error);
}

/* ---- Plans, of which there may be one for each batch size ---- */

static const miai_node *bind_all_but_batch(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    const specialiser *job = user;
    if (old->op != MIAI_OP_INPUT) {
        return simplify_with(g, old, inputs, fold_with_known, job->cache);
    }
    const miai_tensor *given = &job->target->inputs[g->input_count];
    int64_t shape[MIAI_MAX_RANK] = {0};
    for (int axis = 0; axis < given->rank; axis++) {
        bool is_batch = axis < old->rank && dim_as_labelled(&g->dims, old->shape[axis]) == job->batch &&
                        given->shape[axis] == job->target->inputs[0].shape[0];
        shape[axis] = is_batch ? job->batch : given->shape[axis];
    }
    return bind_input(g, old, given, shape);
}

static graph *bind_batch(const graph *from, const specialisation *target, fold_cache *cache, miai_error *error) {
    bool *value_needed = find_deciding_values(from, error);
    specialiser job = {.target = target, .cache = cache, .value_needed = value_needed};
    graph *sized = value_needed ? specialise(from, specialise_node, job, error) : NULL;
    free(value_needed);
    return sized;
}

graph *pass_specialise_for_plan(const specialisation *target, int64_t batch, fold_cache *cache, miai_error *error) {
    /* The plan for one row may keep all that it folds, and is the quicker to make and to run for it. */
    if (batch == DIM_UNKNOWN || target->inputs[0].shape[0] <= 1) {
        return pass_specialise(target->source, target, cache, error);
    }
    miai_error cause;
    specialiser job = {.target = target, .cache = cache, .batch = batch};
    graph *open = specialise(target->source, bind_all_but_batch, job, &cause);
    if (!open && cause.status == MIAI_ERROR_MEMORY) {
        error_no_memory(error);
        return NULL;
    }
    /* What does not fit may lie in a branch that this batch size does not take. If not, it fails again, with numbers.
     */
    if (!open) {
        return bind_batch(target->source, target, cache, error);
    }
    graph *sized = bind_batch(open, &(specialisation){.inputs = target->inputs}, cache, error);
    graph_free(open);
    return sized;
}

/* ---- Graphs in stages ---- */

static const miai_node *bind_sizes(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    const specialiser *job = user;
    if (old->op == MIAI_OP_INPUT) {
        return specialise_node(g, old, inputs, user);
    }
    const miai_node *node = simplify_with(g, old, inputs, fold_with_known, job->cache);
    if (node && job->target->fitting_count) {
        ++*job->target->fitting_count;
    }
    return node;
}

graph *pass_bind_sizes(const graph *from, const specialisation *target, fold_cache *cache, miai_error *error) {
    return specialise(from, bind_sizes, (specialiser){.target = target, .cache = cache}, error);
}
