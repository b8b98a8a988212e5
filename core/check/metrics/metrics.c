#include "core/check/metrics/metrics.h"

#include "core/base/error.h"
#include "core/check/compare.h"
#include "core/check/metrics/measure.h"
#include "core/graph/tensor.h"
#include "core/runtime/inputs.h"
#include "core/runtime/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct metric_job {
    const metric_run *run;
    metric_list metrics;
    size_t input_count;
    size_t output_count;
    metric_tensors batched;
    metric_tensors unbatched; /* the first rows; it owns the data of `actual` */
    size_t unbatched_rows;    /* 0 if no row is run alone */
    json_builder *json;
    bool passed;
    miai_error *error;
} metric_job;

static bool tensors_new(const metric_job *job, metric_tensors *tensors) {
    tensors->inputs = calloc(job->input_count + 2 * job->output_count, sizeof(miai_tensor));
    if (!tensors->inputs) {
        return false;
    }
    tensors->actual = tensors->inputs + job->input_count;
    tensors->expected = tensors->actual + job->output_count;
    return true;
}

static void gather_batched(metric_job *job) {
    const metric_run *run = job->run;
    for (size_t i = 0; i < job->input_count; i++) {
        const char *name = miai_model_input(run->model, i)->name;
        for (size_t given = 0; given < run->input_count; given++) {
            if (run->inputs[given].name ? strcmp(run->inputs[given].name, name) == 0 : given == i) {
                job->batched.inputs[i] = run->inputs[given];
                job->batched.inputs[i].name = name;
            }
        }
    }
    for (size_t i = 0; i < job->output_count; i++) {
        job->batched.actual[i] = *miai_output(run->context, miai_model_output(run->model, i)->name);
        job->batched.expected[i] = run->expected[i];
    }
}

/* ---- Running rows alone ---- */

static size_t count_unbatched_rows(const metric_job *job) {
    const graph *g = job->run->model->net.graph;
    bool shared =
        inputs_check_all_rows(g, NULL) == MIAI_OK && inputs_check_same_rows(g, job->batched.inputs, NULL) == MIAI_OK;
    shared = shared && !graph_draws(g); /* a row alone draws other numbers */
    size_t rows = shared ? (size_t)job->batched.inputs[0].shape[0] : 0;
    if (rows == 1) {
        return 0; /* it has run alone already */
    }
    return rows < METRIC_UNBATCHED_ROWS ? rows : METRIC_UNBATCHED_ROWS;
}

static miai_tensor view_rows(const miai_tensor *tensor, size_t first, size_t count) {
    miai_tensor view = *tensor;
    view.shape[0] = 1;
    if (view.data) {
        view.data = (const char *)view.data + first * tensor_bytes(&view);
    }
    view.shape[0] = (int64_t)count;
    return view;
}

static miai_status run_row(metric_job *job, miai_context *context, size_t row) {
    for (size_t i = 0; i < job->input_count; i++) {
        job->unbatched.inputs[i] = view_rows(&job->batched.inputs[i], row, 1);
    }
    miai_status status = miai_run(context, job->unbatched.inputs, job->input_count, job->error);
    for (size_t i = 0; status == MIAI_OK && i < job->output_count; i++) {
        miai_tensor place = view_rows(&job->unbatched.actual[i], row, 1);
        const miai_tensor *output = miai_output(context, place.name);
        if (tensor_bytes(output) != tensor_bytes(&place)) {
            return error_set(job->error, MIAI_ERROR_MODEL, "the size of a row of \"%s\" depends on the batch",
                             place.name);
        }
        if (tensor_bytes(output) > 0) {
            memcpy((void *)place.data, output->data, tensor_bytes(output));
        }
    }
    return status;
}

static miai_status run_unbatched(metric_job *job) {
    size_t rows = job->unbatched_rows;
    for (size_t i = 0; i < job->output_count; i++) {
        miai_tensor *actual = &job->unbatched.actual[i];
        job->unbatched.expected[i] = view_rows(&job->batched.expected[i], 0, rows);
        *actual = view_rows(&job->batched.actual[i], 0, rows);
        actual->data = malloc(tensor_bytes(actual) + 1);
        if (!actual->data) {
            return error_no_memory(job->error);
        }
    }
    miai_context *context = miai_context_new(job->run->session, job->error);
    miai_status status = context ? MIAI_OK : job->error->status;
    for (size_t row = 0; status == MIAI_OK && row < rows; row++) {
        status = run_row(job, context, row);
        if (status != MIAI_OK) {
            error_prefix(job->error, "running row %zu alone", row);
        }
    }
    miai_context_free(context);
    for (size_t i = 0; i < job->input_count; i++) {
        job->unbatched.inputs[i] = view_rows(&job->batched.inputs[i], 0, rows);
    }
    return status;
}

/* ---- The report ---- */

/* Outside reproducible mode the order of a backend's sums may depend on the batch size, so even an exact check uses a
 * tolerance. */
static miai_status add_unbatched_outputs(metric_job *job) {
    double tolerance = job->run->half ? COMPARE_HALF : COMPARE_FULL;
    tolerance = job->run->exact ? COMPARE_EXACT : tolerance;
    cJSON *object = json_add_object(job->json, job->json->root, "unbatched");
    json_add_number(job->json, object, "row_count", (double)job->unbatched_rows);
    cJSON *outputs = json_add_array(job->json, object, "outputs");
    for (size_t i = 0; i < job->output_count; i++) {
        const miai_tensor *actual = &job->unbatched.actual[i];
        const miai_tensor *expected = &job->unbatched.expected[i];
        comparison result;
        miai_status status = compare_tensors(actual, expected, tolerance, &result, job->error);
        if (status != MIAI_OK) {
            return status;
        }
        compare_describe(job->json, json_add_object(job->json, outputs, NULL), actual, expected, &result);
        job->passed = job->passed && result.mismatch_count == 0;
    }
    return MIAI_OK;
}

static double limit_of(const metric_job *job, const metric *spec) {
    return job->run->half ? spec->half_limit : spec->full_limit;
}

static miai_status add_errors(metric_job *job, const metric *spec, const metric_tensors *tensors, cJSON *object) {
    metric_errors errors;
    miai_status status = metric_measure(spec, tensors, &errors, job->error);
    if (status != MIAI_OK) {
        return status;
    }
    json_builder *json = job->json;
    bool passed = isnan(limit_of(job, spec)) || errors.max <= limit_of(job, spec);
    job->passed = job->passed && passed;
    json_add_bool(json, object, "passed", passed);
    json_add_number(json, object, "row_count", (double)errors.row_count);
    compare_add_real(json, object, "mean_error", errors.mean);
    compare_add_real(json, object, "p99_error", errors.p99);
    compare_add_real(json, object, "max_error", errors.max);
    json_add_number(json, object, "worst_row", errors.max > 0 ? (double)errors.worst_row : (double)NAN);
    if (spec->kind == METRIC_TOP_CHOICE) {
        json_add_number(json, object, "changed_count", (double)errors.changed_count);
    }
    return MIAI_OK;
}

static miai_status add_metric(metric_job *job, const metric *spec, cJSON *object) {
    json_builder *json = job->json;
    json_add_text(json, object, "name", spec->name);
    json_add_text(json, object, "unit", spec->unit);
    json_add_text(json, object, "kind", spec->kind_name);
    json_add_number(json, object, "limit", limit_of(job, spec));
    miai_status status = add_errors(job, spec, &job->batched, json_add_object(json, object, "batched"));
    if (status != MIAI_OK || job->unbatched_rows == 0) {
        json_add_text(json, object, "unbatched", NULL);
        return status;
    }
    return add_errors(job, spec, &job->unbatched, json_add_object(json, object, "unbatched"));
}

static miai_status add_metrics(metric_job *job) {
    cJSON *list = json_add_array(job->json, job->json->root, "readouts");
    for (size_t i = 0; i < job->metrics.count; i++) {
        miai_status status = add_metric(job, &job->metrics.items[i], json_add_object(job->json, list, NULL));
        if (status != MIAI_OK) {
            metric_locate_error(job->run->model, i, job->error);
            return status;
        }
    }
    if (job->unbatched_rows > 0) {
        return add_unbatched_outputs(job);
    }
    json_add_text(job->json, job->json->root, "unbatched", NULL);
    return MIAI_OK;
}

static miai_status gather_tensors(metric_job *job) {
    if (!tensors_new(job, &job->batched) || !tensors_new(job, &job->unbatched)) {
        return error_no_memory(job->error);
    }
    gather_batched(job);
    job->unbatched_rows = count_unbatched_rows(job);
    return job->unbatched_rows > 0 ? run_unbatched(job) : MIAI_OK;
}

static void job_free(metric_job *job) {
    for (size_t i = 0; job->unbatched.actual && i < job->output_count; i++) {
        free((void *)job->unbatched.actual[i].data);
    }
    free(job->unbatched.inputs);
    free(job->batched.inputs);
    free(job->metrics.items);
}

miai_status metrics_validate(const miai_model *model, miai_error *error) {
    metric_list metrics;
    miai_status status = metrics_parse(model, &metrics, error);
    free(metrics.items);
    return status;
}

miai_status metrics_compare(const metric_run *run, json_builder *json, bool *passed, miai_error *error) {
    miai_error cause = {0};
    metric_job job = {.run = run,
                      .input_count = miai_model_input_count(run->model),
                      .output_count = miai_model_output_count(run->model),
                      .json = json,
                      .passed = *passed,
                      .error = &cause};
    bool done = metrics_parse(run->model, &job.metrics, &cause) == MIAI_OK &&
                (job.metrics.count == 0 || gather_tensors(&job) == MIAI_OK) && add_metrics(&job) == MIAI_OK;
    *passed = job.passed;
    job_free(&job);
    return done ? MIAI_OK : error_copy(error, &cause);
}
