/* Running a model under two configs and comparing the outputs. */
#include "core/base/error.h"
#include "core/check/compare.h"
#include "core/runtime/config.h"

#include <miai/tools.h>
#include <string.h>

/* One of the two runs. */
typedef struct check_side {
    const miai_config *config;
    miai_session *session;
    miai_context *context;
} check_side;

static miai_config *reference_config(const miai_config *tested, miai_error *error) {
    miai_config *config = miai_config_copy(tested, error);
    if (config) {
        config->backends[0] = "reference";
        config->backend_count = 1;
        config->device = NULL;
        config->precision = MIAI_PRECISION_FULL;
        config->lowering = LOWERING_AUTO;
    }
    return config;
}

static bool open_side(check_side *side, const miai_model *model, miai_error *error) {
    side->session = miai_session_new(model, side->config, error);
    side->context = side->session ? miai_context_new(side->session, error) : NULL;
    return side->context != NULL;
}

static void close_side(check_side *side) {
    miai_context_free(side->context);
    miai_session_free(side->session);
}

static cJSON *add_session(json_builder *json, const char *key, const check_side *side) {
    char *text = miai_report_session(side->session, NULL);
    cJSON *session = text ? json_parse(text, strlen(text), MIAI_ERROR_MEMORY, NULL) : NULL;
    miai_text_free(text);
    return json_add(json, json->root, key, session);
}

/* Lists of backends count as the same if they start alike: the first takes every node that it can. */
static bool same_first_backend(const cJSON *session, const cJSON *other) {
    const cJSON *first = cJSON_GetArrayItem(cJSON_GetObjectItem(session, "backends"), 0);
    const cJSON *other_first = cJSON_GetArrayItem(cJSON_GetObjectItem(other, "backends"), 0);
    return cJSON_Compare(cJSON_GetObjectItem(first, "name"), cJSON_GetObjectItem(other_first, "name"), true);
}

static double tolerance_for(const check_side *tested, const check_side *against, bool exact) {
    if (exact) {
        return COMPARE_EXACT;
    }
    bool full = tested->config->precision == MIAI_PRECISION_FULL && against->config->precision == MIAI_PRECISION_FULL;
    return full ? COMPARE_FULL : COMPARE_HALF;
}

static char *compare_sides(const miai_model *model, const check_side *tested, const check_side *against, bool exact,
                           miai_error *error) {
    double tolerance = tolerance_for(tested, against, exact);
    json_builder json = json_begin();
    cJSON *outputs = json_add_array(&json, json.root, "outputs");
    bool passed = true;
    for (size_t i = 0; i < miai_model_output_count(model); i++) {
        const char *name = miai_model_output(model, i)->name;
        const miai_tensor *actual = miai_output(tested->context, name);
        const miai_tensor *expected = miai_output(against->context, name);
        comparison result;
        if (compare_tensors(actual, expected, tolerance, &result, error) != MIAI_OK) {
            error_prefix(error, "output \"%s\"", name);
            cJSON_Delete(json.root);
            return NULL;
        }
        compare_describe(&json, json_add_object(&json, outputs, NULL), actual, expected, &result);
        passed = passed && result.mismatch_count == 0;
    }
    json_add_bool(&json, json.root, "passed", passed);
    json_add_bool(&json, json.root, "exact", exact);
    json_add_number(&json, json.root, "tolerance", tolerance);
    const cJSON *session = add_session(&json, "session", tested);
    const cJSON *other = add_session(&json, "against", against);
    json_add_bool(&json, json.root, "same_backend", same_first_backend(session, other));
    return json_finish_text(&json, error);
}

static bool run_side(const check_side *side, const miai_tensor *inputs, size_t input_count, double fraction_done,
                     miai_error *error) {
    log_progress(&side->config->log, "checking", fraction_done);
    return miai_run(side->context, inputs, input_count, error) == MIAI_OK;
}

char *miai_check(const miai_model *model, const miai_config *config, const miai_tensor *inputs, size_t input_count,
                 const miai_check_options *options, miai_error *error) {
    if (!model) {
        error_null_argument(error, "model");
        return NULL;
    }
    if (options && options->size < MIAI_CHECK_OPTIONS_SIZE) {
        error_set(error, MIAI_ERROR_USAGE, "set the size of miai_check_options to MIAI_CHECK_OPTIONS_SIZE");
        return NULL;
    }
    check_side tested = {.config = config_or_defaults(config)};
    check_side against = {.config = options ? options->against : NULL};
    miai_config *reference = NULL;
    if (!against.config) {
        against.config = reference = reference_config(tested.config, error);
    }
    char *report = NULL;
    /* Both are opened first, so that a missing backend is reported before a slow run. */
    if (against.config && open_side(&tested, model, error) && open_side(&against, model, error) &&
        run_side(&tested, inputs, input_count, 0, error) && run_side(&against, inputs, input_count, 0.5, error)) {
        report = compare_sides(model, &tested, &against, options && options->exact, error);
        log_progress(&tested.config->log, "checking", 1);
    }
    close_side(&against);
    close_side(&tested);
    miai_config_free(reference);
    return report;
}
