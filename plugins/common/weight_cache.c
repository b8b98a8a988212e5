#include "common/weight_cache.h"

/* The link that holds the entry with this key, or the empty link where that entry belongs. */
static cache_entry **link_for(weight_cache *cache, cache_key key) {
    cache_entry **link = &cache->root;
    for (uint64_t path = key.hash; *link; path >>= 1) {
        if ((*link)->key.hash == key.hash && (*link)->key.format == key.format) {
            break;
        }
        link = &(*link)->children[path & 1];
    }
    return link;
}

/* Any leaf below an entry shares the path to that entry, and so may replace it. */
static void unlink_entry(weight_cache *cache, cache_entry *entry) {
    cache_entry **link = link_for(cache, entry->key);
    cache_entry **leaf_link = link;
    cache_entry *leaf = entry;
    while (leaf->children[0] || leaf->children[1]) {
        leaf_link = leaf->children[0] ? &leaf->children[0] : &leaf->children[1];
        leaf = *leaf_link;
    }
    *leaf_link = NULL;
    if (leaf != entry) {
        leaf->children[0] = entry->children[0];
        leaf->children[1] = entry->children[1];
        *link = leaf;
    }
}

cache_entry *weight_cache_acquire(weight_cache *cache, cache_key key) {
    cache_entry *entry = *link_for(cache, key);
    if (entry) {
        entry->references++;
    }
    return entry;
}

void weight_cache_insert(weight_cache *cache, cache_key key, cache_entry *entry) {
    *entry = (cache_entry){.key = key, .references = 1};
    *link_for(cache, key) = entry;
}

bool weight_cache_release(weight_cache *cache, cache_entry *entry) {
    if (--entry->references > 0) {
        return false;
    }
    unlink_entry(cache, entry);
    return true;
}
