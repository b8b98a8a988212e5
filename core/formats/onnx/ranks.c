#include "core/formats/onnx/ranks.h"

#include "core/base/limit.h"
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/reader.h"
#include "core/formats/onnx/sizes.h"

#include <string.h>

/* A set of ranks has one bit for each. */
#define ALL_RANKS ((2U << MIAI_MAX_RANK) - 1)

/* How many nodes are searched for what limits a rank. */
#define SEARCH_BUDGET 64

static unsigned broadcast_ranks(unsigned left, unsigned right) {
    unsigned lowest_left = left & -left;
    unsigned lowest_right = right & -right;
    return (left | right) & -(lowest_left > lowest_right ? lowest_left : lowest_right);
}

static unsigned search_ranks(const miai_node *node, int *budget) {
    if (node->rank != RANK_UNKNOWN) {
        return 1U << node->rank;
    }
    if (--*budget < 0) {
        return ALL_RANKS;
    }
    if (node->op == MIAI_OP_IF) {
        unsigned of_first = search_ranks(node->inputs[1], budget);
        return of_first | search_ranks(node->inputs[2], budget);
    }
    if (miai_family_is_elementwise(node->family)) {
        unsigned ranks = 1;
        for (size_t i = 0; i < node->input_count; i++) {
            ranks = broadcast_ranks(ranks, search_ranks(node->inputs[i], budget));
        }
        return ranks;
    }
    bool keeps_rank = node->op == MIAI_OP_TRANSPOSE || node->op == MIAI_OP_SLICE || node->op == MIAI_OP_CONCAT;
    return keeps_rank ? search_ranks(node->inputs[0], budget) : ALL_RANKS;
}

static unsigned possible_ranks(const miai_node *node) {
    return search_ranks(node, &(int){SEARCH_BUDGET});
}

/* `x`, where it is known to have this rank. If only one branch of an If can, that branch keeps its sizes. */
static const miai_node *with_rank(graph *g, const miai_node *x, int rank) {
    while (x->op == MIAI_OP_IF && x->rank == RANK_UNKNOWN) {
        bool first_fits = possible_ranks(x->inputs[1]) >> rank & 1;
        if (first_fits == (possible_ranks(x->inputs[2]) >> rank & 1)) {
            break;
        }
        x = x->inputs[first_fits ? 1 : 2];
    }
    if (x->rank == rank) {
        return x;
    }
    const miai_node *axes = count_up(g, size_number(g, rank));
    return reshape_to(g, x, NODES(build_gather(g, shape_of(g, x), axes, 0)));
}

typedef struct rank_search {
    onnx_call *call;
    void (*convert)(onnx_call *call);
    const miai_node **inputs;  /* of the attempt */
    const miai_node **outputs; /* of the attempt */
    const miai_node *accepted; /* whether the inputs have ranks that the converter took; NULL while there are none */
    miai_error first_refusal;
} rank_search;

static void attempt(rank_search *job, const miai_node *applies) {
    graph *g = job->call->g;
    onnx_site *site = job->call->site;
    onnx_scope *outer = site->scope;
    onnx_scope guarded = scope_inside(outer);
    guarded.condition = applies;
    guarded.taken_if = true;
    onnx_call call = *job->call;
    call.inputs = job->inputs;
    call.outputs = memset((void *)job->outputs, 0, (call.output_count + 1) * sizeof(miai_node *));
    site->scope = &guarded;
    job->convert(&call);
    site->scope = outer;
    if (g->error.status == MIAI_ERROR_MODEL || g->error.status == MIAI_ERROR_LIMIT) {
        job->first_refusal = job->first_refusal.status == MIAI_OK ? g->error : job->first_refusal;
        g->error.status = MIAI_OK;
        return;
    }
    for (size_t i = 0; i < call.output_count; i++) {
        const miai_node **result = &job->call->outputs[i];
        *result = *result && call.outputs[i] ? graph_add(g, MIAI_OP_IF, NODES(applies, call.outputs[i], *result), NULL)
                                             : call.outputs[i];
    }
    job->accepted = job->accepted ? build_binary(g, MIAI_OP_BITWISE_OR, job->accepted, applies) : applies;
}

/* `applies` is whether the inputs before `position` have the ranks that were chosen for them. */
static void choose_ranks(rank_search *job, size_t position, const miai_node *applies) {
    onnx_call *call = job->call;
    graph *g = call->g;
    for (; position < call->input_count; position++) {
        job->inputs[position] = call->inputs[position];
        if (call->inputs[position] && call->inputs[position]->rank == RANK_UNKNOWN) {
            break;
        }
    }
    if (position == call->input_count) {
        attempt(job, applies);
        return;
    }
    const miai_node *x = call->inputs[position];
    const miai_node *actual = size_at(g, shape_of(g, shape_of(g, x)), 0);
    unsigned ranks = possible_ranks(x);
    for (int rank = 0; rank <= MIAI_MAX_RANK; rank++) {
        job->inputs[position] = ranks >> rank & 1 ? with_rank(g, x, rank) : NULL;
        const miai_node *has_it = job->inputs[position] ? build_with_scalar(g, MIAI_OP_EQUAL, actual, rank) : NULL;
        has_it = has_it && applies ? both(g, applies, has_it) : has_it;
        if (has_it) {
            choose_ranks(job, position + 1, has_it);
        }
    }
}

/* 0 if every rank is known. It stops counting past the limit. */
static size_t count_attempts(const onnx_call *call) {
    size_t count = 0;
    for (size_t i = 0; i < call->input_count && count <= LIMIT_ONNX_RANK_CHOICES; i++) {
        if (call->inputs[i] && call->inputs[i]->rank == RANK_UNKNOWN) {
            size_t choices = (size_t)__builtin_popcount(possible_ranks(call->inputs[i]));
            count = (count ? count : 1) * (choices > 2 ? choices : 2);
        }
    }
    return count;
}

void convert_for_each_rank(onnx_call *call, void (*convert)(onnx_call *call)) {
    size_t attempts = count_attempts(call);
    if (attempts == 0) {
        convert(call);
        return;
    }
    if (attempts > LIMIT_ONNX_RANK_CHOICES) {
        onnx_refuse(call, "the ranks of its inputs are not known, and combine in more ways than the limit of %d",
                    LIMIT_ONNX_RANK_CHOICES);
        return;
    }
    call->site->scope->reader->visits += attempts;
    rank_search job = {.call = call,
                       .convert = convert,
                       .inputs = onnx_scratch(call, call->input_count, sizeof(miai_node *)),
                       .outputs = onnx_scratch(call, call->output_count + 1, sizeof(miai_node *))};
    if (job.inputs && job.outputs) {
        choose_ranks(&job, 0, NULL);
    }
    if (job.accepted) {
        onnx_require(call, job.accepted, "an input has a rank that the op cannot take");
    } else {
        graph_fail(call->g, job.first_refusal.status, "%s", job.first_refusal.message);
    }
}
