/* A hash of what a loaded model computes. */
#include "core/graph/attrs.h"
#include "core/runtime/model.h"

#include <miai/tools.h>
#include <string.h>

static uint64_t with_number(uint64_t hash, uint64_t number) {
    return hash_bytes(&number, sizeof number, hash);
}

static uint64_t with_text(uint64_t hash, const char *text) {
    return hash_bytes(text, strlen(text) + 1, hash);
}

static uint64_t with_node(uint64_t hash, const graph *g, const miai_node *node) {
    if (node->data) {
        return with_number(hash, node->content_id);
    }
    if (node->op == MIAI_OP_INPUT) {
        return with_text(with_text(hash, node->name), node_describe(g, node).text);
    }
    for (size_t i = 0; i < node->input_count; i++) {
        hash = with_number(hash, node->inputs[i]->index);
    }
    return attrs_hash(node->op, node->attrs, with_number(hash, node->op));
}

uint64_t miai_model_fingerprint(const miai_model *model) {
    if (!model) {
        return 0;
    }
    const graph *g = model->net.graph;
    uint64_t hash = with_text(0, model->metadata_text);
    for (size_t i = 0; i < g->node_count; i++) {
        hash = with_node(hash, g, g->nodes[i]);
    }
    for (size_t i = 0; i < g->output_count; i++) {
        hash = with_number(i < g->result_count ? with_text(hash, g->outputs[i].name) : hash, g->outputs[i].node->index);
    }
    return hash;
}
