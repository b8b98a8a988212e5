#include "gpu/half/known_faults.h"

#include "gpu/half/precision.h"

#include <stdlib.h>
#include <string.h>

/* Models that share a device, as in `miai conform`, may share names. Their first weights tell them apart. */
uint64_t gpu_model_id(const miai_graph *graph) {
    for (size_t i = 0; i < graph->node_count; i++) {
        if (gpu_is_gemm(graph->nodes[i]) && graph->nodes[i]->inputs[1]->data) {
            return graph->nodes[i]->inputs[1]->content_id;
        }
    }
    return 0;
}

static cache_key fault_key(uint64_t model, const miai_node *node, uint8_t remedy) {
    return (cache_key){gpu_hash(node->name, strlen(node->name), model + node->op), remedy};
}

/* Stands for all of a model's tensors. */
static cache_key whole_model_key(uint64_t model) {
    return (cache_key){model, 0};
}

void gpu_recall_faults(gpu_builder *b) {
    const miai_graph *graph = b->program->graph;
    uint64_t model = b->device->faults.root ? gpu_model_id(graph) : 0;
    if (model != 0 && weight_cache_acquire(&b->device->faults, whole_model_key(model))) {
        memset(b->program->kept_f32, GPU_F32_RESULT, graph->node_count);
    }
    for (size_t i = 0; model != 0 && i < graph->node_count; i++) {
        for (uint8_t remedy = GPU_F32_RESULT; remedy <= (uint8_t)GPU_F32_OPERANDS; remedy *= 2) {
            if (weight_cache_acquire(&b->device->faults, fault_key(model, graph->nodes[i], remedy))) {
                b->program->kept_f32[i] |= remedy;
            }
        }
    }
}

static bool remember(gpu_device *device, cache_key key) {
    if (weight_cache_acquire(&device->faults, key)) {
        return true;
    }
    cache_entry *entry = calloc(1, sizeof *entry);
    if (entry) {
        weight_cache_insert(&device->faults, key, entry);
    }
    return entry != NULL;
}

bool gpu_remember_fault(gpu_device *device, uint64_t model, const miai_node *node, uint8_t remedy) {
    return model == 0 || node->name[0] == '\0' || remember(device, fault_key(model, node, remedy));
}

bool gpu_remember_all_float32(gpu_device *device, uint64_t model) {
    return model == 0 || remember(device, whole_model_key(model));
}
