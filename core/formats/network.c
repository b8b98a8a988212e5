#include "core/formats/network.h"

#include "core/base/error.h"

#include <stdlib.h>
#include <string.h>

#define SHOWN_BYTES 16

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

miai_status network_import(const import_source *source, network *result, const importer **format, miai_error *error) {
    *result = (network){0};
    *format = find_importer(source->bytes);
    if (!*format) {
        return refuse_foreign(source->bytes, error);
    }
    result->graph = graph_new(error);
    if (!result->graph) {
        return MIAI_ERROR_MEMORY;
    }
    miai_status status = (*format)->read(source, result, error);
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
    free(net->name);
    cJSON_Delete(net->metadata);
    *net = (network){0};
}
