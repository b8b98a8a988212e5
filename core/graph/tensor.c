#include "core/graph/tensor.h"

#include "core/base/error.h"
#include "core/base/limit.h"
#include "core/base/os/system.h"

#include <miai/half.h>
#include <string.h>

/* A tensor's data starts this far into its block, and its name follows the data. */
#define HEADER_BYTES 128
_Static_assert(sizeof(miai_tensor) <= HEADER_BYTES, "the header must fit");

static const char *const dtype_names[DTYPE_COUNT] = {"f32", "f16", "bf16", "i8",  "i16",  "i32", "i64",
                                                     "u8",  "u16", "u32",  "u64", "bool", "f64"};

const char *miai_dtype_name(miai_dtype dtype) {
    return (unsigned)dtype < DTYPE_COUNT ? dtype_names[dtype] : "?";
}

bool dtype_from_name(const char *name, miai_dtype *dtype) {
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (strcmp(name, dtype_names[i]) == 0) {
            *dtype = (miai_dtype)i;
            return true;
        }
    }
    return false;
}

uint64_t element_get_bits(const void *data, miai_dtype dtype, size_t index) {
    size_t size = miai_dtype_size(dtype);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)data + index * size, size);
    if (dtype == MIAI_BOOL) {
        return bits != 0;
    }
    uint64_t sign = miai_dtype_is_signed(dtype) ? (uint64_t)1 << (8 * size - 1) : 0;
    return (bits ^ sign) - sign;
}

void element_set_bits(void *data, miai_dtype dtype, size_t index, uint64_t bits) {
    size_t size = miai_dtype_size(dtype);
    memcpy((char *)data + index * size, &bits, size);
}

double element_get(const void *data, miai_dtype dtype, size_t index) {
    switch (dtype) {
    case MIAI_F32:
        return ((const float *)data)[index];
    case MIAI_F64:
        return ((const double *)data)[index];
    case MIAI_F16:
        return miai_f16_to_f32(((const uint16_t *)data)[index]);
    case MIAI_BF16:
        return miai_bf16_to_f32(((const uint16_t *)data)[index]);
    case MIAI_U64:
        return (double)element_get_bits(data, dtype, index);
    default:
        return (double)(int64_t)element_get_bits(data, dtype, index);
    }
}

void element_set(void *data, miai_dtype dtype, size_t index, double value) {
    switch (dtype) {
    case MIAI_F32:
        ((float *)data)[index] = (float)value;
        break;
    case MIAI_F64:
        ((double *)data)[index] = value;
        break;
    case MIAI_F16:
        ((uint16_t *)data)[index] = miai_f32_to_f16((float)value);
        break;
    case MIAI_BF16:
        ((uint16_t *)data)[index] = miai_f32_to_bf16((float)value);
        break;
    case MIAI_BOOL:
        element_set_bits(data, dtype, index, value != 0);
        break;
    default:
        element_set_bits(data, dtype, index, value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value);
    }
}

miai_status shape_check(miai_dtype dtype, int rank, const int64_t *shape, size_t *bytes, miai_error *error) {
    if ((unsigned)dtype >= DTYPE_COUNT) {
        return error_set(error, MIAI_ERROR_USAGE, "%d is not a type", (int)dtype);
    }
    if (rank < 0 || rank > MIAI_MAX_RANK) {
        return error_set(error, MIAI_ERROR_LIMIT, "rank %d is past the limit of %d", rank, MIAI_MAX_RANK);
    }
    /* An empty axis does not lift the limit for the others, since strides and loop bounds still multiply them. */
    int64_t extent = (int64_t)miai_dtype_size(dtype);
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0 || shape[axis] > LIMIT_DIMENSION) {
            return error_set(error, MIAI_ERROR_LIMIT, "size %lld of axis %d is not between 0 and the limit of %lld",
                             (long long)shape[axis], axis, (long long)LIMIT_DIMENSION);
        }
        if (shape[axis] > LIMIT_TENSOR_BYTES / extent) {
            return error_set(error, MIAI_ERROR_LIMIT, "%s is larger than the limit of %lld GiB for one tensor",
                             shape_describe(dtype, rank, shape).text, (long long)(LIMIT_TENSOR_BYTES >> 30));
        }
        extent *= shape[axis] ? shape[axis] : 1;
    }
    if (bytes) {
        *bytes = miai_shape_count(rank, shape) * miai_dtype_size(dtype);
    }
    return MIAI_OK;
}

void shape_index_of(int rank, const int64_t *shape, size_t position, int64_t index[MIAI_MAX_RANK]) {
    int64_t rest = (int64_t)position;
    for (int axis = rank - 1; axis >= 0; axis--) {
        index[axis] = rest % shape[axis];
        rest /= shape[axis];
    }
}

shape_text shape_describe(miai_dtype dtype, int rank, const int64_t *shape) {
    shape_text result;
    int length = snprintf(result.text, sizeof result.text, "%s[", miai_dtype_name(dtype));
    for (int axis = 0; axis < rank && axis < MIAI_MAX_RANK; axis++) {
        length += snprintf(result.text + length, sizeof result.text - (size_t)length, "%s%lld", axis ? ", " : "",
                           (long long)shape[axis]);
    }
    memcpy(result.text + length, "]", sizeof "]");
    return result;
}

miai_tensor *tensor_new(const char *name, miai_dtype dtype, int rank, const int64_t *shape, miai_error *error) {
    size_t bytes = 0;
    if (shape_check(dtype, rank, shape, &bytes, error) != MIAI_OK) {
        return NULL;
    }
    name = name ? name : "";
    size_t name_bytes = strlen(name) + 1;
    miai_tensor *tensor = system_allocate(HEADER_BYTES + bytes + name_bytes);
    if (!tensor) {
        error_set(error, MIAI_ERROR_MEMORY, "out of memory for a tensor %s", shape_describe(dtype, rank, shape).text);
        return NULL;
    }
    char *data = (char *)tensor + HEADER_BYTES;
    memset(data, 0, bytes);
    memcpy(data + bytes, name, name_bytes);
    *tensor = (miai_tensor){.name = data + bytes, .dtype = dtype, .rank = rank, .data = data};
    for (int axis = 0; axis < rank; axis++) {
        tensor->shape[axis] = shape[axis];
    }
    return tensor;
}

miai_tensor *tensor_copy(const miai_tensor *tensor, miai_error *error) {
    miai_tensor *copy = tensor_new(tensor->name, tensor->dtype, tensor->rank, tensor->shape, error);
    if (copy && tensor_bytes(copy) > 0) {
        memcpy(tensor_data(copy), tensor->data, tensor_bytes(copy));
    }
    return copy;
}

void *tensor_data(miai_tensor *owned) {
    return (char *)owned + HEADER_BYTES;
}

size_t tensor_count(const miai_tensor *tensor) {
    return miai_shape_count(tensor->rank, tensor->shape);
}

size_t tensor_bytes(const miai_tensor *tensor) {
    return tensor_count(tensor) * miai_dtype_size(tensor->dtype);
}

void miai_tensor_free(miai_tensor *tensor) {
    system_deallocate(tensor);
}

bool tensor_sizes_agree(const miai_tensor *left, const miai_tensor *right, int first_axis) {
    bool agree = left->rank == right->rank;
    for (int axis = first_axis; agree && axis < left->rank; axis++) {
        agree = left->shape[axis] == right->shape[axis];
    }
    return agree;
}
