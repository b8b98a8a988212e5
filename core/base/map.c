#include "core/base/map.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

struct map_slot {
    const void *key;
    size_t key_size;
    uint64_t hash;
    const void *value; /* NULL in a free slot */
};

uint64_t hash_bytes(const void *data, size_t size, uint64_t seed) {
    return XXH3_64bits_withSeed(data, size, seed);
}

/* The slot that holds the key, or the free one where it belongs. */
static map_slot *find_slot(const map *table, const void *key, size_t key_size, uint64_t hash) {
    for (size_t at = (size_t)hash;; at++) {
        map_slot *slot = &table->slots[at & (table->capacity - 1)];
        if (!slot->value || (slot->hash == hash && slot->key_size == key_size &&
                             (key_size == 0 || memcmp(slot->key, key, key_size) == 0))) {
            return slot;
        }
    }
}

static bool grow(map *table) {
    map larger = {.capacity = table->capacity ? 2 * table->capacity : 16, .count = table->count};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots) {
        return false;
    }
    for (size_t i = 0; i < table->capacity; i++) {
        const map_slot *slot = &table->slots[i];
        if (slot->value) {
            *find_slot(&larger, slot->key, slot->key_size, slot->hash) = *slot;
        }
    }
    free(table->slots);
    *table = larger;
    return true;
}

void *map_get(const map *table, const void *key, size_t key_size) {
    return table->count ? (void *)find_slot(table, key, key_size, hash_bytes(key, key_size, 0))->value : NULL;
}

bool map_put(map *table, const void *key, size_t key_size, const void *value) {
    if (2 * table->count >= table->capacity && !grow(table)) {
        return false;
    }
    uint64_t hash = hash_bytes(key, key_size, 0);
    map_slot *slot = find_slot(table, key, key_size, hash);
    table->count += !slot->value;
    *slot = (map_slot){key, key_size, hash, value};
    return true;
}

void *map_get_text(const map *table, const char *key) {
    return map_get(table, key, strlen(key));
}

bool map_put_text(map *table, const char *key, const void *value) {
    return map_put(table, key, strlen(key), value);
}

void map_free(map *table) {
    free(table->slots);
    *table = (map){0};
}
