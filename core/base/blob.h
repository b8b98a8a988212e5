/* Reference-counted bytes, on the heap or mapped from a file. Counting is thread-safe. */
#ifndef MIAI_BASE_BLOB_H
#define MIAI_BASE_BLOB_H

#include <miai/types.h>
#include <stdatomic.h>

typedef struct blob {
    uint8_t *data; /* aligned to 64 bytes and never NULL; read-only if mapped */
    size_t size;
    bool mapped;
    atomic_size_t references;
} blob;

blob *blob_new(size_t size); /* not zeroed; NULL when out of memory */
blob *blob_copy(const void *data, size_t size);

/* Maps a regular file, and reads any other kind, such as a pipe. An error names the path. */
blob *blob_from_file(const char *path, miai_error *error);

blob *blob_retain(blob *bytes);
void blob_release(blob *bytes); /* accepts NULL */

#endif
