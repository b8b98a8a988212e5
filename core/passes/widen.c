#include "core/passes/widen.h"

#include "core/base/error.h"
#include "core/graph/build.h"
#include "core/passes/rewrite.h"

/* What is known of a tensor of the old graph. */
typedef struct tensor_facts {
    bool feeds_arithmetic;   /* directly, or through moves */
    bool is_weights;         /* a constant, or a part or another layout of one */
    const miai_node *single; /* its Cast to f32, which all readers share */
} tensor_facts;

typedef struct widener {
    tensor_facts *facts;      /* by index in the old graph */
    const miai_node **inputs; /* has room for those of any node */
} widener;

/* Whether the op has its own way to read 16-bit floats at this input. */
static bool reads_narrow(const miai_node *node, size_t position) {
    return node->op == MIAI_OP_MATMUL_COMPRESSED && position == 1;
}

/* Returns the most inputs that a node has. */
static size_t find_facts(const graph *from, tensor_facts *facts) {
    size_t widest = 0;
    for (size_t i = from->node_count; i-- > 0;) {
        const miai_node *node = from->nodes[i];
        bool computes = op_only_moves(node->op) ? facts[i].feeds_arithmetic : node->op != MIAI_OP_SHAPE;
        for (size_t k = 0; k < node->input_count; k++) {
            facts[node->inputs[k]->index].feeds_arithmetic |= computes && !reads_narrow(node, k);
        }
        widest = node->input_count > widest ? node->input_count : widest;
    }
    for (size_t i = 0; i < from->node_count; i++) {
        const miai_node *node = from->nodes[i];
        bool rearranges = node->op == MIAI_OP_RESHAPE || node->op == MIAI_OP_TRANSPOSE || node->op == MIAI_OP_SLICE ||
                          node->op == MIAI_OP_GATHER;
        facts[i].is_weights = node->data || (rearranges && facts[node->inputs[0]->index].is_weights);
    }
    return widest;
}

/*
 * Moving 16-bit values loses nothing. Weights are widened late, so that only the rows of an embedding table that a
 * Gather picks become float32. Other tensors are widened early, so that no Cast cuts a chain of moves in two.
 */
static bool may_stay_narrow(const widener *job, const miai_node *old, const miai_node *const *inputs) {
    const tensor_facts *facts = &job->facts[old->index];
    bool stays = op_only_moves(old->op) && (facts->is_weights || !facts->feeds_arithmetic);
    for (size_t k = 0; k < old->input_count; k++) {
        stays = stays && inputs[k]->dtype == old->inputs[k]->dtype;
    }
    return stays;
}

/* `fresh`, the replacement of `old`, cast to f32 if it is a 16-bit float. */
static const miai_node *widened(graph *g, widener *job, const miai_node *old, const miai_node *fresh) {
    if (!dtype_is_half(fresh->dtype)) {
        return fresh;
    }
    tensor_facts *facts = &job->facts[old->index];
    if (!facts->single) {
        facts->single = build_cast(g, fresh, MIAI_F32);
    }
    return facts->single;
}

static bool holds_all_values(miai_dtype half, miai_dtype source) {
    return half == source || miai_dtype_size(source) == 1;
}

static const miai_node *widen_cast(graph *g, widener *job, const miai_node *old, const miai_node *x) {
    const miai_node *source = old->inputs[0];
    bool rounds = dtype_is_half(old->dtype) && !old->attrs->approximate && !holds_all_values(old->dtype, source->dtype);
    if (rounds || old->dtype == MIAI_F64 || !miai_dtype_is_float(old->dtype)) {
        return graph_add_like(g, old, &x);
    }
    if (x->dtype == MIAI_F32 || x->dtype == old->dtype) {
        return x;
    }
    if (dtype_is_half(x->dtype)) {
        return widened(g, job, source, x);
    }
    return rewrite_keep_names(g, build_cast(g, x, MIAI_F32), old);
}

static const miai_node *restore_type(graph *g, const miai_node *old, const miai_node *fresh) {
    g->scope = node_title(old);
    return fresh->dtype == old->dtype ? fresh : build_cast(g, fresh, old->dtype);
}

static const miai_node *widen_node(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    widener *job = user;
    if (old->op == MIAI_OP_CAST) {
        return widen_cast(g, job, old, inputs[0]);
    }
    if (old->op == MIAI_OP_SHAPE || may_stay_narrow(job, old, inputs)) {
        return graph_add_like(g, old, inputs);
    }
    for (size_t k = 0; k < old->input_count; k++) {
        job->inputs[k] = reads_narrow(old, k) ? restore_type(g, old->inputs[k], inputs[k])
                                              : widened(g, job, old->inputs[k], inputs[k]);
    }
    return graph_note_written_type(graph_add_like(g, old, job->inputs), node_written_type(old));
}

graph *pass_widen(const graph *from, miai_error *error) {
    arena scratch = {0};
    widener job = {arena_alloc(&scratch, from->node_count, sizeof *job.facts), NULL};
    job.inputs = job.facts ? arena_alloc(&scratch, find_facts(from, job.facts), sizeof(miai_node *)) : NULL;
    graph *result = NULL;
    if (job.inputs) {
        result = graph_rewrite(from, &(rewrite){.visit = widen_node, .user = &job, .finish = restore_type}, error);
    } else {
        error_no_memory(error);
    }
    arena_free(&scratch);
    return result;
}
