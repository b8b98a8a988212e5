#include "cpu/simd/workspace.h"

#include <stdlib.h>

static size_t uses_in_step(const step *user, size_t buffer) {
    size_t count = 0;
    for (size_t i = 0; i < MAX_STEP_INPUTS + user->epilogue.count; i++) {
        place at = i < MAX_STEP_INPUTS ? user->inputs[i] : user->epilogue.places[i - MAX_STEP_INPUTS];
        count += at.kind == PLACE_WORKSPACE && at.index == buffer;
    }
    return count;
}

/* Whether stage `to` may store in place over the operand of the earlier stage `from`, which is its last reader. */
static bool can_overwrite(const program *code, size_t index, size_t from, size_t to) {
    const step_epilogue *epilogue = &code->steps[index]->epilogue;
    const stage *read = &epilogue->stages[from];
    const stage *store = &epilogue->stages[to];
    place old = epilogue->places[from];
    if (!stage_reads_operand(read->kind) || old.kind != PLACE_WORKSPACE || old.offset != 0) {
        return false;
    }
    const miai_lifetime *buffer = &code->buffers[old.index];
    const miai_lifetime *target = &code->buffers[epilogue->places[to].index];
    bool is_fresh = target->first == index && epilogue->places[to].offset == 0; /* a Concat has several writers */
    return is_fresh && buffer->last == index && buffer->bytes == target->bytes && read->splat == store->splat &&
           read->point_stride == store->point_stride && read->sample_stride == store->sample_stride &&
           uses_in_step(code->steps[index], old.index) == 1;
}

/* A result reuses the buffer of an operand such as a residual, because that buffer is already in the cache. */
static void choose_aliases(program *code, size_t *aliases) {
    for (size_t index = 0; index < code->step_count; index++) {
        const step_epilogue *epilogue = &code->steps[index]->epilogue;
        for (size_t from = 0, to = 0; to < epilogue->count; to++) {
            bool stores = epilogue->stages[to].kind == STAGE_STORE && epilogue->places[to].kind == PLACE_WORKSPACE;
            for (; stores && from < to; from++) {
                if (can_overwrite(code, index, from, to)) {
                    aliases[epilogue->places[to].index] = aliases[epilogue->places[from++].index];
                    break;
                }
            }
        }
    }
}

miai_status plan_workspace(builder *b, miai_error *error) {
    program *code = b->code;
    size_t *aliases = calloc(code->buffer_count + 1, sizeof *aliases); /* by buffer: whose memory it uses */
    if (!aliases) {
        return b->device->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    for (size_t i = 0; i < code->buffer_count; i++) {
        code->buffers[i].first = smaller(code->buffers[i].first, code->buffers[i].last);
        aliases[i] = i;
    }
    choose_aliases(code, aliases);
    for (size_t i = 0; i < code->buffer_count; i++) {
        code->buffers[aliases[i]].last = larger(code->buffers[aliases[i]].last, code->buffers[i].last);
        code->buffers[i].bytes = aliases[i] == i ? code->buffers[i].bytes : 0;
    }
    size_t bytes = 0;
    miai_status status = b->device->host->plan_memory(code->buffers, code->buffer_count, MIAI_ALIGNMENT, &bytes, error);
    for (size_t i = 0; i < code->buffer_count; i++) {
        code->buffers[i].offset = code->buffers[aliases[i]].offset;
    }
    free(aliases);
    code->ranges_offset = round_up(bytes, MIAI_ALIGNMENT);
    code->scratch_offset = code->ranges_offset + b->threads * sizeof(task_range);
    code->workspace_bytes = code->scratch_offset + larger(b->threads * code->scratch_stride, 1) * sizeof(float);
    return status;
}
