#include "gpu/program.h"

#include "gpu/gpu.h"

#include <stdlib.h>

void gpu_release(void *device, void *compiled) {
    gpu_program *program = compiled;
    for (gpu_storage *storage = program->storages, *next = NULL; storage; storage = next) {
        next = storage->next;
        if (storage->weights) {
            gpu_device_release_weights(device, storage->weights);
        }
        free(storage);
    }
    free(program->launches);
    free(program->steps);
    free(program->step_nodes);
    free(program->slot_bytes);
    free(program);
}

void gpu_describe_step(const void *program, size_t index, miai_step *step) {
    const gpu_step *own = &((const gpu_program *)program)->steps[index];
    *step = (miai_step){own->name, own->nodes, own->node_count};
}
