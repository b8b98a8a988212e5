#include "core/formats/tensors/npy.h"

#include "core/base/error.h"
#include "core/base/limit.h"
#include "core/graph/tensor.h"

#include <inttypes.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
#define MAGIC_SIZE 6
#define LENGTH_OFFSET 8 /* after the magic and two bytes of version */
#define DATA_ALIGNMENT 64

typedef struct npy_type {
    const char *code;
    array_type element;
} npy_type;

static const npy_type types[] = {
    {"f4", {"float32", MIAI_F32, 4}}, {"f2", {"float16", MIAI_F16, 2}}, {"i1", {"int8", MIAI_I8, 1}},
    {"i2", {"int16", MIAI_I16, 2}},   {"i4", {"int32", MIAI_I32, 4}},   {"i8", {"int64", MIAI_I64, 8}},
    {"u1", {"uint8", MIAI_U8, 1}},    {"u2", {"uint16", MIAI_U16, 2}},  {"u4", {"uint32", MIAI_U32, 4}},
    {"u8", {"uint64", MIAI_U64, 8}},  {"b1", {"bool", MIAI_BOOL, 1}},   {"f8", {"float64", MIAI_F64, 8}},
};

/* ---- The header: a Python dictionary with the keys descr, fortran_order and shape ---- */

typedef struct cursor {
    const uint8_t *at;
    const uint8_t *end;
} cursor;

static void skip_blanks(cursor *text) {
    while (text->at < text->end && (*text->at == ' ' || *text->at == '\t' || *text->at == '\n')) {
        text->at++;
    }
}

static bool take(cursor *text, const char *token) {
    skip_blanks(text);
    size_t length = strlen(token);
    if ((size_t)(text->end - text->at) < length || memcmp(text->at, token, length) != 0) {
        return false;
    }
    text->at += length;
    return true;
}

static bool take_string(cursor *text, char *word, size_t capacity) {
    if (!take(text, "'") && !take(text, "\"")) {
        return false;
    }
    const uint8_t *close = memchr(text->at, text->at[-1], (size_t)(text->end - text->at));
    if (!close || (size_t)(close - text->at) >= capacity) {
        return false;
    }
    memcpy(word, text->at, (size_t)(close - text->at));
    word[close - text->at] = '\0';
    text->at = close + 1;
    return true;
}

static miai_status damaged_header(miai_error *error) {
    error_set(error, MIAI_ERROR_INPUT,
              "the .npy header is damaged: it must be a dictionary of descr, fortran_order and shape");
    return MIAI_ERROR_INPUT;
}

static miai_status take_type(cursor *text, stored_array *array, miai_error *error) {
    char descr[32] = "structured";
    if (!take(text, "[") && !take_string(text, descr, sizeof descr)) {
        return damaged_header(error);
    }
    array->big_endian = descr[0] == '>';
    const char *code = descr[0] != '\0' && strchr("<>|=", descr[0]) ? descr + 1 : descr;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(code, types[i].code) == 0) {
            array->type = &types[i].element;
            return MIAI_OK;
        }
    }
    error_set(error, MIAI_ERROR_INPUT,
              "the array's type is '%s'; miai reads integers, bool, float16, float32 and float64", descr);
    return MIAI_ERROR_INPUT;
}

static miai_status take_shape(cursor *text, stored_array *array, miai_error *error) {
    if (!take(text, "(")) {
        return damaged_header(error);
    }
    for (array->rank = 0; !take(text, ")"); array->rank++) {
        const uint8_t *start = text->at;
        int64_t size = 0;
        while (text->at < text->end && *text->at >= '0' && *text->at <= '9' && size <= LIMIT_DIMENSION) {
            size = size * 10 + (*text->at++ - '0');
        }
        if (text->at == start) {
            return damaged_header(error);
        }
        if (size > LIMIT_DIMENSION || array->rank == MIAI_MAX_RANK) {
            error_set(error, MIAI_ERROR_LIMIT, "the shape is past the limit of %d axes of %" PRId64 " each",
                      MIAI_MAX_RANK, LIMIT_DIMENSION);
            return MIAI_ERROR_LIMIT;
        }
        array->shape[array->rank] = size;
        take(text, "L"); /* Python 2 */
        take(text, ",");
    }
    return MIAI_OK;
}

static miai_status parse_dictionary(cursor text, stored_array *array, miai_error *error) {
    bool has_order = false;
    array->rank = -1;
    miai_status status = take(&text, "{") ? MIAI_OK : damaged_header(error);
    while (status == MIAI_OK && !take(&text, "}")) {
        char key[16];
        if (!take_string(&text, key, sizeof key) || !take(&text, ":")) {
            return damaged_header(error);
        }
        if (strcmp(key, "descr") == 0) {
            status = take_type(&text, array, error);
        } else if (strcmp(key, "shape") == 0) {
            status = take_shape(&text, array, error);
        } else if (strcmp(key, "fortran_order") == 0) {
            array->fortran_order = take(&text, "True");
            has_order = array->fortran_order || take(&text, "False");
        } else {
            return damaged_header(error);
        }
        take(&text, ",");
    }
    return status == MIAI_OK && !(array->type && has_order && array->rank >= 0) ? damaged_header(error) : status;
}

static miai_status find_header(const blob *file, cursor *text, miai_error *error) {
    if (file->size < LENGTH_OFFSET || memcmp(file->data, MAGIC, MAGIC_SIZE) != 0) {
        return error_set(error, MIAI_ERROR_INPUT,
                         "not a .npy file, a .npz archive or an ONNX tensor; write the array with numpy.save");
    }
    unsigned version = file->data[MAGIC_SIZE];
    if (version < 1 || version > 3) {
        return error_set(error, MIAI_ERROR_INPUT, "the .npy version is %u; miai reads 1 to 3", version);
    }
    size_t length_size = version == 1 ? 2 : 4;
    size_t start = LENGTH_OFFSET + length_size;
    uint64_t length = file->size < start ? 0 : array_load_bits(file->data + LENGTH_OFFSET, length_size, false);
    if (file->size < start + length) {
        return error_set(error, MIAI_ERROR_INPUT, "the file is truncated: it ends in its header, after %zu bytes",
                         file->size);
    }
    *text = (cursor){file->data + start, file->data + start + length};
    return MIAI_OK;
}

static bool parse_file(const blob *file, stored_array *array, miai_error *error) {
    cursor text = {file->data, file->data};
    if (find_header(file, &text, error) != MIAI_OK || parse_dictionary(text, array, error) != MIAI_OK ||
        shape_check(array->type->dtype, array->rank, array->shape, NULL, error) != MIAI_OK) {
        return false;
    }
    array->data = text.end;
    size_t needed = miai_shape_count(array->rank, array->shape) * array->type->size;
    size_t present = file->size - (size_t)(array->data - file->data);
    if (present != needed) {
        error_set(error, MIAI_ERROR_INPUT, "the header describes %zu bytes of data, but the file has %zu: it is %s",
                  needed, present, present < needed ? "truncated" : "damaged, or holds more than one array");
    }
    return present == needed;
}

miai_tensor *npy_read(const blob *file, const tensor_request *request, miai_error *error) {
    stored_array array = {0};
    return parse_file(file, &array, error) ? array_to_tensor(&array, request, error) : NULL;
}

/* ---- Writing ---- */

static void write_header(FILE *stream, const miai_tensor *tensor) {
    const npy_type *type = types;
    while (type->element.dtype != (tensor->dtype == MIAI_BF16 ? MIAI_F32 : tensor->dtype)) {
        type++;
    }
    char text[256]; /* enough for any shape within the limits */
    int length = snprintf(text, sizeof text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                          type->element.size == 1 ? '|' : '<', type->code);
    for (int axis = 0; axis < tensor->rank; axis++) {
        length += snprintf(text + length, sizeof text - (size_t)length, "%" PRId64 ", ", tensor->shape[axis]);
    }
    length += snprintf(text + length, sizeof text - (size_t)length, ")}");
    int start = LENGTH_OFFSET + 2;
    int padded = (start + length + DATA_ALIGNMENT) / DATA_ALIGNMENT * DATA_ALIGNMENT - start;
    (void)fprintf(stream, MAGIC "%c%c%c%c%-*s\n", 1, 0, padded & 0xff, padded >> 8, padded - 1, text);
}

miai_status npy_write(FILE *stream, const void *user, miai_error *error) {
    const miai_tensor *tensor = user;
    size_t bytes = 0;
    miai_status status = shape_check(tensor->dtype, tensor->rank, tensor->shape, &bytes, error);
    if (status != MIAI_OK) {
        return status;
    }
    if (bytes > 0 && !tensor->data) {
        return error_set(error, MIAI_ERROR_USAGE, "the tensor to write has no data");
    }
    size_t count = tensor_count(tensor);
    write_header(stream, tensor);
    if (tensor->dtype == MIAI_BF16) {
        for (size_t i = 0; i < count; i++) {
            uint32_t wide = (uint32_t)((const uint16_t *)tensor->data)[i] << 16;
            (void)fwrite(&wide, sizeof wide, 1, stream);
        }
    } else if (count > 0) {
        (void)fwrite(tensor->data, miai_dtype_size(tensor->dtype), count, stream);
    }
    return MIAI_OK;
}
