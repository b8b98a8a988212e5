/*
 * A reference-counted cache of packed weights, so that all programs on a device share one copy.
 *
 * The cache allocates nothing and takes no lock. A backend makes `cache_entry` the first member of its own struct,
 * which holds the memory, and frees that struct when weight_cache_release returns true.
 */
#ifndef MIAI_COMMON_WEIGHT_CACHE_H
#define MIAI_COMMON_WEIGHT_CACHE_H

#include <miai/backend.h>

typedef struct cache_key {
    uint64_t hash;   /* well mixed, such as a constant's content_id */
    uint64_t format; /* tells apart different packings of the same source */
} cache_key;

typedef struct cache_entry {
    struct cache_entry *children[2];
    cache_key key;
    size_t references;
} cache_entry;

/* A digital search tree: the bits of a key's hash choose the path. All zeros is an empty cache. */
typedef struct weight_cache {
    cache_entry *root;
} weight_cache;

/* Returns a new reference to the entry with this key, or NULL if there is none. */
cache_entry *weight_cache_acquire(weight_cache *cache, cache_key key);

/* Adds an entry with one reference, under a key that the cache does not hold yet. */
void weight_cache_insert(weight_cache *cache, cache_key key, cache_entry *entry);

/* Drops a reference. Returns true if it was the last one: the entry has then left the cache. */
bool weight_cache_release(weight_cache *cache, cache_entry *entry);

#endif
