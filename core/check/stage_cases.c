#include "core/check/stage_cases.h"

#include "core/base/error.h"
#include "core/check/rounding.h"
#include "core/runtime/finite.h"
#include "core/runtime/outputs.h"

#include <stdlib.h>

miai_status stage_cases_open(stage_cases *cases, const staging *cut, stage_judge judge, miai_error *error) {
    *cases = (stage_cases){.judge = judge};
    cases->items = arena_alloc(&cases->memory, cut->stage_count, sizeof *cases->items);
    cases->count = cases->items ? cut->stage_count : 0;
    return cases->items ? MIAI_OK : error_no_memory(error);
}

void stage_cases_close(stage_cases *cases) {
    for (stage_case *item = cases->items; item && item < cases->items + cases->count; item++) {
        harness_run_end(&item->expected);
        harness_close(item->tester);
        graph_free(item->sized);
    }
    arena_free(&cases->memory);
    *cases = (stage_cases){0};
}

static graph *size_running_stage(const miai_context *context, miai_error *error) {
    return pass_specialise(context->running.graph, &(specialisation){.inputs = context->running.shapes}, NULL, error);
}

static void keep_case(stage_cases *cases, stage_case *item, const miai_context *context) {
    size_t count = context->running.graph->input_count;
    graph_free(item->sized);
    item->sized = size_running_stage(context, &cases->error);
    item->run = item->run_count;
    item->not_finite = item->differs ? item->not_finite : SIZE_MAX;
    item->inputs = arena_copy(&cases->memory, context->running.inputs, count * sizeof *item->inputs);
    for (size_t i = 0; item->inputs && i < count; i++) {
        item->inputs[i].data = arena_copy(&cases->memory, item->inputs[i].data, tensor_bytes(&item->inputs[i]));
    }
    if (cases->memory.ran_out) {
        error_no_memory(&cases->error);
    }
}

/* A result that the run did not want is taken from `expected`. The caller frees the list. */
static miai_tensor *running_results(const miai_context *context, const miai_tensor *expected) {
    size_t count = context->running.graph->result_count;
    const bool *wanted = context->slots->stages[context->running.stage].wanted;
    const graph_output *planned = context->current->plan->graph->outputs;
    miai_tensor *results = calloc(count + 1, sizeof *results);
    for (size_t i = 0; results && i < count; i++) {
        results[i] = expected[i];
        results[i].data = wanted[i] ? outputs_address(context, planned++->node) : expected[i].data;
    }
    return results;
}

static bool all_agree(const disagreement *found, size_t count, const leeway_list *extra) {
    bool agree = true;
    for (size_t i = 0; agree && i < count; i++) {
        agree = compare_agrees(&found->actual[i], &found->expected[i], found->tolerance, leeway_at(extra, i));
    }
    return agree;
}

static bool results_differ(stage_cases *cases, const miai_context *context, const miai_tensor *actual,
                           const miai_tensor *expected) {
    double tolerance = cases->judge.sides->tolerance;
    size_t count = context->running.graph->result_count;
    disagreement found = {NULL, context->running.inputs, actual, expected, tolerance, tolerance, false};
    leeway_list extra = {0};
    if (all_agree(&found, count, &extra)) {
        return false;
    }
    graph *sized = size_running_stage(context, &cases->error);
    found.graph = sized;
    bool agree = sized && leeway_measure(&extra, cases->judge.sides->against, &found, &cases->error) == MIAI_OK &&
                 extra.items && all_agree(&found, count, &extra);
    leeway_free(&extra);
    graph_free(sized);
    return !agree;
}

static miai_status run_expected(stage_cases *cases, stage_case *item, const running_graph *running) {
    if (item->tester) {
        return harness_repeat(item->tester, running->inputs, &item->expected, &cases->error);
    }
    item->tester = harness_for_graph(cases->judge.sides->against, running->graph, &cases->error);
    return item->tester ? harness_run_model(item->tester, running->inputs, &item->expected, &cases->error)
                        : cases->error.status;
}

static void judge_run(stage_cases *cases, stage_case *item, const miai_context *context) {
    if (run_expected(cases, item, &context->running) != MIAI_OK) {
        return;
    }
    const miai_tensor *expected = item->expected.results;
    miai_tensor *actual = running_results(context, expected);
    if (!actual) {
        error_no_memory(&cases->error);
        return;
    }
    item->not_finite = SIZE_MAX;
    for (size_t i = context->running.graph->result_count; cases->judge.sides->wants_finite && i-- > 0;) {
        item->not_finite = finite_find_fault(&expected[i]) != SIZE_MAX ? i : item->not_finite;
    }
    item->differs = item->not_finite != SIZE_MAX || results_differ(cases, context, actual, expected);
    free(actual);
}

void stage_cases_note(void *user, miai_context *context) {
    stage_cases *cases = user;
    stage_case *item = &cases->items[context->running.stage];
    if (cases->error.status == MIAI_OK && !item->differs) {
        if (cases->judge.sides && item->run_count >= cases->judge.first_run) {
            judge_run(cases, item, context);
        }
        if (cases->error.status == MIAI_OK && (item->differs || !item->sized)) {
            keep_case(cases, item, context);
        }
    }
    item->run_count++;
}

miai_status stage_cases_record(stage_cases *cases, harness *runner, const miai_tensor *inputs, stage_judge judge,
                               miai_error *error) {
    if (stage_cases_open(cases, harness_session(runner)->staging, judge, error) != MIAI_OK) {
        return MIAI_ERROR_MEMORY;
    }
    miai_error cause;
    harness_run run;
    harness_set_observer(runner, stage_cases_note, cases);
    miai_status status = harness_run_model(runner, inputs, &run, &cause);
    harness_set_observer(runner, NULL, NULL);
    harness_run_end(&run);
    if (cases->error.status != MIAI_OK) {
        return error_copy(error, &cases->error);
    }
    return status == MIAI_ERROR_MEMORY ? error_copy(error, &cause) : MIAI_OK;
}

miai_status stage_case_sides(const stage_case *item, const harness_pair *of_model, harness_pair *sides,
                             miai_error *error) {
    miai_error cause;
    *sides = *of_model;
    sides->tested = harness_for_graph(of_model->tested, item->sized, &cause);
    sides->against = sides->tested ? harness_for_graph(of_model->against, item->sized, &cause) : NULL;
    return sides->against ? MIAI_OK : error_copy(error, &cause);
}
