/* IoBinding: inputs and outputs that stay attached to their names from run to run. */
#include "containers.h"
#include "session.h"
#include "status.h"
#include "value.h"

#include <stdlib.h>
#include <string.h>

struct OrtIoBinding {
    OrtSession *session;
    value_list inputs;
    value_list outputs; /* a NULL value asks each run for a new tensor, so its shape may change */
    value_list results; /* the last run's outputs, under the same names */
};

OrtStatus *ort_CreateIoBinding(OrtSession *session, OrtIoBinding **out) {
    *out = calloc(1, sizeof **out);
    if (*out) {
        (*out)->session = session_retain(session);
    }
    return status_if_null(*out);
}

void ort_ClearBoundInputs(OrtIoBinding *binding) {
    value_list_clear(&binding->inputs);
}

void ort_ClearBoundOutputs(OrtIoBinding *binding) {
    value_list_clear(&binding->outputs);
    value_list_clear(&binding->results);
}

void ort_ReleaseIoBinding(OrtIoBinding *binding) {
    if (binding) {
        ort_ClearBoundInputs(binding);
        ort_ClearBoundOutputs(binding);
        session_release(binding->session);
        free(binding);
    }
}

OrtStatus *ort_BindInput(OrtIoBinding *binding, const char *name, const OrtValue *value) {
    if (name && !session_input_named(binding->session, name)) {
        return status_new(ORT_FAIL, "the model has no input '%s'", name);
    }
    return value_list_set(&binding->inputs, name, value);
}

OrtStatus *ort_BindOutput(OrtIoBinding *binding, const char *name, const OrtValue *value) {
    OrtStatus *status = value_list_set(&binding->outputs, name, value);
    status = status ? status : value_list_set(&binding->results, name, value);
    if (binding->outputs.count != binding->results.count) {
        ort_ClearBoundOutputs(binding); /* memory ran out between the two, and the lists must match */
    }
    return status;
}

OrtStatus *ort_BindOutputToDevice(OrtIoBinding *binding, const char *name, const OrtMemoryInfo *place) {
    OrtStatus *status = memory_check_host(place);
    return status ? status : ort_BindOutput(binding, name, NULL);
}

OrtStatus *ort_RunWithBinding(OrtSession *session, const OrtRunOptions *options, const OrtIoBinding *binding) {
    const value_list *inputs = &binding->inputs;
    const value_list *results = &binding->results;
    for (size_t i = 0; i < results->count; i++) {
        ort_ReleaseValue(results->values[i]);
        results->values[i] = value_retain(binding->outputs.values[i]);
    }
    return run_session(session, &(run_request){.options = options,
                                               .input_names = (const char *const *)inputs->names,
                                               .inputs = (const OrtValue *const *)inputs->values,
                                               .input_count = inputs->count,
                                               .output_names = (const char *const *)results->names,
                                               .outputs = results->values,
                                               .output_count = results->count,
                                               .keeps_outputs = true});
}

/* The names are joined without terminators. */
OrtStatus *ort_GetBoundOutputNames(const OrtIoBinding *binding, OrtAllocator *allocator, char **joined,
                                   size_t **lengths, size_t *count) {
    const value_list *outputs = &binding->outputs;
    *joined = NULL;
    *lengths = NULL;
    *count = outputs->count;
    if (outputs->count == 0) {
        return NULL;
    }
    size_t *sizes = allocator->Alloc(allocator, outputs->count * sizeof *sizes);
    if (!sizes) {
        return status_no_memory();
    }
    size_t total = 0;
    for (size_t i = 0; i < outputs->count; i++) {
        total += sizes[i] = strlen(outputs->names[i]);
    }
    char *next = *joined = allocator->Alloc(allocator, total + 1);
    if (!next) {
        allocator->Free(allocator, sizes);
        return status_no_memory();
    }
    for (size_t i = 0; i < outputs->count; next += sizes[i++]) {
        memcpy(next, outputs->names[i], sizes[i] + 1);
    }
    *lengths = sizes;
    return NULL;
}

OrtStatus *ort_GetBoundOutputValues(const OrtIoBinding *binding, OrtAllocator *allocator, OrtValue ***out,
                                    size_t *count) {
    const value_list *results = &binding->results;
    *out = NULL;
    *count = 0;
    for (size_t i = 0; i < results->count; i++) {
        if (!results->values[i]) {
            return status_new(ORT_FAIL, "output '%s' has no value until a run succeeds", results->names[i]);
        }
    }
    if (results->count == 0) {
        return NULL;
    }
    OrtValue **values = *out = allocator->Alloc(allocator, results->count * sizeof(OrtValue *));
    for (size_t i = 0; values && i < results->count; i++) {
        values[(*count)++] = value_retain(results->values[i]);
    }
    return status_if_null(values);
}
