#include "metadata.h"

#include "lock.h"
#include "memory.h"
#include "status.h"

#include <cJSON.h>
#include <math.h>
#include <stdlib.h>

struct OrtModelMetadata {
    cJSON *root;
};

OrtStatus *metadata_new(const char *json, OrtModelMetadata **out) {
    OrtModelMetadata *metadata = malloc(sizeof *metadata);
    if (!metadata) {
        return status_no_memory();
    }
    library_lock(); /* cJSON notes its last error in a global */
    metadata->root = cJSON_Parse(json);
    library_unlock();
    if (!metadata->root) {
        free(metadata);
        return status_no_memory();
    }
    *out = metadata;
    return NULL;
}

void ort_ReleaseModelMetadata(OrtModelMetadata *metadata) {
    if (metadata) {
        cJSON_Delete(metadata->root);
        free(metadata);
    }
}

static const cJSON *field(const OrtModelMetadata *metadata, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(cJSON_GetObjectItemCaseSensitive(metadata->root, "onnx"), key);
}

const char *metadata_denotation(const OrtModelMetadata *metadata, const char *input, int axis) {
    const cJSON *list = cJSON_GetObjectItemCaseSensitive(field(metadata, "denotations"), input);
    return cJSON_GetStringValue(cJSON_GetArrayItem(list, axis));
}

const char *metadata_container(const OrtModelMetadata *metadata, const char *name) {
    const char *kind = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(field(metadata, "containers"), name));
    return kind ? kind : "";
}

size_t metadata_listed_outputs(const OrtModelMetadata *metadata, const char **names) {
    const cJSON *list = field(metadata, "listed_outputs");
    size_t count = 0;
    for (const cJSON *name = list ? list->child : NULL; name; name = name->next, count++) {
        if (names) {
            names[count] = cJSON_GetStringValue(name);
        }
    }
    return count;
}

static OrtStatus *copy_field(const OrtModelMetadata *metadata, const char *key, OrtAllocator *allocator, char **out) {
    const char *text = cJSON_GetStringValue(field(metadata, key));
    return allocator_copy_text(allocator, text ? text : "", out);
}

OrtStatus *ort_ModelMetadataGetProducerName(const OrtModelMetadata *metadata, OrtAllocator *allocator, char **out) {
    return copy_field(metadata, "producer", allocator, out);
}

OrtStatus *ort_ModelMetadataGetGraphName(const OrtModelMetadata *metadata, OrtAllocator *allocator, char **out) {
    return copy_field(metadata, "graph_name", allocator, out);
}

OrtStatus *ort_ModelMetadataGetDomain(const OrtModelMetadata *metadata, OrtAllocator *allocator, char **out) {
    return copy_field(metadata, "domain", allocator, out);
}

OrtStatus *ort_ModelMetadataGetDescription(const OrtModelMetadata *metadata, OrtAllocator *allocator, char **out) {
    return copy_field(metadata, "description", allocator, out);
}

OrtStatus *ort_ModelMetadataGetGraphDescription(const OrtModelMetadata *metadata, OrtAllocator *allocator, char **out) {
    return copy_field(metadata, "graph_description", allocator, out);
}

OrtStatus *ort_ModelMetadataGetVersion(const OrtModelMetadata *metadata, int64_t *out) {
    const cJSON *version = field(metadata, "model_version");
    *out = INT64_MAX; /* ONNX Runtime's value for a model without one */
    if (cJSON_IsString(version)) {
        *out = strtoll(version->valuestring, NULL, 10);
    } else if (cJSON_IsNumber(version) && fabs(version->valuedouble) < 0x1p63) {
        *out = (int64_t)version->valuedouble;
    }
    return NULL;
}

OrtStatus *ort_ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                                    const char *key, char **out) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(field(metadata, "properties"), key));
    *out = NULL;
    return text ? allocator_copy_text(allocator, text, out) : NULL;
}

OrtStatus *ort_ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                                     char ***out, int64_t *count) {
    const cJSON *properties = field(metadata, "properties");
    *out = NULL;
    *count = cJSON_IsObject(properties) ? cJSON_GetArraySize(properties) : 0;
    if (*count == 0) {
        return NULL;
    }
    char **keys = allocator->Alloc(allocator, (size_t)*count * sizeof *keys);
    if (!keys) {
        return status_no_memory();
    }
    size_t done = 0;
    for (const cJSON *entry = properties->child; entry; entry = entry->next, done++) {
        OrtStatus *status = allocator_copy_text(allocator, entry->string, &keys[done]);
        if (status) {
            while (done > 0) {
                allocator->Free(allocator, keys[--done]);
            }
            allocator->Free(allocator, keys);
            return status;
        }
    }
    *out = keys;
    return NULL;
}
