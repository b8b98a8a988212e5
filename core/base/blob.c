#include "core/base/blob.h"

#include "core/base/error.h"
#include "core/base/os/pages.h"

#include <stdlib.h>
#include <string.h>

/* Takes over `data`, also on failure. */
static blob *wrap(uint8_t *data, size_t size) {
    blob *bytes = data ? malloc(sizeof *bytes) : NULL;
    if (!bytes) {
        system_deallocate(data);
        return NULL;
    }
    *bytes = (blob){.data = data, .size = size, .references = 1};
    return bytes;
}

blob *blob_new(size_t size) {
    return wrap(system_allocate(size), size);
}

blob *blob_copy(const void *data, size_t size) {
    blob *bytes = blob_new(size);
    if (bytes && size > 0) {
        memcpy(bytes->data, data, size);
    }
    return bytes;
}

blob *blob_part(blob *whole, size_t offset, size_t size) {
    blob *part = malloc(sizeof *part);
    if (part) {
        *part = (blob){.data = whole->data + offset, .size = size, .references = 1, .whole = blob_retain(whole)};
        system_keep_gaps(whole->data, whole->size);
    }
    return part;
}

/* The page in which the range starts goes too. So neighbours leave no page between them, which would pin a huge one. */
const char *blob_page_out(blob *bytes, const void *start, size_t size) {
    blob *block = bytes->whole ? bytes->whole : bytes;
    size_t margin = system_page_bytes() - 1;
    size_t offset = (size_t)((const uint8_t *)start - block->data);
    size_t first = offset > margin ? offset - margin : 0;
    atomic_store(&bytes->is_in_files, true);
    atomic_store(&block->is_in_files, true);
    return system_page_out(block->data + first, offset + size - first);
}

blob *blob_from_file_start(const char *path, size_t most, miai_error *error) {
    uint8_t *data = NULL;
    size_t size = 0;
    if (system_read_file(path, most, &data, &size, error) != MIAI_OK) {
        return NULL;
    }
    blob *bytes = wrap(data, size);
    if (!bytes) {
        error_no_memory(error);
    }
    return bytes;
}

blob *blob_from_file(const char *path, miai_error *error) {
    return blob_from_file_start(path, SIZE_MAX, error);
}

blob *blob_from_regular_file(const char *path, file_list *sources, miai_error *error) {
    if (sources && !file_list_add(sources, path)) {
        error_no_memory(error);
        return NULL;
    }
    if (system_file_is_special(path)) {
        error_set(error, MIAI_ERROR_FILE, "%s: cannot read: it is not a regular file", path);
        return NULL;
    }
    return blob_from_file(path, error);
}

blob *blob_retain(blob *bytes) {
    atomic_fetch_add(&bytes->references, 1);
    return bytes;
}

void blob_release(blob *bytes) {
    if (!bytes || atomic_fetch_sub(&bytes->references, 1) != 1) {
        return;
    }
    /* malloc must never get pages that cannot be written, so those are rather lost. */
    if (!atomic_load(&bytes->is_in_files) || system_unmap_files(bytes->data, bytes->size)) {
        system_discard(bytes->data, bytes->size);
        system_deallocate(bytes->whole ? NULL : bytes->data);
        blob_release(bytes->whole);
    }
    free(bytes);
}
