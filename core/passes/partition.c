#include "core/passes/partition.h"

#include "core/base/error.h"

#include <stdlib.h>

#define MOST_COMPARED_OUTPUTS 1024 /* is_one_segment compares them in pairs */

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
    const graph *copied_into;
    const miai_node *copy;
} node_state;

typedef struct partitioner {
    graph *whole;
    node_state *states; /* by node index */
    placed_node *order; /* the computed nodes */
    size_t order_count;
    arena scratch;
} partitioner;

static void report_declined(const miai_node *node, uint32_t *reported_types, bool first, miai_error *error) {
    miai_dtype dtype = node_operand_type(node);
    if (first) {
        error_set(error, MIAI_ERROR_UNSUPPORTED, "no backend in the list takes");
    }
    if (!(reported_types[node->op] & TYPE_BIT(dtype))) {
        reported_types[node->op] |= TYPE_BIT(dtype);
        error_append(error, "%s %s on %s (node '%s')", first ? "" : ",", op_name(node->op), miai_dtype_name(dtype),
                     node_title(node));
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
            report_declined(node, reported_types, status == MIAI_OK, error);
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

static int by_turn(const void *left_item, const void *right_item) {
    const placed_node *left = left_item;
    const placed_node *right = right_item;
    if (left->turn != right->turn) {
        return left->turn < right->turn ? -1 : 1;
    }
    return left->node->index < right->node->index ? -1 : 1;
}

/* The segment's own copy of `node`. A node from outside the segment is added on first use. */
static const miai_node *operand_in(partitioner *job, segment *part, const miai_node *node) {
    node_state *state = &job->states[node->index];
    if (state->copied_into != part->graph) {
        state->copied_into = part->graph;
        if (node->data) {
            state->copy = graph_add_copy(part->graph, node, NULL);
        } else {
            part->reads[part->graph->input_count] = node;
            state->copy = graph_input_like(part->graph, node);
        }
    }
    return state->copy;
}

static miai_status build_segment(partitioner *job, const placed_node *nodes, size_t count, segment *part, arena *memory,
                                 miai_error *error) {
    size_t edges = 0;
    for (size_t i = 0; i < count; i++) {
        edges += nodes[i].node->input_count;
    }
    graph *g = part->graph = graph_new(error);
    part->reads = arena_alloc(memory, edges, sizeof(miai_node *));
    part->writes = arena_alloc(memory, count, sizeof(miai_node *));
    const miai_node **outputs = arena_alloc(memory, count, sizeof(miai_node *));
    const miai_node **operands = arena_alloc(&job->scratch, edges, sizeof(miai_node *));
    if (!g || !part->reads || !part->writes || !outputs || !operands) {
        return error_no_memory(error);
    }
    graph_borrow_from(g, job->whole);
    for (size_t i = 0; i < count; i++) {
        const miai_node *node = nodes[i].node;
        node_state *state = &job->states[node->index];
        for (size_t k = 0; k < node->input_count; k++) {
            operands[k] = operand_in(job, part, node->inputs[k]);
        }
        state->copied_into = g;
        state->copy = graph_add_copy(g, node, operands);
        if (state->leaves_turn) {
            part->writes[g->output_count] = node;
            outputs[g->output_count] = state->copy;
            graph_add_result(g, node->name, state->copy);
        }
    }
    part->view = (miai_graph){g->node_count, g->nodes, g->input_count, g->inputs, g->output_count, outputs};
    return graph_status(g, error);
}

static miai_status build_segments(partitioner *job, size_t backend_count, partition *result, miai_error *error) {
    qsort(job->order, job->order_count, sizeof *job->order, by_turn);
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
    partitioner job = {.whole = g};
    job.states = arena_alloc(&job.scratch, g->node_count, sizeof *job.states);
    job.order = arena_alloc(&job.scratch, g->node_count, sizeof *job.order);
    for (size_t i = 0; job.states && input_turns && i < g->input_count; i++) {
        job.states[g->inputs[i]->index].turn = input_turns[i];
    }
    miai_status status = job.states && job.order ? assign_turns(&job, backends, error) : error_no_memory(error);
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
