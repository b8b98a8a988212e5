#include "core/base/blob.h"

#include "core/base/error.h"
#include "core/base/reload.h"

#include <stdlib.h>
#include <string.h>

/* Less than this is not worth a system call, or the rest of a page. */
#define FEWEST_PAGED_BYTES ((size_t)64 << 10)

static void free_data(void *data, size_t size, blob_kind kind) {
    if (kind != BLOB_HEAP) {
        system_unmap(data, size);
    } else {
        system_deallocate(data);
    }
}

/* Takes over `data`, also on failure. */
static blob *wrap(uint8_t *data, size_t size, blob_kind kind) {
    blob *bytes = data ? malloc(sizeof *bytes) : NULL;
    if (!bytes) {
        free_data(data, size, kind);
        return NULL;
    }
    bytes->data = data;
    bytes->size = size;
    bytes->kind = kind;
    bytes->reload = NULL;
    atomic_init(&bytes->references, 1);
    return bytes;
}

blob *blob_new(size_t size) {
    return wrap(system_allocate(size), size, BLOB_HEAP);
}

blob *blob_new_pages(size_t size) {
    void *pages = size >= FEWEST_PAGED_BYTES ? system_allocate_pages(size) : NULL;
    return pages ? wrap(pages, size, BLOB_PAGES) : blob_new(size);
}

blob *blob_copy(const void *data, size_t size) {
    blob *bytes = blob_new(size);
    if (bytes && size > 0) {
        memcpy(bytes->data, data, size);
    }
    return bytes;
}

blob *blob_from_open_file(system_file file, miai_error *error) {
    uint8_t *data = NULL;
    size_t size = 0;
    bool mapped = false;
    if (system_read_file(file, &data, &size, &mapped, error) != MIAI_OK) {
        return NULL;
    }
    blob *bytes = wrap(data, size, mapped ? BLOB_FILE : BLOB_HEAP);
    if (!bytes) {
        error_no_memory(error);
    }
    return bytes;
}

blob *blob_from_file(const char *path, miai_error *error) {
    system_file file;
    if (system_open_file(path, &file, error) != MIAI_OK) {
        return NULL;
    }
    blob *bytes = blob_from_open_file(file, error);
    system_close_file(file);
    return bytes;
}

void blob_drop_file_pages(const blob *bytes, size_t offset, size_t size) {
    if (bytes->kind == BLOB_FILE && size >= FEWEST_PAGED_BYTES) {
        system_drop_file_pages(bytes->data + offset, size);
    }
}

blob *blob_retain(blob *bytes) {
    atomic_fetch_add(&bytes->references, 1);
    return bytes;
}

void blob_release(blob *bytes) {
    if (bytes && atomic_fetch_sub(&bytes->references, 1) == 1) {
        reloader_forget(bytes);
        free_data(bytes->data, bytes->size, bytes->kind);
        free(bytes);
    }
}
