#include "core/formats/tensors/safetensors.h"

#include "core/base/error.h"
#include "core/formats/fields.h"
#include "core/formats/number.h"
#include "core/graph/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are used as they lie in little-endian files");

#define DATA_ALIGNMENT 64
#define WRITER_KEY "written_by"
#define WRITER "miai"

static const char *const type_names[DTYPE_COUNT] = {
    [MIAI_F32] = "F32", [MIAI_F16] = "F16",   [MIAI_BF16] = "BF16", [MIAI_I8] = "I8",   [MIAI_I16] = "I16",
    [MIAI_I32] = "I32", [MIAI_I64] = "I64",   [MIAI_U8] = "U8",     [MIAI_U16] = "U16", [MIAI_U32] = "U32",
    [MIAI_U64] = "U64", [MIAI_BOOL] = "BOOL", [MIAI_F64] = "F64",
};

/* ---- Reading ---- */

typedef struct extent {
    uint64_t begin;
    uint64_t end;
} extent;

static miai_status read_extent(const safetensors *file, const cJSON *entry, extent *result, miai_error *error) {
    const cJSON *offsets = field_value(entry, "data_offsets");
    if (!cJSON_IsArray(offsets) || field_count(offsets) != 2 ||
        number_read(offsets->child, &result->begin, MIAI_U64, 0, NULL) != MIAI_OK ||
        number_read(offsets->child->next, &result->end, MIAI_U64, 0, NULL) != MIAI_OK || result->begin > result->end) {
        return error_set(error, MIAI_ERROR_MODEL, "tensor '%s': data_offsets must be two ascending byte offsets",
                         entry->string);
    }
    size_t available = file->bytes->size - file->data_start;
    if (result->end > available) {
        return error_set(error, MIAI_ERROR_MODEL,
                         "tensor '%s' ends at byte %" PRIu64 " of the data, but the file has only %zu bytes of data: "
                         "it is truncated",
                         entry->string, result->end, available);
    }
    return MIAI_OK;
}

static miai_status read_header(safetensors *file, miai_error *error) {
    uint64_t length = 0;
    const blob *bytes = file->bytes;
    if (bytes->size <= sizeof length || bytes->data[sizeof length] != '{') {
        return error_set(error, MIAI_ERROR_MODEL,
                         "not a safetensors file: its %zu bytes do not start with a length and a JSON header",
                         bytes->size);
    }
    memcpy(&length, bytes->data, sizeof length);
    if (length > bytes->size - sizeof length) {
        return error_set(error, MIAI_ERROR_MODEL,
                         "the header has %" PRIu64
                         " bytes, but the file has only %zu after its length: it is truncated",
                         length, bytes->size - sizeof length);
    }
    miai_error cause = {0};
    file->header = fields_parse(bytes->data + sizeof length, (size_t)length, MIAI_ERROR_MODEL, &cause);
    if (!file->header) {
        error_prefix(&cause, "header");
        return error_copy(error, &cause);
    }
    file->data_start = sizeof length + (size_t)length;
    return MIAI_OK;
}

/* The format forbids tensors that overlap. Otherwise a small file could have the same bytes hashed and copied any
 * number of times. */
static miai_status add_entry(safetensors *file, const cJSON *entry, size_t *unclaimed, miai_error *error) {
    extent place = {0};
    miai_status status = read_extent(file, entry, &place, error);
    if (status != MIAI_OK) {
        return status;
    }
    if (place.end - place.begin > *unclaimed) {
        return error_set(error, MIAI_ERROR_MODEL,
                         "tensor '%s': the tensors up to it need more bytes than the file has, so some overlap",
                         entry->string);
    }
    *unclaimed -= (size_t)(place.end - place.begin);
    return map_put_text(&file->entries, entry->string, entry) ? MIAI_OK : error_no_memory(error);
}

miai_status safetensors_open(blob *bytes, safetensors *file, miai_error *error) {
    *file = (safetensors){.bytes = blob_retain(bytes)};
    miai_status status = read_header(file, error);
    if (status != MIAI_OK) {
        return status;
    }
    size_t unclaimed = bytes->size - file->data_start;
    for (const cJSON *entry = file->header->child; entry && status == MIAI_OK; entry = entry->next) {
        if (strcmp(entry->string, SAFETENSORS_METADATA_KEY) != 0) {
            status = add_entry(file, entry, &unclaimed, error);
        }
    }
    return status;
}

miai_status safetensors_open_header(const char *path, safetensors *file, miai_error *error) {
    uint64_t length = 0;
    blob *start = blob_from_file_start(path, sizeof length, error);
    if (start && start->size == sizeof length) {
        memcpy(&length, start->data, sizeof length);
    }
    size_t header_end = sizeof length + (length <= LIMIT_JSON_BYTES ? (size_t)length : 0);
    *file = (safetensors){.bytes = start ? blob_from_file_start(path, header_end, error) : NULL};
    blob_release(start);
    miai_status status = file->bytes ? read_header(file, error) : error->status;
    for (const cJSON *entry = file->header ? file->header->child : NULL; entry; entry = entry->next) {
        if (strcmp(entry->string, SAFETENSORS_METADATA_KEY) != 0 &&
            !map_put_text(&file->entries, entry->string, entry)) {
            return error_no_memory(error);
        }
    }
    return status;
}

void safetensors_close(safetensors *file) {
    map_free(&file->entries);
    cJSON_Delete(file->header);
    blob_release(file->bytes);
    *file = (safetensors){0};
}

bool safetensors_has(const safetensors *file, const char *name) {
    return map_get_text(&file->entries, name) != NULL;
}

bool safetensors_is_from_miai(const safetensors *file) {
    const char *writer = field_text(field_value(file->header, SAFETENSORS_METADATA_KEY), WRITER_KEY);
    return writer && strcmp(writer, WRITER) == 0;
}

static miai_status read_description(const cJSON *entry, miai_tensor *tensor, size_t *bytes, miai_error *error) {
    const char *type = field_text(entry, "dtype");
    const cJSON *shape = field_value(entry, "shape");
    if (!type || !cJSON_IsArray(shape)) {
        return error_set(error, MIAI_ERROR_MODEL, "the header must give a dtype and a shape");
    }
    for (size_t dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (strcmp(type, type_names[dtype]) == 0) {
            tensor->dtype = (miai_dtype)dtype;
            return number_read_shape(shape, tensor->dtype, &tensor->rank, tensor->shape, bytes, error);
        }
    }
    return error_set(error, MIAI_ERROR_MODEL, "miai has no type %s; save it as F64, F32, F16, BF16 or an integer",
                     type);
}

miai_status safetensors_find(const safetensors *file, const char *name, miai_tensor *tensor, size_t *offset,
                             miai_error *error) {
    const cJSON *entry = map_get_text(&file->entries, name);
    *tensor = (miai_tensor){.name = entry->string};
    size_t bytes = 0;
    miai_status status = read_description(entry, tensor, &bytes, error);
    if (status != MIAI_OK) {
        error_prefix(error, "tensor '%s'", name);
        return status;
    }
    extent place = {0};
    status = read_extent(file, entry, &place, error);
    if (status == MIAI_OK && place.end - place.begin != bytes) {
        return error_set(error, MIAI_ERROR_MODEL, "tensor '%s': %s needs %zu bytes, but the file gives it %" PRIu64,
                         name, shape_describe(tensor->dtype, tensor->rank, tensor->shape).text, bytes,
                         place.end - place.begin);
    }
    *offset = file->data_start + (size_t)place.begin;
    return status;
}

/* ---- Writing ---- */

typedef struct contents {
    const miai_tensor **order;
    size_t count;
    char *header;
} contents;

/* The format allows no gaps between tensors, so alignment comes from putting wider elements first. */
static void order_by_width(const miai_tensor *tensors, contents *file) {
    size_t placed = 0;
    for (size_t width = sizeof(uint64_t); width > 0; width /= 2) {
        for (size_t i = 0; i < file->count; i++) {
            if (miai_dtype_size(tensors[i].dtype) == width) {
                file->order[placed++] = &tensors[i];
            }
        }
    }
}

static char *make_header(const contents *file) {
    json_builder json = json_begin();
    json_add_text(&json, json_add_object(&json, json.root, SAFETENSORS_METADATA_KEY), WRITER_KEY, WRITER);
    int64_t offsets[2] = {0, 0};
    for (size_t i = 0; i < file->count; i++) {
        const miai_tensor *tensor = file->order[i];
        offsets[0] = offsets[1];
        offsets[1] += (int64_t)tensor_bytes(tensor);
        cJSON *entry = json_add_object(&json, json.root, tensor->name);
        json_add_text(&json, entry, "dtype", type_names[tensor->dtype]);
        json_add_ints(&json, entry, "shape", tensor->shape, (size_t)tensor->rank);
        json_add_ints(&json, entry, "data_offsets", offsets, COUNT_OF(offsets));
    }
    cJSON *header = json_finish(&json, NULL);
    char *text = json_print_compact(header);
    cJSON_Delete(header);
    return text;
}

static void write_contents(FILE *stream, const contents *file) {
    uint64_t length = strlen(file->header);
    int padding = (int)((DATA_ALIGNMENT - (sizeof length + length) % DATA_ALIGNMENT) % DATA_ALIGNMENT);
    length += (uint64_t)padding;
    (void)fwrite(&length, sizeof length, 1, stream);
    (void)fprintf(stream, "%s%*s", file->header, padding, "");
    for (size_t i = 0; i < file->count; i++) {
        (void)fwrite(file->order[i]->data, 1, tensor_bytes(file->order[i]), stream);
    }
}

miai_status safetensors_write(FILE *stream, const void *list, miai_error *error) {
    const tensor_list *given = list;
    contents file = {.order = calloc(given->count + 1, sizeof(const miai_tensor *)), .count = given->count};
    if (!file.order) {
        return error_no_memory(error);
    }
    order_by_width(given->tensors, &file);
    file.header = make_header(&file);
    miai_status status = file.header ? MIAI_OK : error_no_memory(error);
    if (file.header) {
        write_contents(stream, &file);
    }
    free(file.header);
    free(file.order);
    return status;
}
