#include "core/passes/templates/template.h"

#include "core/base/error.h"
#include "core/graph/attrs.h"
#include "core/passes/patterns/fuse.h"
#include "core/passes/rewrite.h"
#include "core/passes/stages/origin.h"

#include <stdlib.h>
#include <string.h>

#define LEAST_FIXED_NODES 64
#define PREFETCHED_NODES 12
#define FIRST_PRIME 11 /* smaller ones divide some size of nearly every model */

typedef enum action {
    ACTION_COPY,
    ACTION_INFER,
    ACTION_FOLD,       /* infer, and fold, since the inputs are constants by then */
    ACTION_FOLD_MOST,  /* the same, but no shape needs the result: see fold_unless_spread */
    ACTION_FOLD_SMALL, /* the same, and the result follows the batch size: see fold_unless_large */
} action;

/* ---- Choosing the primes ---- */

static bool is_prime(int64_t number) {
    for (int64_t factor = 2; factor * factor <= number; factor++) {
        if (number % factor == 0) {
            return false;
        }
    }
    return true;
}

/* `ones` gives each symbol the size 1, which leaves the fixed factor of a dim. */
static bool divides_fixed_size(const graph *g, const int64_t *ones, int64_t prime) {
    for (size_t i = 0; i < g->node_count; i++) {
        for (int axis = 0; axis < g->nodes[i]->rank; axis++) {
            int64_t fixed = dim_evaluate(&g->dims, g->nodes[i]->shape[axis], ones);
            if (fixed >= prime && fixed % prime == 0) {
                return true;
            }
        }
    }
    return false;
}

/* Fills `primes`, and sets `generic` to what each symbol stands for in the template. */
static void choose_primes(const graph *g, const measured_sizes *sizes, size_primes *primes, int64_t *generic) {
    for (size_t i = 0; i < g->dims.count; i++) {
        generic[i] = 1;
    }
    for (int64_t number = FIRST_PRIME; primes->count < sizes->distinct_count; number += 2) {
        if (is_prime(number) && !divides_fixed_size(g, generic, number)) {
            primes->items[primes->count++] = number;
        }
    }
    for (size_t i = 0; i < g->dims.count; i++) {
        generic[i] = sizes->codes[i] < 2 ? sizes->codes[i] : primes->items[sizes->codes[i] - 2];
    }
}

/* ---- The outline with primes for symbols ---- */

typedef struct templater {
    const outline *shapes;
    const size_primes *primes;
    const int64_t *generic;
    fold_cache *cache;
    bool fuses;
} templater;

static bool states_own_shape(const miai_node *node) {
    return node->op == MIAI_OP_RESHAPE || node->op == MIAI_OP_EXPAND;
}

/* Makes a Reshape or an Expand take its target from its own shape, and not from an input. */
static void state_own_shape(graph_node *draft, miai_attrs *attrs) {
    *attrs = (miai_attrs){.shape = {(size_t)draft->node.rank, draft->node.shape},
                          .allowzero = draft->node.op == MIAI_OP_RESHAPE};
    draft->node.attrs = attrs;
    draft->node.input_count = 1;
}

/* Whether the node's shape and attributes are the same in every plan. */
static bool is_settled(const size_primes *primes, const miai_node *node, const miai_node *const *inputs) {
    bool settled = !shape_varies(primes, node);
    for (size_t i = 0; settled && i < node->input_count; i++) {
        settled = !shape_varies(primes, inputs[i]) && (inputs[i]->data || !op_input_decides_shape(node->op, i));
    }
    return settled;
}

/* Whether the factor `prime`, or with 0 any of the template's, is in one of a list's sizes. */
static bool list_varies(const templater *job, const miai_node *list, int64_t prime) {
    bool varies = false;
    for (size_t i = 0; !varies && i < miai_node_count(list); i++) {
        int64_t dim = notes_of(list)->known[i];
        int64_t size = dim_is_number(dim) ? 1 : dim_evaluate(&job->shapes->graph->dims, dim, job->generic);
        varies =
            size == DIM_UNKNOWN || (prime ? size != 0 && size % prime == 0 : size_varies(job->primes, llabs(size)));
    }
    return varies;
}

/* Operands that only fit at certain sizes show that a size is fixed, though no shape says so. Patterns would then be
 * missed, so inference is left to fail on them. */
static bool matches_sizes(const miai_node *node) {
    return miai_family_is_elementwise(node->family) || node->op == MIAI_OP_MATMUL ||
           node->op == MIAI_OP_MATMUL_COMPRESSED || node->op == MIAI_OP_CONCAT;
}

/* Whether the node is a Slice of only such axes as the outline has numbers for. Rules can then read its bounds. */
static bool cuts_fixed_axes(const miai_node *node) {
    bool cuts = node->op == MIAI_OP_SLICE && node->input_count == 1;
    for (int axis = 0; cuts && axis < node->rank; axis++) {
        int64_t whole = node->inputs[0]->shape[axis];
        cuts = dim_is_number(whole) || whole == node->shape[axis];
    }
    return cuts;
}

static const miai_node *generic_node(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    const templater *job = user;
    if (is_size_list(old) && !list_varies(job, old, 0)) {
        return outline_add_sizes(job->shapes, old, job->generic, g);
    }
    graph_node draft = node_draft(old);
    draft.notes.known = NULL; /* its dims are the outline's */
    for (int axis = 0; axis < old->rank; axis++) {
        draft.node.shape[axis] = dim_evaluate(&job->shapes->graph->dims, old->shape[axis], job->generic);
    }
    if (shape_check(old->dtype, old->rank, draft.node.shape, NULL, NULL) != MIAI_OK) {
        return graph_fail(g, MIAI_ERROR_LIMIT, "too many sizes vary");
    }
    if (old->input_count == 0) {
        return graph_add_copy(g, &draft.node, NULL);
    }
    miai_attrs attrs;
    if (states_own_shape(old)) {
        state_own_shape(&draft, &attrs);
        inputs = old->op == MIAI_OP_RESHAPE && inputs[0]->op == MIAI_OP_RESHAPE ? inputs[0]->inputs : inputs;
    }
    if (is_settled(job->primes, &draft.node, inputs)) {
        return simplify_added(g, graph_add_like(g, &draft.node, inputs), fold_node, job->cache);
    }
    if (cuts_fixed_axes(old)) {
        return simplify_added(g, slice_with_open_ends(g, job->primes, graph_add_like(g, old, inputs)), NULL, NULL);
    }
    if (job->fuses && matches_sizes(old) && !graph_add_like(g, old, inputs)) {
        return NULL;
    }
    return simplify_added(g, graph_add_copy(g, &draft.node, inputs), NULL, NULL);
}

/* ---- Merging nodes that repeat another, such as the mask of each layer ---- */

typedef struct merger {
    map nodes; /* by a hash of how they are computed */
    arena keys;
} merger;

static const miai_node *merge_node(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    merger *job = user;
    uint64_t *key = arena_alloc(&job->keys, 1, sizeof *key);
    if (!key) {
        return graph_no_memory(g);
    }
    uint64_t parts[] = {old->content_id, notes_of(old)->written, old->op == MIAI_OP_INPUT ? old->index : 0};
    *key = attrs_hash(old->op, old->attrs, hash_bytes(parts, sizeof parts, 0));
    for (size_t i = 0; i < old->input_count; i++) {
        *key = hash_bytes(&inputs[i]->index, sizeof inputs[i]->index, *key);
    }
    const miai_node *node = map_get(&job->nodes, key, sizeof *key);
    node = node ? node : graph_add_copy(g, old, inputs);
    return node && map_put(&job->nodes, key, sizeof *key, node) ? node : graph_no_memory(g);
}

/* Takes over `fused`, or NULL. The result borrows, so its nodes lie side by side, which makes them quick to copy. */
static graph *merge_repeats(graph *fused, miai_error *error) {
    merger job = {0};
    rewrite how = {.visit = merge_node, .user = &job, .lender = fused};
    graph *merged = fused ? graph_rewrite(fused, &how, error) : NULL;
    map_free(&job.nodes);
    arena_free(&job.keys);
    graph_free(fused);
    return merged;
}

/* ---- What a plan does with each node ---- */

static const miai_node *list_in_outline(const outline *shapes, const miai_node *list) {
    return shapes->graph->nodes[list->content_id];
}

static bool follows_batch(const templater *job, const miai_node *node, const uint8_t *actions) {
    int64_t batch = job->primes->items[0];
    bool follows = is_size_list(node) && list_varies(job, list_in_outline(job->shapes, node), batch);
    for (int axis = 0; axis < node->rank; axis++) {
        follows |= node->shape[axis] > 0 && node->shape[axis] % batch == 0;
    }
    for (size_t i = 0; i < node->input_count; i++) {
        follows |= actions[node->inputs[i]->index] == ACTION_FOLD_SMALL;
    }
    return follows;
}

static action action_for(const templater *job, const miai_node *node, const uint8_t *actions, bool has_batch) {
    bool folds = node->input_count > 0 || is_size_list(node);
    for (size_t i = 0; i < node->input_count; i++) {
        folds = folds && (node->inputs[i]->data || actions[node->inputs[i]->index] >= ACTION_FOLD);
    }
    if (folds || (node->input_count > 0 && miai_node_count(node) == 0)) {
        return has_batch && follows_batch(job, node, actions) ? ACTION_FOLD_SMALL : ACTION_FOLD_MOST;
    }
    return is_settled(job->primes, node, node->inputs) ? ACTION_COPY : ACTION_INFER;
}

static miai_status choose_actions(const templater *job, const measured_sizes *sizes, plan_template *made,
                                  miai_error *error) {
    graph *g = made->graph;
    made->actions = arena_alloc(&g->memory, g->node_count, sizeof *made->actions);
    bool *value_needed = made->actions ? find_deciding_values(g, error) : NULL;
    if (!value_needed) {
        return error_no_memory(error);
    }
    for (size_t i = 0; i < job->shapes->graph->input_count; i++) { /* any further ones come from the fixed part */
        made->actions[g->inputs[i]->index] = sizes->inputs[i].data ? ACTION_FOLD : ACTION_INFER;
    }
    for (size_t i = 0; i < g->node_count; i++) {
        made->most_inputs = g->nodes[i]->input_count > made->most_inputs ? g->nodes[i]->input_count : made->most_inputs;
        if (g->nodes[i]->op != MIAI_OP_INPUT) {
            made->actions[i] = (uint8_t)action_for(job, g->nodes[i], made->actions, sizes->has_batch);
        }
    }
    for (size_t i = 0; i < g->node_count; i++) {
        made->actions[i] = value_needed[i] && made->actions[i] > ACTION_FOLD ? ACTION_FOLD : made->actions[i];
    }
    free(value_needed);
    return MIAI_OK;
}

/* A hash of all that inference reads of a node whose inputs are no constants. */
static uint64_t inference_key(const miai_node *node) {
    uint64_t key = attrs_hash(node->op, node->attrs, node->input_count);
    for (size_t i = 0; i <= node->input_count; i++) {
        const miai_node *typed = i < node->input_count ? node->inputs[i] : node;
        key = hash_bytes(typed->shape, (size_t)typed->rank * sizeof(int64_t), key + typed->dtype);
    }
    return key;
}

/* The layers of a network are alike, so a plan need only infer the nodes of the first. */
static miai_status find_alike_nodes(plan_template *made, miai_error *error) {
    graph *g = made->graph;
    made->first_alike = arena_alloc(&g->memory, g->node_count, sizeof *made->first_alike);
    uint64_t *keys = calloc(g->node_count + 1, sizeof *keys);
    map firsts = {0};
    bool has_room = made->first_alike && keys;
    for (size_t i = 0; has_room && i < g->node_count; i++) {
        const miai_node *first = NULL;
        if (made->actions[i] == ACTION_INFER && g->nodes[i]->input_count > 0) {
            keys[i] = inference_key(g->nodes[i]);
            first = map_get(&firsts, &keys[i], sizeof *keys);
            has_room = first || map_put(&firsts, &keys[i], sizeof *keys, g->nodes[i]);
        }
        made->first_alike[i] = first ? first->index : i;
    }
    map_free(&firsts);
    free(keys);
    return has_room ? MIAI_OK : error_no_memory(error);
}

static bool is_same_in_all_plans(const plan_template *made, const miai_node *node, const backend_list *sharer) {
    bool is_same = node->input_count > 0 && made->actions[node->index] == ACTION_COPY;
    for (size_t i = 0; is_same && i < node->input_count; i++) {
        is_same = made->actions[node->inputs[i]->index] < ACTION_FOLD;
    }
    return is_same && sharer->supports(sharer->user, 0, node);
}

/* Cutting a plan into segments costs a little in each run, so it is done only where it saves most of a compile. */
static miai_status share_fixed_part(const templater *job, const measured_sizes *sizes, const backend_list *sharer,
                                    plan_template *made, miai_error *error) {
    graph *whole = made->graph;
    bool *is_fixed = calloc(whole->node_count + 1, sizeof *is_fixed);
    if (!is_fixed) {
        return error_no_memory(error);
    }
    size_t fixed_count = 0;
    size_t inferred_count = 0;
    for (size_t i = 0; i < whole->node_count; i++) {
        is_fixed[i] = is_same_in_all_plans(made, whole->nodes[i], sharer);
        fixed_count += is_fixed[i];
        inferred_count += !is_fixed[i] && whole->nodes[i]->input_count > 0 && made->actions[i] < ACTION_FOLD;
    }
    miai_status status = MIAI_OK;
    if (fixed_count >= LEAST_FIXED_NODES && fixed_count >= inferred_count) {
        made->graph = fixed_part_cut(whole, is_fixed, &made->fixed, error);
        status = made->graph ? choose_actions(job, sizes, made, error) : error->status;
        graph_free(whole);
    }
    free(is_fixed);
    return status;
}

miai_status template_make(plan_template *made, const outline *shapes, const measured_sizes *sizes,
                          const backend_list *sharer, fold_cache *cache, miai_error *error) {
    *made = (plan_template){0};
    int64_t *generic = calloc(shapes->graph->dims.count + 1, sizeof *generic);
    if (!generic) {
        return error_no_memory(error);
    }
    choose_primes(shapes->graph, sizes, &made->primes, generic);
    templater job = {shapes, &made->primes, generic, cache, true};
    rewrite how = {.visit = generic_node, .user = &job, .drops_met_requirements = true};
    graph *fused = pass_fuse_template(graph_rewrite(shapes->graph, &how, error), &made->primes, cache, error);
    job.fuses = made->is_fused = fused || error->status == MIAI_ERROR_MEMORY;
    made->graph = made->is_fused ? merge_repeats(fused, error) : graph_rewrite(shapes->graph, &how, error);
    miai_status status = made->graph ? choose_actions(&job, sizes, made, error) : error->status;
    if (status == MIAI_OK && made->graph && made->is_fused && sharer) {
        status = share_fixed_part(&job, sizes, sharer, made, error);
    }
    status = status == MIAI_OK && made->graph ? find_alike_nodes(made, error) : status;
    free(generic);
    if (status != MIAI_OK) {
        template_free(made);
    }
    return status;
}

void template_free(plan_template *gone) {
    graph_free(gone->graph);
    fixed_part_release(gone->fixed);
    *gone = (plan_template){0};
}

/* ---- A plan's graph ---- */

typedef struct filler {
    const plan_template *from;
    const outline *shapes;
    const measured_sizes *sizes;
    fold_cache *cache;
    graph *g;
    const miai_node **inferred; /* by node: NULL, or its copy before that was simplified */
} filler;

static const miai_node *fill_source(const filler *job, const miai_node *old) {
    graph *g = job->g;
    if (is_size_list(old)) {
        const miai_node *list = list_in_outline(job->shapes, old);
        return rewrite_keep_names(g, outline_add_sizes(job->shapes, list, job->sizes->of_dims, g), old);
    }
    const miai_tensor *given = &job->sizes->inputs[g->input_count];
    graph_node draft = node_draft(old);
    memcpy(draft.node.shape, given->shape, (size_t)given->rank * sizeof(int64_t));
    const miai_node *input = graph_add_copy(g, &draft.node, NULL);
    return given->data
               ? rewrite_keep_names(g, graph_constant(g, given->dtype, given->rank, given->shape, given->data), old)
               : input;
}

static bool is_as_foreseen(const miai_node *node, const miai_node *foreseen) {
    bool agrees = node->rank == foreseen->rank && memcmp(node->shape, foreseen->shape, sizeof node->shape) == 0;
    for (size_t i = 0; agrees && i < node->input_count; i++) {
        agrees = !op_input_decides_shape(node->op, i);
    }
    return agrees;
}

/* Whether the two are the same to inference. */
static bool is_same_operand(const miai_node *left, const miai_node *right) {
    return left == right ||
           (left->dtype == right->dtype && left->rank == right->rank &&
            memcmp(left->shape, right->shape, (size_t)left->rank * sizeof(int64_t)) == 0 && !notes_of(left)->known &&
            !notes_of(right)->known && !left->data == !right->data && left->content_id == right->content_id);
}

/* The copy of an earlier node whose shape and attributes hold for this one too, or NULL. */
static const miai_node *inferred_alike(const filler *job, const miai_node *old, const miai_node *const *inputs) {
    const miai_node *first = job->inferred[job->from->first_alike[old->index]];
    bool holds = first && first->input_count == old->input_count && !notes_of(first)->known;
    for (size_t i = 0; holds && i < old->input_count; i++) {
        holds = is_same_operand(first->inputs[i], inputs[i]);
    }
    return holds ? first : NULL;
}

/* Sets the draft's shape to what the template foresees, and adds the node. */
static const miai_node *add_sized(const filler *job, graph_node *draft, const miai_node *const *inputs) {
    const miai_node *first = inferred_alike(job, &draft->node, inputs);
    for (int axis = 0; axis < draft->node.rank; axis++) {
        draft->node.shape[axis] = size_with(&job->from->primes, draft->node.shape[axis], job->sizes->distinct);
    }
    graph_node sized = *draft;
    if (first && is_as_foreseen(first, &draft->node)) {
        sized.node.attrs = first->attrs;
        sized.notes.known = NULL;
        return graph_add_copy(job->g, &sized.node, inputs);
    }
    miai_attrs attrs;
    if (states_own_shape(&sized.node)) {
        state_own_shape(&sized, &attrs);
    }
    return job->inferred[draft->node.index] = graph_add_like(job->g, &sized.node, inputs);
}

static const miai_node *fill_node(const filler *job, const miai_node *old, const miai_node *const *inputs) {
    action wanted = job->from->actions[old->index];
    if (wanted == ACTION_COPY) {
        return graph_add_copy(job->g, old, inputs);
    }
    if (old->input_count == 0) {
        return fill_source(job, old);
    }
    graph_node draft = node_draft(old);
    job->g->scope = node_title(old);
    fold_fn fold = wanted == ACTION_FOLD_MOST ? fold_unless_spread : fold_node;
    fold = wanted == ACTION_FOLD_SMALL ? fold_unless_large : fold;
    const miai_node *node = simplify_added(job->g, add_sized(job, &draft, inputs), fold, job->cache);
    return node && is_as_foreseen(node, &draft.node)
               ? node
               : graph_fail(job->g, MIAI_ERROR_UNSUPPORTED, "a size differs from the template's");
}

static void fill_outputs(const filler *job, const miai_node *const *copies) {
    const graph *from = job->from->graph;
    for (size_t i = 0; i < from->output_count; i++) {
        const graph_output *output = &from->outputs[i];
        const miai_node *node = copies[output->node->index];
        if (!output->unmet_message) {
            graph_add_result(job->g, output->name, node);
        } else if (!requirement_is_met(node)) {
            graph_add_requirement(job->g, node, output->unmet_message);
        }
    }
}

/* The run before has pushed the template out of the processor's caches. A node's list of inputs lies behind it. */
static void prefetch_node(const miai_node *node) {
    for (size_t offset = 0; offset <= sizeof(graph_node); offset += MIAI_ALIGNMENT) {
        __builtin_prefetch((const char *)node + offset);
    }
}

/* This is graph_rewrite without what a template never needs, since it is most of the cost of a new size. */
static void fill_nodes(const filler *job, arena *scratch) {
    const graph *from = job->from->graph;
    const miai_node **copies = arena_alloc(scratch, from->node_count, sizeof(miai_node *));
    const miai_node **inputs = arena_alloc(scratch, job->from->most_inputs, sizeof(miai_node *));
    if (!copies || !inputs || !job->inferred) {
        graph_no_memory(job->g);
        return;
    }
    for (size_t i = 0; i < from->node_count; i++) {
        const miai_node *old = from->nodes[i];
        prefetch_node(from->nodes[i + PREFETCHED_NODES < from->node_count ? i + PREFETCHED_NODES : i]);
        for (size_t k = 0; k < old->input_count; k++) {
            inputs[k] = copies[old->inputs[k]->index];
        }
        copies[i] = fill_node(job, old, inputs);
        if (!copies[i]) {
            return;
        }
    }
    fill_outputs(job, copies);
}

graph *template_fill(const plan_template *from, const outline *shapes, const measured_sizes *sizes, fold_cache *cache,
                     miai_error *error) {
    graph *g = graph_new(error);
    if (!g) {
        return NULL;
    }
    graph_borrow_from(g, from->graph);
    graph_inherit_folding(g, from->graph);
    arena scratch = {0};
    const miai_node **inferred = arena_alloc(&scratch, from->graph->node_count, sizeof(miai_node *));
    /* Only the plans of several batch sizes are likely to fold the same tensors. */
    fill_nodes(&(filler){from, shapes, sizes, sizes->has_batch ? cache : NULL, g, inferred}, &scratch);
    arena_free(&scratch);
    g->scope = NULL;
    if (graph_status(g, error) != MIAI_OK) {
        graph_free(g);
        return NULL;
    }
    graph_prune(g);
    return from->is_fused ? g : pass_fuse_patterns(g, cache, error);
}
