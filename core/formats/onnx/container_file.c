#include "core/formats/onnx/container_file.h"

#include "core/base/error.h"
#include "core/formats/onnx/tensor.h"

#include <stdlib.h>
#include <string.h>

#define OF_VALUE "value."

bool onnx_is_container_part(const char *part) {
    static const char *const parts[] = {"elements",          "shapes",         "present", "value",
                                        OF_VALUE "elements", OF_VALUE "shapes"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        found |= strcmp(part, parts[i]) == 0;
    }
    return found;
}

static const char *wanted_name(const tensor_request *request) {
    return request->wanted ? request->wanted->name : NULL;
}

static miai_tensor *join_shapes(miai_tensor *const *items, size_t count, const char *name, miai_error *error) {
    miai_tensor *shapes = tensor_new(name, MIAI_I64, 2, (int64_t[]){(int64_t)count, MIAI_MAX_RANK}, error);
    for (size_t i = 0; shapes && i < count; i++) {
        for (int axis = 0; axis < MIAI_MAX_RANK; axis++) {
            ((int64_t *)tensor_data(shapes))[i * MIAI_MAX_RANK + (size_t)axis] =
                axis < items[i]->rank ? items[i]->shape[axis] : -1;
        }
    }
    return shapes;
}

static miai_tensor *join_elements(miai_tensor *const *items, size_t count, const tensor_request *request,
                                  miai_error *error) {
    miai_dtype dtype = count > 0 ? items[0]->dtype : request->wanted ? request->wanted->dtype : MIAI_F32;
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        if (items[i]->dtype != dtype) {
            error_set(error, MIAI_ERROR_INPUT, "the items of the sequence differ in type");
            return NULL;
        }
        total += (int64_t)tensor_count(items[i]);
    }
    miai_tensor *elements = tensor_new(wanted_name(request), dtype, 1, &total, error);
    for (size_t i = 0, offset = 0; elements && i < count; offset += tensor_bytes(items[i++])) {
        memcpy((char *)tensor_data(elements) + offset, items[i]->data, tensor_bytes(items[i]));
    }
    return elements;
}

/* NULL stands for an empty sequence. */
static miai_tensor *read_sequence(onnx_file *file, const Pb__Sequence *sequence, bool wants_shapes,
                                  const tensor_request *request, miai_error *error) {
    size_t count = sequence ? sequence->n_tensors : 0;
    miai_tensor **items = (miai_tensor **)calloc(count + 1, sizeof(miai_tensor *));
    if (!items) {
        error_no_memory(error);
        return NULL;
    }
    tensor_request of_item = {request->path, wants_shapes ? NULL : request->wanted, request->log};
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < count; i++) {
        items[i] = onnx_read_tensor(file, sequence->tensors[i], &of_item, error);
        is_whole = items[i] != NULL;
    }
    miai_tensor *joined = NULL;
    if (is_whole) {
        joined = wants_shapes ? join_shapes(items, count, wanted_name(request), error)
                              : join_elements(items, count, request, error);
    }
    for (size_t i = 0; i < count; i++) {
        miai_tensor_free(items[i]);
    }
    free((void *)items);
    return joined;
}

/* Zeros, with 1 for each size that is open. */
static miai_tensor *placeholder(const miai_tensor_info *wanted, miai_error *error) {
    int64_t shape[MIAI_MAX_RANK] = {0};
    int rank = wanted && wanted->rank > 0 ? wanted->rank : 0;
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = wanted->shape[axis] < 0 ? 1 : wanted->shape[axis];
    }
    return tensor_new(wanted ? wanted->name : NULL, wanted ? wanted->dtype : MIAI_F32, rank, shape, error);
}

static miai_tensor *read_optional(onnx_file *file, const Pb__Optional *optional, const char *part,
                                  const tensor_request *request, miai_error *error) {
    if (strcmp(part, "present") == 0) {
        miai_tensor *present = tensor_new(wanted_name(request), MIAI_BOOL, 0, NULL, error);
        if (present) {
            element_set_bits(tensor_data(present), MIAI_BOOL, 0, optional->tensor || optional->sequence);
        }
        return present;
    }
    bool wants_tensor = strcmp(part, "value") == 0;
    if (wants_tensor ? optional->sequence != NULL : optional->tensor != NULL) {
        error_set(error, MIAI_ERROR_INPUT, "the optional holds no %s", wants_tensor ? "tensor" : "sequence");
        return NULL;
    }
    if (!wants_tensor) {
        return read_sequence(file, optional->sequence, strcmp(part, OF_VALUE "shapes") == 0, request, error);
    }
    return optional->tensor ? onnx_read_tensor(file, optional->tensor, request, error)
                            : placeholder(request->wanted, error);
}

miai_tensor *onnx_read_container_file(const blob *bytes, const char *part, const tensor_request *request,
                                      miai_error *error) {
    onnx_file file = onnx_file_open(request->path, bytes, NULL);
    miai_error cause = {0};
    bool is_sequence = strcmp(part, "elements") == 0 || strcmp(part, "shapes") == 0;
    const ProtobufCMessage *message = onnx_unpack(
        &file, is_sequence ? &pb__sequence__descriptor : &pb__optional__descriptor, bytes->data, bytes->size, &cause);
    miai_tensor *tensor = NULL;
    if (message && message->n_unknown_fields > 0) {
        error_set(&cause, MIAI_ERROR_INPUT, "it is not %s of tensors", is_sequence ? "a sequence" : "an optional");
    } else if (message && is_sequence) {
        tensor = read_sequence(&file, (const Pb__Sequence *)message, strcmp(part, "shapes") == 0, request, &cause);
    } else if (message) {
        tensor = read_optional(&file, (const Pb__Optional *)message, part, request, &cause);
    }
    if (!tensor) {
        cause.status = cause.status == MIAI_ERROR_MODEL ? MIAI_ERROR_INPUT : cause.status;
        error_copy(error, &cause);
    }
    onnx_file_close(&file);
    return tensor;
}
