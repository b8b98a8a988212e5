#include "core/formats/tensors/array.h"

#include "core/base/error.h"
#include "core/formats/number.h"
#include "core/graph/tensor.h"

#include <string.h>

uint64_t array_load_bits(const uint8_t *bytes, size_t size, bool big_endian) {
    uint64_t bits = 0;
    for (size_t i = 0; i < size; i++) {
        bits = bits << 8 | bytes[big_endian ? i : size - 1 - i];
    }
    return bits;
}

/* One element of any type, in this machine's byte order. */
typedef union element {
    uint64_t bits;
    double aligned;
    uint8_t bytes[sizeof(uint64_t)];
} element;

static void unravel(const stored_array *array, size_t index, size_t *position) {
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        position[axis] = index % (size_t)array->shape[axis];
        index /= (size_t)array->shape[axis];
    }
}

/* `index` counts in row-major order. */
static element load_element(const stored_array *array, size_t index) {
    if (array->fortran_order) {
        size_t position[MIAI_MAX_RANK];
        unravel(array, index, position);
        index = 0;
        for (int axis = array->rank - 1; axis >= 0; axis--) {
            index = index * (size_t)array->shape[axis] + position[axis];
        }
    }
    size_t size = array->type->size;
    return (element){.bits = array_load_bits(array->data + index * size, size, array->big_endian)};
}

static bool store_element(const array_type *type, element value, void *data, miai_dtype dtype, size_t index) {
    if (type->dtype == dtype) {
        memcpy((uint8_t *)data + index * type->size, value.bytes, type->size);
        return true;
    }
    if (miai_dtype_is_float(type->dtype)) {
        return number_store_real(data, dtype, index, element_get(value.bytes, type->dtype, 0));
    }
    uint64_t bits = type->dtype == MIAI_BOOL ? value.bits != 0 : element_get_bits(value.bytes, type->dtype, 0);
    bool negative = miai_dtype_is_signed(type->dtype) && bits >> 63;
    return number_store_integer(data, dtype, index, negative, negative ? 0 - bits : bits);
}

static void refuse_element(const stored_array *array, size_t index, miai_dtype dtype, miai_error *error) {
    size_t position[MIAI_MAX_RANK];
    unravel(array, index, position);
    error_set(error, MIAI_ERROR_INPUT, "element [");
    for (int axis = 0; axis < array->rank; axis++) {
        error_append(error, "%s%zu", axis ? ", " : "", position[axis]);
    }
    element value = load_element(array, index);
    number_text text = number_write(value.bytes, array->type->dtype, 0);
    error_append(error, "] of this %s array is %s, which does not fit in %s", array->type->name, text.text,
                 miai_dtype_name(dtype));
}

static bool fill_tensor(const stored_array *array, miai_tensor *tensor, miai_error *error) {
    void *data = tensor_data(tensor);
    if (array->type->dtype == tensor->dtype && !array->big_endian && !array->fortran_order) {
        memcpy(data, array->data, tensor_bytes(tensor));
        return true;
    }
    size_t count = tensor_count(tensor);
    for (size_t i = 0; i < count; i++) {
        if (!store_element(array->type, load_element(array, i), data, tensor->dtype, i)) {
            refuse_element(array, i, tensor->dtype, error);
            return false;
        }
    }
    return true;
}

miai_tensor *array_to_tensor(const stored_array *array, const tensor_request *request, miai_error *error) {
    const miai_tensor_info *wanted = request->wanted;
    miai_dtype dtype = wanted ? wanted->dtype : array->type->dtype;
    if (dtype == MIAI_BF16 && array->type->dtype == MIAI_U16) {
        /* NumPy has no bf16, so people store its bits as uint16. */
        error_set(error, MIAI_ERROR_INPUT,
                  "uint16 for a bf16 input could be numbers or their bits: save it as float32");
        return NULL;
    }
    miai_tensor *tensor = tensor_new(wanted ? wanted->name : NULL, dtype, array->rank, array->shape, error);
    if (!tensor || !fill_tensor(array, tensor, error)) {
        miai_tensor_free(tensor);
        return NULL;
    }
    if (array->type->dtype != dtype) {
        log_message(request->log, MIAI_LOG_NOTICE, "%s: converted from %s to %s", request->path, array->type->name,
                    miai_dtype_name(dtype));
    }
    return tensor;
}
