#include "value.h"

#include "lock.h"
#include "status.h"
#include "type_info.h"

#include <stdlib.h>
#include <string.h>

size_t tensor_bytes(const miai_tensor *tensor) {
    return miai_shape_count(tensor->rank, tensor->shape) * miai_dtype_size(tensor->dtype);
}

/* ONNX Runtime's code for a negative size depends on the function that was called. */
static OrtStatus *describe(const int64_t *shape, size_t rank, ONNXTensorElementDataType type, OrtErrorCode if_negative,
                           miai_tensor *tensor) {
    *tensor = (miai_tensor){0};
    if (!dtype_of(type, &tensor->dtype)) {
        return status_new(ORT_NOT_IMPLEMENTED, "tensors of ONNX element type %d are not supported", (int)type);
    }
    if (rank > MIAI_MAX_RANK) {
        return status_new(ORT_NOT_IMPLEMENTED, "a rank of %zu is past the limit of %d", rank, MIAI_MAX_RANK);
    }
    tensor->rank = (int)rank;
    int64_t bytes = (int64_t)miai_dtype_size(tensor->dtype);
    for (size_t axis = 0; axis < rank; axis++) {
        tensor->shape[axis] = shape[axis];
        if (shape[axis] < 0) {
            return status_new(if_negative, "a tensor cannot have a negative size");
        }
        if (__builtin_mul_overflow(bytes, shape[axis], &bytes)) {
            return status_new(ORT_FAIL, "the size of a tensor overflows 64 bits");
        }
    }
    return NULL;
}

static OrtValue *value_around(const miai_tensor *like, void *data, OrtAllocator *owner, const OrtMemoryInfo *place) {
    OrtValue *value = malloc(sizeof *value);
    if (value) {
        *value = (OrtValue){.tensor = *like, .owner = owner, .place = *place, .references = 1};
        value->tensor.name = NULL;
        value->tensor.data = data;
    }
    return value;
}

static OrtValue *value_allocate(const miai_tensor *like, OrtAllocator *allocator) {
    size_t bytes = tensor_bytes(like);
    void *data = bytes > 0 ? allocator->Alloc(allocator, bytes) : NULL;
    OrtValue *value = data || bytes == 0 ? value_around(like, data, allocator, allocator->Info(allocator)) : NULL;
    if (!value && data) {
        allocator->Free(allocator, data);
    }
    return value;
}

OrtValue *value_new(const miai_tensor *like) {
    return value_allocate(like, allocator_of_host());
}

OrtValue *value_new_container(value_kind kind, miai_dtype dtype, size_t item_count) {
    OrtValue *value = value_new(&(miai_tensor){.dtype = dtype, .rank = 1});
    if (value && !(value->items = (OrtValue **)calloc(item_count + 1, sizeof(OrtValue *)))) {
        ort_ReleaseValue(value);
        return NULL;
    }
    if (value) {
        value->kind = kind;
        value->item_count = item_count;
    }
    return value;
}

static OrtStatus *check_kind(const OrtValue *value, value_kind kind) {
    return value->kind == kind
               ? NULL
               : status_new(ORT_FAIL, "the value is not a %s", kind == VALUE_TENSOR ? "tensor" : "sequence");
}

OrtValue *value_new_kept(void) {
    OrtValue *value = value_around(&(miai_tensor){0}, NULL, NULL, allocator_of_host()->Info(allocator_of_host()));
    if (value && !(value->kept = miai_value_new(NULL))) {
        free(value);
        return NULL;
    }
    return value;
}

void value_settle(OrtValue *value) {
    value->tensor = *miai_value_describe(value->kept);
}

bool value_is_kept(const OrtValue *value) {
    return value->kept && !atomic_load(&value->is_exposed);
}

OrtStatus *value_expose(const OrtValue *value) {
    if (!value_is_kept(value)) {
        return check_kind(value, VALUE_TENSOR);
    }
    OrtValue *shared = (OrtValue *)value;
    miai_error error;
    const miai_tensor *content = miai_value_read(shared->kept, &error);
    if (!content) {
        return status_from_error(&error);
    }
    library_lock();
    if (value_is_kept(value)) {
        shared->tensor.data = tensor_bytes(content) > 0 ? content->data : NULL;
        atomic_store(&shared->is_exposed, true);
    }
    library_unlock();
    return NULL;
}

OrtStatus *ort_CreateTensorAsOrtValue(OrtAllocator *allocator, const int64_t *shape, size_t rank,
                                      ONNXTensorElementDataType type, OrtValue **out) {
    miai_tensor tensor;
    OrtStatus *status = describe(shape, rank, type, ORT_FAIL, &tensor);
    status = status ? status : memory_check_host(allocator->Info(allocator));
    return status ? status : status_if_null(*out = value_allocate(&tensor, allocator));
}

static OrtStatus *wrap(const miai_tensor *like, void *data, size_t bytes, OrtAllocator *owner,
                       const OrtMemoryInfo *place, OrtValue **out) {
    if (bytes < tensor_bytes(like)) {
        return status_new(ORT_INVALID_ARGUMENT, "the tensor needs %zu bytes, but its buffer has %zu",
                          tensor_bytes(like), bytes);
    }
    OrtStatus *status = memory_check_host(place);
    return status ? status : status_if_null(*out = value_around(like, data, owner, place));
}

OrtStatus *ort_CreateTensorWithDataAsOrtValue(const OrtMemoryInfo *place, void *data, size_t bytes,
                                              const int64_t *shape, size_t rank, ONNXTensorElementDataType type,
                                              OrtValue **out) {
    miai_tensor tensor;
    OrtStatus *status = describe(shape, rank, type, ORT_INVALID_ARGUMENT, &tensor);
    return status ? status : wrap(&tensor, data, bytes, NULL, place, out);
}

OrtStatus *ort_CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator *owner, void *data, size_t bytes,
                                                        const int64_t *shape, size_t rank,
                                                        ONNXTensorElementDataType type, OrtValue **out) {
    miai_tensor tensor;
    OrtStatus *status = describe(shape, rank, type, ORT_INVALID_ARGUMENT, &tensor);
    return status ? status : wrap(&tensor, data, bytes, owner, owner->Info(owner), out);
}

OrtValue *value_retain(const OrtValue *value) {
    OrtValue *shared = (OrtValue *)value;
    if (shared) {
        atomic_fetch_add(&shared->references, 1);
    }
    return shared;
}

void ort_ReleaseValue(OrtValue *value) {
    if (!value || atomic_fetch_sub(&value->references, 1) != 1) {
        return;
    }
    if (value->owner && value->tensor.data) {
        value->owner->Free(value->owner, (void *)value->tensor.data);
    }
    for (size_t i = 0; i < value->item_count; i++) {
        ort_ReleaseValue(value->items[i]);
    }
    free((void *)value->items);
    if (value->kept) { /* even for NULL the call would switch the float modes, which a tiny model feels */
        miai_value_free(value->kept);
    }
    free(value);
}

OrtStatus *ort_IsTensor(const OrtValue *value, int *out) {
    *out = value && value->kind == VALUE_TENSOR;
    return NULL;
}

OrtStatus *ort_HasValue(const OrtValue *value, int *out) {
    *out = value && value->kind != VALUE_NONE;
    return NULL;
}

OrtStatus *ort_IsSparseTensor(const OrtValue *value, int *out) {
    (void)value;
    *out = 0;
    return NULL;
}

OrtStatus *ort_GetValueType(const OrtValue *value, ONNXType *out) {
    static const ONNXType types[] = {
        [VALUE_TENSOR] = ONNX_TYPE_TENSOR, [VALUE_SEQUENCE] = ONNX_TYPE_SEQUENCE, [VALUE_NONE] = ONNX_TYPE_UNKNOWN};
    *out = types[value->kind];
    return NULL;
}

OrtStatus *ort_GetTensorMutableData(OrtValue *value, void **out) {
    return ort_GetTensorData(value, (const void **)out);
}

OrtStatus *ort_GetTensorData(const OrtValue *value, const void **out) {
    OrtStatus *status = value_expose(value);
    *out = status ? NULL : value->tensor.data;
    return status;
}

OrtStatus *ort_GetTensorSizeInBytes(const OrtValue *value, size_t *out) {
    *out = tensor_bytes(&value->tensor);
    return NULL;
}

OrtStatus *ort_GetTensorMemoryInfo(const OrtValue *value, const OrtMemoryInfo **out) {
    *out = &value->place;
    return NULL;
}

OrtStatus *ort_GetTypeInfo(const OrtValue *value, OrtTypeInfo **out) {
    if (value->kind == VALUE_TENSOR) {
        return type_info_of_tensor(&value->tensor, out);
    }
    miai_tensor_info item = {.dtype = value->tensor.dtype, .rank = -1};
    return type_info_of_port(&item, value->kind == VALUE_SEQUENCE, value->kind == VALUE_NONE, out);
}

OrtStatus *ort_GetTensorTypeAndShape(const OrtValue *value, OrtTensorTypeAndShapeInfo **out) {
    OrtTypeInfo *info = NULL;
    OrtStatus *status = check_kind(value, VALUE_TENSOR);
    status = status ? status : ort_GetTypeInfo(value, &info);
    *out = (OrtTensorTypeAndShapeInfo *)info;
    return status;
}

OrtStatus *ort_GetTensorElementTypeAndShapeDataReference(const OrtValue *value, ONNXTensorElementDataType *type,
                                                         const int64_t **shape, size_t *rank) {
    *type = element_type_of(value->tensor.dtype);
    *shape = value->tensor.rank > 0 ? value->tensor.shape : NULL;
    *rank = (size_t)value->tensor.rank;
    return NULL;
}

OrtStatus *ort_TensorAt(OrtValue *value, const int64_t *indices, size_t count, void **out) {
    const miai_tensor *tensor = &value->tensor;
    if (count != (size_t)tensor->rank) {
        return status_new(ORT_INVALID_ARGUMENT, "%zu indices were given for a rank of %d", count, tensor->rank);
    }
    size_t offset = 0;
    for (size_t axis = 0; axis < count; axis++) {
        if (indices[axis] < 0 || indices[axis] >= tensor->shape[axis]) {
            return status_new(ORT_INVALID_ARGUMENT, "index %lld is out of range on axis %zu", (long long)indices[axis],
                              axis);
        }
        offset = offset * (size_t)tensor->shape[axis] + (size_t)indices[axis];
    }
    OrtStatus *status = value_expose(value);
    *out = status ? NULL : (char *)tensor->data + offset * miai_dtype_size(tensor->dtype);
    return status;
}

/* ---- Sequences ---- */

/* The sequence shares its items with the program. Unlike in ONNX Runtime, it may be empty. */
OrtStatus *ort_CreateValue(const OrtValue *const *items, size_t count, ONNXType type, OrtValue **out) {
    if (type != ONNX_TYPE_SEQUENCE) {
        return status_new(ORT_NOT_IMPLEMENTED, "CreateValue makes only sequences");
    }
    for (size_t i = 0; i < count; i++) {
        if (items[i]->kind != VALUE_TENSOR || items[i]->tensor.dtype != items[0]->tensor.dtype) {
            return status_new(ORT_FAIL, "the items of a sequence must be tensors of one type");
        }
    }
    *out = value_new_container(VALUE_SEQUENCE, count > 0 ? items[0]->tensor.dtype : MIAI_F32, count);
    for (size_t i = 0; *out && i < count; i++) {
        (*out)->items[i] = value_retain(items[i]);
    }
    return status_if_null(*out);
}

OrtStatus *ort_GetValueCount(const OrtValue *value, size_t *out) {
    *out = value->item_count;
    return check_kind(value, VALUE_SEQUENCE);
}

OrtStatus *ort_GetValue(const OrtValue *value, int index, OrtAllocator *allocator, OrtValue **out) {
    OrtStatus *status = check_kind(value, VALUE_SEQUENCE);
    if (status || index < 0 || (size_t)index >= value->item_count) {
        return status ? status : status_new(ORT_RUNTIME_EXCEPTION, "the sequence has no item %d", index);
    }
    const OrtValue *item = value->items[index];
    status = value_expose(item);
    status = status ? status : memory_check_host(allocator->Info(allocator));
    status = status ? status : status_if_null(*out = value_allocate(&item->tensor, allocator));
    if (!status && *out && (*out)->tensor.data) {
        memcpy((void *)(*out)->tensor.data, item->tensor.data, tensor_bytes(&item->tensor));
    }
    return status;
}

/* ---- Lists ---- */

static bool append_name(value_list *list, const char *name) {
    char **names = realloc(list->names, (list->count + 1) * sizeof *names);
    list->names = names ? names : list->names;
    OrtValue **values = realloc(list->values, (list->count + 1) * sizeof(OrtValue *));
    list->values = values ? values : list->values;
    char *copy = names && values ? strdup(name) : NULL;
    if (copy) {
        names[list->count] = copy;
        values[list->count++] = NULL;
    }
    return copy != NULL;
}

OrtStatus *value_list_set(value_list *list, const char *name, const OrtValue *value) {
    if (!name) {
        return status_new(ORT_INVALID_ARGUMENT, "a tensor's name is NULL");
    }
    size_t i = 0;
    while (i < list->count && strcmp(list->names[i], name) != 0) {
        i++;
    }
    if (i == list->count && !append_name(list, name)) {
        return status_no_memory();
    }
    OrtValue *old = list->values[i];
    list->values[i] = value_retain(value);
    ort_ReleaseValue(old);
    return NULL;
}

void value_list_clear(value_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        free(list->names[i]);
        ort_ReleaseValue(list->values[i]);
    }
    free(list->names);
    free(list->values);
    *list = (value_list){0};
}
