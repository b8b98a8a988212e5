/* A hash map from byte strings to pointers. A zeroed struct is an empty map. Keys are borrowed, and values are never
 * NULL. */
#ifndef MIAI_BASE_MAP_H
#define MIAI_BASE_MAP_H

#include <miai/types.h>

typedef struct map_slot map_slot;

typedef struct map {
    map_slot *slots;
    size_t capacity;
    size_t count;
} map;

void *map_get(const map *table, const void *key, size_t key_size);
bool map_put(map *table, const void *key, size_t key_size, const void *value); /* false when out of memory */
void *map_get_text(const map *table, const char *key);
bool map_put_text(map *table, const char *key, const void *value);
void map_free(map *table);

uint64_t hash_bytes(const void *data, size_t size, uint64_t seed);

#endif
