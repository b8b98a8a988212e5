#include "core/base/blob.h"

#include "core/base/error.h"
#include "core/base/system.h"

#include <stdlib.h>
#include <string.h>

static void free_data(void *data, size_t size, bool mapped) {
    if (mapped) {
        system_unmap(data, size);
    } else {
        system_deallocate(data);
    }
}

/* Takes over `data`, also on failure. */
static blob *wrap(uint8_t *data, size_t size, bool mapped) {
    blob *bytes = data ? malloc(sizeof *bytes) : NULL;
    if (!bytes) {
        free_data(data, size, mapped);
        return NULL;
    }
    bytes->data = data;
    bytes->size = size;
    bytes->mapped = mapped;
    atomic_init(&bytes->references, 1);
    return bytes;
}

blob *blob_new(size_t size) {
    return wrap(system_allocate(size), size, false);
}

blob *blob_copy(const void *data, size_t size) {
    blob *bytes = blob_new(size);
    if (bytes && size > 0) {
        memcpy(bytes->data, data, size);
    }
    return bytes;
}

blob *blob_from_file(const char *path, miai_error *error) {
    uint8_t *data = NULL;
    size_t size = 0;
    bool mapped = false;
    if (system_read_file(path, &data, &size, &mapped, error) != MIAI_OK) {
        return NULL;
    }
    blob *bytes = wrap(data, size, mapped);
    if (!bytes) {
        error_no_memory(error);
    }
    return bytes;
}

blob *blob_retain(blob *bytes) {
    atomic_fetch_add(&bytes->references, 1);
    return bytes;
}

void blob_release(blob *bytes) {
    if (bytes && atomic_fetch_sub(&bytes->references, 1) == 1) {
        free_data(bytes->data, bytes->size, bytes->mapped);
        free(bytes);
    }
}
