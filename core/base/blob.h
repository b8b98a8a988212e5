/* Reference-counted bytes on the heap. Counting is thread-safe. */
#ifndef MIAI_BASE_BLOB_H
#define MIAI_BASE_BLOB_H

#include "core/base/os/path.h"
#include "core/base/os/system.h"

#include <stdatomic.h>

typedef struct blob {
    uint8_t *data; /* aligned to 64 bytes and never NULL */
    size_t size;
    atomic_size_t references;
    struct blob *whole;      /* NULL unless this is a part of another */
    atomic_bool is_in_files; /* see blob_page_out */
} blob;

blob *blob_new(size_t size); /* not zeroed; NULL when out of memory */
blob *blob_copy(const void *data, size_t size);

/* Hands a range over to a blob of its own, whose release gives those pages back to the system. Only the part may be
 * used to read them from now on. `offset` is a multiple of 64. NULL when out of memory. */
blob *blob_part(blob *whole, size_t offset, size_t size);

/* Lets the system page a range from a private file, as system_page_out describes. It stays readable. */
const char *blob_page_out(blob *bytes, const void *start, size_t size);

/* A copy of what a file or a pipe holds, or of its first `most` bytes. An error names the path. */
blob *blob_from_file(const char *path, miai_error *error);
blob *blob_from_file_start(const char *path, size_t most, miai_error *error);

/* Reads a file that a model refers to, and adds it to `sources` unless that is NULL. Pipes and devices are refused: an
 * unpacked archive can hold one, and reading it might never end. */
blob *blob_from_regular_file(const char *path, file_list *sources, miai_error *error);

blob *blob_retain(blob *bytes);
void blob_release(blob *bytes); /* accepts NULL */

#endif
