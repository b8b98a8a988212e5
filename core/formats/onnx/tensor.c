#include "core/formats/onnx/tensor.h"

#include "core/base/error.h"
#include "core/formats/onnx/narrow.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define LOCATION_EXTERNAL 1
#define CODE_OF_BYTES 2

/* By ONNX's code. A size of 0 is a type that miai cannot even convert. */
static const array_type types[] = {
    {"undefined", 0, 0},
    {"float32", MIAI_F32, 4},
    {"uint8", MIAI_U8, 1},
    {"int8", MIAI_I8, 1},
    {"uint16", MIAI_U16, 2},
    {"int16", MIAI_I16, 2},
    {"int32", MIAI_I32, 4},
    {"int64", MIAI_I64, 8},
    {"string", 0, 0},
    {"bool", MIAI_BOOL, 1},
    {"float16", MIAI_F16, 2},
    {"float64", MIAI_F64, 8},
    {"uint32", MIAI_U32, 4},
    {"uint64", MIAI_U64, 8},
    {"complex64", 0, 0},
    {"complex128", 0, 0},
    {"bfloat16", MIAI_BF16, 2},
    {"float8e4m3fn", MIAI_F16, 2},
    {"float8e4m3fnuz", MIAI_F16, 2},
    {"float8e5m2", MIAI_F16, 2},
    {"float8e5m2fnuz", MIAI_F16, 2},
    {"uint4", MIAI_U8, 1},
    {"int4", MIAI_I8, 1},
    {"float4e2m1", MIAI_F16, 2},
    {"float8e8m0", MIAI_F32, 4},
    {"uint2", MIAI_U8, 1},
    {"int2", MIAI_I8, 1},
    {"float6e2m3", 0, 0},
    {"float6e3m2", 0, 0},
};

static const array_type *find_type(int64_t code, miai_error *error) {
    if (code < 0 || code >= (int64_t)COUNT_OF(types)) {
        error_set(error, MIAI_ERROR_MODEL, "element type %" PRId64 " is not supported", code);
        return NULL;
    }
    const array_type *type = &types[code];
    if (type->size == 0) {
        error_set(error, MIAI_ERROR_MODEL, "type %s is not supported", type->name);
        return NULL;
    }
    return type;
}

bool onnx_dtype(int64_t code, miai_dtype *dtype, miai_error *error) {
    const array_type *type = find_type(code, error);
    if (type) {
        *dtype = type->dtype;
    }
    return type != NULL;
}

/* A reference to the bytes that hold a tensor's elements. */
typedef struct stored_bytes {
    blob *holder;
    size_t offset;
} stored_bytes;

static bool read_count(const Pb__Pair *entry, uint64_t *count, miai_error *error) {
    const char *text = text_or_empty(entry->value);
    char *end = NULL;
    errno = 0;
    *count = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end != '\0' || errno != 0) {
        error_set(error, MIAI_ERROR_MODEL, "its %s '%s' is not a number of bytes", entry->key, text);
        return false;
    }
    return true;
}

static stored_bytes find_external(onnx_file *file, const Pb__Tensor *tensor, size_t bytes, miai_error *error) {
    const char *location = "";
    uint64_t offset = 0;
    uint64_t length = bytes;
    for (size_t i = 0; i < tensor->n_external; i++) {
        const Pb__Pair *entry = tensor->external[i];
        const char *key = text_or_empty(entry->key);
        location = strcmp(key, "location") == 0 ? text_or_empty(entry->value) : location;
        if ((strcmp(key, "offset") == 0 && !read_count(entry, &offset, error)) ||
            (strcmp(key, "length") == 0 && !read_count(entry, &length, error))) {
            return (stored_bytes){0};
        }
    }
    if (length != bytes) {
        error_set(error, MIAI_ERROR_MODEL, "its shape needs %zu bytes, but its length is %" PRIu64, bytes, length);
        return (stored_bytes){0};
    }
    blob *holder = onnx_external_file(file, location, error);
    if (holder && (offset > holder->size || bytes > holder->size - offset)) {
        error_set(error, MIAI_ERROR_FILE,
                  "it needs %zu bytes from byte %" PRIu64 " on, but '%s' has %zu: it is truncated", bytes, offset,
                  location, holder->size);
        return (stored_bytes){0};
    }
    return (stored_bytes){holder ? blob_retain(holder) : NULL, (size_t)offset};
}

/* A field that holds the elements, each in `width` bytes. */
typedef struct data_field {
    const void *data;
    size_t count;
    size_t width;
} data_field;

static data_field typed_field(const Pb__Tensor *tensor, const array_type *type) {
    switch (type->dtype) {
    case MIAI_F32:
        return (data_field){tensor->floats, tensor->n_floats, sizeof(float)};
    case MIAI_F64:
        return (data_field){tensor->doubles, tensor->n_doubles, sizeof(double)};
    case MIAI_I64:
        return (data_field){tensor->signed_wide, tensor->n_signed_wide, sizeof(int64_t)};
    case MIAI_U32:
    case MIAI_U64:
        return (data_field){tensor->unsigned_wide, tensor->n_unsigned_wide, sizeof(uint64_t)};
    default:
        return (data_field){tensor->narrow, tensor->n_narrow, sizeof(int32_t)};
    }
}

/* Keeps the low `size` bytes of each element. */
static blob *hold_field(const onnx_file *file, data_field field, size_t size) {
    if (field.width == size) {
        blob *block = onnx_block_at(file, field.data);
        return block ? blob_retain(block) : blob_copy(field.data, field.count * size);
    }
    blob *narrowed = blob_new(field.count * size);
    for (size_t i = 0; narrowed && i < field.count; i++) {
        memcpy(narrowed->data + i * size, (const uint8_t *)field.data + i * field.width, size);
    }
    return narrowed;
}

/* The tensor's elements if in_place.c has cut them out of its message, or else NULL. */
static blob *find_part(const onnx_file *file, const Pb__Tensor *tensor, const array_type *type) {
    bool is_cut = tensor->has_raw_part || (tensor->has_floats_part && type->dtype == MIAI_F32);
    size_t position = tensor->has_raw_part ? tensor->raw_part : tensor->floats_part;
    const part_list *list = &file->large_tensors;
    return is_cut && !tensor->has_raw && position < list->count ? list->parts[position] : NULL;
}

static stored_bytes find_internal(const onnx_file *file, const Pb__Tensor *tensor, const array_type *type, size_t bytes,
                                  miai_error *error) {
    data_field field = tensor->has_raw ? (data_field){tensor->raw.data, tensor->raw.len, 1} : typed_field(tensor, type);
    size_t size = tensor->has_raw ? 1 : type->size;
    blob *part = find_part(file, tensor, type);
    size_t held = part ? part->size : field.count * size;
    if (held != bytes) {
        error_set(error, MIAI_ERROR_MODEL, "its shape needs %zu bytes, but it holds %zu", bytes, held);
        return (stored_bytes){0};
    }
    blob *holder = part ? blob_retain(part) : hold_field(file, field, size);
    if (!holder) {
        error_no_memory(error);
    }
    return (stored_bytes){holder, 0};
}

/* Releases `packed`. */
static stored_bytes unpack(const narrow_type *type, stored_bytes packed, size_t count, miai_error *error) {
    blob *elements = narrow_unpack(type, packed.holder->data + packed.offset, count);
    blob_release(packed.holder);
    if (!elements) {
        error_no_memory(error);
    }
    return (stored_bytes){elements, 0};
}

static stored_bytes find_data(onnx_file *file, const Pb__Tensor *tensor, const array_type *type, size_t bytes,
                              miai_error *error) {
    blob *replacement = onnx_replaced_data(file, tensor);
    if (replacement) {
        return (stored_bytes){blob_retain(replacement), 0};
    }
    const narrow_type *narrow = narrow_type_of(tensor->element_type);
    size_t count = bytes / type->size;
    size_t in_file = narrow ? narrow_packed_bytes(narrow, count) : bytes;
    stored_bytes stored = tensor->location == LOCATION_EXTERNAL
                              ? find_external(file, tensor, in_file, error)
                              : find_internal(file, tensor, narrow ? &types[CODE_OF_BYTES] : type, in_file, error);
    return narrow && stored.holder ? unpack(narrow, stored, count, error) : stored;
}

static stored_bytes describe(onnx_file *file, const Pb__Tensor *tensor, stored_array *array, miai_error *error) {
    *array = (stored_array){.type = find_type(tensor->element_type, error),
                            .rank = tensor->n_sizes > INT16_MAX ? INT16_MAX : (int)tensor->n_sizes};
    if (!array->type || shape_check(array->type->dtype, array->rank, tensor->sizes, NULL, error) != MIAI_OK) {
        return (stored_bytes){0};
    }
    if (tensor->has_segment) {
        error_set(error, MIAI_ERROR_MODEL, "a tensor in segments is not supported");
        return (stored_bytes){0};
    }
    for (int axis = 0; axis < array->rank; axis++) {
        array->shape[axis] = tensor->sizes[axis];
    }
    size_t bytes = miai_shape_count(array->rank, array->shape) * array->type->size;
    stored_bytes stored = find_data(file, tensor, array->type, bytes, error);
    array->data = stored.holder ? stored.holder->data + stored.offset : NULL;
    return stored;
}

const miai_node *onnx_constant(graph *g, onnx_file *file, const Pb__Tensor *tensor) {
    if (graph_status(g, NULL) != MIAI_OK) {
        return NULL;
    }
    stored_array array;
    stored_bytes stored = describe(file, tensor, &array, &g->error);
    if (!stored.holder) {
        if (*text_or_empty(tensor->name)) {
            error_prefix(&g->error, "tensor '%s'", tensor->name);
        }
        return NULL;
    }
    const miai_node *constant =
        graph_constant_in(g, array.type->dtype, array.rank, array.shape, stored.holder, stored.offset);
    blob_release(stored.holder);
    return constant;
}

static miai_status replace_initializer(onnx_file *file, Pb__Tensor *const *place, const miai_tensor *value,
                                       miai_error *error) {
    const Pb__Tensor *tensor = *place;
    miai_dtype dtype = MIAI_F32;
    bool is_valid = onnx_dtype(tensor->element_type, &dtype, NULL) && tensor->n_sizes <= MIAI_MAX_RANK;
    bool fits = is_valid && dtype == value->dtype && tensor->n_sizes == (size_t)value->rank;
    for (int axis = 0; fits && axis < value->rank; axis++) {
        fits = tensor->sizes[axis] == value->shape[axis];
    }
    if (!fits) {
        return error_set(error, MIAI_ERROR_INPUT, "the value for initializer '%s' is %s, but the model has %s",
                         value->name, shape_describe(value->dtype, value->rank, value->shape).text,
                         is_valid ? shape_describe(dtype, (int)tensor->n_sizes, tensor->sizes).text : "another type");
    }
    if (onnx_replaced_data(file, tensor)) {
        return error_set(error, MIAI_ERROR_INPUT, "initializer '%s' is given twice", value->name);
    }
    return onnx_replace_data(file, place, value) ? MIAI_OK : error_no_memory(error);
}

miai_status onnx_replace_initializers(onnx_file *file, const Pb__Graph *message, const logger *log, miai_error *error) {
    size_t count = file->parts ? file->parts->initializer_count : 0;
    map places = {0};
    miai_status status = MIAI_OK;
    for (size_t i = 0; count > 0 && status == MIAI_OK && i < message->n_initializers; i++) {
        Pb__Tensor *const *place = &message->initializers[i];
        status = map_put_text(&places, text_or_empty((*place)->name), place) ? MIAI_OK : error_no_memory(error);
    }
    for (size_t i = 0; status == MIAI_OK && i < count; i++) {
        const miai_tensor *value = &file->parts->initializers[i];
        Pb__Tensor *const *place = map_get_text(&places, value->name);
        if (place) {
            status = replace_initializer(file, place, value, error);
        } else {
            log_message(log, MIAI_LOG_WARNING, "the model has no initializer '%s' to replace", value->name);
        }
    }
    map_free(&places);
    return status;
}

/* Protobuf writes fields in order, so a tensor starts with its sizes, packed or not, followed by its type. */
bool onnx_is_tensor_file(const blob *bytes) {
    return bytes->size >= 2 && (bytes->data[0] == 0x08 || bytes->data[0] == 0x0a || bytes->data[0] == 0x10);
}

miai_tensor *onnx_read_tensor(onnx_file *file, const Pb__Tensor *message, const tensor_request *request,
                              miai_error *error) {
    stored_array array;
    stored_bytes stored = describe(file, message, &array, error);
    miai_tensor *tensor = stored.holder ? array_to_tensor(&array, request, error) : NULL;
    blob_release(stored.holder);
    return tensor;
}

miai_tensor *onnx_read_tensor_file(const blob *bytes, const tensor_request *request, miai_error *error) {
    onnx_file file = onnx_file_open(request->path, bytes, NULL);
    miai_error cause = {0};
    const Pb__Tensor *message = onnx_unpack(&file, &pb__tensor__descriptor, bytes->data, bytes->size, &cause);
    miai_tensor *tensor = message ? onnx_read_tensor(&file, message, request, &cause) : NULL;
    if (!tensor) {
        cause.status = cause.status == MIAI_ERROR_MODEL ? MIAI_ERROR_INPUT : cause.status;
        error_copy(error, &cause);
    }
    onnx_file_close(&file);
    return tensor;
}
