/*
 * One queue's CUDA graphs. A series of launches becomes a graph when it comes a second time. The key is all that the
 * launches say, addresses included, so a graph never needs to be told that a buffer or a program is gone.
 */
#ifndef MIAI_CUDA_GRAPHS_H
#define MIAI_CUDA_GRAPHS_H

#include "cuda/launches.h"

#define GRAPH_CACHE_ENTRIES 512

typedef struct graph_entry {
    uint64_t hash;
    uint64_t last_use;
    CUgraphExec graph;    /* NULL while the launches have only been seen */
    launch_list launches; /* a copy, if there is a graph */
    bool is_refused;      /* the driver could not make the graph */
} graph_entry;

/* All zeros is empty. */
typedef struct graph_cache {
    graph_entry entries[GRAPH_CACHE_ENTRIES];
    size_t entry_count;
    size_t node_count; /* of all graphs */
    uint64_t clock;    /* counts look-ups */
} graph_cache;

/* Starts the launches on the stream, as a graph or one by one. Both functions need the context to be current. */
void graph_cache_start(graph_cache *cache, const launch_list *launches, cuda_calls *calls, CUstream stream);
void graph_cache_free(graph_cache *cache);

#endif
