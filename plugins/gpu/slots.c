#include "gpu/slots.h"

#include <stdlib.h>

/* Picks the smallest free slot that is large enough, or else the largest, which will grow. Adds one if none is free. */
static size_t pick_slot(gpu_program *program, size_t *free_slots, size_t *free_count, size_t bytes) {
    if (*free_count == 0) {
        return program->slot_count++;
    }
    size_t best = 0;
    for (size_t i = 1; i < *free_count; i++) {
        size_t size = program->slot_bytes[free_slots[i]];
        size_t best_size = program->slot_bytes[free_slots[best]];
        best = (best_size < bytes ? size > best_size : size >= bytes && size < best_size) ? i : best;
    }
    size_t slot = free_slots[best];
    free_slots[best] = free_slots[--*free_count];
    return slot;
}

static void walk_launches(gpu_program *program, size_t *free_slots) {
    size_t free_count = 0;
    for (size_t i = 0; i < program->launch_count; i++) {
        const gpu_launch *launch = &program->launches[i];
        for (size_t k = 0; k < launch->buffer_count; k++) {
            gpu_storage *storage = launch->buffers[k];
            if (!storage->weights && !storage->has_slot) {
                storage->slot = pick_slot(program, free_slots, &free_count, storage->bytes);
                storage->has_slot = true;
                size_t *size = &program->slot_bytes[storage->slot];
                *size = storage->bytes > *size ? storage->bytes : *size;
            }
        }
        for (size_t k = 0; k < launch->buffer_count; k++) {
            gpu_storage *storage = launch->buffers[k];
            if (storage->slot >= GPU_FIRST_FREE_SLOT && storage->last_launch == i) {
                free_slots[free_count++] = storage->slot;
                storage->last_launch = SIZE_MAX; /* the launch may use this buffer twice */
            }
        }
    }
}

/* The room for a run that moves all of these tensors, one after another. */
static size_t packed_bytes(gpu_builder *b, const miai_node *const *nodes, size_t count) {
    size_t end = 0;
    for (size_t i = 0; i < count; i++) {
        end = round_up(end, MIAI_ALIGNMENT) + miai_node_bytes(nodes[i]);
    }
    gpu_check_buffer(b, end, end);
    return end;
}

/* Live temporaries never share a buffer, so a bounds checker such as Oclgrind sees every out-of-range access. */
void gpu_assign_slots(gpu_builder *b) {
    gpu_program *program = b->program;
    size_t most = GPU_FIRST_FREE_SLOT;
    for (const gpu_storage *storage = program->storages; storage; storage = storage->next) {
        most++;
    }
    size_t *free_slots = calloc(most, sizeof *free_slots);
    program->slot_bytes = calloc(most, sizeof *program->slot_bytes);
    if (!free_slots || !program->slot_bytes) {
        gpu_fail(b, MIAI_ERROR_MEMORY, "out of memory");
        free(free_slots);
        return;
    }
    program->slot_bytes[GPU_SLOT_INPUTS] = packed_bytes(b, program->graph->inputs, program->graph->input_count);
    size_t output_bytes = packed_bytes(b, program->graph->outputs, program->graph->output_count);
    program->slot_bytes[GPU_SLOT_OUTPUTS] = output_bytes + program->verdict_count;
    program->slot_bytes[GPU_SLOT_NOTES] = program->note_bytes;
    gpu_check_buffer(b, output_bytes + program->verdict_count, output_bytes + program->verdict_count);
    for (size_t i = 0; i < program->launch_count; i++) {
        for (size_t k = 0; k < program->launches[i].buffer_count; k++) {
            program->launches[i].buffers[k]->last_launch = i;
        }
    }
    program->slot_count = GPU_FIRST_FREE_SLOT;
    walk_launches(program, free_slots);
    free(free_slots);
}
