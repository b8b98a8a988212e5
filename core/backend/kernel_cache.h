/* Compiled kernels, kept in files between runs. If the cache fails, kernels are compiled again. */
#ifndef MIAI_BACKEND_KERNEL_CACHE_H
#define MIAI_BACKEND_KERNEL_CACHE_H

#include <miai/types.h>

/* Returns a copy of the entry, to be freed with system_deallocate. NULL if the entry is missing or `*damaged`. */
void *kernel_cache_load(const char *folder, uint64_t key, size_t *size, bool *damaged);

miai_status kernel_cache_store(const char *folder, uint64_t key, const void *data, size_t size, miai_error *error);

#endif
