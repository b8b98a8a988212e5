#include "gpu/program.h"

#include "gpu/gpu.h"

#include <stdlib.h>

const gpu_program *gpu_newest(const gpu_program *program) {
    while (atomic_load(&program->successor)) {
        program = atomic_load(&program->successor);
    }
    return program;
}

void gpu_drop_newest_storage(gpu_device *device, gpu_program *program) {
    gpu_storage *storage = program->storages;
    program->storages = storage->next;
    if (storage->weights) {
        gpu_device_release_weights(device, storage->weights);
    }
    free(storage);
}

static void free_one(gpu_device *device, gpu_program *program) {
    while (program->storages) {
        gpu_drop_newest_storage(device, program);
    }
    free(program->launches);
    free(program->steps);
    free(program->step_nodes);
    free(program->slot_bytes);
    free(program->kept_f32);
    free(program->tunings);
    free(program->watches);
    free(program);
}

void gpu_program_free(gpu_device *device, gpu_program *program) {
    for (gpu_program *next = NULL; program; program = next) {
        next = atomic_load(&program->successor);
        free_one(device, program);
    }
}

void gpu_release(void *device, void *compiled) {
    gpu_device *opened = device;
    pthread_mutex_lock(&opened->compile_lock);
    gpu_program_free(opened, compiled);
    pthread_mutex_unlock(&opened->compile_lock);
}

void gpu_describe_step(const void *program, size_t index, miai_step *step) {
    const gpu_step *own = &gpu_newest(program)->steps[index];
    *step = (miai_step){own->name, own->nodes, own->node_count};
}
