/*
 * The expected outputs come from the graph as written, on the tuned backend's default knobs: `reference` has vouched
 * for those on single nodes, and would take minutes on a large model.
 */
#include "core/tune/in_model.h"

#include "core/base/error.h"
#include "core/check/rounding.h"

#include <stdlib.h>
#include <string.h>

typedef struct candidate {
    const survey *found;
    const tunable *shape;
    const knob_values *values;
    backend *asking;
    arena *memory;
} candidate;

static miai_status sample_inputs(model_test *test, miai_error *error) {
    size_t count = test->context->session->graph->input_count;
    test->inputs = calloc(count + 1, sizeof *test->inputs);
    test->samples = (miai_tensor **)calloc(count + 1, sizeof(miai_tensor *));
    if (!test->inputs || !test->samples) {
        return error_no_memory(error);
    }
    for (size_t i = 0; i < count; i++) {
        test->inputs[i] = test->context->inputs[i];
        if (!test->context->staging && !test->context->session->decides_shape[i]) {
            test->samples[i] = miai_tensor_sample(test->model, &test->inputs[i], test->seed, error);
            if (!test->samples[i]) {
                return error->status;
            }
            test->inputs[i] = *test->samples[i];
        }
    }
    return MIAI_OK;
}

static void run_as_written(model_test *test) {
    miai_error *error = &test->failure;
    const miai_config *config = test->context->session->config;
    graph *open = sample_inputs(test, error) == MIAI_OK ? session_graph_as_written(test->model, config, error) : NULL;
    test->written = open;
    if (open && !test->context->staging) {
        test->written = pass_specialise(open, &(specialisation){.inputs = test->context->shapes}, NULL, error);
        graph_free(open);
    }
    if (test->written && !config->reproducible) {
        (void)harness_run_graph(test->sides->tested, test->written, test->inputs, &test->expected, error);
    }
}

/* The other nodes get what this tuning has chosen so far, or else what the store has, as they will in a run. */
static void choose(void *user, const miai_node *node, const miai_knob *knobs, size_t knob_count, int64_t *values) {
    const candidate *tried = user;
    const char *signature = node_signature(node, tried->memory);
    for (size_t i = 0; signature && i < tried->found->count; i++) {
        const tunable *shape = tried->found->shapes[i];
        if ((shape == tried->shape || shape->is_settled) && shape->owner == tried->asking &&
            shape->knobs.count == knob_count && shape->batch == node_batch(node) &&
            strcmp(signature, shape->signature) == 0) {
            memcpy(values, (shape == tried->shape ? tried->values : &shape->settled)->of, knob_count * sizeof *values);
            return;
        }
    }
    tunings_choose(&tried->asking->tunings, node, knobs, knob_count, values);
}

static miai_status run_with(const model_test *test, const tunable *shape, const knob_values *values,
                            harness_run *result, miai_error *error) {
    const miai_session *session = test->context->session;
    arena memory = {0};
    candidate tried[LIMIT_BACKENDS];
    for (size_t i = 0; i < session->backend_count; i++) {
        tried[i] = (candidate){test->found, shape, values, session->backends[i], &memory};
        session->backends[i]->chooser = (knob_chooser){choose, &tried[i]};
    }
    miai_status status = harness_run_fused(test->sides->tested, session->graph, test->inputs, result, error);
    for (size_t i = 0; i < session->backend_count; i++) {
        session->backends[i]->chooser = (knob_chooser){0};
    }
    status = status == MIAI_OK && memory.ran_out ? error_no_memory(error) : status;
    arena_free(&memory);
    if (status == MIAI_OK && result->trespass[0] != '\0') {
        return error_set(error, MIAI_ERROR_BACKEND, "in the whole model it wrote %s", result->trespass);
    }
    return status;
}

static bool all_agree(const model_test *test, const harness_run *actual, const harness_run *expected,
                      const leeway_list *extra) {
    bool agree = true;
    for (size_t i = 0; agree && i < test->written->result_count; i++) {
        agree = compare_agrees(&actual->results[i], &expected->results[i], test->sides->tolerance, leeway_at(extra, i));
    }
    return agree;
}

static bool agrees(const model_test *test, const harness_run *actual, const harness_run *expected) {
    leeway_list extra = {0};
    double tolerance = test->sides->tolerance;
    disagreement found = {test->written, test->inputs, actual->results, expected->results, tolerance, tolerance, true};
    bool agree = all_agree(test, actual, expected, &extra) ||
                 (leeway_measure(&extra, test->sides->tested, &found, NULL) == MIAI_OK && extra.items &&
                  all_agree(test, actual, expected, &extra));
    leeway_free(&extra);
    return agree;
}

/* If the defaults give the same outputs, the fault is not the candidate's. */
static bool matches_defaults(model_test *test, const tunable *shape, const harness_run *actual) {
    harness_run standard;
    miai_error unused;
    bool matches =
        run_with(test, shape, &shape->knobs.defaults, &standard, &unused) == MIAI_OK && agrees(test, actual, &standard);
    harness_run_end(&standard);
    return matches;
}

static void warn_once(model_test *test, const char *problem, const char *detail) {
    if (!test->has_warned) {
        log_message(&test->context->session->config->log, MIAI_LOG_WARNING, "%s%s. Run `miai check` on real inputs",
                    problem, detail);
    }
    test->has_warned = true;
}

bool model_test_passes(model_test *test, const tunable *shape, const knob_values *values, miai_error *why) {
    if (!test->inputs && test->failure.status == MIAI_OK) {
        run_as_written(test);
    }
    if (test->failure.status != MIAI_OK) {
        warn_once(test, "the tunings were tried on single nodes only: ", test->failure.message);
        return true;
    }
    harness_run actual;
    bool passes = run_with(test, shape, values, &actual, why) == MIAI_OK;
    if (passes && test->context->session->config->reproducible) { /* the graph as written has other bits */
        passes = matches_defaults(test, shape, &actual);
        error_set(why, MIAI_ERROR_BACKEND, "in the whole model it changes the outputs");
    } else if (passes && !agrees(test, &actual, &test->expected)) {
        passes = matches_defaults(test, shape, &actual);
        error_set(why, MIAI_ERROR_BACKEND, "in the whole model it changes the outputs");
        if (passes) {
            warn_once(test, "tuned or not, the model's outputs differ from those of its graph as written", "");
        }
    }
    harness_run_end(&actual);
    return passes;
}

void model_test_close(model_test *test) {
    harness_run_end(&test->expected);
    for (size_t i = 0; test->samples && i < test->context->session->graph->input_count; i++) {
        miai_tensor_free(test->samples[i]);
    }
    free((void *)test->samples);
    free(test->inputs);
    graph_free(test->written);
}
