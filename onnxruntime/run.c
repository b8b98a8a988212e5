/* One run. miai reads the program's inputs where they lie, and writes each output straight into its value. */
#include "run.h"

#include "options.h"
#include "session.h"
#include "status.h"

#include <stdio.h>
#include <string.h>

typedef struct run_state {
    OrtSession *session;
    const run_request *request;
    runner *own;
    size_t listed_count;
    OrtStatus *refusal; /* why an output got no memory */
    bool is_planned;    /* miai accepted the inputs' sizes, and asked where an output goes */
} run_state;

typedef struct shape_text {
    char text[32 + 22 * MIAI_MAX_RANK];
} shape_text;

static shape_text describe(const miai_tensor *tensor) {
    shape_text out;
    int used = snprintf(out.text, sizeof out.text, "%s[", miai_dtype_name(tensor->dtype));
    for (int axis = 0; axis < tensor->rank; axis++) {
        used += snprintf(out.text + used, sizeof out.text - (size_t)used, "%s%lld", axis ? ", " : "",
                         (long long)tensor->shape[axis]);
    }
    snprintf(out.text + used, sizeof out.text - (size_t)used, "]");
    return out;
}

/* Whether a tensor has the type, rank and fixed sizes that the program is told of. */
static bool is_as_declared(const OrtSession *session, const miai_tensor_info *declared, const miai_tensor *tensor) {
    miai_tensor_info port = session_port(session, declared);
    bool fits = tensor->dtype == port.dtype && (port.rank < 0 || tensor->rank == port.rank);
    for (int axis = 0; fits && axis < port.rank; axis++) {
        fits = port.shape[axis] < 0 || port.shape[axis] == tensor->shape[axis];
    }
    return fits;
}

/* miai itself knows nothing of the sizes that the program fixed. */
static OrtStatus *check_fixed_dims(const OrtSession *session, const miai_tensor *input) {
    const miai_tensor_info *declared = session_input_named(session, input->name);
    if (!declared || declared->rank != input->rank) {
        return NULL;
    }
    miai_tensor_info port = session_port(session, declared);
    for (int axis = 0; axis < port.rank; axis++) {
        if (port.shape[axis] != declared->shape[axis] && port.shape[axis] != input->shape[axis]) {
            return status_new(ORT_INVALID_ARGUMENT, "input '%s' is %s, but the program fixed '%s' at %lld", input->name,
                              describe(input).text,
                              port.dim_labels[axis] ? port.dim_labels[axis] : port.dim_names[axis],
                              (long long)port.shape[axis]);
        }
    }
    return NULL;
}

/* ONNX Runtime does not check the rank of a scalar input, so programs often pass one as a list of one element. */
static void take_as_scalar_if_declared(const OrtSession *session, miai_tensor *input) {
    if (input->rank > 0 && miai_shape_count(input->rank, input->shape) == 1) {
        const miai_tensor_info *declared = session_input_named(session, input->name);
        input->rank = declared && declared->rank == 0 ? 0 : input->rank;
    }
}

/* ONNX Runtime takes a tensor at any address, such as one inside a message. miai does not, so that is copied. */
static bool is_aligned(const miai_tensor *tensor) {
    return (uintptr_t)tensor->data % miai_dtype_size(tensor->dtype) == 0 || tensor_bytes(tensor) == 0;
}

static OrtStatus *align_input(miai_tensor *input, OrtValue **copy) {
    if (is_aligned(input)) {
        return NULL;
    }
    *copy = value_new(input);
    if (*copy) {
        input->data = memcpy((void *)(*copy)->tensor.data, input->data, tensor_bytes(input));
    }
    return status_if_null(*copy);
}

static OrtStatus *take_inputs(const run_state *run, const char *const *names, const OrtValue *const *values,
                              size_t count) {
    const miai_session *session = run->session->session;
    size_t most = miai_session_input_count(session) + miai_session_optional_input_count(session);
    if (count > most) {
        return status_new(ORT_INVALID_ARGUMENT, "%zu inputs were given, but the model has %zu", count, most);
    }
    OrtStatus *status = NULL;
    for (size_t i = 0; !status && i < count; i++) {
        if (!names[i] || !values[i]) {
            return status_new(ORT_INVALID_ARGUMENT, "input %zu has no %s", i, names[i] ? "value" : "name");
        }
        if (values[i]->kind != VALUE_TENSOR) {
            return status_new(ORT_INVALID_ARGUMENT, "input '%s' must be a tensor", names[i]);
        }
        run->own->inputs[i] = value_is_kept(values[i]) ? *miai_value_describe(values[i]->kept) : values[i]->tensor;
        run->own->inputs[i].name = names[i];
        take_as_scalar_if_declared(run->session, &run->own->inputs[i]);
        status = run->session->fixed_dims.count > 0 ? check_fixed_dims(run->session, &run->own->inputs[i]) : NULL;
        status = status ? status : align_input(&run->own->inputs[i], &run->own->copies[i]);
    }
    return status;
}

static bool is_sampled(const exec_run *reported) {
    return reported->is_checked || reported->is_recorded;
}

/* Binds the inputs that are kept values, and lists the others. A value is read instead if `miai exec` wants its data,
 * or if it is taken with another rank. */
static OrtStatus *pass_inputs(run_state *run, const exec_run *reported) {
    miai_error error;
    for (size_t i = 0; i < run->request->input_count; i++) {
        const OrtValue *value = run->request->inputs[i];
        miai_tensor *input = &run->own->inputs[i];
        bool is_kept = value->kept && !input->data;
        if (is_kept && !is_sampled(reported) && input->rank == value->tensor.rank &&
            miai_context_bind_input_value(run->own->context, input->name, value->kept, NULL) == MIAI_OK) {
            continue;
        }
        const miai_tensor *content = is_kept ? miai_value_read(value->kept, &error) : input;
        if (!content) {
            return status_from_error(&error);
        }
        input->data = content->data;
        run->own->listed[run->listed_count++] = *input;
    }
    return NULL;
}

/* The name must exist. Programs usually list outputs in the model's order, so the search begins at `guess`. */
static size_t output_index(const miai_session *session, const char *name, size_t guess) {
    size_t count = miai_session_output_count(session);
    size_t index = guess % count;
    while (strcmp(miai_session_output(session, index)->name, name) != 0) {
        index = (index + 1) % count;
    }
    return index;
}

static OrtStatus *take_outputs(const run_state *run, const char *const *names, OrtValue *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        OrtStatus *status = values[i] ? value_expose(values[i]) : NULL;
        if (status) {
            return status;
        }
        OrtValue **place = values[i] ? &run->own->values[output_index(run->session->session, names[i], i)] : NULL;
        if (place && !*place && is_aligned(&values[i]->tensor)) {
            *place = value_retain(values[i]);
        }
    }
    return NULL;
}

/* Gives a kept value to each output that the program has no tensor for. */
static OrtStatus *keep_outputs(const run_state *run) {
    const run_request *request = run->request;
    for (size_t i = 0; i < request->output_count; i++) {
        const char *name = request->output_names[i];
        OrtValue **place = &run->own->values[output_index(run->session->session, name, i)];
        if (request->outputs[i] || *place) {
            continue;
        }
        *place = value_new_kept();
        if (!*place) {
            return status_no_memory();
        }
        (void)miai_context_bind_output_value(run->own->context, name, (*place)->kept, NULL);
    }
    return NULL;
}

/* A size that only the run can contradict is an exception in ONNX Runtime, and not a wrong argument. */
static OrtStatus *check_fits(const OrtSession *session, const OrtValue *value, const miai_tensor *output) {
    const miai_tensor *given = &value->tensor;
    if (given->dtype == output->dtype && given->rank == output->rank &&
        memcmp(given->shape, output->shape, (size_t)output->rank * sizeof *output->shape) == 0) {
        return NULL;
    }
    const miai_tensor_info *declared =
        miai_session_output(session->session, output_index(session->session, output->name, 0));
    OrtErrorCode code = is_as_declared(session, declared, given) ? ORT_RUNTIME_EXCEPTION : ORT_INVALID_ARGUMENT;
    return status_new(code, "output '%s' is %s, but the program's tensor for it is %s", output->name,
                      describe(output).text, describe(given).text);
}

static void *place_output(void *user, size_t index, const miai_tensor *output) {
    static int64_t nowhere; /* an empty tensor has no data, but NULL would fail the run */
    run_state *run = user;
    run->is_planned = true;
    OrtValue **value = &run->own->values[index];
    OrtStatus *status = *value ? check_fits(run->session, *value, output) : status_if_null(*value = value_new(output));
    if (status) {
        ort_ReleaseStatus(run->refusal);
        run->refusal = status;
        return NULL;
    }
    return tensor_bytes(output) > 0 ? (void *)(*value)->tensor.data : &nowhere;
}

static bool is_terminated(void *user) {
    return atomic_load(&((OrtRunOptions *)user)->is_terminated);
}

/* Those that the run did not write: one that is not aligned, and all but the first of a name that is listed twice. */
static OrtStatus *fill_other_outputs(const run_state *run, const char *const *names, OrtValue **values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const miai_tensor *output = values[i] ? miai_output(run->own->context, names[i]) : NULL;
        OrtStatus *status = output ? check_fits(run->session, values[i], output) : NULL;
        if (status) {
            return status;
        }
        if (output && values[i]->tensor.data != output->data && tensor_bytes(output) > 0) {
            memmove((void *)values[i]->tensor.data, output->data, tensor_bytes(output));
        }
    }
    return NULL;
}

static void give_outputs(const run_state *run, const char *const *names, OrtValue **values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!values[i]) {
            values[i] = value_retain(run->own->values[output_index(run->session->session, names[i], i)]);
            if (value_is_kept(values[i])) {
                value_settle(values[i]);
            }
        }
    }
}

static void report_to_exec(const run_state *run, exec_run *reported) {
    const miai_session *session = run->session->session;
    size_t count = 0;
    for (size_t i = 0; i < miai_session_output_count(session); i++) {
        const miai_tensor *output = miai_output(run->own->context, miai_session_output(session, i)->name);
        if (output) {
            run->own->outputs[count++] = *output;
        }
    }
    reported->seed = miai_context_run_seed(run->own->context);
    exec_link_end_run(reported, run->own->outputs, count);
}

/* ONNX Runtime checks each input alone before a run. That one is missing, or that an op refuses their sizes, it finds
 * only as it runs, and reports as an exception. */
static OrtStatus *status_of_run(const run_state *run, size_t input_count, const miai_error *error) {
    bool is_exception = error->status == MIAI_ERROR_INPUT && !run->is_planned;
    for (size_t i = 0; is_exception && i < input_count; i++) {
        const miai_tensor_info *declared = session_input_named(run->session, run->own->inputs[i].name);
        is_exception = declared && is_as_declared(run->session, declared, &run->own->inputs[i]);
    }
    return is_exception ? status_new(ORT_RUNTIME_EXCEPTION, "%s", error->message) : status_from_error(error);
}

static OrtStatus *compute(run_state *run) {
    const OrtRunOptions *options = run->request->options;
    size_t input_count = run->request->input_count;
    miai_context *context = run->own->context;
    exec_run reported = exec_link_next_run(run->session->link);
    OrtStatus *status = pass_inputs(run, &reported);
    status = status || !run->request->keeps_outputs || reported.is_checked ? status : keep_outputs(run);
    if (status) {
        return status;
    }
    miai_context_set_cancel(context, options ? is_terminated : NULL, (void *)options);
    miai_context_set_output_allocator(context, place_output, run);
    miai_error error;
    exec_link_begin_run(&reported, run->own->inputs, input_count);
    if (miai_run(context, run->own->listed, run->listed_count, &error) == MIAI_OK) {
        if (reported.link) {
            report_to_exec(run, &reported);
        }
        return NULL;
    }
    exec_link_end_run(&reported, NULL, 0);
    if (error.status == MIAI_ERROR_UNSUPPORTED || error.status == MIAI_ERROR_BACKEND ||
        error.status == MIAI_ERROR_NOT_FINITE) {
        exec_link_refused(run->session->label, error.message);
    }
    return run->refusal ? run->refusal : status_of_run(run, input_count, &error);
}

static OrtStatus *select_outputs(const run_state *run, const char *const *names, size_t count) {
    if (count == 0) {
        return status_new(ORT_INVALID_ARGUMENT, "a run must ask for at least one output");
    }
    miai_error error;
    bool selected = miai_context_select_outputs(run->own->context, names, count, &error) == MIAI_OK;
    return selected ? NULL : status_from_error(&error);
}

static void release_values(const run_state *run) {
    const miai_session *session = run->session->session;
    for (size_t i = 0; i < miai_session_input_count(session) + miai_session_optional_input_count(session); i++) {
        ort_ReleaseValue(run->own->copies[i]);
        run->own->copies[i] = NULL;
    }
    for (size_t i = 0; i < run->request->input_count; i++) {
        if (run->request->inputs[i] && run->request->inputs[i]->kept) {
            (void)miai_context_bind_input_value(run->own->context, run->request->input_names[i], NULL, NULL);
        }
    }
    for (size_t i = 0; i < miai_session_output_count(session); i++) {
        if (run->own->values[i] && run->own->values[i]->kept) {
            (void)miai_context_bind_output_value(run->own->context, miai_session_output(session, i)->name, NULL, NULL);
        }
        ort_ReleaseValue(run->own->values[i]);
        run->own->values[i] = NULL;
    }
}

OrtStatus *run_tensors(OrtSession *session, const run_request *request) {
    run_state run = {.session = session, .request = request};
    OrtStatus *status = session_take_runner(session, &run.own);
    if (status) {
        return status;
    }
    const char *const *names = request->output_names;
    size_t count = request->output_count;
    status = take_inputs(&run, request->input_names, request->inputs, request->input_count);
    status = status ? status : select_outputs(&run, names, count);
    status = status ? status : take_outputs(&run, names, request->outputs, count);
    status = status ? status : compute(&run);
    status = status ? status : fill_other_outputs(&run, names, request->outputs, count);
    if (!status) {
        give_outputs(&run, names, request->outputs, count);
    }
    release_values(&run);
    session_return_runner(session, run.own);
    return status;
}
