#include "core/formats/network.h"

#include "core/base/error.h"
#include "core/base/limit.h"

#include <stdlib.h>
#include <string.h>

#define SHOWN_BYTES 16
#define SCREENED_BYTES ((size_t)1 << 20) /* of a large file: enough to tell its format */

const importer *importer_at(size_t index) {
    static const importer *const importers[] = {&manifest_importer, &katago_importer, &onnx_importer};
    return index < COUNT_OF(importers) ? importers[index] : NULL;
}

/* Files that are often passed by mistake. */
static const char *foreign_hint(const blob *file) {
    static const struct {
        size_t offset;
        const char *magic;
        const char *hint;
    } signs[] = {
        {0, "\xff\xfe", "UTF-16 text: save it as UTF-8"},
        {0, "\xfe\xff", "UTF-16 text: save it as UTF-8"},
        {0, "```", "Markdown: remove the fence around the JSON"},
        {0, "PK\x03\x04", "a zip archive"},
        {0, "version https://git-lfs", "a Git LFS pointer: fetch the real file with `git lfs pull`"},
        {8, "{\"", "a safetensors file, which holds only weights: give the manifest that names it"},
    };
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        size_t length = strlen(signs[i].magic);
        if (file->size >= signs[i].offset + length &&
            memcmp(file->data + signs[i].offset, signs[i].magic, length) == 0) {
            return signs[i].hint;
        }
    }
    return NULL;
}

static miai_status refuse_foreign(const blob *file, miai_error *error) {
    error_set(error, MIAI_ERROR_MODEL, "the file is none of the formats that miai reads (");
    for (size_t i = 0; importer_at(i); i++) {
        error_append(error, "%s%s", i ? "; " : "", importer_at(i)->description);
    }
    if (file->size == 0) {
        error_append(error, "): it is empty");
        return MIAI_ERROR_MODEL;
    }
    error_append(error, "): it starts with");
    char text[SHOWN_BYTES + 1] = {0};
    for (size_t i = 0; i < file->size && i < SHOWN_BYTES; i++) {
        uint8_t byte = file->data[i];
        error_append(error, " %02x", byte);
        text[i] = (char)(byte >= ' ' && byte <= '~' ? byte : '.');
    }
    const char *hint = foreign_hint(file);
    error_append(error, " (%s)%s%s", text, hint ? ", like " : "", hint ? hint : "");
    return MIAI_ERROR_MODEL;
}

static const importer *find_importer(const blob *file) {
    for (size_t i = 0; file->size > 0 && importer_at(i); i++) {
        if (importer_at(i)->recognises(file->data, file->size)) {
            return importer_at(i);
        }
    }
    return NULL;
}

static miai_status screen_large_file(const blob *start, int64_t size, miai_error *error) {
    const importer *format = find_importer(start);
    if (!format) {
        return refuse_foreign(start, error);
    }
    if (format == &onnx_importer && size > LIMIT_ONNX_FILE_BYTES) {
        return error_set(error, MIAI_ERROR_LIMIT,
                         "an ONNX file is limited to 2 GiB: save its weights as external data");
    }
    int64_t limit = format == &manifest_importer ? LIMIT_JSON_BYTES : LIMIT_DECOMPRESSED_BYTES;
    if (size > limit) {
        return error_set(error, MIAI_ERROR_LIMIT, "a %s file of %lld bytes is past the limit of %lld MiB", format->name,
                         (long long)size, (long long)(limit >> 20));
    }
    return MIAI_OK;
}

blob *network_read_file(const char *path, miai_error *error) {
    int64_t size = system_file_size(path);
    if (size > LIMIT_JSON_BYTES) { /* the lowest limit of any format */
        blob *start = blob_from_file_start(path, SCREENED_BYTES, error);
        bool refused = start && screen_large_file(start, size, error) != MIAI_OK;
        if (refused) {
            error_prefix(error, "%s", path);
        }
        blob_release(start);
        if (!start || refused) {
            return NULL;
        }
    }
    return blob_from_file(path, error);
}

miai_status network_import(const import_source *source, network *result, const importer **format, miai_error *error) {
    *result = (network){0};
    *format = find_importer(source->bytes);
    if (!*format) {
        return refuse_foreign(source->bytes, error);
    }
    if (source->parts && source->parts->initializer_count > 0 && *format != &onnx_importer) {
        return error_set(error, MIAI_ERROR_USAGE, "only an ONNX model has initializers to replace");
    }
    result->graph = graph_new(error);
    if (!result->graph) {
        return MIAI_ERROR_MEMORY;
    }
    bool noted = !source->path || file_list_add(&result->sources, source->path);
    result->is_from_manifest = *format == &manifest_importer && result->sources.count > 0;
    miai_status status = noted ? (*format)->read(source, result, error) : error_no_memory(error);
    if (status == MIAI_OK) {
        status = graph_status(result->graph, error);
    }
    if (status != MIAI_OK) {
        network_clear(result);
    }
    return status;
}

void network_clear(network *net) {
    graph_free(net->graph);
    graph_free(net->alternative.graph);
    optional_inputs_release(net->optional);
    free(net->name);
    file_list_free(&net->sources);
    cJSON_Delete(net->metadata);
    *net = (network){0};
}
