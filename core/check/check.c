/* Running a model under two configs and comparing the outputs. */
#include "core/base/error.h"
#include "core/check/compare.h"
#include "core/check/expected.h"
#include "core/check/localise.h"
#include "core/check/readout.h"
#include "core/report/common.h"
#include "core/runtime/context.h"
#include "core/runtime/finite.h"
#include "core/runtime/inputs.h"
#include "core/runtime/model.h"

#include <miai/tools.h>
#include <stdlib.h>
#include <string.h>

/* The options of the first version, which every caller has. */
#define SMALLEST_OPTIONS_SIZE (offsetof(miai_check_options, exact) + sizeof(bool))

/* One of the two runs. */
typedef struct check_side {
    const miai_config *config;
    miai_session *session;
    miai_context *context;
    rig *bench;
} check_side;

typedef struct check_job {
    const miai_model *model;
    const miai_tensor *inputs;
    size_t input_count;
    miai_check_options options;
    check_side tested;
    check_side against;    /* all NULL if the caller gives the expected outputs */
    miai_tensor *expected; /* in the model's order */
    trial guarded;         /* the tested side's run */
} check_job;

static bool open_side(check_side *side, const miai_model *model, miai_error *error) {
    side->session = miai_session_new(model, side->config, error);
    if (side->session) {
        side->session->finite = NULL; /* a check reports such an output, and goes on to trace it */
    }
    side->context = side->session ? miai_context_new(side->session, error) : NULL;
    side->bench = side->context ? rig_on_session(side->session, error) : NULL;
    return side->bench != NULL;
}

static void close_side(check_side *side) {
    rig_close(side->bench);
    miai_context_free(side->context);
    miai_session_free(side->session);
}

static void add_sessions(const check_job *job, json_builder *json) {
    const miai_session *tested = job->tested.session;
    const miai_session *against = job->against.session;
    report_session(json, json_add_object(json, json->root, "session"), tested);
    if (against) {
        report_session(json, json_add_object(json, json->root, "against"), against);
    } else {
        json_add_text(json, json->root, "against", NULL);
    }
    /* Lists of backends count as the same if they start alike: the first takes every node that it can. */
    bool same = against && strcmp(tested->backends[0]->plugin.table.name, against->backends[0]->plugin.table.name) == 0;
    json_add_bool(json, json->root, "same_backend", same);
}

/* By the sessions, as a model may insist on full precision whatever the config allows. */
static bool either_is_half(const check_job *job) {
    const miai_session *against = job->against.session;
    return job->tested.session->config->precision != MIAI_PRECISION_FULL ||
           (against ? against->config->precision != MIAI_PRECISION_FULL : job->options.expected_half);
}

static double tolerance_for(const check_job *job) {
    if (job->options.exact) {
        return COMPARE_EXACT;
    }
    return either_is_half(job) ? COMPARE_HALF : COMPARE_FULL;
}

static bool add_outputs(const check_job *job, json_builder *json, bool *passed, miai_error *error) {
    cJSON *outputs = json_add_array(json, json->root, "outputs");
    for (size_t i = 0; i < miai_model_output_count(job->model); i++) {
        const miai_tensor *expected = &job->expected[i];
        const miai_tensor *actual = miai_output(job->guarded.context, expected->name);
        comparison result;
        if (compare_tensors(actual, expected, tolerance_for(job), &result, error) != MIAI_OK) {
            error_prefix(error, "output \"%s\"", expected->name);
            return false;
        }
        compare_describe(json, json_add_object(json, outputs, NULL), actual, expected, &result);
        *passed = *passed && result.mismatch_count == 0;
    }
    return true;
}

static bool add_readouts(const check_job *job, json_builder *json, bool *passed, miai_error *error) {
    readout_run run = {.model = job->model,
                       .session = job->tested.session,
                       .context = job->guarded.context,
                       .inputs = job->inputs,
                       .input_count = job->input_count,
                       .expected = job->expected,
                       .half = either_is_half(job)};
    return readouts_compare(&run, json, passed, error) == MIAI_OK;
}

/* Returns the position of the first output that is declared finite and is not, or SIZE_MAX. */
static size_t add_not_finite(const check_job *job, json_builder *json) {
    for (size_t i = 0; i < miai_model_output_count(job->model); i++) {
        miai_error cause;
        if (job->model->finite[i] && finite_check(&job->guarded.results[i], &cause) != MIAI_OK) {
            json_add_text(json, json->root, "not_finite", cause.message);
            return i;
        }
    }
    json_add_text(json, json->root, "not_finite", NULL);
    return SIZE_MAX;
}

static bool add_localisation(const check_job *job, size_t not_finite, json_builder *json, bool *passed,
                             miai_error *error) {
    bool always = job->options.localise == MIAI_LOCALISE_ALWAYS;
    if (!job->against.session || job->options.localise == MIAI_LOCALISE_NEVER || (*passed && !always)) {
        return true;
    }
    localise_request request = {.rigs = {job->tested.bench, job->against.bench, tolerance_for(job), false},
                                .expected = job->against.context,
                                .mismatch = !*passed,
                                .not_finite = not_finite,
                                .whole_series = always,
                                .reproducer_dir = job->options.reproducer_dir,
                                .model = job->model,
                                .config = job->tested.config};
    bool trespassed = false;
    miai_status status = localise(&request, json, &trespassed, error);
    *passed = *passed && !trespassed;
    return status == MIAI_OK;
}

static char *compare_sides(const check_job *job, miai_error *error) {
    json_builder json = json_begin();
    bool passed = job->guarded.trespass[0] == '\0';
    json_add_text(&json, json.root, "stray_write", passed ? NULL : job->guarded.trespass);
    size_t not_finite = add_not_finite(job, &json);
    passed = passed && not_finite == SIZE_MAX;
    if (!add_outputs(job, &json, &passed, error) || !add_localisation(job, not_finite, &json, &passed, error) ||
        !add_readouts(job, &json, &passed, error)) {
        cJSON_Delete(json.root);
        return NULL;
    }
    json_add_bool(&json, json.root, "passed", passed);
    json_add_bool(&json, json.root, "exact", job->options.exact);
    json_add_number(&json, json.root, "tolerance", tolerance_for(job));
    add_sessions(job, &json);
    return json_finish_text(&json, error);
}

/* On a rig, so that an unwritten output or a stray write cannot pass by luck. */
static bool run_guarded(check_job *job, miai_error *error) {
    miai_context *context = job->tested.context;
    const miai_session *session = job->tested.session;
    log_progress(&session->config->log, "checking", 0);
    if (context_check_data(context, job->inputs, job->input_count, error) != MIAI_OK) {
        return false;
    }
    if (inputs_match(session->graph, &session->input_positions, job->inputs, job->input_count, context->inputs,
                     context->symbol_sizes, error) != MIAI_OK) {
        error_prefix(error, "%s", session->source);
        return false;
    }
    return rig_run(job->tested.bench, session->graph, context->inputs, &job->guarded, error) == MIAI_OK;
}

static bool run_against(const check_job *job, miai_error *error) {
    log_progress(&job->against.config->log, "checking", 0.5);
    return miai_run(job->against.context, job->inputs, job->input_count, error) == MIAI_OK;
}

static bool run_tested_side(check_job *job, miai_error *error) {
    job->expected = expected_from_list(job->model, job->options.expected, job->options.expected_count, error);
    return job->expected && open_side(&job->tested, job->model, error) && run_guarded(job, error);
}

/* Both are opened first, so that a missing backend is reported before a slow run. */
static bool run_both_sides(check_job *job, miai_error *error) {
    if (job->against.config && open_side(&job->tested, job->model, error) &&
        open_side(&job->against, job->model, error) && run_guarded(job, error) && run_against(job, error)) {
        job->expected = expected_from_run(job->model, job->against.context, error);
    }
    return job->expected != NULL;
}

static miai_status copy_options(miai_check_options *copy, const miai_check_options *options, miai_error *error) {
    if (options->size < SMALLEST_OPTIONS_SIZE) {
        return error_set(error, MIAI_ERROR_USAGE, "set the size of miai_check_options to MIAI_CHECK_OPTIONS_SIZE");
    }
    memcpy(copy, options, options->size < MIAI_CHECK_OPTIONS_SIZE ? options->size : MIAI_CHECK_OPTIONS_SIZE);
    if (copy->against && copy->expected) {
        return error_set(error, MIAI_ERROR_USAGE, "miai_check_options may have `against` or `expected`, not both");
    }
    if (copy->localise > MIAI_LOCALISE_NEVER) {
        return error_set(error, MIAI_ERROR_USAGE, "`localise` in miai_check_options is no miai_localise");
    }
    if (copy->expected && (copy->localise == MIAI_LOCALISE_ALWAYS || copy->reproducer_dir)) {
        return error_set(error, MIAI_ERROR_USAGE, "localising needs a backend to compare with, not recorded outputs");
    }
    if (copy->reproducer_dir && (copy->localise == MIAI_LOCALISE_NEVER || copy->reproducer_dir[0] == '\0')) {
        return error_set(error, MIAI_ERROR_USAGE, "a reproducer needs a folder's name, and localising to be on");
    }
    return MIAI_OK;
}

char *miai_check(const miai_model *model, const miai_config *config, const miai_tensor *inputs, size_t input_count,
                 const miai_check_options *options, miai_error *error) {
    if (!model) {
        error_null_argument(error, "model");
        return NULL;
    }
    check_job job = {.model = model, .inputs = inputs, .input_count = input_count};
    if ((options && copy_options(&job.options, options, error) != MIAI_OK) ||
        readouts_validate(model, error) != MIAI_OK) {
        return NULL;
    }
    job.tested.config = config_or_defaults(config);
    job.against.config = job.options.against;
    miai_config *reference = NULL;
    if (!job.against.config && !job.options.expected) {
        job.against.config = reference = rig_reference_config(job.tested.config, error);
    }
    char *report = NULL;
    if (job.options.expected ? run_tested_side(&job, error) : run_both_sides(&job, error)) {
        report = compare_sides(&job, error);
        log_progress(&job.tested.config->log, "checking", 1);
    }
    trial_end(&job.guarded);
    free(job.expected);
    close_side(&job.against);
    close_side(&job.tested);
    miai_config_free(reference);
    return report;
}
