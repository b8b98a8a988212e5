#include "cuda/launches.h"

#include "common/sizes.h"

#include <stdlib.h>
#include <string.h>

#define MOST_GROUPS 65535 /* along y or z */
#define MOST_ARGUMENTS (GPU_MAX_BUFFERS + 3)

typedef struct launch {
    CUfunction function;
    uint32_t groups[3];
    uint32_t threads[3];
    uint32_t first_group_y;
    uint32_t first_group_z;
    uint32_t local_bytes;
    uint16_t buffer_count;
    uint16_t parameter_count;
    CUdeviceptr buffers[]; /* and after them the parameters */
} launch;

static size_t launch_bytes(size_t buffer_count, size_t parameter_count) {
    size_t bytes = sizeof(launch) + buffer_count * sizeof(CUdeviceptr) + parameter_count * sizeof(uint32_t);
    return round_up(bytes, _Alignof(launch));
}

/* The space is zeroed, so that padding compares equal. */
static launch *append(launch_list *list, size_t bytes) {
    if (list->bytes + bytes > list->capacity) {
        size_t capacity = 2 * (list->bytes + bytes);
        char *larger = realloc(list->data, capacity);
        if (!larger) {
            return NULL;
        }
        list->data = larger;
        list->capacity = capacity;
    }
    launch *added = memset(list->data + list->bytes, 0, bytes);
    list->bytes += bytes;
    list->count++;
    return added;
}

static bool add_piece(launch_list *list, const gpu_dispatch *work, size_t first_y, size_t first_z) {
    launch *added = append(list, launch_bytes(work->buffer_count, work->parameter_count));
    if (!added) {
        return false;
    }
    added->function = work->kernel->function;
    added->groups[0] = (uint32_t)work->groups[0];
    added->groups[1] = (uint32_t)smaller(work->groups[1] - first_y, MOST_GROUPS);
    added->groups[2] = (uint32_t)smaller(work->groups[2] - first_z, MOST_GROUPS);
    for (size_t axis = 0; axis < 3; axis++) {
        added->threads[axis] = (uint32_t)work->work_group_size[axis];
    }
    added->first_group_y = (uint32_t)first_y;
    added->first_group_z = (uint32_t)first_z;
    added->local_bytes = (uint32_t)work->local_bytes;
    added->buffer_count = (uint16_t)work->buffer_count;
    added->parameter_count = (uint16_t)work->parameter_count;
    for (size_t i = 0; i < work->buffer_count; i++) {
        added->buffers[i] = work->buffers[i]->address;
    }
    memcpy(added->buffers + work->buffer_count, work->parameters, work->parameter_count * sizeof(uint32_t));
    return true;
}

bool launch_list_add(launch_list *list, const gpu_dispatch *work) {
    bool added = true;
    for (size_t z = 0; added && z < work->groups[2]; z += MOST_GROUPS) {
        for (size_t y = 0; added && y < work->groups[1]; y += MOST_GROUPS) {
            added = add_piece(list, work, y, z);
        }
    }
    return added;
}

/* Describes the launch at `*offset` to the driver, and moves on. prelude.cu has the order of the arguments. */
static CUDA_KERNEL_NODE_PARAMS_v1 read_launch(const launch_list *list, size_t *offset,
                                              void *arguments[MOST_ARGUMENTS]) {
    launch *next = (launch *)(list->data + *offset);
    *offset += launch_bytes(next->buffer_count, next->parameter_count);
    size_t count = next->buffer_count;
    for (size_t i = 0; i < count; i++) {
        arguments[i] = &next->buffers[i];
    }
    arguments[count] = next->buffers + count;
    arguments[count + 1] = &next->first_group_y;
    arguments[count + 2] = &next->first_group_z;
    return (CUDA_KERNEL_NODE_PARAMS_v1){
        .func = next->function,
        .gridDimX = next->groups[0],
        .gridDimY = next->groups[1],
        .gridDimZ = next->groups[2],
        .blockDimX = next->threads[0],
        .blockDimY = next->threads[1],
        .blockDimZ = next->threads[2],
        .sharedMemBytes = next->local_bytes,
        .kernelParams = arguments,
    };
}

void launch_list_start(const launch_list *list, cuda_calls *calls, CUstream stream) {
    void *arguments[MOST_ARGUMENTS];
    for (size_t offset = 0; offset < list->bytes;) {
        CUDA_KERNEL_NODE_PARAMS_v1 next = read_launch(list, &offset, arguments);
        CUDA_CALL(calls, cuLaunchKernel, next.func, next.gridDimX, next.gridDimY, next.gridDimZ, next.blockDimX,
                  next.blockDimY, next.blockDimZ, next.sharedMemBytes, stream, arguments, NULL);
    }
}

/* The graph is built node by node. While a stream is captured, no thread of the application may wait for the device. */
CUgraphExec launch_list_to_graph(const launch_list *list) {
    cuda_calls calls = {0};
    CUgraph graph = NULL;
    if (!CUDA_CALL(&calls, cuGraphCreate, &graph, 0)) {
        return NULL;
    }
    void *arguments[MOST_ARGUMENTS];
    CUgraphNode last = NULL;
    for (size_t offset = 0; offset < list->bytes;) {
        CUDA_KERNEL_NODE_PARAMS_v1 next = read_launch(list, &offset, arguments);
        CUgraphNode before = last;
        CUDA_CALL(&calls, cuGraphAddKernelNode, &last, graph, before ? &before : NULL, before ? 1 : 0, &next);
    }
    CUgraphExec executable = NULL;
    bool is_made = CUDA_CALL(&calls, cuGraphInstantiateWithFlags, &executable, graph, 0);
    (void)cuda.cuGraphDestroy(graph);
    return is_made ? executable : NULL;
}
