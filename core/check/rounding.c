#include "core/check/rounding.h"

#include "core/base/error.h"
#include "core/base/random.h"
#include "core/graph/build.h"
#include "core/passes/rewrite.h"

#include <math.h>
#include <stdlib.h>

/* Draws come in pairs of opposite signs. The first pair moves all elements one way, and later ones each its own way. */
#define FEWEST_DRAWS 2
#define MOST_DRAWS 8

/* Once sums have mixed the changed elements, a draw is only a sample of how far a result can move. */
#define MIXED_MARGIN 3

/* More draws do not make the leeway this many times larger. */
#define HOPELESS_MARGIN 10

/* Magnitudes are capped at this, an 8-bit quantiser's range, so that a mask cannot inflate an operand's mean. */
#define LARGEST_USUAL_OPERAND 256

/* A pole magnifies whatever error it is given, so its operand moves only by this share of the tolerance. */
#define POLE_SHARE 0.0625

/* A tensor whose size only a run knows repeats this many random shares. It is prime, so no row repeats another. */
#define SHARE_PERIOD 8191

typedef enum accuracy {
    ACCURACY_WHOLE, /* whole numbers, whose sums and products have no error either */
    ACCURACY_EXACT, /* the same on every backend, given the same choices at earlier thresholds */
    ACCURACY_ROUNDED
} accuracy;

#define NOT_NUDGED (-1)

typedef struct node_facts {
    accuracy accuracy;
    int nudged_operand; /* or NOT_NUDGED */
    bool follows_nudge;
} node_facts;

typedef struct nudger {
    const node_facts *facts;
    double share;
    size_t draw;
} nudger;

/* ---- Finding the thresholds ---- */

static bool is_full_float(miai_dtype dtype) {
    return dtype == MIAI_F32 || dtype == MIAI_F64;
}

static bool has_threshold(const miai_node *node) {
    switch (node->op) {
    case MIAI_OP_CAST:
        return !is_full_float(node->dtype) && node->dtype != MIAI_BOOL;
    case MIAI_OP_FLOOR:
    case MIAI_OP_ROUND:
    case MIAI_OP_MOD:
    case MIAI_OP_LESS:
    case MIAI_OP_LESS_OR_EQUAL:
    case MIAI_OP_GREATER:
    case MIAI_OP_GREATER_OR_EQUAL:
    case MIAI_OP_ARG_SORT:
        return true;
    default:
        return false;
    }
}

/* Near zero, these turn the rounding error of a sum into a large one. */
static bool has_pole(const miai_node *node) {
    return node->op == MIAI_OP_DIV || node->op == MIAI_OP_LOG || node->op == MIAI_OP_SQRT;
}

static int sensitive_operand(const miai_node *node, const node_facts *facts, accuracy worst) {
    if (!is_full_float(node->inputs[0]->dtype)) {
        return NOT_NUDGED;
    }
    int last = (int)node->input_count - 1;
    if (has_pole(node) && facts[node->inputs[last]->index].accuracy == ACCURACY_ROUNDED) {
        return last;
    }
    return has_threshold(node) && worst == ACCURACY_ROUNDED ? 0 : NOT_NUDGED;
}

static accuracy accuracy_of_data(miai_tensor tensor) {
    for (size_t i = 0, count = tensor_count(&tensor); i < count; i++) {
        double value = element_get(tensor.data, tensor.dtype, i);
        if (value != floor(value)) {
            return ACCURACY_EXACT;
        }
    }
    return ACCURACY_WHOLE;
}

/* `worst` is that of its operands. */
static accuracy accuracy_of_result(const miai_node *node, accuracy worst) {
    if (!miai_dtype_is_float(node->dtype)) {
        return ACCURACY_WHOLE;
    }
    switch (node->op) {
    case MIAI_OP_FLOOR:
    case MIAI_OP_ROUND:
        return ACCURACY_WHOLE;
    case MIAI_OP_CAST:
        return worst == ACCURACY_WHOLE || is_full_float(node->dtype) ? worst : ACCURACY_EXACT;
    case MIAI_OP_ADD:
    case MIAI_OP_SUB:
    case MIAI_OP_MUL:
    case MIAI_OP_MATMUL:
    case MIAI_OP_REDUCE_SUM:
        return worst == ACCURACY_WHOLE ? worst : ACCURACY_ROUNDED;
    case MIAI_OP_ABS:
    case MIAI_OP_NEG:
    case MIAI_OP_RELU:
    case MIAI_OP_MIN:
    case MIAI_OP_MAX:
    case MIAI_OP_WHERE:
    case MIAI_OP_REDUCE_MIN:
    case MIAI_OP_REDUCE_MAX:
    case MIAI_OP_MAX_POOL:
        return worst;
    default:
        return node->family == MIAI_FAMILY_MOVEMENT ? worst : ACCURACY_ROUNDED;
    }
}

static node_facts facts_of_computed(const miai_node *node, const node_facts *facts) {
    accuracy worst = ACCURACY_WHOLE;
    bool follows_nudge = false;
    for (size_t k = 0; k < node->input_count; k++) {
        const node_facts *operand = &facts[node->inputs[k]->index];
        worst = operand->accuracy > worst ? operand->accuracy : worst;
        follows_nudge |= operand->follows_nudge;
    }
    int nudged_operand = sensitive_operand(node, facts, worst);
    return (node_facts){accuracy_of_result(node, worst), nudged_operand, follows_nudge || nudged_operand != NOT_NUDGED};
}

/* Says whether any node is nudged. `mixes` is set if a changed element can reach more than its own place. */
static bool find_facts(const disagreement *found, node_facts *facts, bool *mixes) {
    const graph *g = found->graph;
    for (size_t i = 0; i < g->input_count; i++) {
        facts[g->inputs[i]->index].accuracy = accuracy_of_data(found->inputs[i]);
    }
    bool rounds = false;
    for (size_t i = 0; i < g->node_count; i++) {
        const miai_node *node = g->nodes[i];
        if (node->data) {
            facts[i].accuracy = accuracy_of_data(tensor_of_node(node));
        } else if (node->input_count > 0) {
            miai_family family = node->family;
            facts[i] = facts_of_computed(node, facts);
            rounds |= facts[i].follows_nudge;
            *mixes |= facts[i].follows_nudge && !miai_family_is_elementwise(family) && family != MIAI_FAMILY_MOVEMENT;
        }
    }
    return rounds;
}

/* ---- Nudging their operands ---- */

static const miai_node *repeated_like(graph *g, const miai_node *shares, const miai_node *x) {
    const miai_node *shape = build_unary(g, MIAI_OP_SHAPE, x);
    const miai_node *bounds[3] = {build_scalar(g, MIAI_I64, 0)};
    bounds[1] = build_reduce(g, MIAI_OP_REDUCE_PROD, shape, INTS(0), false);
    bounds[2] = build_scalar(g, MIAI_I64, 1);
    const miai_node *places =
        build_with_scalar(g, MIAI_OP_MOD, graph_add(g, MIAI_OP_RANGE, bounds, 3, NULL), SHARE_PERIOD);
    const miai_node *operands[] = {build_gather(g, shares, places, 0), shape};
    return graph_add(g, MIAI_OP_RESHAPE, operands, 2, &(miai_attrs){.allowzero = 1});
}

/* Moving all elements one way would change no order, so a sort always gets random shares. */
static const miai_node *signed_shares(graph *g, const nudger *job, const miai_node *reader, const miai_node *x) {
    double share = job->share * (job->draw % 2 ? -1 : 1) * (has_pole(reader) ? POLE_SHARE : 1);
    if (job->draw < FEWEST_DRAWS && reader->op != MIAI_OP_ARG_SORT) {
        return build_scalar(g, x->dtype, share);
    }
    random_state random = {job->draw / 2 + MOST_DRAWS * reader->index};
    bool is_sized = node_is_sized(x);
    size_t count = is_sized ? miai_node_count(x) : SHARE_PERIOD;
    blob *shares = blob_new(count * miai_dtype_size(x->dtype));
    for (size_t i = 0; shares && i < count; i++) {
        element_set(shares->data, x->dtype, i, random_between(&random, -share, share));
    }
    const miai_node *constant = graph_constant_in(g, x->dtype, is_sized ? x->rank : 1,
                                                  is_sized ? x->shape : &(int64_t){SHARE_PERIOD}, shares, 0);
    blob_release(shares);
    return is_sized ? constant : repeated_like(g, constant, x);
}

/* x + share * (|x| + the mean magnitude) */
static const miai_node *nudged(graph *g, const nudger *job, const miai_node *reader, const miai_node *x) {
    const miai_node *magnitude = build_unary(g, MIAI_OP_ABS, x);
    const miai_node *usual = build_with_scalar(g, MIAI_OP_MIN, magnitude, LARGEST_USUAL_OPERAND);
    const miai_node *mean = build_reduce(g, MIAI_OP_REDUCE_MEAN, usual, (miai_ints){0}, false);
    const miai_node *scale = build_binary(g, MIAI_OP_ADD, magnitude, mean);
    return build_binary(g, MIAI_OP_ADD, x, build_binary(g, MIAI_OP_MUL, scale, signed_shares(g, job, reader, x)));
}

static const miai_node *nudge_node(graph *g, const miai_node *old, const miai_node *const *inputs, void *user) {
    const nudger *job = user;
    int position = old->input_count > 0 ? job->facts[old->index].nudged_operand : NOT_NUDGED;
    if (position == NOT_NUDGED) {
        return graph_add_like(g, old, inputs);
    }
    const miai_node *operands[] = {inputs[0], inputs[old->input_count - 1]};
    operands[position] = nudged(g, job, old, inputs[position]);
    return graph_add_like(g, old, operands);
}

/* ---- Measuring ---- */

static void widen(leeway *own, const miai_tensor *moved, const miai_tensor *plain) {
    own->any_shape |= !tensor_sizes_agree(moved, plain, 0);
    for (size_t i = 0, count = own->any_shape ? 0 : tensor_count(plain); i < count; i++) {
        double change = fabs(element_get(moved->data, moved->dtype, i) - element_get(plain->data, plain->dtype, i));
        double *largest = own->each ? &own->each[i] : &own->all;
        *largest = isfinite(change) ? fmax(*largest, change) : *largest;
    }
}

static miai_status draw_once(leeway_list *list, harness *tester, const disagreement *found, nudger *job,
                             const miai_tensor *plain, miai_error *error) {
    miai_error cause;
    harness_run moved = {0};
    graph *g = graph_rewrite(found->graph, &(rewrite){.visit = nudge_node, .user = job}, &cause);
    if (!g) {
        return error_copy(error, &cause);
    }
    miai_status status = harness_run_graph(tester, g, found->inputs, &moved, &cause);
    for (size_t i = 0; status == MIAI_OK && i < found->graph->result_count; i++) {
        widen(&list->items[i], &moved.results[i], &plain[i]);
    }
    harness_run_end(&moved);
    graph_free(g);
    /* A nudged value may break one of the model's requirements or keep a loop going, and then shows nothing. */
    return status == MIAI_OK || status == MIAI_ERROR_INPUT || status == MIAI_ERROR_CANCELLED
               ? MIAI_OK
               : error_copy(error, &cause);
}

static bool explains(const leeway_list *list, const disagreement *found, double margin) {
    for (size_t i = 0; i < found->graph->result_count; i++) {
        leeway wider = list->items[i];
        wider.factor *= margin;
        if (!compare_agrees(&found->actual[i], &found->expected[i], found->tolerance, &wider)) {
            return false;
        }
    }
    return true;
}

static miai_status open_list(leeway_list *list, const graph *g, bool mixes, miai_error *error) {
    list->items = arena_alloc(&list->memory, g->result_count, sizeof *list->items);
    for (size_t i = 0; list->items && i < g->result_count; i++) {
        const miai_node *result = g->outputs[i].node;
        double *each =
            mixes || !node_is_sized(result) ? NULL : arena_alloc(&list->memory, miai_node_count(result), sizeof *each);
        list->items[i] = (leeway){.each = each, .factor = mixes ? MIXED_MARGIN : 1};
    }
    return list->memory.ran_out ? error_no_memory(error) : MIAI_OK;
}

static miai_status draw_until_settled(leeway_list *list, harness *tester, const disagreement *found, nudger *job,
                                      miai_error *error) {
    harness_run own = {0};
    miai_status status =
        found->expected_is_foreign ? harness_run_graph(tester, found->graph, found->inputs, &own, error) : MIAI_OK;
    const miai_tensor *plain = found->expected_is_foreign ? own.results : found->expected;
    for (bool settled = false; status == MIAI_OK && !settled;) {
        status = draw_once(list, tester, found, job, plain, error);
        job->draw++;
        settled = job->draw == MOST_DRAWS || explains(list, found, 1) ||
                  (job->draw >= FEWEST_DRAWS && !explains(list, found, HOPELESS_MARGIN));
    }
    harness_run_end(&own);
    return status;
}

miai_status leeway_measure(leeway_list *list, harness *tester, const disagreement *found, miai_error *error) {
    *list = (leeway_list){0};
    node_facts *facts = calloc(found->graph->node_count + 1, sizeof *facts);
    if (!facts) {
        return error_no_memory(error);
    }
    miai_status status = MIAI_OK;
    bool mixes = false;
    if (found->tolerance != COMPARE_EXACT && find_facts(found, facts, &mixes)) {
        nudger job = {.facts = facts, .share = found->operand_error};
        status = open_list(list, found->graph, mixes, error);
        status = status == MIAI_OK ? draw_until_settled(list, tester, found, &job, error) : status;
    }
    free(facts);
    return status;
}

const leeway *leeway_at(const leeway_list *list, size_t result) {
    return list->items ? &list->items[result] : NULL;
}

bool allows_rounding(const graph *g) {
    bool allows = false;
    for (size_t i = 0; i < g->node_count; i++) {
        allows |= g->nodes[i]->op == MIAI_OP_MATMUL_COMPRESSED && g->nodes[i]->attrs->activation_bits != 0;
    }
    return allows;
}

void leeway_free(leeway_list *list) {
    arena_free(&list->memory);
    *list = (leeway_list){0};
}
