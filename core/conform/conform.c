/* Runs a case on the tested backend and on `reference`, and gives the verdict. */
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/check/harness.h"
#include "core/conform/recipe.h"
#include "core/conform/tolerance.h"
#include "core/runtime/outputs.h"
#include "core/runtime/session.h"

#include <miai/conform.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct miai_conform {
    harness *tested;
    harness *reference;
    harness *oracle; /* if `reference` itself is tested in reproducible mode: its ordinary mode, with float64 sums */
    bool half;
    bool reproducible;
    case_list cases;
    map by_name;
};

static void describe_case(json_builder *json, cJSON *object, const conform_case *described) {
    json_add_text(json, object, "name", described->name);
    json_add_text(json, object, "subject", described->subject);
    json_add_text(json, object, "dtype", miai_dtype_name(described->dtype));
}

char *miai_conform_list(miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    case_list cases = {0};
    char *text = NULL;
    if (case_list_generate(&cases, error) == MIAI_OK) {
        json_builder json = json_begin();
        cJSON *list = json_add_array(&json, json.root, "cases");
        for (size_t i = 0; i < cases.count; i++) {
            describe_case(&json, json_add_object(&json, list, NULL), &cases.items[i]);
        }
        text = json_finish_text(&json, error);
    }
    case_list_free(&cases);
    return text;
}

static bool index_cases(miai_conform *runner, miai_error *error) {
    if (case_list_generate(&runner->cases, error) != MIAI_OK) {
        return false;
    }
    for (size_t i = 0; i < runner->cases.count; i++) {
        if (!map_put_text(&runner->by_name, runner->cases.items[i].name, &runner->cases.items[i])) {
            error_no_memory(error);
            return false;
        }
    }
    return true;
}

static harness *open_first_backend(const miai_config *config, miai_error *error) {
    miai_config *alone = miai_config_copy(config, error);
    if (!alone) {
        return NULL;
    }
    alone->backend_count = alone->backend_count > 0;
    harness *opened = harness_open(alone, error);
    miai_config_free(alone);
    return opened;
}

static harness *open_reference(const harness *tested, bool reproducible, miai_error *error) {
    miai_config *config = miai_config_new(error);
    harness *opened = NULL;
    if (config && miai_config_set(config, "backend", "reference", error) == MIAI_OK) {
        config->reproducible = reproducible;
        miai_config_set_pool(config, harness_session(tested)->pool);
        opened = harness_open(config, error);
    }
    miai_config_free(config);
    return opened;
}

static bool open_oracle(miai_conform *runner, miai_error *error) {
    const char *name = harness_session(runner->tested)->backends[0]->plugin.table.name;
    bool is_needed = runner->reproducible && strcmp(name, "reference") == 0;
    runner->oracle = is_needed ? open_reference(runner->tested, false, error) : NULL;
    return runner->oracle || !is_needed;
}

miai_conform *miai_conform_new(const miai_config *config, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    miai_conform *runner = calloc(1, sizeof *runner);
    if (!runner) {
        error_no_memory(error);
        return NULL;
    }
    config = config_or_defaults(config);
    runner->half = config->precision == MIAI_PRECISION_HALF;
    runner->reproducible = config->reproducible;
    runner->tested = open_first_backend(config, error);
    runner->reference = runner->tested ? open_reference(runner->tested, config->reproducible, error) : NULL;
    if (!runner->reference || !open_oracle(runner, error) || !index_cases(runner, error)) {
        miai_conform_free(runner);
        return NULL;
    }
    return runner;
}

void miai_conform_free(miai_conform *runner) {
    USE_DEFAULT_FLOAT_MODES();
    if (runner) {
        harness_close(runner->oracle);
        harness_close(runner->reference);
        harness_close(runner->tested);
        map_free(&runner->by_name);
        case_list_free(&runner->cases);
        free(runner);
    }
}

const miai_session *miai_conform_session(const miai_conform *runner) {
    return runner ? harness_session(runner->tested) : NULL;
}

static cJSON *add_failure(json_builder *json, const char *kind, const char *message) {
    json_add_text(json, json->root, "outcome", "failed");
    cJSON *failure = json_add_object(json, json->root, "failure");
    json_add_text(json, failure, "kind", kind);
    json_add_text(json, failure, "message", message);
    return failure;
}

/* `auto` may have opened a second backend. */
static bool needs_next_backend(const plan *ran) {
    for (size_t i = 0; ran && i < ran->parts.count; i++) {
        if (ran->parts.segments[i].backend > 0) {
            return true;
        }
    }
    return false;
}

/* A case is declined only if `supports` says no. A failed compile is a failure, as it would fail a model too. */
static bool was_declined(const harness_run *ran) {
    return (ran->context && ran->context->session->planner.declined) || needs_next_backend(ran->plan);
}

static const char *passing_outcome(const plan *ran) {
    for (size_t i = 0; i < ran->graph->node_count; i++) {
        if (notes_of(ran->graph->nodes[i])->origin) {
            return "lowered";
        }
    }
    return ran->parts.count > 0 ? "native" : "folded";
}

/* One case that the backend has run, with the results of `reference`. */
typedef struct trial {
    json_builder *json;
    tolerance rule;
    harness_run *actual;
    harness_run expected;
    const char *circumstance; /* starts a failure's message */
    bool has_failed;
} trial;

static cJSON *fail_trial(trial *test, const char *kind, const char *subject, const char *rest) {
    miai_error text;
    error_set(&text, MIAI_ERROR_BACKEND, "%s%s%s", test->circumstance, subject, rest);
    test->has_failed = true;
    return add_failure(test->json, kind, text.message);
}

static miai_status judge_results(trial *test, miai_error *error) {
    if (test->actual->trespass[0]) {
        fail_trial(test, "stray_write", "the backend wrote ", test->actual->trespass);
    }
    for (size_t i = 0; !test->has_failed && i < test->expected.plan->graph->result_count; i++) {
        const miai_tensor *actual = &test->actual->results[i];
        const miai_tensor *expected = &test->expected.results[i];
        comparison found;
        miai_status status = tolerance_compare(actual, expected, &test->rule, &found, error);
        if (status != MIAI_OK) {
            return status;
        }
        if (found.mismatch_count > 0) {
            char share[64];
            (void)snprintf(share, sizeof share, "%zu of %zu", found.mismatch_count, found.count);
            cJSON *failure = fail_trial(test, "wrong_value", share, " elements are wrong");
            compare_describe(test->json, json_add_object(test->json, failure, "output"), actual, expected, &found);
        }
    }
    return MIAI_OK;
}

/* miai's own buffers are aligned to MIAI_ALIGNMENT, but a caller's need not be. */
static miai_status judge_unaligned(const miai_conform *runner, const built_case *built, trial *test,
                                   miai_error *error) {
    miai_error cause = {0};
    test->circumstance = "with tensors aligned only to their element size, ";
    if (harness_repeat_unaligned(runner->tested, built->inputs, test->actual, &cause) != MIAI_OK) {
        fail_trial(test, "error", cause.message, "");
        return MIAI_OK;
    }
    return judge_results(test, error);
}

static miai_status judge_accuracy(const miai_conform *runner, const built_case *built, tolerance ordinary, trial *test,
                                  miai_error *error) {
    harness_run_end(&test->expected);
    test->circumstance = "against float64, ";
    miai_op op = built->graph->outputs[0].node->op;
    test->rule = ordinary;
    test->rule.any_pole = op == MIAI_OP_DIV || op == MIAI_OP_POW;
    miai_status status = harness_run_graph(runner->oracle, built->graph, built->inputs, &test->expected, error);
    if (status != MIAI_OK) {
        return status;
    }
    outputs_make_canonical(test->expected.context);
    return judge_results(test, error);
}

static miai_status judge_run(miai_conform *runner, const built_case *built, harness_run *actual, json_builder *json,
                             miai_error *error) {
    trial test = {.json = json, .actual = actual, .circumstance = ""};
    tolerance ordinary = built->step_count > 1 ? tolerance_of_chain(runner->half)
                                               : tolerance_of_op(built->graph->outputs[0].node->op, runner->half);
    test.rule = runner->reproducible ? (tolerance){.equal_bits = true} : ordinary;
    miai_status status = harness_run_graph(runner->reference, built->graph, built->inputs, &test.expected, error);
    status = status == MIAI_OK ? judge_results(&test, error) : status;
    status = status == MIAI_OK && !test.has_failed ? judge_unaligned(runner, built, &test, error) : status;
    if (status == MIAI_OK && !test.has_failed && runner->oracle) {
        status = judge_accuracy(runner, built, ordinary, &test, error);
    }
    if (status == MIAI_OK && !test.has_failed) {
        json_add_text(json, json->root, "outcome", passing_outcome(actual->plan));
    }
    harness_run_end(&test.expected);
    return status;
}

static miai_status run_built(miai_conform *runner, const built_case *built, json_builder *json, miai_error *error) {
    harness_run actual;
    miai_error cause = {0};
    miai_status ran = harness_run_graph(runner->tested, built->graph, built->inputs, &actual, &cause);
    miai_status status = MIAI_OK;
    if (was_declined(&actual)) {
        json_add_text(json, json->root, "outcome", "declined");
    } else if (ran != MIAI_OK) {
        add_failure(json, "error", cause.message);
    } else {
        status = judge_run(runner, built, &actual, json, error);
    }
    harness_run_end(&actual);
    return status;
}

char *miai_conform_run(miai_conform *runner, const char *name, uint64_t seed, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!runner || !name) {
        error_null_argument(error, runner ? "name" : "runner");
        return NULL;
    }
    const conform_case *wanted = map_get_text(&runner->by_name, name);
    if (!wanted) {
        error_set(error, MIAI_ERROR_USAGE, "there is no case named '%s'", name);
        return NULL;
    }
    json_builder json = json_begin();
    describe_case(&json, json.root, wanted);
    built_case built;
    miai_status status = recipe_build(wanted, seed, runner->half, &built, error);
    status = status == MIAI_OK ? run_built(runner, &built, &json, error) : status;
    graph_free(built.graph);
    if (status != MIAI_OK) {
        cJSON_Delete(json.root);
        error_prefix(error, "case %s", name);
        return NULL;
    }
    return json_finish_text(&json, error);
}
