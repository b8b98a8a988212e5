#include "core/check/localise/sweep.h"

#include "core/base/error.h"
#include "core/check/evidence.h"
#include "core/runtime/session.h"

#include <stdlib.h>
#include <string.h>

miai_status store_inputs(value_store *store, const graph *g, const miai_tensor *inputs, const harness_pair *sides,
                         miai_error *error) {
    miai_status status = store_open(store, g->node_count, error);
    for (size_t i = 0; status == MIAI_OK && i < g->input_count; i++) {
        status = store_put(store, g->inputs[i], &inputs[i], error);
    }
    miai_tensor seed = {.dtype = MIAI_U64, .data = &harness_session(sides->tested)->config->seed};
    for (size_t i = 0; status == MIAI_OK && i < g->node_count; i++) {
        status = g->nodes[i]->op == MIAI_OP_RUN_SEED ? store_put(store, g->nodes[i], &seed, error) : MIAI_OK;
    }
    return status;
}

/* Points the fragment's inputs at other values, and says whether any differs. */
static bool feed_from(fragment *piece, const value_store *store) {
    bool changed = false;
    for (size_t i = 0; i < piece->graph->input_count; i++) {
        const miai_tensor *value = store->values[piece->reads[i]->index];
        changed = changed || memcmp(value->data, piece->inputs[i].data, tensor_bytes(value)) != 0;
        piece->inputs[i].data = value->data;
    }
    return changed;
}

static miai_status measure_accumulated(sweep *pass, probe *test, node_group *group, miai_error *error) {
    fragment *piece = &test->piece;
    miai_status status = MIAI_OK;
    if (feed_from(piece, &pass->accumulated)) {
        harness_run_end(&test->actual);
        status = harness_run_graph(pass->sides->tested, piece->graph, piece->inputs, &test->actual, error);
    }
    finding found = {0};
    for (size_t i = 0; status == MIAI_OK && i < piece->graph->result_count; i++) {
        status = finding_add(&found, i, &test->actual.results[i], &test->expected.results[i], pass->sides->tolerance,
                             NULL, error);
    }
    group->accumulated_error = found.worst.relative_error;
    group->accumulated_failed = found.failed;
    return status == MIAI_OK ? fragment_keep_results(piece, &test->actual, &pass->accumulated, error) : status;
}

static miai_status measure(sweep *pass, node_group *group, miai_error *error) {
    probe test;
    miai_status status = probe_nodes(&test, pass->sides, group->members, &pass->expected, error);
    group->local_error = test.found.worst.relative_error;
    group->local_failed = test.found.failed;
    if (status == MIAI_OK && !pass->has_evidence) {
        pass->has_evidence =
            !zeros_would_pass(test.expected.results, test.piece.graph->result_count, pass->sides->tolerance);
    }
    if (status == MIAI_OK && test.found.failed && pass->first_fault.members.count == 0) {
        status = suspect_open(&pass->first_fault, group->members, &pass->expected, error);
    }
    status = status == MIAI_OK ? measure_accumulated(pass, &test, group, error) : status;
    status = status == MIAI_OK ? fragment_keep_results(&test.piece, &test.expected, &pass->expected, error) : status;
    probe_end(&test);
    return status;
}

miai_status sweep_groups(sweep *pass, grouping *parts, miai_error *error) {
    size_t *reads_so_far = calloc(pass->graph->node_count + 1, sizeof *reads_so_far);
    if (!reads_so_far) {
        return error_no_memory(error);
    }
    miai_status status = store_inputs(&pass->expected, pass->graph, pass->inputs, pass->sides, error);
    status =
        status == MIAI_OK ? store_inputs(&pass->accumulated, pass->graph, pass->inputs, pass->sides, error) : status;
    const logger *log = &harness_session(pass->sides->tested)->config->log;
    while (status == MIAI_OK && parts->measured_count < parts->count &&
           (pass->past_first_fault || pass->first_fault.members.count == 0)) {
        log_progress(log, "localising", (double)parts->measured_count / (double)parts->count);
        node_group *group = &parts->groups[parts->measured_count++];
        status = measure(pass, group, error);
        store_drop_spent(&pass->expected, &pass->accumulated, group->members, reads_so_far);
    }
    log_progress(log, "localising", 1);
    free(reads_so_far);
    return status;
}

void sweep_close(sweep *pass) {
    store_close(&pass->expected);
    store_close(&pass->accumulated);
    suspect_close(&pass->first_fault);
}
