#include "core/check/fragment.h"

#include "core/base/error.h"
#include "core/check/rounding.h"
#include "core/runtime/finite.h"

#include <stdlib.h>
#include <string.h>

#define TAG_MARK '#'

/* ---- Values ---- */

miai_status store_open(value_store *store, size_t node_count, miai_error *error) {
    store->values = calloc(node_count + 1, sizeof(miai_tensor *));
    store->count = store->values ? node_count : 0;
    return store->values ? MIAI_OK : error_no_memory(error);
}

miai_status store_put(value_store *store, const miai_node *node, const miai_tensor *value, miai_error *error) {
    miai_tensor named = *value;
    named.name = node->name;
    miai_tensor *copy = tensor_copy(&named, error);
    store_drop(store, node->index);
    store->values[node->index] = copy;
    return copy ? MIAI_OK : MIAI_ERROR_MEMORY;
}

void store_drop(value_store *store, size_t index) {
    miai_tensor_free(store->values[index]);
    store->values[index] = NULL;
}

void store_close(value_store *store) {
    for (size_t i = 0; i < store->count; i++) {
        store_drop(store, i);
    }
    free(store->values);
    *store = (value_store){0};
}

/* A graph output's use_count is one more than its readers, so its value is never dropped. */
void store_drop_spent(value_store *store, value_store *second, node_list members, size_t *reads_so_far) {
    for (size_t i = 0; i < members.count; i++) {
        for (size_t k = 0; k < members.nodes[i]->input_count; k++) {
            const miai_node *input = members.nodes[i]->inputs[k];
            if (++reads_so_far[input->index] == input->use_count) {
                store_drop(store, input->index);
                store_drop(second ? second : store, input->index);
            }
        }
    }
}

/* ---- Cutting ---- */

typedef struct cutter {
    fragment *piece;
    const value_store *store;
    const cut_style *style;
    map copies; /* by the index in the whole graph */
    map names;  /* the nodes' names, which generated names must avoid; each maps to its first node */
} cutter;

static const miai_node *copy_of(const cutter *job, const miai_node *node) {
    return map_get(&job->copies, &node->index, sizeof node->index);
}

static const miai_node *remember(cutter *job, const miai_node *node, const miai_node *copy) {
    if (copy && !map_put(&job->copies, &node->index, sizeof node->index, copy)) {
        return graph_fail(job->piece->graph, MIAI_ERROR_MEMORY, "out of memory");
    }
    return copy;
}

static const char *unused_name(cutter *job, const char *stem, size_t number) {
    const char *name = arena_format(&job->piece->memory, "%s%zu", stem, number);
    while (name && map_get_text(&job->names, name)) {
        name = arena_format(&job->piece->memory, "%s_", name);
    }
    if (!name) {
        graph_fail(job->piece->graph, MIAI_ERROR_MEMORY, "out of memory");
    }
    return name ? name : stem;
}

static const miai_node *add_input(cutter *job, const miai_node *node) {
    const cut_style *style = job->style;
    graph *g = job->piece->graph;
    miai_tensor *input = &job->piece->inputs[g->input_count];
    job->piece->reads[g->input_count] = node;
    *input = (miai_tensor){unused_name(job, "input", g->input_count), node->dtype, node->rank, {0}, node->data};
    memcpy(input->shape, node->shape, sizeof input->shape);
    if (!node->data) {
        input->data = job->store->values[node->index]->data;
    }
    if (style->row_count > 0 && !node->data && node->rank > 0 && node->shape[0] == style->batch) {
        input->shape[0] = style->row_count;
        size_t row_bytes = miai_node_bytes(node) / (size_t)style->batch;
        input->data = (const char *)input->data + (size_t)style->first_row * row_bytes;
    }
    return graph_input(g, input->name, input->dtype, input->rank, input->shape);
}

static const miai_node *operand_for(cutter *job, const miai_node *reader, const miai_node *node) {
    const miai_node *copy = copy_of(job, node);
    if (copy) {
        return copy;
    }
    bool opened = job->style->open_constants && (reader->op == MIAI_OP_MUL || reader->op == MIAI_OP_ADD);
    bool stays_constant = node->op == MIAI_OP_CONSTANT && !opened;
    return remember(job, node, stays_constant ? graph_add_like(job->piece->graph, node, NULL) : add_input(job, node));
}

/* The tag goes in the label, so that backends still see the tensor's own name. */
static void copy_node(cutter *job, const miai_node *node, const miai_node **operands) {
    graph *g = job->piece->graph;
    for (size_t i = 0; i < node->input_count; i++) {
        operands[i] = operand_for(job, node, node->inputs[i]);
    }
    const miai_node *copy = remember(job, node, graph_add_like(g, node, operands));
    if (job->style->tagged) {
        const char *label = arena_format(&job->piece->memory, "%s%c%zu", node_title(node), TAG_MARK, node->index);
        (void)(label ? graph_name(g, copy, NULL, label) : graph_fail(g, MIAI_ERROR_MEMORY, "out of memory"));
    }
}

size_t fragment_tag_of(const miai_node *planned) {
    const node_notes *notes = notes_of(planned);
    const char *label = notes->origin ? notes->origin : notes->label;
    const char *mark = label ? strrchr(label, TAG_MARK) : NULL;
    return mark ? (size_t)strtoull(mark + 1, NULL, 10) : SIZE_MAX;
}

static void add_results(cutter *job, node_list list) {
    graph *g = job->piece->graph;
    for (size_t i = 0; i < list.count && graph_status(g, NULL) == MIAI_OK; i++) {
        const miai_node *node = list.nodes[i];
        const miai_node *copy = copy_of(job, node);
        if (copy->use_count < node->use_count) {
            bool keeps_name = node->name[0] != '\0' && map_get_text(&job->names, node->name) == node;
            job->piece->writes[g->result_count] = node;
            graph_add_result(g, keeps_name ? node->name : unused_name(job, "output", g->result_count), copy);
        }
    }
}

static bool reserve_names(cutter *job, node_list list) {
    bool stored = true;
    for (size_t i = list.count; stored && i-- > 0;) {
        stored = map_put_text(&job->names, list.nodes[i]->name, list.nodes[i]);
    }
    return stored;
}

miai_status fragment_cut(fragment *piece, node_list list, const value_store *store, const cut_style *style,
                         miai_error *error) {
    size_t edges = 0;
    for (size_t i = 0; i < list.count; i++) {
        edges += list.nodes[i]->input_count;
    }
    *piece = (fragment){.graph = graph_new(error)};
    piece->reads = arena_alloc(&piece->memory, edges, sizeof(miai_node *));
    piece->writes = arena_alloc(&piece->memory, list.count, sizeof(miai_node *));
    piece->inputs = arena_alloc(&piece->memory, edges, sizeof *piece->inputs);
    const miai_node **operands = arena_alloc(&piece->memory, edges, sizeof(miai_node *));
    cutter job = {.piece = piece, .store = store, .style = style};
    bool ready =
        piece->graph && piece->reads && piece->writes && piece->inputs && operands && reserve_names(&job, list);
    for (size_t i = 0; ready && i < list.count && graph_status(piece->graph, NULL) == MIAI_OK; i++) {
        copy_node(&job, list.nodes[i], operands);
    }
    if (ready) {
        add_results(&job, list);
    }
    map_free(&job.copies);
    map_free(&job.names);
    return ready ? graph_status(piece->graph, error) : error_no_memory(error);
}

void fragment_free(fragment *piece) {
    graph_free(piece->graph);
    arena_free(&piece->memory);
    *piece = (fragment){0};
}

miai_status fragment_keep_results(const fragment *piece, const harness_run *run, value_store *store,
                                  miai_error *error) {
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < piece->graph->result_count; i++) {
        status = store_put(store, piece->writes[i], &run->results[i], error);
    }
    return status;
}

/* ---- Running ---- */

miai_status fragment_evaluate(harness *tester, node_list list, const value_store *from, value_store *into,
                              miai_error *error) {
    fragment piece;
    harness_run run = {0};
    miai_status status = fragment_cut(&piece, list, from, &(cut_style){0}, error);
    status = status == MIAI_OK ? harness_run_graph(tester, piece.graph, piece.inputs, &run, error) : status;
    status = status == MIAI_OK ? fragment_keep_results(&piece, &run, into, error) : status;
    harness_run_end(&run);
    fragment_free(&piece);
    return status;
}

miai_status finding_add(finding *found, size_t result, const miai_tensor *actual, const miai_tensor *expected,
                        double tolerance, const leeway *extra, miai_error *error) {
    comparison next;
    miai_status status = compare_with_leeway(actual, expected, tolerance, extra, &next, error);
    bool failed = next.mismatch_count > 0;
    if (result == 0 || (failed == found->failed ? next.relative_error > found->worst.relative_error : failed)) {
        *found = (finding){failed, result, next};
    }
    return status;
}

static miai_status compare_results(probe *test, double tolerance, const leeway_list *extra, miai_error *error) {
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < test->piece.graph->result_count; i++) {
        status = finding_add(&test->found, i, &test->actual.results[i], &test->expected.results[i], tolerance,
                             leeway_at(extra, i), error);
    }
    return status;
}

static miai_status judge_results(probe *test, const harness_pair *sides, miai_error *error) {
    leeway_list extra = {0};
    miai_status status = compare_results(test, sides->tolerance, &extra, error);
    if (status == MIAI_OK && test->found.failed) {
        disagreement found = {test->piece.graph,
                              test->piece.inputs,
                              test->actual.results,
                              test->expected.results,
                              sides->tolerance,
                              sides->tolerance,
                              false};
        status = leeway_measure(&extra, sides->against, &found, error);
    }
    status = status == MIAI_OK && extra.items ? compare_results(test, sides->tolerance, &extra, error) : status;
    leeway_free(&extra);
    return status;
}

static miai_status run_side(harness *tester, bool fuses, const fragment *piece, harness_run *result,
                            miai_error *error) {
    return (fuses ? harness_run_fused : harness_run_graph)(tester, piece->graph, piece->inputs, result, error);
}

miai_status probe_run(probe *test, const harness_pair *sides, miai_error *error) {
    const fragment *piece = &test->piece;
    miai_status status = run_side(sides->against, sides->against_fuses, piece, &test->expected, error);
    status = status == MIAI_OK ? run_side(sides->tested, sides->tested_fuses, piece, &test->actual, error) : status;
    status = status == MIAI_OK ? judge_results(test, sides, error) : status;
    for (size_t i = 0; status == MIAI_OK && i < piece->graph->result_count; i++) {
        size_t fault = sides->wants_finite ? finite_find_fault(&test->actual.results[i]) : SIZE_MAX;
        if (fault != SIZE_MAX && !test->found.failed) {
            test->found.failed = true;
            test->found.worst.worst = fault;
        }
    }
    test->found.failed |= test->actual.trespass[0] != '\0';
    return status;
}

miai_status probe_nodes(probe *test, const harness_pair *sides, node_list list, const value_store *store,
                        miai_error *error) {
    *test = (probe){0};
    miai_status status = fragment_cut(&test->piece, list, store, &(cut_style){0}, error);
    return status == MIAI_OK ? probe_run(test, sides, error) : status;
}

void probe_end(probe *test) {
    harness_run_end(&test->actual);
    harness_run_end(&test->expected);
    fragment_free(&test->piece);
}
