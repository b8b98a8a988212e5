#include "core/check/localise/crash.h"

#include "core/base/error.h"
#include "core/check/localise/describe.h"
#include "core/check/localise/reproducer.h"
#include "core/check/localise/sweep.h"
#include "core/check/stage_cases.h"

#include <math.h>
#include <stdlib.h>

typedef struct crash_search {
    const localise_request *request;
    size_t fatal_piece;
    size_t piece_count;
    bool has_reported;
    graph *graph;
    value_store inputs;
    grouping singles;
    suspect culprit;
    arena memory;
} crash_search;

static miai_status run_piece(crash_search *job, node_list members, const value_store *values, miai_error *error) {
    harness *tested = job->request->sides.tested;
    if (++job->piece_count == job->fatal_piece) {
        return suspect_open(&job->culprit, members, values, error);
    }
    if (job->fatal_piece > 0) {
        return MIAI_OK;
    }
    value_store unused;
    miai_status status = store_open(&unused, values->count, error);
    harness_set_piece(tested, job->piece_count);
    status = status == MIAI_OK ? fragment_evaluate(tested, members, values, &unused, error) : status;
    harness_set_piece(tested, 0);
    store_close(&unused);
    return status;
}

/* Runs each group of at least `fewest_members` on the expected values. */
static miai_status run_pieces(crash_search *job, const grouping *parts, size_t fewest_members, miai_error *error) {
    size_t *reads_so_far = calloc(job->graph->node_count + 1, sizeof *reads_so_far);
    if (!reads_so_far) {
        return error_no_memory(error);
    }
    value_store values;
    miai_status status = store_inputs(&values, job->graph, job->request->inputs, &job->request->sides, error);
    for (size_t i = 0; status == MIAI_OK && i < parts->count && job->culprit.members.count == 0; i++) {
        node_list members = parts->groups[i].members;
        status = members.count >= fewest_members ? run_piece(job, members, &values, error) : MIAI_OK;
        if (status == MIAI_OK) {
            status = fragment_evaluate(job->request->sides.against, members, &values, &values, error);
        }
        store_drop_spent(&values, NULL, members, reads_so_far);
    }
    store_close(&values);
    free(reads_so_far);
    return status;
}

/* The whole graph is only compiled, to learn which nodes the backend fuses. */
static miai_status run_fused_pieces(crash_search *job, miai_error *error) {
    fragment whole;
    harness_run compiled = {0};
    grouping steps;
    miai_status status = fragment_cut(&whole, job->singles.order, &job->inputs, &(cut_style){.tagged = true}, error);
    if (status == MIAI_OK) {
        status = harness_compile(job->request->sides.tested, whole.graph, whole.inputs, &compiled, error);
    }
    status = status == MIAI_OK ? group_nodes(job->graph, compiled.plan, &job->memory, &steps, error) : status;
    status = status == MIAI_OK ? run_pieces(job, &steps, 2, error) : status;
    harness_run_end(&compiled);
    fragment_free(&whole);
    return status;
}

static miai_status search(crash_search *job, miai_error *error) {
    miai_error cause;
    job->graph = harness_sized_graph(job->request->sides.tested, job->request->inputs, &cause);
    if (!job->graph) {
        return error_copy(error, &cause);
    }
    miai_status status = store_inputs(&job->inputs, job->graph, job->request->inputs, &job->request->sides, error);
    status = status == MIAI_OK ? group_nodes(job->graph, NULL, &job->memory, &job->singles, error) : status;
    status = status == MIAI_OK ? run_pieces(job, &job->singles, 1, error) : status;
    bool goes_on = status == MIAI_OK && job->culprit.members.count == 0 && job->singles.count > 1;
    return goes_on ? run_fused_pieces(job, error) : status;
}

static miai_status describe(const crash_search *job, json_builder *json, miai_error *error) {
    cJSON *object = json_add_object(json, json->root, "localisation");
    json_add_text(json, object, "verdict", "crash");
    json_add_number(json, object, "depth", NAN);
    describe_groups(json, object, &(grouping){0});
    if (job->culprit.members.count == 0) {
        return MIAI_OK;
    }
    describe_nodes(json, json_add_object(json, object, "crash"), job->culprit.members);
    return job->request->reproducer_dir ? reproducer_write(job->request, &job->culprit, NULL, json, object, error)
                                        : MIAI_OK;
}

/* Searches one graph. It reports if it finds the piece, or if it is the last. `piece_count` goes on from the earlier.
 */
static miai_status search_graph(crash_search *job, bool is_last, json_builder *json, miai_error *error) {
    miai_status status = job->fatal_piece == SIZE_MAX ? MIAI_OK : search(job, error);
    bool reports = is_last || job->culprit.members.count > 0;
    status = status == MIAI_OK && reports ? describe(job, json, error) : status;
    suspect_close(&job->culprit);
    store_close(&job->inputs);
    graph_free(job->graph);
    arena_free(&job->memory);
    *job = (crash_search){.fatal_piece = job->fatal_piece, .piece_count = job->piece_count, .has_reported = reports};
    return status;
}

/* The stages and their inputs are those of the expected side, since the tested one does not get through. */
static miai_status search_stages(crash_search *job, const localise_request *of_model, json_builder *json,
                                 miai_error *error) {
    stage_cases cases;
    miai_status status = stage_cases_record(&cases, of_model->sides.against, of_model->inputs, (stage_judge){0}, error);
    for (size_t i = 0; status == MIAI_OK && i < cases.count && !job->has_reported; i++) {
        if (cases.items[i].sized) {
            localise_request request = *of_model;
            request.inputs = cases.items[i].inputs;
            job->request = &request;
            status = stage_case_sides(&cases.items[i], &of_model->sides, &request.sides, error);
            status = status == MIAI_OK ? search_graph(job, false, json, error) : status;
            harness_close(request.sides.tested);
            harness_close(request.sides.against);
        }
    }
    stage_cases_close(&cases);
    job->request = of_model;
    return status == MIAI_OK && !job->has_reported ? describe(job, json, error) : status;
}

miai_status localise_crash(const localise_request *request, size_t fatal_piece, json_builder *json, miai_error *error) {
    crash_search job = {.request = request, .fatal_piece = fatal_piece};
    return harness_session(request->sides.against)->staging && fatal_piece != SIZE_MAX
               ? search_stages(&job, request, json, error)
               : search_graph(&job, true, json, error);
}
