/* Turns a graph into a program: the order of steps, and the memory between them. */
#include "cpu/simd/builder.h"

#include "cpu/simd/int16/format.h"

#include <stdio.h>
#include <stdlib.h>

#define TASK_CYCLES 20000 /* less work than this is not worth waking a thread for */
#define TASKS_PER_THREAD 16

/* Makes room for one more item. NULL if there is none; `items` is then left as it was. */
static void *grown(builder *b, void *items, size_t count, size_t *capacity, size_t item_size) {
    if (count < *capacity) {
        return items;
    }
    void *more = realloc(items, (2 * count + 16) * item_size);
    b->failed |= !more;
    *capacity = more ? 2 * count + 16 : count;
    return more;
}

step *step_new(builder *b, const char *kernel, task_fn run, size_t task_count, const void *plan, size_t plan_bytes) {
    step *made = malloc(sizeof *made);
    void *copy = malloc(plan_bytes);
    if (!made || !copy) {
        free(made);
        free(copy);
        b->failed = true;
        b->spare = (step){0};
        return &b->spare;
    }
    *made = (step){.run = run, .task_count = task_count, .phase_count = 1, .plan = memcpy(copy, plan, plan_bytes)};
    (void)snprintf(made->kernel, sizeof made->kernel, "%s", kernel);
    made->made_before = b->code->last_made;
    b->code->last_made = made;
    return made;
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
    size_t worthwhile = count / divide_up(TASK_CYCLES, larger(cycles, 1));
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

static view output_view(const builder *b, const miai_node *node) {
    view result = view_of_shape(node);
    result.at = (place){PLACE_OUTPUT, b->values[node->index].output_number - 1, NULL, 0};
    return result;
}

view value_allocate(builder *b, const miai_node *node, layout order) {
    value *known = &b->values[node->index];
    view shape = view_of_shape(node);
    bool direct = known->output_number > 0 && view_is_packed(&shape, order);
    known->stored = direct ? output_view(b, node) : view_in_workspace(b, shape, order);
    return known->stored;
}

view value_view(builder *b, const miai_node *node) {
    step_close(b, node);
    return b->values[node->index].stored;
}

view value_packed(builder *b, const miai_node *node, layout order) {
    return ensure_packed(b, value_view(b, node), order);
}

static void plan_node(builder *b, const miai_node *node) {
    switch (node->op) {
    case MIAI_OP_INPUT:
    case MIAI_OP_CONSTANT:
        break;
    case MIAI_OP_RESHAPE:
    case MIAI_OP_TRANSPOSE:
    case MIAI_OP_EXPAND:
    case MIAI_OP_SLICE:
        plan_view(b, node);
        break;
    case MIAI_OP_CONCAT:
        plan_concat(b, node);
        break;
    case MIAI_OP_GATHER:
        plan_gather(b, node);
        break;
    case MIAI_OP_MATMUL:
        plan_matmul(b, node);
        break;
    case MIAI_OP_CONV:
        plan_conv(b, node);
        break;
    case MIAI_OP_MAX_POOL:
    case MIAI_OP_AVERAGE_POOL:
        plan_pool(b, node);
        break;
    case MIAI_OP_SOFTMAX:
        plan_softmax(b, node);
        break;
    case MIAI_OP_LAYER_NORMALIZATION:
    case MIAI_OP_RMS_NORMALIZATION:
        plan_norm(b, node);
        break;
    case MIAI_OP_ROTARY_EMBEDDING:
        plan_rotary_embedding(b, node);
        break;
    case MIAI_OP_ATTENTION:
        plan_attention(b, node);
        break;
    case MIAI_OP_CUM_SUM:
        plan_cumulative_sum(b, node);
        break;
    case MIAI_OP_ARG_SORT:
        plan_arg_sort(b, node);
        break;
    case MIAI_OP_SCATTER_ELEMENTS:
        plan_scatter(b, node);
        break;
    default:
        if (node->op >= MIAI_OP_REDUCE_SUM && node->op <= MIAI_OP_REDUCE_XOR) {
            plan_reduction(b, node);
        } else if (is_fusable(node)) {
            plan_fusable(b, node);
        } else {
            plan_map(b, node);
        }
    }
}

static void note_sources_and_outputs(builder *b) {
    const miai_graph *graph = b->graph;
    for (size_t i = 0; i < graph->node_count; i++) {
        b->values[i] = (value){.stored = view_of_shape(graph->nodes[i]), .head = i};
        if (graph->nodes[i]->op == MIAI_OP_CONSTANT) {
            b->values[i].stored.at = (place){PLACE_CONSTANT, 0, graph->nodes[i]->data, 0};
        }
    }
    for (size_t i = 0; i < graph->input_count; i++) {
        b->values[graph->inputs[i]->index].stored.at = (place){PLACE_INPUT, i, NULL, 0};
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        b->values[graph->outputs[i]->index].output_number = i + 1;
    }
}

static void deliver_output(builder *b, const miai_node *node) {
    value *known = &b->values[node->index];
    view stored = value_view(b, node);
    if (stored.at.kind != PLACE_OUTPUT || stored.at.index != known->output_number - 1) {
        step *copy = emit_copy(b, stored, output_view(b, node));
        known->owner = known->owner ? known->owner : copy;
    }
}

/* A view costs nothing, and is listed with a step that reads it. */
static void list_step_nodes(builder *b) {
    const miai_graph *graph = b->graph;
    for (size_t i = graph->node_count; i-- > 0;) {
        step *owner = b->values[i].owner;
        for (size_t k = 0; owner && k < graph->nodes[i]->input_count; k++) {
            const miai_node *input = graph->nodes[i]->inputs[k];
            if (input->input_count > 0 && !b->values[input->index].owner) {
                b->values[input->index].owner = owner;
            }
        }
        if (owner) {
            owner->node_count++;
        }
    }
    const miai_node **next = b->code->step_nodes;
    for (step *each = b->code->last_made; each; each = each->made_before) {
        each->nodes = next;
        next += each->node_count;
        each->node_count = 0;
    }
    for (size_t i = 0; i < graph->node_count; i++) {
        step *owner = b->values[i].owner;
        if (owner) {
            owner->nodes[owner->node_count++] = graph->nodes[i];
        }
    }
}

static size_t uses_in_step(const step *user, size_t buffer) {
    size_t count = 0;
    for (size_t i = 0; i < MAX_STEP_INPUTS + user->epilogue.count; i++) {
        place at = i < MAX_STEP_INPUTS ? user->inputs[i] : user->epilogue.places[i - MAX_STEP_INPUTS];
        count += at.kind == PLACE_WORKSPACE && at.index == buffer;
    }
    return count;
}

/* Whether stage `to` may store each element where the earlier stage `from` has just read it for the last time. */
static bool can_overwrite(const program *code, size_t index, size_t from, size_t to) {
    const step_epilogue *epilogue = &code->steps[index]->epilogue;
    const stage *read = &epilogue->stages[from];
    const stage *store = &epilogue->stages[to];
    place old = epilogue->places[from];
    if (read->kind >= STAGE_STORE || old.kind != PLACE_WORKSPACE || old.offset != 0) {
        return false;
    }
    const miai_lifetime *buffer = &code->buffers[old.index];
    return buffer->last == index && buffer->bytes == code->buffers[epilogue->places[to].index].bytes &&
           read->splat == store->splat && read->point_stride == store->point_stride &&
           read->sample_stride == store->sample_stride && uses_in_step(code->steps[index], old.index) == 1;
}

/* A result takes over the buffer of an operand such as a residual, which saves fetching its own into the cache. */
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

static miai_status place_buffers(builder *b, size_t *aliases, miai_error *error) {
    program *code = b->code;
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
    code->ranges_offset = round_up(bytes, MIAI_ALIGNMENT);
    code->scratch_offset = code->ranges_offset + b->threads * sizeof(task_range);
    code->workspace_bytes = code->scratch_offset + larger(b->threads * code->scratch_stride, 1) * sizeof(float);
    return status;
}

static void plan_graph(builder *b) {
    note_sources_and_outputs(b);
    mark_sensitive_values(b);
    for (size_t i = 0; i < b->graph->node_count && !b->failed; i++) {
        plan_node(b, b->graph->nodes[i]);
    }
    for (size_t i = 0; i < b->graph->output_count && !b->failed; i++) {
        deliver_output(b, b->graph->outputs[i]);
    }
    if (!b->failed) {
        list_step_nodes(b);
    }
}

miai_status program_compile(cpu_device *device, const miai_graph *graph, program **result, miai_error *error) {
    builder b = {.device = device, .kernels = device->kernels, .threads = device->host->thread_count, .graph = graph};
    b.integer = device->integer;
    b.code = calloc(1, sizeof *b.code);
    b.values = calloc(graph->node_count, sizeof *b.values);
    if (b.code) {
        b.code->step_nodes = (const miai_node **)calloc(graph->node_count, sizeof(const miai_node *));
    }
    bool planned = b.code && b.values && b.code->step_nodes;
    if (planned) {
        plan_graph(&b);
    }
    size_t *aliases = planned && !b.failed ? calloc(b.code->buffer_count + 1, sizeof *aliases) : NULL;
    miai_status status =
        aliases ? place_buffers(&b, aliases, error)
                : device->host->fail(error, MIAI_ERROR_MEMORY, "out of memory for a program or its weights");
    free(aliases);
    free(b.values);
    if (status != MIAI_OK) {
        program_free(device, b.code);
        b.code = NULL;
    }
    *result = b.code;
    return status;
}
