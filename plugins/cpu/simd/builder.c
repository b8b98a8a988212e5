#include "cpu/simd/builder.h"

#include "cpu/simd/stage_patterns.h"

#include <stdlib.h>

#define THREAD_CYCLES 5000 /* less work than this is not worth handing to another thread */
#define TASK_CYCLES 20000  /* nor a further task, which only evens out the threads */
#define TASKS_PER_THREAD 16
#define FIRST_BLOCK_BYTES 4096
#define LARGEST_BLOCK_BYTES 32768

/* Makes room for one more item. Returns NULL, and leaves `items` as it was, if memory runs out. */
static void *grown(builder *b, void *items, size_t count, size_t *capacity, size_t item_size) {
    if (count < *capacity) {
        return items;
    }
    void *more = realloc(items, (2 * count + 16) * item_size);
    b->failed |= !more;
    *capacity = more ? 2 * count + 16 : count;
    return more;
}

/* Memory that lasts as long as the program. It is not zeroed. */
static void *program_memory(builder *b, size_t bytes) {
    program_block *block = b->code->blocks;
    bytes = round_up(bytes, sizeof(max_align_t));
    if (!block || block->size - block->used < bytes) {
        size_t size = larger(bytes, block ? smaller(2 * block->size, LARGEST_BLOCK_BYTES) : FIRST_BLOCK_BYTES);
        block = malloc(sizeof *block + size);
        if (!block) {
            b->failed = true;
            return NULL;
        }
        *block = (program_block){.next = b->code->blocks, .size = size};
        b->code->blocks = block;
    }
    block->used += bytes;
    return (char *)block->data + block->used - bytes;
}

step *step_new(builder *b, const char *kernel, task_fn run, size_t task_count, const void *plan, size_t plan_bytes) {
    step *made = program_memory(b, sizeof *made);
    void *copy = made ? program_memory(b, plan_bytes) : NULL;
    if (!copy) {
        b->spare = (step){0};
        return &b->spare;
    }
    *made = (step){.run = run, .task_count = task_count, .phase_count = 1, .plan = memcpy(copy, plan, plan_bytes)};
    step_name_add(made, kernel);
    made->made_before = b->code->last_made;
    b->code->last_made = made;
    return made;
}

void step_name_add(step *named, const char *text) {
    size_t length = strlen(named->kernel);
    memcpy(named->kernel + length, text, smaller(strlen(text), sizeof named->kernel - 1 - length));
}

void step_name_add_number(step *named, const char *prefix, size_t number) {
    char digits[24] = {0};
    char *first = digits + sizeof digits - 1;
    do {
        *--first = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    step_name_add(named, prefix);
    step_name_add(named, first);
}

static void start_epilogue(builder *b, step_epilogue *epilogue) {
    open_epilogue *room = b->free_epilogues ? b->free_epilogues : program_memory(b, sizeof *room);
    b->free_epilogues = b->free_epilogues ? room->next_free : NULL;
    room = room ? room : &b->spare_epilogue;
    memset(room->places, 0, sizeof room->places); /* a unary stage sets none */
    epilogue->stages = room->stages;
    epilogue->places = room->places;
}

static void finish_epilogue(builder *b, step_epilogue *epilogue) {
    open_epilogue *room = (open_epilogue *)epilogue->stages;
    stage *stages = room ? program_memory(b, epilogue->count * sizeof *stages) : NULL;
    place *places = stages ? program_memory(b, epilogue->count * sizeof *places) : NULL;
    if (places && !b->failed) {
        epilogue->stages = memcpy(stages, room->stages, epilogue->count * sizeof *stages);
        epilogue->places = memcpy(places, room->places, epilogue->count * sizeof *places);
        room->next_free = b->free_epilogues;
        b->free_epilogues = room;
    }
}

static void mark_use(builder *b, place at) {
    if (at.kind == PLACE_WORKSPACE) {
        miai_lifetime *buffer = &b->code->buffers[at.index];
        buffer->first = smaller(buffer->first, b->code->step_count);
        buffer->last = b->code->step_count;
    }
}

void step_emit(builder *b, step *done) {
    program *code = b->code;
    step **steps = (step **)grown(b, (void *)code->steps, code->step_count, &b->step_capacity, sizeof(step *));
    if (!steps) {
        return;
    }
    finish_epilogue(b, &done->epilogue);
    mark_use(b, done->output);
    for (size_t i = 0; i < MAX_STEP_INPUTS; i++) {
        mark_use(b, done->inputs[i]);
    }
    for (size_t i = 0; i < done->epilogue.count; i++) {
        mark_use(b, done->epilogue.places[i]);
    }
    code->scratch_stride = larger(code->scratch_stride, round_up(done->scratch_floats, MIAI_ALIGNMENT));
    code->steps = steps;
    code->steps[code->step_count++] = done;
}

void step_emit_node(builder *b, step *done, const miai_node *node, layout order) {
    done->output = value_allocate(b, node, order).at;
    b->values[node->index].owner = done;
    step_emit(b, done);
}

size_t task_count_for(const builder *b, size_t count, size_t cycles) {
    size_t threads = smaller(count / divide_up(THREAD_CYCLES, larger(cycles, 1)), b->threads);
    size_t worthwhile = larger(count / divide_up(TASK_CYCLES, larger(cycles, 1)), threads);
    size_t wanted = smaller(worthwhile, b->threads == 1 ? 1 : b->threads * TASKS_PER_THREAD);
    return wanted > b->threads ? wanted - wanted % b->threads : larger(wanted, 1);
}

view view_in_workspace(builder *b, view shape, layout order) {
    program *code = b->code;
    view result = view_packed(shape, order);
    result.at = (place){PLACE_NONE, 0, NULL, 0};
    miai_lifetime *buffers = grown(b, code->buffers, code->buffer_count, &b->buffer_capacity, sizeof *buffers);
    if (buffers) {
        code->buffers = buffers;
        buffers[code->buffer_count] = (miai_lifetime){view_count(&shape) * shape.element_size, SIZE_MAX, 0, 0};
        result.at = (place){PLACE_WORKSPACE, code->buffer_count++, NULL, 0};
    }
    return result;
}

view output_view(const builder *b, const miai_node *node) {
    view result = view_of_shape(node);
    result.at = (place){PLACE_OUTPUT, b->values[node->index].output_number - 1, NULL, 0};
    return result;
}

view value_allocate(builder *b, const miai_node *node, layout order) {
    value *known = &b->values[node->index];
    if (known->is_placed) {
        return known->stored;
    }
    view shape = view_of_shape(node);
    bool direct = known->output_number > 0 && view_is_packed(&shape, order);
    known->stored = direct ? output_view(b, node) : view_in_workspace(b, shape, order);
    return known->stored;
}

layout layout_like(const builder *b, const miai_node *node, const view *source) {
    bool stays = view_has_channels_last(source) && node->rank > 2 && b->values[node->index].output_number == 0;
    return stays ? layout_channels_last(node->rank) : ROW_MAJOR;
}

void step_add_stage(step *opened, stage_kind kind, place at, frame_strides strides) {
    step_epilogue *epilogue = &opened->epilogue;
    epilogue->stages[epilogue->count] = (stage){
        .kind = kind, .splat = strides.column == 0, .sample_stride = strides.sample, .point_stride = strides.point};
    epilogue->places[epilogue->count++] = at;
}

void step_add_store(builder *b, step *opened, const miai_node *node) {
    frame_strides strides;
    view stored = value_allocate(b, node, opened->epilogue.cut.order);
    view_fits(&stored, &opened->epilogue.cut, &strides);
    step_add_stage(opened, stored.element_size == 1 ? STAGE_STORE_BYTES : STAGE_STORE, stored.at, strides);
}

void step_open(builder *b, step *opened, const miai_node *node, frame cut) {
    value *known = &b->values[node->index];
    view shape = view_of_shape(node);
    start_epilogue(b, &opened->epilogue);
    opened->epilogue.cut = cut;
    opened->epilogue.samples = view_extent(&shape, cut.order, 0, cut.first_point);
    opened->epilogue.points = view_extent(&shape, cut.order, cut.first_point, cut.first_column);
    opened->epilogue.columns = view_extent(&shape, cut.order, cut.first_column, shape.rank);
    known->owner = opened;
    known->is_open = true;
    known->tail = node->index;
}

value *step_head_of(const builder *b, const miai_node *node) {
    return &b->values[b->values[node->index].head];
}

/* Lists the stages that use the buffer of a store, which is the first of them, and returns how many there are. */
static size_t find_users(const step_epilogue *epilogue, size_t store, size_t *users) {
    size_t count = 0;
    for (size_t i = store; i < epilogue->count; i++) {
        if (epilogue->places[i].kind == PLACE_WORKSPACE && epilogue->places[i].index == epilogue->places[store].index) {
            users[count++] = i;
        }
    }
    return count;
}

/* A value that only its own epilogue reads again needs no buffer. The kernel has room for one such value at a time. */
static void keep_values_local(builder *b, step_epilogue *epilogue) {
    size_t users[MAX_STAGES];
    for (size_t i = 0; i < epilogue->count; i++) {
        size_t count =
            epilogue->rereads[i] && epilogue->places[i].kind == PLACE_WORKSPACE ? find_users(epilogue, i, users) : 0;
        if (count != epilogue->rereads[i] + 1U) {
            continue;
        }
        b->code->buffers[epilogue->places[i].index].bytes = 0;
        for (size_t k = 0; k < count; k++) {
            epilogue->stages[users[k]] = (stage){.kind = epilogue->stages[users[k]].kind, .is_local = true};
            epilogue->places[users[k]] = (place){0};
        }
        i = users[count - 1];
    }
}

void step_close(builder *b, const miai_node *node) {
    value *head = step_head_of(b, node);
    if (head->is_open) {
        head->is_open = false;
        keep_values_local(b, &head->owner->epilogue);
        step_add_store(b, head->owner, b->graph->nodes[head->tail]);
        head->owner->epilogue.rounds_each_op = b->device->host->reproducible;
        merge_activations(&head->owner->epilogue);
        step_emit(b, head->owner);
    }
}

view value_view(builder *b, const miai_node *node) {
    if (b->values[node->index].compute) {
        b->values[node->index].compute(b, node);
    }
    step_close(b, node);
    return b->values[node->index].stored;
}
