#include "session.h"

#include "lock.h"
#include "memory.h"
#include "metadata.h"
#include "status.h"
#include "type_info.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static void runner_free(runner *done) {
    miai_context_free(done->context);
    free(done->inputs);
    free(done->listed);
    free(done->outputs);
    free(done->copies);
    free(done->values);
    free(done);
}

static OrtStatus *runner_new(miai_session *session, runner **out) {
    runner *made = calloc(1, sizeof *made);
    if (!made) {
        return status_no_memory();
    }
    size_t input_count = miai_session_input_count(session) + miai_session_optional_input_count(session);
    made->inputs = calloc(input_count + 1, sizeof *made->inputs);
    made->listed = calloc(input_count + 1, sizeof *made->listed);
    made->outputs = calloc(miai_session_output_count(session) + 1, sizeof *made->outputs);
    made->copies = calloc(input_count + 1, sizeof(OrtValue *));
    made->values = calloc(miai_session_output_count(session) + 1, sizeof(OrtValue *));
    miai_error error;
    made->context = miai_context_new(session, &error);
    if (made->context && made->inputs && made->listed && made->outputs && made->copies && made->values) {
        *out = made;
        return NULL;
    }
    OrtStatus *status = made->context ? status_no_memory() : status_from_error(&error);
    runner_free(made);
    return status;
}

OrtStatus *session_take_runner(OrtSession *session, runner **out) {
    library_lock();
    runner *idle = *out = session->idle;
    session->idle = idle ? idle->next : NULL;
    library_unlock();
    return idle ? NULL : runner_new(session->session, out);
}

void session_return_runner(OrtSession *session, runner *idle) {
    library_lock();
    idle->next = session->idle;
    session->idle = idle;
    library_unlock();
}

OrtSession *session_new(void) {
    OrtSession *session = calloc(1, sizeof *session);
    return session ? session_retain(session) : NULL;
}

OrtSession *session_retain(OrtSession *session) {
    atomic_fetch_add(&session->references, 1);
    return session;
}

void session_release(OrtSession *session) {
    if (atomic_fetch_sub(&session->references, 1) != 1) {
        return;
    }
    for (runner *idle = session->idle, *next = NULL; idle; idle = next) {
        next = idle->next;
        runner_free(idle);
    }
    exec_link_close(session->link);
    miai_session_free(session->session);
    pairs_clear(&session->fixed_dims);
    free(session->inputs.items);
    free(session->optional_inputs.items);
    free(session->outputs.items);
    free(session->queue);
    free(session->log.id);
    free(session->label);
    free(session->metadata);
    free(session);
}

OrtStatus *ort_SessionGetModelMetadata(const OrtSession *session, OrtModelMetadata **out) {
    return metadata_new(session->metadata, out);
}

/* An empty file name means that nothing was profiled. */
OrtStatus *ort_SessionEndProfiling(OrtSession *session, OrtAllocator *allocator, char **out) {
    (void)session;
    return allocator_copy_text(allocator, "", out);
}

OrtStatus *ort_SessionGetProfilingStartTimeNs(const OrtSession *session, uint64_t *out) {
    (void)session;
    *out = 0;
    return NULL;
}

/* ---- Inputs and outputs ---- */

OrtStatus *session_list_ports(OrtSession *session) {
    const miai_session *own = session->session;
    OrtModelMetadata *metadata = NULL;
    OrtStatus *status = metadata_new(session->metadata, &metadata);
    status = status
                 ? status
                 : port_list_fill(&session->inputs, own, miai_session_input, miai_session_input_count(own), metadata);
    status = status ? status
                    : port_list_fill(&session->optional_inputs, own, miai_session_optional_input,
                                     miai_session_optional_input_count(own), metadata);
    status =
        status ? status
               : port_list_fill(&session->outputs, own, miai_session_output, miai_session_output_count(own), metadata);
    status = status ? status : port_list_repeat_outputs(&session->outputs, metadata);
    ort_ReleaseModelMetadata(metadata);
    return status;
}

const miai_tensor_info *session_input_named(const OrtSession *session, const char *name) {
    const miai_session *own = session->session;
    size_t required = miai_session_input_count(own);
    for (size_t i = 0; i < required + miai_session_optional_input_count(own); i++) {
        const miai_tensor_info *port =
            i < required ? miai_session_input(own, i) : miai_session_optional_input(own, i - required);
        if (strcmp(port->name, name) == 0) {
            return port;
        }
    }
    return NULL;
}

/* ONNX Runtime ignores the case of a denotation. */
static const char *size_for(const OrtKeyValuePairs *sizes, const char *denotation) {
    for (size_t i = 0; denotation && i < sizes->count; i++) {
        if (strcasecmp(sizes->keys[i], denotation) == 0) {
            return sizes->values[i];
        }
    }
    return NULL;
}

OrtStatus *session_fix_denoted_dims(OrtSession *session, const OrtKeyValuePairs *sizes) {
    OrtModelMetadata *metadata = NULL;
    OrtStatus *status = sizes->count > 0 ? metadata_new(session->metadata, &metadata) : NULL;
    for (size_t i = 0; metadata && !status && i < miai_session_input_count(session->session); i++) {
        const miai_tensor_info *input = miai_session_input(session->session, i);
        for (int axis = 0; !status && axis < input->rank; axis++) {
            const char *digits = size_for(sizes, metadata_denotation(metadata, input->name, axis));
            if (digits && input->shape[axis] < 0 && !pairs_set(&session->fixed_dims, input->dim_names[axis], digits)) {
                status = status_no_memory();
            }
        }
    }
    ort_ReleaseModelMetadata(metadata);
    return status;
}

/* The program fixes a size by the file's label. A denotation is kept under miai's name, since it may have no label. */
static const char *fixed_size(const OrtSession *session, const miai_tensor_info *port, int axis) {
    const char *digits = port->dim_labels[axis] ? ort_GetKeyValue(&session->fixed_dims, port->dim_labels[axis]) : NULL;
    return digits ? digits : ort_GetKeyValue(&session->fixed_dims, port->dim_names[axis]);
}

miai_tensor_info session_port(const OrtSession *session, const miai_tensor_info *declared) {
    miai_tensor_info port = *declared;
    for (int axis = 0; axis < port.rank; axis++) {
        const char *digits = port.shape[axis] < 0 ? fixed_size(session, &port, axis) : NULL;
        if (digits && digits[0] != '-') {
            port.shape[axis] = strtoll(digits, NULL, 10);
        }
    }
    return port;
}

static OrtStatus *copy_name(const port_list *list, size_t index, OrtAllocator *allocator, char **out) {
    return index < list->count ? allocator_copy_text(allocator, list->items[index].tensor->name, out)
                               : status_new(ORT_FAIL, "the index is out of range");
}

/* The items of a sequence are reported without a shape. */
static OrtStatus *copy_type(const OrtSession *session, const port_list *list, size_t index, OrtTypeInfo **out) {
    if (index >= list->count) {
        return status_new(ORT_FAIL, "the index is out of range");
    }
    const model_port *declared = &list->items[index];
    miai_tensor_info tensor = session_port(session, declared->tensor);
    tensor.rank = declared->shapes ? -1 : tensor.rank;
    return type_info_of_port(&tensor, declared->shapes != NULL, declared->present != NULL, out);
}

#define PORT_FUNCTIONS(Kind, list)                                                                                     \
    OrtStatus *ort_SessionGet##Kind##Count(const OrtSession *session, size_t *out) {                                   \
        *out = session->list.count;                                                                                    \
        return NULL;                                                                                                   \
    }                                                                                                                  \
    OrtStatus *ort_SessionGet##Kind##Name(const OrtSession *session, size_t index, OrtAllocator *allocator,            \
                                          char **out) {                                                                \
        return copy_name(&session->list, index, allocator, out);                                                       \
    }                                                                                                                  \
    OrtStatus *ort_SessionGet##Kind##TypeInfo(const OrtSession *session, size_t index, OrtTypeInfo **out) {            \
        return copy_type(session, &session->list, index, out);                                                         \
    }

PORT_FUNCTIONS(Input, inputs)
PORT_FUNCTIONS(Output, outputs)
PORT_FUNCTIONS(OverridableInitializer, optional_inputs)

static OrtStatus *fill_with_host(const OrtMemoryInfo **places, size_t room, size_t count) {
    if (room != count) {
        return status_new(ORT_INVALID_ARGUMENT, "there is room for %zu memory infos, but %zu are needed", room, count);
    }
    for (size_t i = 0; i < count; i++) {
        places[i] = memory_of_host();
    }
    return NULL;
}

OrtStatus *ort_SessionGetMemoryInfoForInputs(const OrtSession *session, const OrtMemoryInfo **places, size_t room) {
    return fill_with_host(places, room, session->inputs.count);
}

OrtStatus *ort_SessionGetMemoryInfoForOutputs(const OrtSession *session, const OrtMemoryInfo **places, size_t room) {
    return fill_with_host(places, room, session->outputs.count);
}
