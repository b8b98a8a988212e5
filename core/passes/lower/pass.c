#include "core/passes/lower/pass.h"

#include "core/passes/rewrite.h"
#include "core/passes/simplify.h"

#define SHORT_SEQUENCE 4 /* steps whose lowering costs less than a trip to another backend */

typedef struct lowerer {
    lowering_mode mode;
    const backend_list *backends;
} lowerer;

/* A recurrent op's lowering grows with the sequence, and at half precision an integer GEMM's has no MatMul. So any
 * backend in the list that takes such an op whole is better. So it is for float64, where a backend that declines
 * an op seldom takes its parts. */
static bool is_taken_whole(const backend_list *backends, const miai_node *node) {
    bool unrolls = op_is_recurrent(node->op) && node->inputs[0]->shape[0] > SHORT_SEQUENCE;
    bool is_costly = unrolls || (op_has_zero_points(node->op) && backends->precision != MIAI_PRECISION_FULL);
    for (size_t i = 0; i < (is_costly || node_operand_type(node) == MIAI_F64 ? backends->count : 1); i++) {
        if (backends->supports(backends->user, i, node)) {
            return true;
        }
    }
    return false;
}

static lowering_fn needed_lowering(const lowerer *job, const miai_node *node) {
    bool is_allowed = job->mode != LOWERING_NEVER && node->input_count > 0 &&
                      (!job->backends->reproducible || lowering_keeps_bits(node));
    lowering_fn lowering = is_allowed ? lowering_for(node, job->backends->precision) : NULL;
    bool taken = lowering && job->mode == LOWERING_AUTO && is_taken_whole(job->backends, node);
    return taken ? NULL : lowering;
}

static const miai_node *lower_node(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    lowering_fn lowering = needed_lowering(user, old);
    if (!lowering) {
        return graph_add_like(g, old, inputs);
    }
    if (!g->origin) {
        g->origin = node_title(old);
        g->origin_op = old->op;
    }
    size_t first_new = g->node_count;
    const miai_node *result = lowering(g, old, inputs);
    return result && result->index >= first_new ? rewrite_keep_names(g, result, old) : result;
}

static bool needs_lowering(const lowerer *job, const graph *g) {
    for (size_t i = 0; i < g->node_count; i++) {
        if (needed_lowering(job, g->nodes[i])) {
            return true;
        }
    }
    return false;
}

graph *pass_lower(graph *g, lowering_mode mode, const backend_list *backends, fold_cache *cache, miai_error *error) {
    lowerer job = {mode, backends};
    while (g && needs_lowering(&job, g)) {
        graph *lowered = graph_rewrite(g, &(rewrite){.visit = lower_node, .user = &job}, error);
        graph_free(g);
        g = lowered ? pass_simplify(lowered, cache, error) : NULL;
        graph_free(lowered);
    }
    return g;
}
