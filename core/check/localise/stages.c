#include "core/check/localise/stages.h"

#include "core/base/error.h"
#include "core/check/stage_cases.h"

#include <math.h>
#include <string.h>

typedef struct stage_search {
    const localise_request *request;
    localise_result *result;
    json_builder best; /* the report on the stage that explains the most so far */
    int best_weight;
    json_builder all; /* has the groups of every stage */
    cJSON *groups;
    double group_count;
} stage_search;

static cJSON *member_of(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

/* A wrong node explains more than a stage whose errors add up, and that more than one that is right. */
static int weight_of(const localise_result *found, const cJSON *report) {
    const char *verdict = cJSON_GetStringValue(member_of(report, "verdict"));
    return found->has_fault ? 2 : verdict && strcmp(verdict, "no_fault") != 0;
}

/* Takes over `json`. */
static void merge_report(stage_search *job, json_builder *json, const localise_result *found, size_t stage,
                         size_t run) {
    cJSON *report = member_of(json->root, "localisation");
    cJSON *groups = member_of(report, "groups");
    cJSON *depth = member_of(report, "depth");
    if (cJSON_IsNumber(depth)) {
        cJSON_SetNumberHelper(depth, depth->valuedouble + cJSON_GetArraySize(job->groups));
    }
    while (groups && groups->child) {
        json_add(&job->all, job->groups, NULL, cJSON_DetachItemViaPointer(groups, groups->child));
    }
    job->group_count += cJSON_GetNumberValue(member_of(report, "group_count"));
    job->result->has_evidence |= found->has_evidence;
    int weight = weight_of(found, report);
    job->all.failed |= json->failed;
    if (weight <= job->best_weight) {
        cJSON_Delete(json->root);
        return;
    }
    json_add_number(json, report, "stage", (double)stage);
    json_add_number(json, report, "stage_run", (double)run);
    cJSON_Delete(job->best.root);
    job->best = *json;
    job->best_weight = weight;
    job->result->has_fault = found->has_fault;
    job->result->trespassed = found->trespassed;
}

static miai_status search_stage(stage_search *job, const stage_case *item, size_t stage, miai_error *error) {
    localise_request request = *job->request;
    request.inputs = item->inputs;
    request.mismatch = request.mismatch && item->differs;
    request.not_finite = item->not_finite;
    request.reproducer_dir = job->result->has_fault ? NULL : request.reproducer_dir;
    json_builder json = json_begin();
    localise_result found = {0};
    miai_status status = stage_case_sides(item, &job->request->sides, &request.sides, error);
    status = status == MIAI_OK ? localise(&request, &json, &found, error) : status;
    harness_close(request.sides.tested);
    harness_close(request.sides.against);
    merge_report(job, &json, &found, stage, item->run);
    return status;
}

static void write_report(stage_search *job, json_builder *json) {
    cJSON *report = cJSON_DetachItemFromObjectCaseSensitive(job->best.root, "localisation");
    if (report) {
        cJSON_DeleteItemFromObjectCaseSensitive(report, "group_count");
        cJSON_DeleteItemFromObjectCaseSensitive(report, "groups");
        report = json_add(json, json->root, "localisation", report);
    } else {
        report = json_add_object(json, json->root, "localisation");
        json_add_text(json, report, "verdict", job->request->mismatch ? "diverged" : "no_fault");
        json_add_number(json, report, "depth", NAN);
        json_add_number(json, report, "tolerance", job->request->sides.tolerance);
    }
    json_add_number(json, report, "group_count", job->group_count);
    json_add(json, report, "groups", cJSON_DetachItemViaPointer(job->all.root, job->groups));
    json->failed |= job->all.failed || job->best.failed;
}

miai_status localise_in_stages(const localise_request *request, json_builder *json, localise_result *result,
                               miai_error *error) {
    stage_search job = {.request = request, .result = result, .all = json_begin()};
    job.groups = json_add_array(&job.all, job.all.root, "groups");
    harness_pair judges = request->sides;
    judges.wants_finite = request->not_finite != SIZE_MAX;
    /* Each stage's first run is searched in any case. Whether it differs as a whole only helps to explain a mismatch.
     */
    stage_judge judge = {&judges, request->mismatch ? 0 : 1};
    stage_cases cases;
    miai_status status = stage_cases_record(&cases, request->sides.tested, request->inputs, judge, error);
    for (size_t i = 0; status == MIAI_OK && i < cases.count && (request->whole_series || !result->has_fault); i++) {
        status = cases.items[i].sized ? search_stage(&job, &cases.items[i], i, error) : MIAI_OK;
    }
    if (status == MIAI_OK) {
        write_report(&job, json);
    }
    stage_cases_close(&cases);
    cJSON_Delete(job.best.root);
    cJSON_Delete(job.all.root);
    return status;
}
