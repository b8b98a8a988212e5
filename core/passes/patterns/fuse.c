#include "core/passes/patterns/fuse.h"

#include "core/base/error.h"
#include "core/passes/patterns/arithmetic.h"
#include "core/passes/patterns/rules.h"
#include "core/passes/rewrite.h"

#include <stdlib.h>

typedef const miai_node *(*rule_fn)(matcher *r, const miai_node *node);

static const rule_fn rules[] = {fuse_activation, fuse_norm,        fuse_norm_parameter, fuse_rotary,
                                fuse_attention,  fuse_padded_conv, fuse_empty_parts,    fuse_round_trip};

/* float64 stays as written. The rules take a constant for exact if it is right to float32's precision. */
static const miai_node *apply_rules(matcher *r, const miai_node *node) {
    for (size_t i = 0; node->input_count > 0 && node->dtype != MIAI_F64 && i < COUNT_OF(rules); i++) {
        const miai_node *found = rules[i](r, node);
        found = found && same_shape(found, node) ? found : NULL; /* a template's primes do not add up */
        if (found && found->index < node->index) {
            return found;
        }
        if (found) { /* the rule may have given the node a better title */
            return graph_name(r->g, found, node->name, notes_of(found)->label ? NULL : notes_of(node)->label);
        }
    }
    return node;
}

static bool awaits_sizes(const matcher *r, const miai_node *node) {
    bool awaits = node->input_count > 0 || node->op == MIAI_OP_SHAPE;
    for (size_t i = 0; awaits && i < node->input_count; i++) {
        awaits = is_constant_in_plans(r, node->inputs[i]);
    }
    return awaits;
}

/* What follows from the sizes alone is folded op by op at some batch sizes, and left to the run at others. For the same
 * bits in both cases, it is not fused. */
static const miai_node *fuse_node(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    matcher *r = user;
    r->g = g;
    const miai_node *copy = graph_add_copy(g, old, inputs);
    bool awaits = copy && (r->primes->count > 0 || g->reproducible) && awaits_sizes(r, copy);
    const miai_node *node = !copy || (awaits && g->reproducible) ? copy : apply_rules(r, copy);
    node_facts *facts = node ? facts_of(r, node) : NULL;
    if (facts) {
        facts->readers += old->use_count;
        facts->awaits_sizes |= awaits;
    }
    return node;
}

graph *pass_fuse_template(graph *sized, const size_primes *primes, fold_cache *cache, miai_error *error) {
    matcher r = {.cache = cache, .primes = primes};
    graph *result = sized ? graph_rewrite(sized, &(rewrite){.visit = fuse_node, .user = &r}, error) : NULL;
    free(r.facts);
    graph_free(sized);
    return result;
}

graph *pass_fuse_patterns(graph *sized, fold_cache *cache, miai_error *error) {
    static const size_primes none;
    return pass_fuse_template(sized, &none, cache, error);
}
