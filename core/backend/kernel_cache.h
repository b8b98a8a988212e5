/* Things that are slow to make, such as compiled kernels, kept in files. Nothing depends on it working. */
#ifndef MIAI_BACKEND_KERNEL_CACHE_H
#define MIAI_BACKEND_KERNEL_CACHE_H

#include <miai/types.h>

/* A copy of the entry for system_deallocate; NULL if it is missing, or if it is `damaged`. */
void *disk_cache_load(const char *folder, uint64_t key, size_t *size, bool *damaged);

miai_status disk_cache_store(const char *folder, uint64_t key, const void *data, size_t size, miai_error *error);

#endif
