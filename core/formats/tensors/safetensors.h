/* Safetensors files: the length of a JSON header in 8 bytes, that header, then the tensors' little-endian data. */
#ifndef MIAI_FORMATS_TENSORS_SAFETENSORS_H
#define MIAI_FORMATS_TENSORS_SAFETENSORS_H

#include "core/base/blob.h"
#include "core/base/json.h"
#include "core/base/map.h"

#include <miai/miai.h>

/* The one key of the header that names no tensor. */
#define SAFETENSORS_METADATA_KEY "__metadata__"

/* A zeroed struct is a file without tensors. */
typedef struct safetensors {
    blob *bytes;
    cJSON *header;
    map entries; /* the header's members, by name */
    size_t data_start;
} safetensors;

/* Retains `bytes`, and checks that every tensor lies within them. Close it also after a failure. */
miai_status safetensors_open(blob *bytes, safetensors *file, miai_error *error);

/* The same without the data, so not for safetensors_find. `error` must not be NULL. */
miai_status safetensors_open_header(const char *path, safetensors *file, miai_error *error);
void safetensors_close(safetensors *file);

bool safetensors_has(const safetensors *file, const char *name);

/* Describes a tensor that the file has, with NULL data, and gives its offset in `file->bytes`. */
miai_status safetensors_find(const safetensors *file, const char *name, miai_tensor *tensor, size_t *offset,
                             miai_error *error);

/* Whether safetensors_write wrote the file, which says so in its metadata. */
bool safetensors_is_from_miai(const safetensors *file);

typedef struct tensor_list {
    const miai_tensor *tensors; /* with distinct names */
    size_t count;
} tensor_list;

/* A system_write_fn for a tensor_list. Each tensor comes to lie at a multiple of its element size. */
miai_status safetensors_write(FILE *stream, const void *list, miai_error *error);

#endif
