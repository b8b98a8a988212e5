/* The order of the search, and its verdict. */
#include "core/check/localise/localise.h"

#include "core/base/error.h"
#include "core/check/localise/describe.h"
#include "core/check/localise/finite.h"
#include "core/check/localise/reproducer.h"
#include "core/check/localise/sweep.h"
#include "core/runtime/session.h"

#include <math.h>

/* If the whole model's error is over this many times that of its groups run in turn, rounding does not explain it. */
#define ACCUMULATION_MARGIN 4

typedef enum verdict {
    VERDICT_NO_FAULT,
    VERDICT_FAULT,
    VERDICT_FAULT_IN_FUSION,
    VERDICT_FAULT_IN_CONTEXT,
    VERDICT_FAULT_IN_PATTERN,
    VERDICT_ACCUMULATED,
    VERDICT_NOT_REPRODUCIBLE,
    VERDICT_NOT_FINITE,
    VERDICT_OVERFLOW
} verdict;

static const char *const verdict_names[] = {"no_fault",         "fault",       "fault_in_fusion",  "fault_in_context",
                                            "fault_in_pattern", "accumulated", "not_reproducible", "not_finite",
                                            "overflow"};

typedef struct study {
    const localise_request *request;
    harness_pair sides;
    graph *graph;   /* the tested side's: sized and fused, but not lowered */
    graph *written; /* the same before fusion, once it is needed */
    value_store inputs;
    fragment whole;
    harness_run whole_run; /* on the tested side */
    grouping parts;
    verdict verdict;
    suspect culprit;
    overflow too_large;
    bool has_evidence;
    arena memory;
} study;

/* Runs the whole graph once more, tagged, to learn the tested side's steps. */
static miai_status open_study(study *job, miai_error *error) {
    miai_error cause;
    job->graph = harness_sized_graph(job->sides.tested, job->request->inputs, &cause);
    if (!job->graph) {
        return error_copy(error, &cause);
    }
    miai_status status = store_inputs(&job->inputs, job->graph, job->request->inputs, &job->request->sides, error);
    status = status == MIAI_OK ? group_nodes(job->graph, NULL, &job->memory, &job->parts, error) : status;
    if (status != MIAI_OK || job->parts.count == 0) {
        return status;
    }
    fragment *whole = &job->whole;
    status = fragment_cut(whole, job->parts.order, &job->inputs, &(cut_style){.tagged = true}, error);
    status = status == MIAI_OK
                 ? harness_run_graph(job->sides.tested, whole->graph, whole->inputs, &job->whole_run, error)
                 : status;
    return status == MIAI_OK ? group_nodes(job->graph, job->whole_run.plan, &job->memory, &job->parts, error) : status;
}

static void close_study(study *job) {
    suspect_close(&job->culprit);
    harness_run_end(&job->whole_run);
    fragment_free(&job->whole);
    store_close(&job->inputs);
    graph_free(job->graph);
    graph_free(job->written);
    arena_free(&job->memory);
}

static miai_status run_sweep(study *job, sweep *pass, grouping *parts, miai_error *error) {
    pass->graph = job->graph;
    pass->sides = &job->sides;
    pass->inputs = job->request->inputs;
    miai_status status = sweep_groups(pass, parts, error);
    job->has_evidence |= pass->has_evidence;
    job->culprit = pass->first_fault;
    pass->first_fault = (suspect){0};
    return status;
}

static miai_status blame_group(study *job, miai_error *error) {
    miai_status status = suspect_single_out(&job->culprit, &job->sides, error);
    status = status == MIAI_OK ? suspect_shrink(&job->culprit, &job->sides, error) : status;
    job->verdict = job->culprit.members.count == 1 ? VERDICT_FAULT : VERDICT_FAULT_IN_FUSION;
    return status;
}

static miai_status blame_window(study *job, double explained_error, miai_error *error) {
    /* A wider tolerance keeps the search from following rounding error that only accumulates. */
    if (job->sides.tolerance > 0 && isfinite(explained_error)) {
        job->sides.tolerance = fmax(job->sides.tolerance, ACCUMULATION_MARGIN * explained_error);
    }
    miai_status status = suspect_open(&job->culprit, job->parts.order, &job->inputs, error);
    status = status == MIAI_OK ? suspect_shrink(&job->culprit, &job->sides, error) : status;
    job->verdict = job->culprit.members.count == 1 ? VERDICT_FAULT : VERDICT_FAULT_IN_CONTEXT;
    return status;
}

/* A group's large result may hide a fault in a small tensor inside it. */
static miai_status blame_hidden_node(study *job, miai_error *error) {
    grouping singles;
    sweep pass = {0};
    miai_status status = group_nodes(job->graph, NULL, &job->memory, &singles, error);
    if (status == MIAI_OK && singles.count > job->parts.count) {
        status = run_sweep(job, &pass, &singles, error);
    }
    sweep_close(&pass);
    job->verdict = job->culprit.members.count > 0 ? VERDICT_FAULT : VERDICT_ACCUMULATED;
    return status;
}

/* Each group is right by itself. If the groups run in turn are as far off as the whole model, the error accumulates. */
static miai_status explain_mismatch(study *job, const sweep *pass, miai_error *error) {
    finding whole = {0};
    finding pieces = {0};
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && job->whole.graph && i < job->whole.graph->result_count; i++) {
        size_t index = job->whole.writes[i]->index;
        const miai_tensor *expected = pass->expected.values[index];
        status = finding_add(&whole, i, &job->whole_run.results[i], expected, job->sides.tolerance, NULL, error);
        if (status == MIAI_OK) {
            status =
                finding_add(&pieces, i, pass->accumulated.values[index], expected, job->sides.tolerance, NULL, error);
        }
    }
    bool trespassed = job->whole_run.trespass[0] != '\0';
    if (status != MIAI_OK || !(whole.failed || trespassed)) {
        job->verdict = VERDICT_NOT_REPRODUCIBLE;
        return status;
    }
    double explained = pieces.worst.relative_error;
    if (!trespassed && explained > 0 && whole.worst.relative_error <= ACCUMULATION_MARGIN * explained) {
        return blame_hidden_node(job, error);
    }
    return blame_window(job, explained, error);
}

/* If nodes give infinity only together and at half precision, a tensor between them overflows float16. */
static miai_status blame_overflow(study *job, miai_error *error) {
    if (job->verdict != VERDICT_FAULT_IN_CONTEXT ||
        harness_session(job->sides.tested)->config->precision != MIAI_PRECISION_HALF) {
        return MIAI_OK;
    }
    probe test;
    miai_status status = probe_nodes(&test, &job->sides, job->culprit.members, &job->culprit.values, error);
    if (status == MIAI_OK && isinf(test.found.worst.max_error)) {
        status = suspect_find_overflow(&job->culprit, &job->sides, &job->too_large, error);
    }
    probe_end(&test);
    job->verdict = job->too_large.node ? VERDICT_OVERFLOW : job->verdict;
    return status;
}

/* If the expected side is not finite either, the cause is in the model or its inputs. */
static miai_status blame_model(study *job, miai_error *error) {
    size_t position = job->request->not_finite;
    if (position == SIZE_MAX) {
        return MIAI_OK;
    }
    job->verdict = VERDICT_NOT_FINITE;
    job->sides.wants_finite = true;
    return suspect_trace_not_finite(&job->culprit, &job->sides, job->parts.order, &job->inputs,
                                    job->graph->outputs[position].node, error);
}

static miai_status suspect_all_written(study *job, miai_error *error) {
    miai_error cause;
    job->written = harness_sized_graph(job->sides.against, job->request->inputs, &cause);
    if (!job->written) {
        return error_copy(error, &cause);
    }
    grouping singles;
    value_store inputs = {0};
    miai_status status = group_nodes(job->written, NULL, &job->memory, &singles, error);
    status = status == MIAI_OK ? store_inputs(&inputs, job->written, job->request->inputs, &job->request->sides, error)
                               : status;
    status = status == MIAI_OK ? suspect_open(&job->culprit, singles.order, &inputs, error) : status;
    store_close(&inputs);
    return status;
}

/* The groups come from the fused graph. This compares that with the written graph, both on the expected side. */
static miai_status blame_pattern(study *job, miai_error *error) {
    if (harness_session(job->sides.against)->fuses || job->parts.count == 0) {
        return MIAI_OK;
    }
    harness_pair sides = {job->sides.against, job->sides.against, job->request->model_tolerance, .tested_fuses = true};
    probe test = {0};
    miai_status status = suspect_all_written(job, error);
    status = status == MIAI_OK ? probe_nodes(&test, &sides, job->culprit.members, &job->culprit.values, error) : status;
    bool differs = status == MIAI_OK && test.found.failed;
    probe_end(&test);
    if (!differs) {
        suspect_close(&job->culprit);
        return status;
    }
    job->verdict = VERDICT_FAULT_IN_PATTERN;
    job->sides = sides;
    return suspect_shrink(&job->culprit, &sides, error);
}

static miai_status search(study *job, miai_error *error) {
    sweep pass = {.past_first_fault = job->request->whole_series};
    miai_status status = run_sweep(job, &pass, &job->parts, error);
    if (status == MIAI_OK && job->culprit.members.count > 0) {
        status = blame_group(job, error);
    } else if (status == MIAI_OK && job->request->mismatch) {
        status = blame_model(job, error);
        status = status == MIAI_OK && job->verdict == VERDICT_NO_FAULT ? blame_pattern(job, error) : status;
        status = status == MIAI_OK && job->verdict == VERDICT_NO_FAULT ? explain_mismatch(job, &pass, error) : status;
    }
    sweep_close(&pass);
    return status == MIAI_OK ? blame_overflow(job, error) : status;
}

/* The group of the culprit's last node, or else the first whose accumulated error is too large. NAN if neither. */
static double depth_to_blame(const study *job) {
    node_list culprit = job->culprit.members;
    for (size_t depth = 0; depth < job->parts.measured_count; depth++) {
        const node_group *group = &job->parts.groups[depth];
        bool found = job->verdict == VERDICT_ACCUMULATED && group->accumulated_failed;
        for (size_t i = 0; culprit.count > 0 && i < group->members.count; i++) {
            found = found || group->members.nodes[i] == culprit.nodes[culprit.count - 1];
        }
        if (found) {
            return (double)depth;
        }
    }
    return NAN;
}

static miai_status report_culprit(const study *job, json_builder *json, cJSON *object, bool *trespassed,
                                  miai_error *error) {
    probe test;
    miai_status status = probe_nodes(&test, &job->sides, job->culprit.members, &job->culprit.values, error);
    if (status == MIAI_OK) {
        cJSON *fault = json_add_object(json, object, "fault");
        describe_fault(json, fault, job->culprit.members, &test);
        json_add_bool(json, fault, "repeats", test.found.failed);
        *trespassed = test.actual.trespass[0] != '\0';
    }
    probe_end(&test);
    if (status != MIAI_OK || !job->request->reproducer_dir) {
        return status;
    }
    return reproducer_write(job->request, &job->culprit, &job->sides, json, object, error);
}

miai_status localise(const localise_request *request, json_builder *json, localise_result *result, miai_error *error) {
    study job = {.request = request, .sides = request->sides};
    miai_status status = open_study(&job, error);
    status = status == MIAI_OK ? search(&job, error) : status;
    if (status == MIAI_OK) {
        cJSON *object = json_add_object(json, json->root, "localisation");
        json_add_text(json, object, "verdict", verdict_names[job.verdict]);
        json_add_number(json, object, "depth", depth_to_blame(&job));
        if (job.too_large.node) {
            cJSON *tensor = json_add_object(json, object, "overflow");
            json_add_text(json, tensor, "node", node_title(job.too_large.node));
            json_add_text(json, tensor, "tensor", job.too_large.node->name);
            json_add_number(json, tensor, "largest", job.too_large.largest);
        }
        json_add_number(json, object, "tolerance", request->sides.tolerance);
        result->has_evidence = job.has_evidence;
        result->has_fault = job.culprit.members.count > 0;
        status = result->has_fault ? report_culprit(&job, json, object, &result->trespassed, error) : MIAI_OK;
        describe_groups(json, object, &job.parts);
    } else {
        error_prefix(error, "%s while localising", request->mismatch ? "the check failed, and then" : "failed");
    }
    close_study(&job);
    return status;
}
