/*
 * An elementwise node joins the group of each input that has its shape, as long as the group ends up with at most one
 * node that is not elementwise. A group closes once an outside node reads from it, so the group can always run at the
 * position of its last node.
 */
#include "gpu/fusion.h"

#include "gpu/epilogue.h"
#include "gpu/ops/table.h"

#include <stdlib.h>
#include <string.h>

typedef struct epilogue_size {
    size_t nodes;
    size_t tensors; /* an upper bound on those loaded and stored */
    size_t scalars;
} epilogue_size;

/* A union-find entry for each node. `open`, `anchor` and `size` are valid only at the root. */
typedef struct group {
    size_t parent;
    bool open;
    const miai_node *anchor; /* the node with a kernel of its own, if any */
    epilogue_size size;
    size_t reads_left; /* readers of this node that have not joined its group */
} group;

static group *root_of(group *groups, const miai_node *node) {
    group *root = &groups[node->index];
    while (root != &groups[root->parent]) {
        root = &groups[root->parent];
    }
    return root;
}

static bool same_shape(const miai_node *left, const miai_node *right) {
    return left->rank == right->rank && memcmp(left->shape, right->shape, (size_t)left->rank * sizeof(int64_t)) == 0;
}

/* What `node` adds to an epilogue if none of its inputs is in the same group. */
static epilogue_size size_of(const miai_node *node, bool is_anchor) {
    epilogue_size size = {.nodes = 1, .tensors = 1};
    for (size_t i = 0; !is_anchor && i < node->input_count; i++) {
        *(gpu_is_scalar(node->inputs[i]) ? &size.scalars : &size.tensors) += 1;
    }
    return size;
}

/* Merges the group of `input` into the group of `node`, if the rules and the epilogue's limits allow. */
static void try_to_join(group *groups, const miai_node *node, const miai_node *input) {
    group *own = &groups[node->index];
    group *other = root_of(groups, input);
    bool joined = other == own;
    if (!joined && (!other->open || !same_shape(node, input) || (own->anchor && other->anchor))) {
        return;
    }
    epilogue_size size = own->size;
    if (!joined) {
        size = (epilogue_size){size.nodes + other->size.nodes, size.tensors + other->size.tensors,
                               size.scalars + other->size.scalars};
    }
    /* The input need not be loaded, and after its last read not stored either. */
    size.tensors -= groups[input->index].reads_left == 1 ? 2 : 1;
    if (size.nodes <= EPILOGUE_MAX_NODES && size.tensors <= EPILOGUE_MAX_TENSORS &&
        size.scalars <= EPILOGUE_MAX_SCALARS) {
        groups[input->index].reads_left--;
        other->parent = node->index;
        own->anchor = own->anchor ? own->anchor : other->anchor;
        own->size = size;
    }
}

static void add_node(group *groups, const miai_node *node) {
    const gpu_op *op = gpu_op_for(node->op);
    group *own = &groups[node->index];
    *own =
        (group){node->index, !op || !op->has_no_epilogue, op ? node : NULL, size_of(node, op != NULL), node->use_count};
    /* Try the later input first, so that in x + f(x) the Add fuses into f. */
    size_t first = !op && node->input_count > 1 && node->inputs[1]->index > node->inputs[0]->index;
    for (size_t i = 0; !op && i < node->input_count; i++) {
        try_to_join(groups, node, node->inputs[(first + i) % node->input_count]);
    }
    for (size_t i = 0; i < node->input_count; i++) {
        group *read = root_of(groups, node->inputs[i]);
        read->open = read->open && read == own;
    }
}

/* A group's root is its last node, so roots in graph order are steps in running order. */
static void list_steps(gpu_builder *b, group *groups) {
    gpu_program *program = b->program;
    const miai_graph *graph = program->graph;
    const miai_node **free_place = program->step_nodes;
    for (size_t i = 0; i < graph->node_count; i++) {
        if (graph->nodes[i]->input_count > 0 && groups[i].parent == i) {
            gpu_step *step = &program->steps[program->step_count];
            b->step_of[i] = program->step_count++;
            step->nodes = free_place;
            free_place += groups[i].size.nodes;
            if (groups[i].anchor) {
                step->nodes[step->node_count++] = groups[i].anchor;
            }
        }
    }
    for (size_t i = 0; i < graph->node_count; i++) {
        const miai_node *node = graph->nodes[i];
        const group *root = root_of(groups, node);
        if (node->input_count > 0) {
            gpu_step *step = &program->steps[b->step_of[i] = b->step_of[root->parent]];
            if (node != root->anchor) {
                step->nodes[step->node_count++] = node;
            }
        }
        for (size_t k = 0; k < node->input_count; k++) {
            b->leaves_step[node->inputs[k]->index] |= root_of(groups, node->inputs[k]) != root;
        }
        b->leaves_step[i] = b->output_place[i] > 0;
    }
}

void gpu_form_steps(gpu_builder *b) {
    const miai_graph *graph = b->program->graph;
    group *groups = calloc(graph->node_count, sizeof *groups);
    if (!groups) {
        gpu_fail(b, MIAI_ERROR_MEMORY, "out of memory");
        return;
    }
    for (size_t i = 0; i < graph->node_count; i++) {
        groups[i].parent = i;
        if (graph->nodes[i]->input_count > 0) {
            add_node(groups, graph->nodes[i]);
        }
    }
    list_steps(b, groups);
    free(groups);
}
