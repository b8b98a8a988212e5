#include "core/passes/partition.h"

#include "core/base/error.h"
#include "core/graph/attrs.h"
#include "core/passes/lower/lower.h"

#include <string.h>

#define MOST_COMPARED_OUTPUTS 1024 /* is_one_segment compares them in pairs */
#define MOST_COMPARED_KINDS 8      /* a segment is compared with the first of each of the latest kinds */

/*
 * Turn s belongs to backend s % count, and each node takes its backend's first turn at which its inputs are ready.
 * So independent work on one backend gathers in one segment.
 */
typedef struct placed_node {
    const miai_node *node;
    size_t turn;
} placed_node;

typedef struct node_state {
    size_t turn;
    bool leaves_turn;
    const segment *listed_in;
    size_t position; /* among that segment's members */
} node_state;

typedef struct partitioner {
    graph *whole;
    node_state *states; /* by node index */
    placed_node *order; /* the computed nodes */
    size_t order_count;
    bool finds_repeats;
    const segment *latest_kinds[MOST_COMPARED_KINDS];
    size_t kind_count;
    arena scratch;
} partitioner;

static void report_declined(const backend_list *backends, const miai_node *node, uint32_t *reported_types, bool first,
                            miai_error *error) {
    miai_dtype dtype = node_operand_type(node);
    if (first) {
        error_set(error, MIAI_ERROR_UNSUPPORTED, "no backend in the list takes");
    }
    if (!(reported_types[node->op] & TYPE_BIT(dtype))) {
        reported_types[node->op] |= TYPE_BIT(dtype);
        bool is_barred =
            backends->reproducible && lowering_for(node, backends->precision) && !lowering_keeps_bits(node);
        error_append(error, "%s %s on %s (node '%s'%s)", first ? "" : ",", op_name(node->op), miai_dtype_name(dtype),
                     node_title(node), is_barred ? ", whose lowering is not reproducible" : "");
    }
}

static size_t first_turn(const partitioner *job, const miai_node *node, size_t backend, size_t backend_count) {
    size_t ready = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        size_t turn = job->states[node->inputs[i]->index].turn;
        ready = turn > ready ? turn : ready;
    }
    return ready + (backend + backend_count - ready % backend_count) % backend_count;
}

static miai_status assign_turns(partitioner *job, const backend_list *backends, miai_error *error) {
    uint32_t reported_types[OP_CAPACITY] = {0};
    miai_status status = MIAI_OK;
    for (size_t i = 0; i < job->whole->node_count; i++) {
        const miai_node *node = job->whole->nodes[i];
        if (node->input_count == 0) {
            continue;
        }
        size_t backend = 0;
        while (backend < backends->count && !backends->supports(backends->user, backend, node)) {
            backend++;
        }
        if (backend == backends->count) {
            report_declined(backends, node, reported_types, status == MIAI_OK, error);
            status = MIAI_ERROR_UNSUPPORTED;
            continue;
        }
        job->states[i].turn = first_turn(job, node, backend, backends->count);
        job->order[job->order_count++] = (placed_node){node, job->states[i].turn};
    }
    return status;
}

/* With one backend, a view waits for its only reader. In an earlier segment it would have to be a copy. */
static void delay_views(partitioner *job) {
    for (size_t i = job->order_count; i-- > 0;) {
        const miai_node *node = job->order[i].node;
        job->order[i].turn = job->states[node->index].turn;
        for (size_t k = 0; k < node->input_count; k++) {
            const miai_node *input = node->inputs[k];
            if ((input->op == MIAI_OP_RESHAPE || input->op == MIAI_OP_TRANSPOSE) && input->use_count == 1) {
                job->states[input->index].turn = job->order[i].turn;
            }
        }
    }
}

static void find_leaving_nodes(partitioner *job) {
    for (const placed_node *placed = job->order; placed < job->order + job->order_count; placed++) {
        for (size_t k = 0; k < placed->node->input_count; k++) {
            node_state *input = &job->states[placed->node->inputs[k]->index];
            input->leaves_turn |= input->turn != placed->turn;
        }
    }
    for (size_t i = 0; i < job->whole->output_count; i++) {
        job->states[job->whole->outputs[i].node->index].leaves_turn = true;
    }
}

/* A counting sort, so the nodes of a turn keep their order. */
static bool sort_by_turn(partitioner *job) {
    size_t last_turn = 0;
    for (size_t i = 0; i < job->order_count; i++) {
        last_turn = job->order[i].turn > last_turn ? job->order[i].turn : last_turn;
    }
    size_t *starts = arena_alloc(&job->scratch, last_turn + 2, sizeof *starts);
    placed_node *sorted = arena_alloc(&job->scratch, job->order_count, sizeof *sorted);
    if (!starts || !sorted) {
        return false;
    }
    for (size_t i = 0; i < job->order_count; i++) {
        starts[job->order[i].turn + 1]++;
    }
    for (size_t turn = 0; turn < last_turn; turn++) {
        starts[turn + 1] += starts[turn];
    }
    for (size_t i = 0; i < job->order_count; i++) {
        sorted[starts[job->order[i].turn]++] = job->order[i];
    }
    job->order = sorted;
    return true;
}

static bool is_computed_in(const partitioner *job, const segment *part, const miai_node *node) {
    return node->input_count > 0 && job->states[node->index].turn == part->turn;
}

static void list_member(partitioner *job, segment *part, const miai_node *node) {
    node_state *state = &job->states[node->index];
    if (state->listed_in == part) {
        return;
    }
    state->listed_in = part;
    state->position = part->view.node_count++;
    part->members[state->position] = node;
    if (!is_computed_in(job, part, node) && !node->data) {
        part->reads[part->view.input_count++] = node;
    } else if (!node->data && state->leaves_turn) {
        part->writes[part->view.output_count++] = node;
    }
}

/* Fills the segment's lists, and the counts of its view. A node from outside comes before its first reader. */
static bool list_members(partitioner *job, const placed_node *nodes, size_t count, segment *part, arena *memory) {
    size_t edges = 0;
    for (size_t i = 0; i < count; i++) {
        edges += nodes[i].node->input_count;
    }
    part->members = arena_alloc(memory, edges + count, sizeof(miai_node *));
    part->reads = arena_alloc(memory, edges, sizeof(miai_node *));
    part->writes = arena_alloc(memory, count, sizeof(miai_node *));
    if (!part->members || !part->reads || !part->writes) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < nodes[i].node->input_count; k++) {
            list_member(job, part, nodes[i].node->inputs[k]);
        }
        list_member(job, part, nodes[i].node);
    }
    return true;
}

/* Whether a backend would see the member as it sees `copy`, but for the name. */
static bool matches_copy(const partitioner *job, const segment *part, const miai_node *member, const miai_node *copy) {
    if (member->dtype != copy->dtype || member->rank != copy->rank ||
        memcmp(member->shape, copy->shape, (size_t)copy->rank * sizeof(int64_t)) != 0) {
        return false;
    }
    if (!is_computed_in(job, part, member)) {
        return member->data ? copy->data && member->content_id == copy->content_id : copy->op == MIAI_OP_INPUT;
    }
    bool matches = member->op == copy->op && member->input_count == copy->input_count;
    for (size_t k = 0; matches && k < copy->input_count; k++) {
        matches = job->states[member->inputs[k]->index].position == copy->inputs[k]->index;
    }
    return matches && (member->attrs == copy->attrs ||
                       attrs_hash(member->op, member->attrs, 0) == attrs_hash(copy->op, copy->attrs, 0));
}

static bool repeats(const partitioner *job, const segment *part, const miai_graph *earlier) {
    bool matches = part->view.node_count == earlier->node_count && part->view.output_count == earlier->output_count;
    for (size_t i = 0; matches && i < earlier->output_count; i++) {
        matches = job->states[part->writes[i]->index].position == earlier->outputs[i]->index;
    }
    for (size_t i = 0; matches && i < earlier->node_count; i++) {
        matches = matches_copy(job, part, part->members[i], earlier->nodes[i]);
    }
    return matches;
}

static miai_status copy_members(partitioner *job, segment *part, arena *memory, miai_error *error) {
    size_t most_operands = 0;
    for (size_t i = 0; i < part->view.node_count; i++) {
        most_operands = part->members[i]->input_count > most_operands ? part->members[i]->input_count : most_operands;
    }
    graph *g = part->graph = graph_new(error);
    const miai_node **outputs = arena_alloc(memory, part->view.output_count, sizeof(miai_node *));
    const miai_node **operands = arena_alloc(&job->scratch, most_operands, sizeof(miai_node *));
    if (!g || !outputs || !operands) {
        return error_no_memory(error);
    }
    graph_borrow_from(g, job->whole);
    for (size_t i = 0; i < part->view.node_count && graph_status(g, NULL) == MIAI_OK; i++) {
        const miai_node *node = part->members[i];
        if (!is_computed_in(job, part, node)) {
            (void)(node->data ? graph_add_copy(g, node, NULL) : graph_input_like(g, node));
            continue;
        }
        for (size_t k = 0; k < node->input_count; k++) {
            operands[k] = g->nodes[job->states[node->inputs[k]->index].position];
        }
        const miai_node *copy = graph_add_copy(g, node, operands);
        if (job->states[node->index].leaves_turn) {
            outputs[g->output_count] = copy;
            graph_add_result(g, node->name, copy);
        }
    }
    part->view = (miai_graph){g->node_count, g->nodes, g->input_count, g->inputs, g->output_count, outputs};
    return graph_status(g, error);
}

static miai_status build_segment(partitioner *job, const placed_node *nodes, size_t count, segment *part, arena *memory,
                                 miai_error *error) {
    if (!list_members(job, nodes, count, part, memory)) {
        return error_no_memory(error);
    }
    for (size_t i = 0; job->finds_repeats && i < job->kind_count && i < MOST_COMPARED_KINDS; i++) {
        const segment *first = job->latest_kinds[i];
        if (first->backend == part->backend && repeats(job, part, &first->view)) {
            part->view = first->view;
            part->kind = first->kind;
            return MIAI_OK;
        }
    }
    part->kind = job->kind_count++;
    job->latest_kinds[part->kind % MOST_COMPARED_KINDS] = part;
    return copy_members(job, part, memory, error);
}

static miai_status build_segments(partitioner *job, size_t backend_count, partition *result, miai_error *error) {
    if (!sort_by_turn(job)) {
        return error_no_memory(error);
    }
    size_t turns = 0;
    for (size_t i = 0; i < job->order_count; i++) {
        turns += i == 0 || job->order[i].turn != job->order[i - 1].turn;
    }
    result->segments = arena_alloc(&result->memory, turns, sizeof *result->segments);
    miai_status status = result->segments ? MIAI_OK : error_no_memory(error);
    for (size_t start = 0, end = 0; result->segments && status == MIAI_OK && start < job->order_count; start = end) {
        while (end < job->order_count && job->order[end].turn == job->order[start].turn) {
            end++;
        }
        segment *part = &result->segments[result->count++];
        part->turn = job->order[start].turn;
        part->backend = part->turn % backend_count;
        status = build_segment(job, job->order + start, end - start, part, &result->memory, error);
    }
    return status;
}

/* Whether the graph is what backend.h promises, as it stands: each input is used, the outputs are computed, and there
 * is no RunSeed, which must become an input. */
static bool is_one_segment(const graph *g, const backend_list *backends) {
    bool is_one = g->output_count > 0 && !graph_draws(g);
    for (size_t i = 0; is_one && i < g->input_count; i++) {
        is_one = g->inputs[i]->use_count > 0;
    }
    for (size_t i = 0; is_one && i < g->output_count; i++) {
        is_one = g->outputs[i].node->input_count > 0;
        /* An output that is listed twice has more than one use. */
        for (size_t k = 0; is_one && g->outputs[i].node->use_count > 1 && k < i; k++) {
            is_one = g->outputs[k].node != g->outputs[i].node;
        }
    }
    for (size_t i = 0; is_one && i < g->node_count; i++) {
        is_one = g->nodes[i]->input_count == 0 || backends->supports(backends->user, 0, g->nodes[i]);
    }
    return is_one;
}

/* Most plans have one segment, which then needs no graph of its own. */
static miai_status use_whole(const graph *g, partition *result, miai_error *error) {
    result->segments = arena_alloc(&result->memory, 1, sizeof *result->segments);
    const miai_node **outputs = arena_alloc(&result->memory, g->output_count, sizeof(miai_node *));
    if (!result->segments || !outputs) {
        return error_no_memory(error);
    }
    for (size_t i = 0; i < g->output_count; i++) {
        outputs[i] = g->outputs[i].node;
    }
    result->segments[result->count++] = (segment){
        .view = {g->node_count, g->nodes, g->input_count, g->inputs, g->output_count, outputs},
        .reads = g->inputs,
        .writes = outputs,
    };
    return MIAI_OK;
}

miai_status pass_partition_in_turns(graph *g, const backend_list *backends, const size_t *input_turns,
                                    partition *result, miai_error *error) {
    partitioner job = {.whole = g, .finds_repeats = input_turns != NULL};
    job.states = arena_alloc(&job.scratch, g->node_count, sizeof *job.states);
    job.order = arena_alloc(&job.scratch, g->node_count, sizeof *job.order);
    if (!job.states || !job.order) {
        arena_free(&job.scratch);
        return error_no_memory(error);
    }
    for (size_t i = 0; input_turns && i < g->input_count; i++) {
        job.states[g->inputs[i]->index].turn = input_turns[i];
    }
    miai_status status = assign_turns(&job, backends, error);
    if (status == MIAI_OK) {
        if (backends->count == 1) {
            delay_views(&job);
        }
        find_leaving_nodes(&job);
        status = build_segments(&job, backends->count, result, error);
    }
    arena_free(&job.scratch);
    return status;
}

miai_status pass_partition(graph *g, const backend_list *backends, partition *result, miai_error *error) {
    return g->output_count <= MOST_COMPARED_OUTPUTS && is_one_segment(g, backends)
               ? use_whole(g, result, error)
               : pass_partition_in_turns(g, backends, NULL, result, error);
}

void partition_free(partition *parts) {
    for (size_t i = 0; i < parts->count; i++) {
        graph_free(parts->segments[i].graph);
    }
    arena_free(&parts->memory);
    *parts = (partition){0};
}
