#include "core/passes/patterns/lookup.h"

#include "core/base/error.h"
#include "core/passes/fold.h"
#include "core/passes/patterns/linear.h"
#include "core/passes/rewrite.h"

#include <stdlib.h>

#define ENTRIES 256
#define MOST_OPERANDS 3 /* Where */

/* A node whose elements are table[bytes]. A negative i8 counts from the table's end, as a Gather's index does. */
typedef struct function {
    const miai_node *bytes; /* NULL if the node is no such thing */
    const miai_node *table;
} function;

static function identity_on(graph *g, const miai_node *bytes) {
    uint8_t entries[ENTRIES];
    for (size_t i = 0; i < ENTRIES; i++) {
        entries[i] = (uint8_t)i;
    }
    return (function){bytes, graph_constant(g, bytes->dtype, 1, (const int64_t[]){ENTRIES}, entries)};
}

static bool casts(const miai_node *node, uint32_t from, uint32_t to) {
    return node->op == MIAI_OP_CAST && (from & TYPE_BIT(node->inputs[0]->dtype)) && (to & TYPE_BIT(node->dtype));
}

/* The bytes that all of the node's functions among its inputs have in common, or NULL. */
static const miai_node *common_bytes(const miai_node *old, const function *known) {
    const miai_node *bytes = NULL;
    for (size_t i = 0; i < old->input_count; i++) {
        const miai_node *own = known[old->inputs[i]->index].bytes;
        if (own && bytes && own != bytes) {
            return NULL;
        }
        bytes = own ? own : bytes;
    }
    return bytes;
}

static const miai_node *single_constant(graph *g, const miai_node *node) {
    const miai_node *constant = node_is_sized(node) && miai_node_count(node) == 1 ? nearby_constant(g, node) : NULL;
    return constant ? graph_constant(g, constant->dtype, 0, NULL, constant->data) : NULL;
}

static function function_of(graph *g, const miai_node *old, const miai_node *const *inputs, const function *known) {
    const miai_node *tables[MOST_OPERANDS] = {NULL};
    function made = {0};
    if ((old->op == MIAI_OP_RESHAPE || old->op == MIAI_OP_TRANSPOSE) && old->dtype == MIAI_F32) {
        made = known[old->inputs[0]->index];
        const miai_node *moved[] = {made.bytes, old->input_count > 1 ? inputs[1] : NULL};
        made.bytes = made.bytes ? graph_add(g, old->op, moved, old->input_count, old->attrs) : NULL;
        return made;
    }
    if (!miai_family_is_elementwise(old->family) || old->input_count > MOST_OPERANDS) {
        return made;
    }
    made.bytes = common_bytes(old, known);
    if (!made.bytes && casts(old, TYPES_BYTE, TYPE_BIT(MIAI_F32)) && !inputs[0]->data) {
        made = identity_on(g, inputs[0]);
        tables[0] = made.table;
    }
    bool applies = made.bytes && old->rank == made.bytes->rank && old->rank != RANK_UNKNOWN;
    for (size_t i = 0; applies && i < old->input_count; i++) {
        tables[i] = tables[i] ? tables[i] : known[old->inputs[i]->index].table;
        tables[i] = tables[i] ? tables[i] : single_constant(g, inputs[i]);
        applies = tables[i] != NULL;
    }
    made.table = applies ? fold_node(g, graph_add(g, old->op, tables, old->input_count, old->attrs), NULL) : NULL;
    return made.table && made.table->data ? made : (function){0};
}

static bool changes_nothing(function found) {
    bool is_same = found.table->dtype == found.bytes->dtype;
    for (size_t i = 0; is_same && i < ENTRIES; i++) {
        is_same = ((const uint8_t *)found.table->data)[i] == i;
    }
    return is_same;
}

/* A function goes on through the bytes that it gives, so that a chain of tables becomes one. */
static const miai_node *tabulate(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    function *known = user;
    function found = known[old->index] = function_of(g, old, inputs, known);
    if (!found.bytes || !casts(old, TYPE_BIT(MIAI_F32), TYPES_BYTE)) {
        return graph_add_like(g, old, inputs);
    }
    return changes_nothing(found) ? found.bytes
                                  : rewrite_keep_names(g, build_gather(g, found.table, found.bytes, 0), old);
}

graph *pass_tabulate(const graph *from, miai_error *error) {
    function *known = calloc(from->node_count, sizeof *known);
    if (!known) {
        error_no_memory(error);
        return NULL;
    }
    graph *result = graph_rewrite(from, &(rewrite){.visit = tabulate, .user = known}, error);
    free(known);
    return result;
}
