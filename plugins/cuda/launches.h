/* A recorded series of kernel launches. Two lists with the same bytes do the same work. All zeros is empty. */
#ifndef MIAI_CUDA_LAUNCHES_H
#define MIAI_CUDA_LAUNCHES_H

#include "cuda/context.h"

typedef struct launch_list {
    char *data;
    size_t bytes;
    size_t capacity;
    size_t count;
} launch_list;

/* Adds one launch, or several if the grid is too large for one. Returns false if there is no memory. */
bool launch_list_add(launch_list *list, const gpu_dispatch *work);

void launch_list_start(const launch_list *list, cuda_calls *calls, CUstream stream);

/* A graph that runs the launches one after another; NULL after a failure. */
CUgraphExec launch_list_to_graph(const launch_list *list);

static inline void launch_list_clear(launch_list *list) {
    list->bytes = list->count = 0;
}

#endif
