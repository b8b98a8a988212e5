/* Each file holds a checksum of the entry, seeded with the key, and then the entry. */
#include "core/backend/kernel_cache.h"

#include "core/base/arena.h"
#include "core/base/blob.h"
#include "core/base/error.h"
#include "core/base/map.h"
#include "core/base/os/path.h"
#include "core/base/os/system.h"

#include <string.h>

typedef struct entry {
    uint64_t checksum;
    const void *data;
    size_t size;
} entry;

static const char *path_of(arena *memory, const char *folder, uint64_t key) {
    const char *name = arena_format(memory, "%016llx.bin", (unsigned long long)key);
    return name ? path_join(memory, folder, name) : NULL;
}

void *kernel_cache_load(const char *folder, uint64_t key, size_t *size, bool *damaged) {
    arena memory = {0};
    const char *path = path_of(&memory, folder, key);
    blob *file = path ? blob_from_file(path, NULL) : NULL;
    arena_free(&memory);
    uint64_t checksum = 0;
    bool whole = false;
    if (file && file->size > sizeof checksum) {
        memcpy(&checksum, file->data, sizeof checksum);
        *size = file->size - sizeof checksum;
        whole = checksum == hash_bytes(file->data + sizeof checksum, *size, key);
    }
    *damaged = file && !whole;
    void *data = whole ? system_allocate(*size) : NULL;
    if (data) {
        memcpy(data, file->data + sizeof checksum, *size);
    }
    blob_release(file);
    return data;
}

static miai_status write_entry(FILE *stream, const void *user, miai_error *error) {
    (void)error;
    const entry *stored = user;
    (void)fwrite(&stored->checksum, sizeof stored->checksum, 1, stream);
    (void)fwrite(stored->data, 1, stored->size, stream);
    return MIAI_OK;
}

miai_status kernel_cache_store(const char *folder, uint64_t key, const void *data, size_t size, miai_error *error) {
    arena memory = {0};
    const char *path = path_of(&memory, folder, key);
    miai_status status = path ? system_make_folder(folder, error) : error_no_memory(error);
    if (status == MIAI_OK) {
        status = system_write_file(path, write_entry, &(entry){hash_bytes(data, size, key), data, size}, error);
    }
    arena_free(&memory);
    return status;
}
