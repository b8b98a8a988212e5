/* Reference-counted bytes, on the heap or mapped from a file. Counting is thread-safe. */
#ifndef MIAI_BASE_BLOB_H
#define MIAI_BASE_BLOB_H

#include "core/base/system.h"

#include <stdatomic.h>

typedef enum blob_kind {
    BLOB_HEAP,
    BLOB_PAGES,
    BLOB_FILE /* mapped, and read-only */
} blob_kind;

typedef struct reload_entry reload_entry;

typedef struct blob {
    uint8_t *data; /* aligned to 64 bytes and never NULL */
    size_t size;
    blob_kind kind;
    reload_entry *reload; /* NULL unless the bytes can be away: see reload.h */
    atomic_size_t references;
} blob;

blob *blob_new(size_t size);       /* not zeroed; NULL when out of memory */
blob *blob_new_pages(size_t size); /* the same, but in pages of its own if it is large */
blob *blob_copy(const void *data, size_t size);

/* Maps a regular file, and reads any other kind, such as a pipe. An error names the path. */
blob *blob_from_file(const char *path, miai_error *error);
blob *blob_from_open_file(system_file file, miai_error *error);

/* For a part of a mapped file that will not be read soon: it stays readable, but takes no memory of this process. */
void blob_drop_file_pages(const blob *bytes, size_t offset, size_t size);

blob *blob_retain(blob *bytes);
void blob_release(blob *bytes); /* accepts NULL */

#endif
