#include "cuda/graphs.h"

#include "gpu/device.h"

#include <stdlib.h>
#include <string.h>

#define MOST_NODES 32768 /* each takes a few KB in the driver */
#define STALE_AGE 4096   /* look-ups without a use, after which a graph gives way to a new one */

static void drop_graph(graph_cache *cache, graph_entry *entry) {
    if (entry->graph) {
        (void)cuda.cuGraphExecDestroy(entry->graph); /* a launch that is under way still finishes */
        cache->node_count -= entry->launches.count;
        free(entry->launches.data);
        entry->graph = NULL;
        entry->launches = (launch_list){0};
    }
}

void graph_cache_free(graph_cache *cache) {
    for (size_t i = 0; i < cache->entry_count; i++) {
        drop_graph(cache, &cache->entries[i]);
    }
}

static bool have_same_bytes(const launch_list *a, const launch_list *b) {
    return a->bytes == b->bytes && memcmp(a->data, b->data, a->bytes) == 0;
}

static graph_entry *find(graph_cache *cache, uint64_t hash, const launch_list *launches) {
    for (size_t i = 0; i < cache->entry_count; i++) {
        graph_entry *entry = &cache->entries[i];
        if (entry->hash == hash && (!entry->graph || have_same_bytes(&entry->launches, launches))) {
            return entry;
        }
    }
    return NULL;
}

/* An unused entry, or else the one that was used longest ago. */
static graph_entry *take_entry(graph_cache *cache) {
    if (cache->entry_count < GRAPH_CACHE_ENTRIES) {
        return &cache->entries[cache->entry_count++];
    }
    graph_entry *oldest = cache->entries;
    for (size_t i = 1; i < cache->entry_count; i++) {
        oldest = cache->entries[i].last_use < oldest->last_use ? &cache->entries[i] : oldest;
    }
    drop_graph(cache, oldest);
    oldest->is_refused = false;
    return oldest;
}

/* Graphs that are in use stay. If they took turns, each would be made again and again, which costs more than it saves.
 */
static bool make_room(graph_cache *cache, size_t node_count) {
    for (size_t i = 0; cache->node_count + node_count > MOST_NODES && i < cache->entry_count; i++) {
        if (cache->clock - cache->entries[i].last_use > STALE_AGE) {
            drop_graph(cache, &cache->entries[i]);
        }
    }
    return cache->node_count + node_count <= MOST_NODES;
}

/* A graph only saves time. If the driver cannot make it, the launches start one by one, and meet any lasting error. */
static void add_graph(graph_cache *cache, graph_entry *entry, const launch_list *launches) {
    char *copy = make_room(cache, launches->count) ? malloc(launches->bytes) : NULL;
    entry->graph = copy ? launch_list_to_graph(launches) : NULL;
    if (!entry->graph) {
        entry->is_refused = copy != NULL;
        free(copy);
        return;
    }
    memcpy(copy, launches->data, launches->bytes);
    entry->launches = (launch_list){copy, launches->bytes, launches->bytes, launches->count};
    cache->node_count += launches->count;
}

static CUgraphExec graph_for(graph_cache *cache, const launch_list *launches) {
    uint64_t hash = gpu_hash(launches->data, launches->bytes, 0);
    graph_entry *seen = find(cache, hash, launches);
    graph_entry *entry = seen ? seen : take_entry(cache);
    entry->hash = hash;
    entry->last_use = ++cache->clock;
    if (seen && !entry->graph && !entry->is_refused) {
        add_graph(cache, entry, launches);
    }
    return entry->graph;
}

void graph_cache_start(graph_cache *cache, const launch_list *launches, cuda_calls *calls, CUstream stream) {
    CUgraphExec graph = launches->count > 1 && calls->code == CUDA_SUCCESS ? graph_for(cache, launches) : NULL;
    if (graph) {
        CUDA_CALL(calls, cuGraphLaunch, graph, stream);
    } else {
        launch_list_start(launches, calls, stream);
    }
}
