#include "core/passes/fold.h"

#include "core/base/limit.h"
#include "core/graph/attrs.h"
#include "core/graph/build.h"
#include "core/passes/rewrite.h"
#include "plugins/cpu/reference/reference.h"

#include <stdlib.h>

/* A result past this size is computed in each run, unless it is hardly larger than its inputs. */
#define LARGEST_GROWN_BYTES ((size_t)64 << 20)
/* Shapes may depend on results up to this size, so those are folded even when the budget is spent. */
#define LARGEST_NEEDED_BYTES ((size_t)64 << 10)
/* Only larger results are shared. A small one costs less than its node, and should keep its own name in reports. */
#define LARGEST_REPEATED_BYTES 256
/* A plan may hold a result of this size for its batch size alone, which is about what a few nodes cost it. */
#define LARGEST_UNSHARED_BYTES 4096
#define LARGEST_SPREAD_BYTES ((size_t)256 << 10)

struct fold_entry {
    fold_entry *next;
    uint64_t key;
    blob *result;
    uint64_t content_id;
    bool is_recent; /* used since the last sweep */
};

static int64_t budget_of(const graph *g) {
    return LIMIT_FOLDED_BYTES + LIMIT_FOLDED_GROWTH * (g->constant_bytes - g->folded_bytes);
}

bool fold_can_afford(const graph *g, size_t bytes) {
    return g->folded_bytes + (int64_t)bytes <= budget_of(g);
}

const miai_node *fold_constant(graph *g, miai_dtype dtype, int rank, const int64_t *shape, blob *values) {
    const miai_node *constant = graph_constant_in(g, dtype, rank, shape, values, 0);
    g->folded_bytes += constant ? (int64_t)miai_node_bytes(constant) : 0;
    blob_release(values);
    return constant;
}

static bool is_foldable(const graph *g, const miai_node *node) {
    if (node->op == MIAI_OP_SHAPE) {
        return node_is_sized(node->inputs[0]);
    }
    size_t input_bytes = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        if (!node->inputs[i]->data) {
            return miai_node_count(node) == 0;
        }
        input_bytes += miai_node_bytes(node->inputs[i]);
    }
    size_t bytes = miai_node_bytes(node);
    if (node->op == MIAI_OP_RANGE || bytes <= LARGEST_NEEDED_BYTES) { /* no backend is asked to run a Range */
        return true;
    }
    return (bytes <= LARGEST_GROWN_BYTES || bytes <= 4 * input_bytes) && fold_can_afford(g, bytes);
}

/* NULL when out of memory, which is the only way for `reference` to fail. */
static blob *evaluate(const graph *g, const miai_node *node) {
    blob *result = blob_new(miai_node_bytes(node));
    if (!result || result->size == 0) {
        return result;
    }
    const void **inputs = calloc(node->input_count, sizeof *inputs);
    for (size_t i = 0; inputs && i < node->input_count; i++) {
        inputs[i] = node->inputs[i]->data;
    }
    if (!inputs || !reference_evaluate(node, inputs, result->data, g->reproducible)) {
        blob_release(result);
        result = NULL;
    }
    free(inputs);
    return result;
}

/* A hash of the op, its attributes and its inputs' values. False unless all inputs are constants. */
static bool find_key(const miai_node *node, uint64_t *key) {
    for (size_t i = 0; i < node->input_count; i++) {
        if (!node->inputs[i]->data) {
            return false;
        }
    }
    *key = attrs_hash(node->op, node->attrs, 0);
    for (size_t i = 0; i < node->input_count; i++) {
        *key = hash_bytes(&node->inputs[i]->content_id, sizeof(uint64_t), *key);
    }
    return true;
}

/* The result is not hashed again, since it may be as large as a layer's weights. */
static const miai_node *reuse_entry(graph *g, const miai_node *node, fold_entry *entry) {
    graph_node constant = node_draft(node);
    constant.node.data = entry->result->data;
    constant.node.content_id = entry->content_id;
    constant.notes.storage = entry->result;
    entry->is_recent = true;
    g->folded_bytes += (int64_t)miai_node_bytes(node);
    return graph_constant_like(g, &constant.node);
}

/* If there is no room for the entry, that only costs a later cache miss. */
static void add_entry(fold_cache *cache, uint64_t key, const miai_node *constant) {
    fold_entry *entry = malloc(sizeof *entry);
    if (entry) {
        *entry =
            (fold_entry){cache->entries, key, blob_retain(notes_of(constant)->storage), constant->content_id, true};
        (void)map_put(&cache->by_key, &entry->key, sizeof key, entry);
        cache->entries = entry;
    }
}

/* `key` is NULL for a result that is not worth sharing. */
static const miai_node *fold_anew(graph *g, const miai_node *node, const uint64_t *key, fold_cache *cache) {
    /* Results that must be folded may exceed the budget by another LIMIT_FOLDED_BYTES. */
    if (g->folded_bytes + (int64_t)miai_node_bytes(node) > budget_of(g) + LIMIT_FOLDED_BYTES) {
        return graph_fail(
            g, MIAI_ERROR_LIMIT, "with this %s of %s, the constants that planning computes pass the limit of %lld MiB",
            op_name(node->op), node_describe(g, node).text, (long long)((budget_of(g) + LIMIT_FOLDED_BYTES) >> 20));
    }
    fold_entry *entry = cache && key ? map_get(&cache->by_key, key, sizeof *key) : NULL;
    if (entry) {
        return reuse_entry(g, node, entry);
    }
    blob *result =
        node->op == MIAI_OP_SHAPE ? blob_copy(node->inputs[0]->shape, miai_node_bytes(node)) : evaluate(g, node);
    const miai_node *constant = fold_constant(g, node->dtype, node->rank, node->shape, result);
    if (constant && cache && key) {
        add_entry(cache, *key, constant);
    }
    return constant;
}

const miai_node *fold_remember(graph *g, uint64_t key, const miai_node *constant) {
    const uint64_t *kept = constant ? arena_copy(&g->memory, &key, sizeof key) : NULL;
    return kept && map_put(&g->folded, kept, sizeof key, constant) ? constant : graph_no_memory(g);
}

/* A Reshape of weights needs no copy. */
static const miai_node *share_data(graph *g, const miai_node *reshape, uint64_t key) {
    graph_node constant = node_draft(reshape);
    constant.node.data = reshape->inputs[0]->data;
    constant.node.content_id = key;
    constant.notes.storage = notes_of(reshape->inputs[0])->storage;
    g->folded_bytes += (int64_t)miai_node_bytes(reshape);
    return graph_constant_like(g, &constant.node);
}

const miai_node *fold_node(graph *g, const miai_node *node, fold_cache *cache) {
    if (!node || node->input_count == 0 || !node_is_sized(node) || notes_of(node)->is_deferred ||
        op_is_loop_part(node->op)) {
        return node;
    }
    uint64_t key = 0;
    /* Tied weights may be transposed anew for each of their many uses. */
    bool is_shared = miai_node_bytes(node) > LARGEST_REPEATED_BYTES && find_key(node, &key);
    const miai_node *earlier = is_shared ? map_get(&g->folded, &key, sizeof key) : NULL;
    if (earlier || !is_foldable(g, node)) {
        return earlier ? earlier : node;
    }
    if (is_shared && node->op == MIAI_OP_RESHAPE && notes_of(node->inputs[0])->storage) {
        return rewrite_keep_names(g, share_data(g, node, key), node);
    }
    const miai_node *constant = rewrite_keep_names(g, fold_anew(g, node, is_shared ? &key : NULL, cache), node);
    return constant && is_shared ? fold_remember(g, key, constant) : constant;
}

const miai_node *fold_with_known(graph *g, const miai_node *node, fold_cache *cache) {
    const int64_t *known = node ? notes_of(node)->known : NULL;
    for (size_t i = 0; known && i < miai_node_count(node); i++) {
        known = dim_is_number(known[i]) ? known : NULL;
    }
    if (!known) {
        return fold_node(g, node, cache);
    }
    int64_t elements[KNOWN_MAX];
    for (size_t i = 0; i < miai_node_count(node); i++) {
        element_set_bits(elements, node->dtype, i, (uint64_t)known[i]);
    }
    return graph_constant(g, node->dtype, node->rank, node->shape, elements);
}

/* No backend runs a Range. So it becomes the start of a longer one, whose length is a power of two, and which the
 * plans of many sizes share. */
static const miai_node *slice_of_shared_range(graph *g, const miai_node *range, fold_cache *cache) {
    int64_t length = 1;
    while (length < range->shape[0]) {
        length *= 2;
    }
    graph_node longer = node_draft(range);
    longer.node.shape[0] = length = length < LIMIT_DIMENSION ? length : LIMIT_DIMENSION;
    uint64_t parts[] = {range->inputs[0]->content_id, range->inputs[2]->content_id, (uint64_t)length};
    uint64_t key = hash_bytes(parts, sizeof parts, MIAI_OP_RANGE);
    const miai_node *table = fold_anew(g, &longer.node, &key, cache);
    return rewrite_keep_names(g, build_slice(g, table, 0, 0, range->shape[0], 1), range);
}

const miai_node *fold_unless_large(graph *g, const miai_node *node, fold_cache *cache) {
    uint64_t unused = 0;
    if (!node || node->input_count == 0 || !node_is_sized(node) || miai_node_bytes(node) <= LARGEST_UNSHARED_BYTES ||
        !find_key(node, &unused)) {
        return fold_node(g, node, cache);
    }
    return graph_defer(node->op == MIAI_OP_RANGE ? slice_of_shared_range(g, node, cache) : node);
}

const miai_node *fold_unless_spread(graph *g, const miai_node *node, fold_cache *cache) {
    bool spreads = node && (node->op == MIAI_OP_GATHER || node->op == MIAI_OP_EXPAND) && node_is_sized(node) &&
                   miai_node_bytes(node) > LARGEST_SPREAD_BYTES;
    for (size_t i = 0; spreads && i < node->input_count; i++) {
        spreads = miai_node_bytes(node) >= 2 * miai_node_bytes(node->inputs[i]);
    }
    return spreads ? graph_defer(node) : fold_node(g, node, cache);
}

static void sweep(fold_cache *cache, bool everything) {
    map_free(&cache->by_key);
    for (fold_entry **link = &cache->entries; *link;) {
        fold_entry *entry = *link;
        if (everything || (!entry->is_recent && atomic_load(&entry->result->references) == 1)) {
            *link = entry->next;
            blob_release(entry->result);
            free(entry);
        } else {
            entry->is_recent = false;
            (void)map_put(&cache->by_key, &entry->key, sizeof entry->key, entry);
            link = &entry->next;
        }
    }
}

void fold_cache_trim(fold_cache *cache) {
    sweep(cache, false);
}

void fold_cache_free(fold_cache *cache) {
    sweep(cache, true);
}
