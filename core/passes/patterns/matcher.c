#include "core/passes/patterns/matcher.h"

node_facts *facts_of(matcher *r, const miai_node *node) {
    while (r->fact_count <= node->index) {
        if (!array_make_room(&r->facts, &r->fact_capacity, r->fact_count, sizeof *r->facts)) {
            graph_no_memory(r->g);
            return NULL;
        }
        r->facts[r->fact_count++] = (node_facts){0};
    }
    return &r->facts[node->index];
}

size_t readers_of(const matcher *r, const miai_node *node) {
    return node->index < r->fact_count ? r->facts[node->index].readers : 0;
}

bool is_constant_in_plans(const matcher *r, const miai_node *node) {
    return node->data || (node->index < r->fact_count && r->facts[node->index].awaits_sizes);
}

const miai_node *matcher_fold(matcher *r, const miai_node *node) {
    return node && shape_varies(r->primes, node) ? node : fold_node(r->g, node, r->cache);
}

const miai_node *matcher_needs_sizes(matcher *r) {
    return graph_fail(r->g, MIAI_ERROR_UNSUPPORTED, "a pattern depends on the sizes");
}

const miai_node *matcher_add(matcher *r, miai_op op, const miai_node *const *inputs, size_t input_count,
                             const miai_attrs *attrs) {
    return graph_name(r->g, graph_add(r->g, op, inputs, input_count, attrs), NULL, r->g->scope);
}
