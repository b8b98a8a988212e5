#include "core/runtime/loan.h"

#include "core/base/error.h"
#include "core/base/reload.h"
#include "core/graph/constants.h"

typedef enum loan_state {
    NOT_HELD,
    LENT, /* held, so that no other session sheds it first, but readable only on request */
    KEPT  /* held and readable for the life of the program */
} loan_state;

static blob *storage_of(const miai_node *constant) {
    return notes_of(constant)->storage;
}

static void sort_constants(loan *lent, const miai_backend *table, void *device) {
    for (size_t i = 0; i < lent->graph->node_count; i++) {
        const miai_node *node = lent->graph->nodes[i];
        if (node->data) {
            blob_hold(storage_of(node));
            lent->states[i] = LENT;
        }
        for (size_t k = 0; k < node->input_count; k++) {
            if (node->inputs[k]->data && !(table->compile && table->packs && table->packs(device, node, k))) {
                lent->states[node->inputs[k]->index] = KEPT;
            }
        }
    }
}

miai_status loan_open(loan *lent, const miai_graph *g, const miai_backend *table, void *device, region *memory,
                      miai_error *error) {
    *lent = (loan){.graph = g, .states = region_alloc(memory, g->node_count, sizeof *lent->states)};
    if (!lent->states) {
        return error_no_memory(error);
    }
    sort_constants(lent, table, device);
    miai_status status = MIAI_OK;
    for (size_t i = 0; i < g->node_count && status == MIAI_OK; i++) {
        status = lent->states[i] == KEPT ? blob_reload(storage_of(g->nodes[i]), error) : MIAI_OK;
    }
    return status;
}

static void take_back(loan *lent, const miai_node *node) {
    if (node && lent->states[node->index] == LENT) {
        lent->states[node->index] = NOT_HELD;
        constants_unhold(&node, 1);
        blob_shed(storage_of(node));
    }
}

bool loan_read(loan *lent, const miai_node *constant) {
    if (constant != lent->being_read) {
        take_back(lent, lent->being_read);
    }
    lent->being_read = constant;
    if (lent->states[constant->index] == NOT_HELD) {
        blob_hold(storage_of(constant));
        lent->states[constant->index] = LENT;
    }
    return blob_reload(storage_of(constant), lent->failure) == MIAI_OK;
}

void loan_end(loan *lent) {
    for (size_t i = 0; i < lent->graph->node_count; i++) {
        take_back(lent, lent->graph->nodes[i]);
    }
    lent->failure = NULL;
}

void loan_close(loan *lent) {
    for (size_t i = 0; lent->states && i < lent->graph->node_count; i++) {
        if (lent->states[i] != NOT_HELD) {
            blob_unhold(storage_of(lent->graph->nodes[i]));
        }
    }
    *lent = (loan){0};
}
