#include "containers.h"

#include "session.h"
#include "status.h"
#include "value.h"

#include <stdlib.h>
#include <string.h>

/* A value is at most three tensors. */
#define MOST_PARTS 3

/* Tensors by name. The list holds a reference to each, and borrows the names. */
typedef struct part_list {
    const char **names;
    OrtValue **values;
    size_t count;
} part_list;

static bool open_parts(part_list *list, size_t port_count) {
    list->names = (const char **)calloc(MOST_PARTS * port_count + 1, sizeof *list->names);
    list->values = (OrtValue **)calloc(MOST_PARTS * port_count + 1, sizeof(OrtValue *));
    return list->names && list->values;
}

static void close_parts(part_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        ort_ReleaseValue(list->values[i]);
    }
    free((void *)list->names);
    free((void *)list->values);
}

static OrtValue *add_part(part_list *list, const char *name, OrtValue *value) {
    list->names[list->count] = name;
    return list->values[list->count++] = value;
}

/* ---- Inputs ---- */

static OrtStatus *add_sequence(part_list *list, const model_port *input, OrtValue *const *items, size_t count) {
    miai_tensor like = {.dtype = input->tensor->dtype, .rank = 1};
    for (size_t i = 0; i < count; i++) {
        OrtStatus *status = items[i]->tensor.dtype == like.dtype
                                ? value_expose(items[i])
                                : status_new(ORT_INVALID_ARGUMENT, "input '%s' must be a sequence of %s",
                                             input->tensor->name, miai_dtype_name(like.dtype));
        if (status) {
            return status;
        }
        like.shape[0] += (int64_t)miai_shape_count(items[i]->tensor.rank, items[i]->tensor.shape);
    }
    miai_tensor rows = {.dtype = MIAI_I64, .rank = 2, .shape = {(int64_t)count, MIAI_MAX_RANK}};
    const OrtValue *elements = add_part(list, input->tensor->name, value_new(&like));
    const OrtValue *shapes = add_part(list, input->shapes->name, value_new(&rows));
    for (size_t i = 0, offset = 0; elements && shapes && i < count; offset += tensor_bytes(&items[i++]->tensor)) {
        const miai_tensor *item = &items[i]->tensor;
        if (tensor_bytes(item) > 0) {
            memcpy((char *)elements->tensor.data + offset, item->data, tensor_bytes(item));
        }
        for (int axis = 0; axis < MIAI_MAX_RANK; axis++) {
            ((int64_t *)shapes->tensor.data)[i * MIAI_MAX_RANK + (size_t)axis] =
                axis < item->rank ? item->shape[axis] : -1;
        }
    }
    return elements && shapes ? NULL : status_no_memory();
}

/* Fills a tensor of the input's type and rank with one byte. Open sizes are 1. */
static OrtStatus *add_filled(part_list *list, const miai_tensor_info *input, int byte) {
    miai_tensor like = {.dtype = input->dtype, .rank = input->rank < 0 ? 0 : input->rank};
    for (int axis = 0; axis < like.rank; axis++) {
        like.shape[axis] = input->shape[axis] < 0 ? 1 : input->shape[axis];
    }
    const OrtValue *value = add_part(list, input->name, value_new(&like));
    if (value && value->tensor.data) {
        memset((void *)value->tensor.data, byte, tensor_bytes(&like));
    }
    return status_if_null(value);
}

/* `value` is NULL for an optional that is left out. */
static OrtStatus *add_container(part_list *list, const model_port *input, const OrtValue *value) {
    bool is_present = value && value->kind != VALUE_NONE;
    if (is_present ? value->kind != (input->shapes ? VALUE_SEQUENCE : VALUE_TENSOR) : !input->present) {
        return status_new(ORT_INVALID_ARGUMENT, "input '%s' must be a %s", input->tensor->name,
                          input->shapes ? "sequence" : "tensor");
    }
    OrtStatus *status = NULL;
    if (input->shapes) {
        status = add_sequence(list, input, is_present ? value->items : NULL, is_present ? value->item_count : 0);
    } else if (is_present) {
        add_part(list, input->tensor->name, value_retain(value));
    } else {
        status = add_filled(list, input->tensor, 0);
    }
    return status || !input->present ? status : add_filled(list, input->present, is_present);
}

static bool is_given(const run_request *request, const char *name) {
    bool found = false;
    for (size_t i = 0; i < request->input_count; i++) {
        found |= request->input_names[i] && strcmp(request->input_names[i], name) == 0;
    }
    return found;
}

static OrtStatus *list_inputs(part_list *list, const port_list *ports, const run_request *request) {
    OrtStatus *status = NULL;
    for (size_t i = 0; !status && i < request->input_count; i++) {
        const model_port *input = port_named(ports, request->input_names[i]);
        if (input && (input->shapes || input->present)) {
            status = add_container(list, input, request->inputs[i]);
        } else {
            add_part(list, request->input_names[i], value_retain(request->inputs[i]));
        }
    }
    for (const model_port *input = ports->items; !status && input < ports->items + ports->count; input++) {
        status = input->present && !is_given(request, input->tensor->name) ? add_container(list, input, NULL) : NULL;
    }
    return status;
}

/* ---- Outputs ---- */

static OrtStatus *list_outputs(part_list *list, const port_list *ports, const run_request *request) {
    for (size_t i = 0; i < request->output_count; i++) {
        const model_port *output = port_named(ports, request->output_names[i]);
        if (output && output->shapes && request->outputs[i]) {
            return status_new(ORT_INVALID_ARGUMENT, "output '%s' is a sequence, which the run must allocate",
                              output->tensor->name);
        }
        add_part(list, request->output_names[i], value_retain(request->outputs[i]));
        if (output && output->shapes) {
            add_part(list, output->shapes->name, NULL);
        }
        if (output && output->present) {
            add_part(list, output->present->name, NULL);
        }
    }
    return NULL;
}

static OrtValue *unpack_sequence(const miai_tensor *elements, const miai_tensor *shapes) {
    OrtValue *sequence = value_new_container(VALUE_SEQUENCE, elements->dtype, (size_t)shapes->shape[0]);
    for (size_t i = 0, offset = 0; sequence && i < sequence->item_count; i++) {
        miai_tensor like = {.dtype = elements->dtype};
        const int64_t *row = (const int64_t *)shapes->data + i * MIAI_MAX_RANK;
        for (; like.rank < MIAI_MAX_RANK && row[like.rank] >= 0; like.rank++) {
            like.shape[like.rank] = row[like.rank];
        }
        sequence->items[i] = value_new(&like);
        if (!sequence->items[i]) {
            ort_ReleaseValue(sequence);
            return NULL;
        }
        if (tensor_bytes(&like) > 0) {
            memcpy((void *)sequence->items[i]->tensor.data, (const char *)elements->data + offset, tensor_bytes(&like));
        }
        offset += tensor_bytes(&like);
    }
    return sequence;
}

/* `parts` starts with the output's own. NULL if memory runs out. */
static OrtValue *join_output(const model_port *output, OrtValue *const *parts) {
    if (output->present && !*(const uint8_t *)parts[output->shapes ? 2 : 1]->tensor.data) {
        return value_new_container(VALUE_NONE, output->tensor->dtype, 0);
    }
    return output->shapes ? unpack_sequence(&parts[0]->tensor, &parts[1]->tensor) : value_retain(parts[0]);
}

/* Gives the program all of its new outputs, or none. */
static OrtStatus *give_outputs(const part_list *list, const port_list *ports, const run_request *request) {
    bool is_whole = true;
    for (size_t i = 0, next = 0; is_whole && i < request->output_count; i++) {
        const model_port *output = port_named(ports, request->output_names[i]);
        OrtValue *joined = output ? join_output(output, list->values + next) : value_retain(list->values[next]);
        next += 1 + (output && output->shapes) + (output && output->present);
        ort_ReleaseValue(list->values[i]);
        list->values[i] = joined;
        is_whole = joined != NULL;
    }
    for (size_t i = 0; is_whole && i < request->output_count; i++) {
        request->outputs[i] = request->outputs[i] ? request->outputs[i] : value_retain(list->values[i]);
    }
    return is_whole ? NULL : status_no_memory();
}

static OrtStatus *run_with_containers(OrtSession *session, const run_request *request) {
    part_list inputs = {0};
    part_list outputs = {0};
    bool has_room = open_parts(&inputs, request->input_count + session->inputs.count);
    has_room = open_parts(&outputs, request->output_count) && has_room;
    OrtStatus *status = has_room ? list_inputs(&inputs, &session->inputs, request) : status_no_memory();
    status = status || !has_room ? status : list_outputs(&outputs, &session->outputs, request);
    if (has_room && !status) {
        run_request of_tensors = {request->options, inputs.names,  (const OrtValue *const *)inputs.values,
                                  inputs.count,     outputs.names, outputs.values,
                                  outputs.count,    false};
        status = run_tensors(session, &of_tensors);
        status = status ? status : give_outputs(&outputs, &session->outputs, request);
    }
    close_parts(&inputs);
    close_parts(&outputs);
    return status;
}

OrtStatus *run_session(OrtSession *session, const run_request *request) {
    bool has_containers = session->inputs.has_containers || session->outputs.has_containers;
    return has_containers ? run_with_containers(session, request) : run_tensors(session, request);
}

OrtStatus *ort_Run(OrtSession *session, const OrtRunOptions *options, const char *const *input_names,
                   const OrtValue *const *inputs, size_t input_count, const char *const *output_names,
                   size_t output_count, OrtValue **outputs) {
    run_request request = {options, input_names, inputs, input_count, output_names, outputs, output_count, false};
    return run_session(session, &request);
}
