/* Running a model under two configs and comparing the outputs. */
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/check/evidence.h"
#include "core/check/expected.h"
#include "core/check/localise/crash.h"
#include "core/check/localise/stages.h"
#include "core/check/metrics/metrics.h"
#include "core/check/rounding.h"
#include "core/check/scale.h"
#include "core/report/common.h"
#include "core/runtime/finite.h"
#include "core/runtime/inputs.h"
#include "core/runtime/model.h"
#include "core/runtime/run.h"

#include <math.h>
#include <miai/tools.h>
#include <stdlib.h>
#include <string.h>

/* The options of the first version, which every caller has. */
#define SMALLEST_OPTIONS_SIZE (offsetof(miai_check_options, exact) + sizeof(bool))

/* One of the two runs. */
typedef struct check_side {
    const miai_config *config;
    work_watch watch;
    miai_session *session;
    harness *tester;
    harness_run run;
} check_side;

typedef struct check_job {
    const miai_model *model;
    miai_check_options options;
    miai_tensor *inputs;   /* in the graph's order */
    check_side tested;     /* not opened if the caller gives its outputs */
    check_side against;    /* if the caller gives the expected outputs, it is opened only to measure leeway */
    miai_tensor *expected; /* in the model's order */
    miai_tensor *given;    /* the same for the caller's `actual`, or NULL */
    double step_tolerance;
    double tolerance;
    leeway_list extra;

    /* What is found. */
    bool passed;
    const char *needs_steps; /* why the outputs alone do not settle it, or NULL */
    bool steps_have_evidence;
    bool shapes_move;       /* rounding changes the shape of an output, which is then not compared */
    miai_error run_failure; /* of the tested side, on inputs that the other side ran */
    int64_t worst_row;
} check_job;

/* ---- The two sides ---- */

static bool open_side(check_side *side, const miai_model *model, bool fuses, miai_error *error) {
    watch_announce(&side->watch, "opening", (double)model->net.graph->constant_bytes);
    side->session = session_open(model, side->config, fuses, error);
    if (side->session) {
        side->session->finite = NULL; /* a check reports such an output, and goes on to trace it */
        side->session->planner.guards = true;
        side->tester = harness_on_session(side->session, error);
    }
    if (side->tester) {
        harness_set_watch(side->tester, &side->watch);
    }
    return side->tester != NULL;
}

/* Fusion changes the low bits, so for equal bits this side fuses too. It draws what the tested side does. */
static bool open_against(check_job *job, miai_error *error) {
    if (!open_side(&job->against, job->model, job->options.exact, error)) {
        return false;
    }
    job->against.session->config->seed = job->tested.config->seed;
    return true;
}

static void close_side(check_side *side) {
    if (side->session) {
        watch_announce(&side->watch, "closing", 0);
    }
    harness_run_end(&side->run);
    harness_close(side->tester);
    miai_session_free(side->session);
}

static bool has_second_run(const check_job *job) {
    return !job->options.expected || job->options.piecewise;
}

static bool runs_both_sides(const check_job *job) {
    return has_second_run(job) && !job->given;
}

static miai_session *any_session(const check_job *job) {
    return job->given ? job->against.session : job->tested.session;
}

static const miai_tensor *actual_at(const check_job *job, size_t index) {
    return job->given ? &job->given[index] : &job->tested.run.results[index];
}

static bool order_inputs(check_job *job, const miai_tensor *inputs, size_t count, miai_error *error) {
    miai_session *session = any_session(job);
    job->inputs = calloc(session->graph->input_count + 1, sizeof *job->inputs);
    miai_context *context = job->inputs ? miai_context_new(session, error) : NULL;
    if (!job->inputs) {
        error_no_memory(error);
    }
    bool done = context && context_check_data(context, inputs, count, error) == MIAI_OK;
    if (done && inputs_match(session->graph, &session->input_positions, inputs, count, job->inputs,
                             context->symbol_sizes, error) != MIAI_OK) {
        error_prefix(error, "%s", session->source);
        done = false;
    }
    miai_context_free(context);
    return done;
}

static bool run_side(const check_job *job, check_side *side, double progress, miai_error *error) {
    log_progress(&side->config->log, "checking", progress);
    return harness_run_model(side->tester, job->inputs, &side->run, error) == MIAI_OK;
}

/* An output that the caller left out becomes empty on both sides, so that it counts neither way. */
static void drop_outputs_not_given(check_job *job) {
    for (size_t i = 0; i < miai_model_output_count(job->model); i++) {
        if (!job->given[i].name) {
            job->given[i] = job->expected[i] = (miai_tensor){.rank = 1};
        }
    }
}

static bool has_stages(const check_job *job) {
    return any_session(job)->staging != NULL;
}

/* A wrong size or branch can make a later stage fail, or a loop go on. So the expected side runs first. */
static bool run_both_in_stages(check_job *job, miai_error *error) {
    if (!run_side(job, &job->against, 0, error)) {
        return false;
    }
    harness_expect_plans(job->against.tester, job->against.run.plan_count);
    if (job->given) {
        return true;
    }
    harness_expect_plans(job->tested.tester, job->against.run.plan_count);
    miai_error *failure = &job->run_failure;
    if (!run_side(job, &job->tested, 0.5, failure) && failure->status == MIAI_ERROR_CANCELLED) {
        error_set(failure, MIAI_ERROR_LIMIT, "a loop went on far longer than on the expected side");
    }
    return failure->status == MIAI_OK || failure->status == MIAI_ERROR_INPUT || failure->status == MIAI_ERROR_LIMIT ||
           error_copy(error, failure) == MIAI_OK;
}

static bool run_sides(check_job *job, miai_error *error) {
    if (!has_second_run(job)) {
        return run_side(job, &job->tested, 0, error);
    }
    if (has_stages(job)
            ? run_both_in_stages(job, error)
            : (job->given || run_side(job, &job->tested, 0, error)) && run_side(job, &job->against, 0.5, error)) {
        job->expected = expected_from_run(job->model, job->against.run.context, error);
    }
    if (job->expected && job->given) {
        drop_outputs_not_given(job);
    }
    return job->expected != NULL;
}

/* ---- Tolerances ---- */

static bool is_half(const check_job *job, const check_side *side) {
    return side->config->precision != MIAI_PRECISION_FULL && !job->model->full_precision;
}

static bool either_is_half(const check_job *job) {
    return is_half(job, &job->tested) ||
           (has_second_run(job) ? is_half(job, &job->against) : job->options.expected_half);
}

/* A 16-bit model's constants were rounded to its type, and a fused op has them unrounded. */
static double tolerance_of_types(const graph *g) {
    double tolerance = 0;
    for (size_t i = 0; i < g->node_count; i++) {
        const miai_node *node = g->nodes[i];
        if (node->input_count > 0 && node->dtype == MIAI_F32 && node_written_type(node) != MIAI_F32) {
            tolerance = fmax(tolerance, node_written_type(node) == MIAI_F16 ? COMPARE_F16_MODEL : COMPARE_HALF);
        }
    }
    return tolerance;
}

static bool is_all_float64(const graph *g) {
    uint32_t types = 0;
    for (size_t i = 0; i < g->node_count; i++) {
        types |= TYPE_BIT(g->nodes[i]->dtype);
    }
    return (types & TYPES_FLOAT) == TYPE_BIT(MIAI_F64);
}

static void choose_tolerances(check_job *job) {
    job->step_tolerance = either_is_half(job) || allows_rounding(job->model->net.graph) ? COMPARE_HALF : COMPARE_FULL;
    /* Another runtime's outputs may have passed through float32. */
    if (has_second_run(job) && is_all_float64(any_session(job)->graph)) {
        job->step_tolerance = COMPARE_F64_MODEL;
    }
    job->tolerance = fmax(job->step_tolerance, tolerance_of_types(any_session(job)->graph));
    if (job->options.exact) {
        job->step_tolerance = job->tolerance = COMPARE_EXACT;
    }
}

static bool outputs_agree(const check_job *job, double tolerance) {
    bool agree = true;
    for (size_t i = 0; agree && i < miai_model_output_count(job->model); i++) {
        agree = compare_agrees(actual_at(job, i), &job->expected[i], tolerance, NULL);
    }
    return agree;
}

static bool measure_leeway(check_job *job, miai_error *error) {
    if (!job->against.session && !open_against(job, error)) {
        return false;
    }
    const miai_session *against = job->against.session;
    graph *sized = against->staging ? NULL : harness_sized_graph(job->against.tester, job->inputs, error);
    disagreement found = {against->staging ? against->graph : sized,
                          job->inputs,
                          actual_at(job, 0),
                          job->expected,
                          job->tolerance,
                          job->step_tolerance,
                          !has_second_run(job)};
    bool done = found.graph && leeway_measure(&job->extra, job->against.tester, &found, error) == MIAI_OK;
    graph_free(sized);
    return done;
}

/* ---- The report ---- */

static int64_t row_of(const miai_tensor *tensor, size_t element) {
    return tensor->rank > 0 && element > 0 ? (int64_t)(element / (tensor_count(tensor) / (size_t)tensor->shape[0])) : 0;
}

static bool add_outputs(check_job *job, json_builder *json, miai_error *error) {
    if (!outputs_agree(job, job->step_tolerance)) {
        job->needs_steps = "The model's own sensitivity to rounding may explain why its outputs differ";
        if (!outputs_agree(job, job->tolerance) && !measure_leeway(job, error)) {
            return false;
        }
    }
    cJSON *outputs = json_add_array(json, json->root, "outputs");
    double worst_error = 0;
    for (size_t i = 0; i < miai_model_output_count(job->model); i++) {
        const miai_tensor *expected = &job->expected[i];
        const miai_tensor *actual = actual_at(job, i);
        if (!expected->name) {
            continue;
        }
        const leeway *extra = leeway_at(&job->extra, i);
        if (extra && extra->any_shape && !compare_agrees(actual, expected, job->tolerance, NULL)) {
            job->shapes_move = true;
            job->needs_steps = "Rounding alone can change the shape of an output";
            continue;
        }
        if (has_stages(job) && !tensor_sizes_agree(actual, expected, 0)) {
            compare_describe_shapes(json, json_add_object(json, outputs, NULL), actual, expected);
            job->passed = false;
            continue;
        }
        comparison result;
        if (compare_with_leeway(actual, expected, job->tolerance, extra, &result, error) != MIAI_OK) {
            error_prefix(error, "output \"%s\"", expected->name);
            return false;
        }
        compare_describe(json, json_add_object(json, outputs, NULL), actual, expected, &result);
        job->passed = job->passed && result.mismatch_count == 0;
        if (result.relative_error > worst_error) {
            worst_error = result.relative_error;
            job->worst_row = row_of(expected, result.worst);
        }
        if (!job->needs_steps && !job->given && output_is_flat(expected, job->tolerance)) {
            job->needs_steps = "An output is nearly constant, which could hide a fault";
        }
    }
    job->needs_steps = job->passed && has_second_run(job) ? job->needs_steps : NULL;
    return true;
}

/* Returns the position of the first output that is declared finite and is not, or SIZE_MAX. */
static size_t add_not_finite(check_job *job, json_builder *json) {
    for (size_t i = 0; i < miai_model_output_count(job->model); i++) {
        const miai_tensor *actual = actual_at(job, i);
        miai_error cause;
        if (job->model->finite[i] && finite_check(actual, &cause) != MIAI_OK) {
            json_add_text(json, json->root, "not_finite", cause.message);
            job->passed = false;
            job->worst_row = row_of(actual, finite_find_fault(actual));
            return i;
        }
    }
    json_add_text(json, json->root, "not_finite", NULL);
    return SIZE_MAX;
}

static localise_request request_for(const check_job *job) {
    return (localise_request){
        .sides = {.tested = job->tested.tester, .against = job->against.tester, .tolerance = job->step_tolerance},
        .model_tolerance = job->tolerance,
        .inputs = job->inputs,
        .not_finite = SIZE_MAX,
        .reproducer_dir = job->options.reproducer_dir,
        .model = job->model};
}

static bool add_localisation(check_job *job, size_t not_finite, json_builder *json, miai_error *error) {
    bool always = job->options.localise == MIAI_LOCALISE_ALWAYS;
    bool is_wanted = always || (!job->passed && job->options.localise != MIAI_LOCALISE_NEVER);
    if (!runs_both_sides(job) || !(is_wanted || job->needs_steps)) {
        return true;
    }
    localise_request request = request_for(job);
    request.mismatch = !job->passed;
    request.whole_series = always;
    if (not_finite != SIZE_MAX && finite_find_fault(&job->expected[not_finite]) != SIZE_MAX) {
        request.not_finite = not_finite;
    }
    miai_context *context = job->tested.run.context;
    if (context->is_sliced) {
        (void)context_find_slice(context, job->worst_row);
        request.inputs = context->sliced;
    }
    localise_result found = {0};
    miai_status status = (has_stages(job) ? localise_in_stages : localise)(&request, json, &found, error);
    job->steps_have_evidence = found.has_evidence;
    job->passed = job->passed && !found.trespassed && !(job->needs_steps && found.has_fault);
    return status == MIAI_OK;
}

static bool shapes_agree(const check_job *job) {
    bool agree = true;
    for (size_t i = 0; agree && i < miai_model_output_count(job->model); i++) {
        agree = tensor_sizes_agree(actual_at(job, i), &job->expected[i], 0);
    }
    return agree;
}

static bool add_metrics(check_job *job, json_builder *json, miai_error *error) {
    if (job->given || !shapes_agree(job)) {
        json_add_array(json, json->root, "readouts");
        json_add_text(json, json->root, "unbatched", NULL);
        return true;
    }
    watch_announce(&job->tested.watch, "running", METRIC_UNBATCHED_ROWS * job->tested.run.operations);
    metric_run run = {.model = job->model,
                      .session = job->tested.session,
                      .context = job->tested.run.context,
                      .inputs = job->inputs,
                      .input_count = miai_model_input_count(job->model),
                      .expected = job->expected,
                      .half = either_is_half(job) || job->tolerance > COMPARE_FULL,
                      .exact = job->options.exact && job->tested.config->reproducible};
    return metrics_compare(&run, json, &job->passed, error) == MIAI_OK;
}

/* Without a second run there are no steps to compare, so a leeway near the size of the values tests nothing. */
static bool leeway_leaves_evidence(const check_job *job, miai_error *why) {
    if (job->shapes_move && !has_second_run(job)) {
        error_set(why, MIAI_ERROR_INPUT,
                  "the model's own rounding can change an output's shape. Compare with a backend");
        return false;
    }
    for (size_t i = 0; job->extra.items && !has_second_run(job) && i < miai_model_output_count(job->model); i++) {
        tensor_scale scale;
        scale_measure(&job->expected[i], &scale);
        if (job->extra.items[i].factor * job->extra.items[i].all > scale_at(&scale, 0) / 2) {
            error_set(why, MIAI_ERROR_INPUT,
                      "the model's own rounding can move output '%s' by half of its size. Compare with a backend",
                      job->expected[i].name);
            return false;
        }
    }
    return true;
}

static bool values_leave_evidence(const check_job *job, miai_error *why) {
    if (job->steps_have_evidence ||
        !zeros_would_pass(job->expected, miai_model_output_count(job->model), job->tolerance)) {
        return true;
    }
    error_set(why, MIAI_ERROR_INPUT,
              "the expected values are so near zero that a backend that gives only zeros passes");
    return false;
}

static bool could_have_failed(const check_job *job, miai_error *why) {
    const miai_model *model = job->model;
    const miai_session *against = has_second_run(job) ? job->against.session : NULL;
    return evidence_in_outputs(job->inputs, miai_model_input_count(model), job->expected,
                               miai_model_output_count(model), why) &&
           (job->given || evidence_in_plan(job->tested.session, &job->tested.run, against, why)) &&
           leeway_leaves_evidence(job, why) && values_leave_evidence(job, why);
}

static void add_inconclusive(check_job *job, json_builder *json) {
    miai_error why;
    bool is_inconclusive = job->passed && !could_have_failed(job, &why);
    json_add_text(json, json->root, "inconclusive", is_inconclusive ? why.message : NULL);
    job->passed = job->passed && !is_inconclusive;
}

/* For a tested side that gave no outputs. */
static void add_no_outputs(json_builder *json) {
    static const char *const not_reached[] = {"not_finite", "unbatched", "judged_by_steps", "inconclusive"};
    for (size_t i = 0; i < COUNT_OF(not_reached); i++) {
        json_add_text(json, json->root, not_reached[i], NULL);
    }
    json_add_array(json, json->root, "outputs");
    json_add_array(json, json->root, "readouts");
}

static bool add_comparison(check_job *job, json_builder *json, miai_error *error) {
    if (!run_sides(job, error)) {
        return false;
    }
    job->passed = job->tested.run.trespass[0] == '\0';
    json_add_text(json, json->root, "stray_write", job->passed ? NULL : job->tested.run.trespass);
    if (job->run_failure.status != MIAI_OK) {
        job->passed = false;
        json_add_text(json, json->root, "run_failure", job->run_failure.message);
        add_no_outputs(json);
        return add_localisation(job, SIZE_MAX, json, error);
    }
    size_t not_finite = add_not_finite(job, json);
    if (!add_outputs(job, json, error) || !add_localisation(job, not_finite, json, error) ||
        !add_metrics(job, json, error)) {
        return false;
    }
    json_add_text(json, json->root, "judged_by_steps", job->needs_steps);
    add_inconclusive(job, json);
    return true;
}

static bool add_crash_search(const check_job *job, json_builder *json, miai_error *error) {
    json_add_text(json, json->root, "stray_write", NULL);
    add_no_outputs(json);
    localise_request request = request_for(job);
    return localise_crash(&request, job->options.fatal_piece, json, error) == MIAI_OK;
}

static void add_session(json_builder *json, const char *key, const miai_session *session) {
    if (session) {
        report_session(json, json_add_object(json, json->root, key), session);
    } else {
        json_add_text(json, json->root, key, NULL);
    }
}

static void add_sessions(const check_job *job, json_builder *json) {
    const miai_session *tested = job->tested.session;
    const miai_session *against = has_second_run(job) ? job->against.session : NULL;
    add_session(json, "session", tested);
    add_session(json, "against", against);
    /* Lists of backends count as the same if they start alike: the first takes every node that it can. */
    bool same = tested && against &&
                strcmp(tested->backends[0]->plugin.table.name, against->backends[0]->plugin.table.name) == 0;
    json_add_bool(json, json->root, "same_backend", same);
}

static char *make_report(check_job *job, miai_error *error) {
    json_builder json = json_begin();
    choose_tolerances(job);
    if (!(job->options.piecewise ? add_crash_search(job, &json, error) : add_comparison(job, &json, error))) {
        cJSON_Delete(json.root);
        return NULL;
    }
    json_add_bool(&json, json.root, "passed", job->passed);
    json_add_bool(&json, json.root, "exact", job->options.exact);
    json_add_number(&json, json.root, "tolerance", job->tolerance);
    add_sessions(job, &json);
    log_progress(&job->tested.config->log, "checking", 1);
    return json_finish_text(&json, error);
}

/* ---- The API ---- */

static miai_status copy_options(miai_check_options *copy, const miai_check_options *options, miai_error *error) {
    if (options->size < SMALLEST_OPTIONS_SIZE) {
        return error_set(error, MIAI_ERROR_USAGE, "set the size of miai_check_options to MIAI_CHECK_OPTIONS_SIZE");
    }
    memcpy(copy, options, options->size < MIAI_CHECK_OPTIONS_SIZE ? options->size : MIAI_CHECK_OPTIONS_SIZE);
    if (copy->against && copy->expected) {
        return error_set(error, MIAI_ERROR_USAGE, "miai_check_options may have `against` or `expected`, not both");
    }
    if (copy->actual &&
        (copy->expected || copy->piecewise || copy->reproducer_dir || copy->localise == MIAI_LOCALISE_ALWAYS)) {
        return error_set(error, MIAI_ERROR_USAGE,
                         "with `actual`, miai_check_options can only compare: the tested backend does not run");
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

/* Both are opened first, so that a missing backend is reported before a slow run. */
static bool open_sides(check_job *job, miai_error *error) {
    const miai_check_options *options = &job->options;
    job->tested.watch = (work_watch){options->watch, options->watch_user, {.is_tested = true}};
    job->against.watch =
        (work_watch){options->watch, options->watch_user, {.operations = options->against ? 0 : INFINITY}};
    if (options->actual) {
        job->given = actual_from_list(job->model, options->actual, options->actual_count, error);
        return job->given && open_against(job, error);
    }
    if (!has_second_run(job)) {
        job->expected = expected_from_list(job->model, options->expected, options->expected_count, error);
        return job->expected && open_side(&job->tested, job->model, true, error);
    }
    return open_side(&job->tested, job->model, true, error) && open_against(job, error);
}

char *miai_check(const miai_model *model, const miai_config *config, const miai_tensor *inputs, size_t input_count,
                 const miai_check_options *options, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!model) {
        error_null_argument(error, "model");
        return NULL;
    }
    check_job job = {0};
    miai_model *with_optional = NULL;
    if ((options && copy_options(&job.options, options, error) != MIAI_OK) ||
        metrics_validate(model, error) != MIAI_OK ||
        model_for_tensors(model, inputs, input_count, &with_optional, error) != MIAI_OK) {
        return NULL;
    }
    job.model = with_optional ? with_optional : model;
    job.tested.config = config_or_defaults(config);
    miai_config *reference = job.options.against ? NULL : harness_reference_config(job.tested.config, error);
    job.against.config = job.options.against ? job.options.against : reference;
    if (job.against.config && has_second_run(&job)) {
        job.options.exact |= job.tested.config->reproducible && job.against.config->reproducible;
    }
    bool ready = job.against.config && open_sides(&job, error) && order_inputs(&job, inputs, input_count, error);
    char *report = ready ? make_report(&job, error) : NULL;
    leeway_free(&job.extra);
    free(job.expected);
    free(job.given);
    free(job.inputs);
    close_side(&job.against);
    close_side(&job.tested);
    miai_config_free(reference);
    miai_model_free(with_optional);
    return report;
}
