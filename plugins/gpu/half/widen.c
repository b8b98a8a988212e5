#include "gpu/half/widen.h"

#include "gpu/compile.h"
#include "gpu/half/known_faults.h"
#include "gpu/half/notes.h"
#include "gpu/half/precision.h"

#include <stdlib.h>
#include <string.h>

/* An overflow becomes NaN, which hides the next one. If this many repeats still find faults, the next is all float32.
 */
#define MOST_CAREFUL_REPEATS 4

/* Names the tensor that `keep_f32` should list. */
static void log_fault(const miai_host *host, const gpu_watch *watch, gpu_range_fault fault) {
    bool is_large = fault == GPU_TOO_LARGE;
    const miai_node *tensor = watch->node;
    const char *reason = is_large ? "is too large for float16" : "is too small for float16";
    if (watch->remedy == GPU_F32_OPERANDS) {
        tensor = watch->node->inputs[is_large ? 1 : 0];
        reason = is_large ? "gives infinite sums" : "gives sums that are too small for their weights";
    }
    host->log(host, MIAI_LOG_DEBUG, "repeating the run with more in float32, since '%s' %s", tensor->name, reason);
}

/*
 * After a tensor has failed, a fault in sums may only be its effect, so it waits for the next repeat. A tensor that is
 * too small may have been computed from channels that were. Returns false if memory ran out.
 */
static bool add_remedies(gpu_device *device, const gpu_program *ran, const uint8_t *verdicts, uint8_t *kept_f32) {
    uint64_t model = gpu_model_id(ran->graph);
    bool tensor_failed = false;
    bool has_memory = true;
    for (const gpu_watch *watch = ran->watches; watch < ran->watches + ran->watch_count; watch++) {
        gpu_range_fault fault = gpu_watch_fault(watch, verdicts);
        if (fault == GPU_IN_RANGE || (tensor_failed && watch->remedy == GPU_F32_OPERANDS)) {
            continue;
        }
        log_fault(device->host, watch, fault);
        tensor_failed |= watch->remedy == GPU_F32_RESULT;
        kept_f32[watch->node->index] |= watch->remedy;
        has_memory = has_memory && gpu_remember_fault(device, model, watch->node, watch->remedy);
        if (fault == GPU_TOO_SMALL && !gpu_mixes_channels(watch->node)) {
            kept_f32[watch->node->index] |= GPU_F32_OPERANDS;
            has_memory = has_memory && gpu_remember_fault(device, model, watch->node, GPU_F32_OPERANDS);
        }
    }
    return has_memory;
}

static miai_status add_successor(gpu_device *device, gpu_program *ran, const uint8_t *verdicts, size_t repeats,
                                 miai_error *error) {
    size_t count = ran->graph->node_count;
    uint8_t *kept_f32 = calloc(count, sizeof *kept_f32);
    bool is_last = repeats >= MOST_CAREFUL_REPEATS;
    if (!kept_f32 || !add_remedies(device, ran, verdicts, kept_f32) ||
        (is_last && !gpu_remember_all_float32(device, gpu_model_id(ran->graph)))) {
        free(kept_f32);
        return device->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    if (is_last) {
        device->host->log(device->host, MIAI_LOG_NOTICE,
                          "tensors keep leaving float16's range, so the model runs in float32 from now on");
        memset(kept_f32, GPU_F32_RESULT, count);
    }
    gpu_program *successor = NULL;
    miai_status status = gpu_compile_again(device, ran, kept_f32, &successor, error);
    atomic_store(&ran->successor, successor);
    free(kept_f32);
    return status;
}

miai_status gpu_judge_run(gpu_device *device, const gpu_program *ran, const uint8_t *verdicts, size_t repeats,
                          bool *must_repeat, miai_error *error) {
    *must_repeat = false;
    for (size_t i = 0; i < ran->watch_count; i++) {
        *must_repeat = *must_repeat || gpu_watch_fault(&ran->watches[i], verdicts) != GPU_IN_RANGE;
    }
    miai_status status = MIAI_OK;
    if (*must_repeat) {
        pthread_mutex_lock(&device->compile_lock);
        if (!atomic_load(&ran->successor)) { /* else another stream was first */
            status = add_successor(device, (gpu_program *)ran, verdicts, repeats, error);
        }
        pthread_mutex_unlock(&device->compile_lock);
    }
    return status;
}
