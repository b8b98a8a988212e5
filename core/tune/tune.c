/* miai_tune: shares the time budget among a model's shapes, tunes each, and writes the report. */
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/check/rounding.h"
#include "core/report/common.h"
#include "core/runtime/model.h"
#include "core/tune/save.h"

#include <math.h>
#include <miai/tools.h>
#include <stdlib.h>
#include <string.h>

#define SMALLEST_OPTIONS_SIZE (offsetof(miai_tune_options, seed) + sizeof(uint64_t))
#define DEFAULT_SECONDS 30
#define SMALLEST_SHARE 0.03
#define WALL_FACTOR 3 /* the budget's multiple that tuning may take with compiling */
#define NO_TIME 1e-9

/* A shape that ended on other values than its defaults. */
typedef struct winner {
    const tunable *shape;
    knob_values values;
} winner;

typedef struct tune_job {
    tuner shared;
    miai_tune_options options;
    miai_session *session;
    miai_context *context;
    survey found;
    double start; /* once the model is planned */
    double share_to_tune;
    double share_done;
    winner winners[MOST_HINTS]; /* the latest first */
    size_t winner_count;
    bool passed;

    tunable *current;
    bool saved;
} tune_job;

static bool is_minor(const tune_job *job, const tunable *shape) {
    return shape->share < SMALLEST_SHARE && shape != job->found.shapes[0];
}

/* Applies an earlier shape's winning changes to the knobs of the same name, where they offer that value. */
static knob_values carry_over(const winner *earlier, const knob_list *list) {
    const knob_list *known = &earlier->shape->knobs;
    knob_values values = list->defaults;
    for (size_t i = 0; i < list->count; i++) {
        for (size_t k = 0; k < known->count; k++) {
            int64_t value = earlier->values.of[k];
            if (value != known->defaults.of[k] && strcmp(known->knobs[k].name, list->knobs[i].name) == 0 &&
                knob_position(&list->knobs[i], value) < list->knobs[i].choice_count) {
                values.of[i] = value;
            }
        }
    }
    return values;
}

/* Time that an earlier shape left over, or overran, goes to those that remain. */
static search_request make_request(const tune_job *job, const tunable *shape) {
    double elapsed = system_seconds() - job->start;
    double part = fmin(shape->share / (job->share_to_tune - job->share_done), 1);
    search_request request = {
        .shape = shape,
        .seconds = fmax(part * (job->options.seconds - (elapsed - job->shared.compile_seconds)), NO_TIME),
        .wall_seconds = fmax(part * (WALL_FACTOR * job->options.seconds - elapsed), NO_TIME),
        .progress = {job->share_done / job->share_to_tune, (job->share_done + shape->share) / job->share_to_tune},
    };
    for (size_t i = 0; i < job->winner_count; i++) {
        if (job->winners[i].shape->owner == shape->owner) {
            request.hints[request.hint_count++] = carry_over(&job->winners[i], &shape->knobs);
        }
    }
    return request;
}

static miai_status keep(void *user, const search_result *result, miai_error *error) {
    tune_job *job = user;
    job->current->is_settled = true;
    job->current->settled = result->values;
    if (!knobs_equal(&result->values, &job->current->knobs.defaults)) {
        memmove(job->winners + 1, job->winners, (MOST_HINTS - 1) * sizeof *job->winners);
        job->winners[0] = (winner){job->current, result->values};
        job->winner_count += job->winner_count < MOST_HINTS;
    }
    miai_error cause;
    miai_status status = tuning_save(job->current, result, &job->saved, &cause);
    if (status != MIAI_OK && status != MIAI_ERROR_MEMORY) {
        tunings_warn(&job->current->owner->tunings, "the tunings are not saved: %s. Set cache_dir to another folder",
                     cause.message);
    }
    return status == MIAI_ERROR_MEMORY ? error_copy(error, &cause) : MIAI_OK;
}

static miai_status tune_shape(tune_job *job, tunable *shape, cJSON *entry, miai_error *error) {
    static const char *const outcomes[] = {"improved", "previous", "default", "default_wrong"};
    json_builder *json = &job->shared.report;
    tuning_match stored = tunings_find(&shape->owner->tunings, shape->signature, shape->batch, &shape->knobs);
    if (stored.pinned) {
        json_add_text(json, entry, "outcome", "pinned");
        knobs_write(json, entry, "knobs", &shape->knobs, &stored.values);
        return MIAI_OK;
    }
    search_request request = make_request(job, shape);
    request.previous = stored.found ? &stored.values : NULL;
    request.report = entry;
    job->current = shape;
    job->saved = false;
    search_result result;
    miai_status status = search_shape(&job->shared, &request, &result, keep, job, error);
    json_add_text(json, entry, "outcome", outcomes[result.outcome]);
    json_add_text(json, entry, "saved_in", job->saved ? shape->owner->tunings.user.path : NULL);
    if (result.outcome != OUTCOME_DEFAULT_WRONG) {
        tuning_describe(json, entry, shape, &result);
    }
    job->passed &= result.outcome != OUTCOME_DEFAULT_WRONG;
    return status;
}

static cJSON *add_shape(json_builder *json, cJSON *list, const tunable *shape) {
    cJSON *entry = json_add_object(json, list, NULL);
    json_add_text(json, entry, "backend", shape->owner->plugin.table.name);
    json_add_text(json, entry, "op", op_name(shape->node->op));
    json_add_text(json, entry, "shape", shape->signature);
    json_add_number(json, entry, "batch", (double)shape->batch);
    json_add_number(json, entry, "node_count", (double)shape->count);
    json_add_number(json, entry, "work", shape->work);
    json_add_number(json, entry, "share", shape->share);
    return entry;
}

static miai_status tune_shapes(tune_job *job, miai_error *error) {
    json_builder *json = &job->shared.report;
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < job->found.count; i++) {
        const tunable *shape = job->found.shapes[i];
        job->share_to_tune += is_minor(job, shape) ? 0 : shape->share;
        status = tunings_load(&shape->owner->tunings) ? MIAI_OK : error_no_memory(error);
    }
    if (status == MIAI_OK && job->found.count > 0) {
        status = journal_open(&job->shared.journal, job->found.shapes[0]->owner->tunings.folder, error);
    }
    cJSON *list = json_add_array(json, json->root, "shapes");
    for (size_t i = 0; status == MIAI_OK && i < job->found.count; i++) {
        tunable *shape = job->found.shapes[i];
        cJSON *entry = add_shape(json, list, shape);
        if (is_minor(job, shape)) {
            json_add_text(json, entry, "outcome", "minor");
        } else {
            status = tune_shape(job, shape, entry, error);
            job->share_done += shape->share;
        }
    }
    return status;
}

static bool open_rigs(tune_job *job, const miai_model *model, const miai_config *config, miai_error *error) {
    harness_pair *sides = &job->shared.sides;
    job->session = miai_session_new(model, config, error);
    job->context = job->session ? miai_context_new(job->session, error) : NULL;
    sides->tested = job->context ? harness_on_session(job->session, error) : NULL;
    miai_config *reference = sides->tested ? harness_reference_config(job->session->config, error) : NULL;
    if (reference) {
        miai_config_set_pool(reference, job->session->pool);
        sides->against = harness_open(reference, error);
        bool is_full = job->session->config->precision == MIAI_PRECISION_FULL && !allows_rounding(model->net.graph);
        sides->tolerance = is_full ? COMPARE_FULL : COMPARE_HALF;
        sides->tolerance = reference->reproducible ? COMPARE_EXACT : sides->tolerance;
        job->shared.log = &job->session->config->log;
    }
    miai_config_free(reference);
    return sides->against != NULL;
}

static miai_status tune_model(tune_job *job, const miai_tensor *inputs, size_t input_count, miai_error *error) {
    json_builder *json = &job->shared.report;
    double planning_start = system_seconds();
    log_progress(job->shared.log, "tuning", 0);
    miai_status status = survey_model(&job->found, job->context, inputs, input_count, error);
    job->start = system_seconds();
    status = status == MIAI_OK ? tune_shapes(job, error) : status;
    log_progress(job->shared.log, "tuning", 1);
    json_add_bool(json, json->root, "passed", job->passed);
    json_add_number(json, json->root, "tolerance", job->shared.sides.tolerance);
    json_add_number(json, json->root, "budget_seconds", job->options.seconds);
    json_add_number(json, json->root, "plan_seconds", job->start - planning_start);
    json_add_number(json, json->root, "compile_seconds", job->shared.compile_seconds);
    json_add_number(json, json->root, "tune_seconds", system_seconds() - job->start - job->shared.compile_seconds);
    report_session(json, json_add_object(json, json->root, "session"), job->session);
    return status;
}

static miai_status copy_options(miai_tune_options *copy, const miai_tune_options *options, miai_error *error) {
    if (options && options->size < SMALLEST_OPTIONS_SIZE) {
        return error_set(error, MIAI_ERROR_USAGE, "set the size of miai_tune_options to MIAI_TUNE_OPTIONS_SIZE");
    }
    if (options) {
        memcpy(copy, options, options->size < MIAI_TUNE_OPTIONS_SIZE ? options->size : MIAI_TUNE_OPTIONS_SIZE);
    }
    if (!isfinite(copy->seconds) || copy->seconds < 0) {
        return error_set(error, MIAI_ERROR_USAGE, "`seconds` in miai_tune_options must be finite, and not negative");
    }
    copy->seconds = copy->seconds > 0 ? copy->seconds : DEFAULT_SECONDS;
    return MIAI_OK;
}

char *miai_tune(const miai_model *model, const miai_config *config, const miai_tensor *inputs, size_t input_count,
                const miai_tune_options *options, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    tune_job job = {.passed = true};
    char *report = NULL;
    if (copy_options(&job.options, options, error) == MIAI_OK && open_rigs(&job, model, config, error)) {
        job.shared.seed = job.options.seed;
        job.shared.whole = (model_test){.model = model,
                                        .context = job.context,
                                        .found = &job.found,
                                        .sides = &job.shared.sides,
                                        .seed = job.options.seed};
        job.shared.report = json_begin();
        if (tune_model(&job, inputs, input_count, error) == MIAI_OK) {
            report = json_finish_text(&job.shared.report, error);
        }
    }
    cJSON_Delete(job.shared.report.root);
    model_test_close(&job.shared.whole);
    journal_close(&job.shared.journal);
    survey_free(&job.found);
    harness_close(job.shared.sides.against);
    harness_close(job.shared.sides.tested);
    miai_context_free(job.context);
    miai_session_free(job.session);
    return report;
}
