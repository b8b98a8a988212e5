/* Gather sees its data as tables x choices x bytes. Indices are widened to 64 bits a chunk at a time. */
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/ops.h"

#define CHUNK 512
#define CHUNK_RESULT_BYTES 16384 /* long entries get shorter chunks, so that even a few keep all threads busy */

typedef struct gather_plan {
    size_t tables, choices, bytes;
    size_t index_count, index_size;
    size_t chunk, chunks_per_table;
    uint64_t wrap; /* what is added to a negative index */
    map_fn widen;
    pick_fn pick; /* NULL unless an entry has the size of an integer */
} gather_plan;

static void pick_rows(const gather_plan *plan, const char *table, const uint64_t *indices, size_t count, char *to) {
    for (size_t i = 0; i < count; i++, to += plan->bytes) {
        uint64_t index = indices[i] + (indices[i] > INT64_MAX ? plan->wrap : 0);
        if (index < plan->choices) {
            memcpy(to, table + index * plan->bytes, plan->bytes);
        } else {
            memset(to, 0, plan->bytes);
        }
    }
}

static void run_gather(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const gather_plan *plan = run->plan;
    uint64_t indices[CHUNK] = {0};
    size_t widened = SIZE_MAX; /* which of the node's indices is in indices[0] */
    size_t items = plan->tables * plan->chunks_per_table;
    size_t end = part_start(items, task + 1, run->step->task_count);
    for (size_t item = part_start(items, task, run->step->task_count); item < end; item++) {
        size_t first = item % plan->chunks_per_table * plan->chunk;
        size_t count = smaller(plan->chunk, plan->index_count - first);
        if (first != widened) {
            plan->widen((const char *)run->inputs[1] + first * plan->index_size, NULL, NULL, count, indices);
            widened = first;
        }
        size_t number = item / plan->chunks_per_table;
        const char *table = (const char *)run->inputs[0] + number * plan->choices * plan->bytes;
        char *to = (char *)run->output + (number * plan->index_count + first) * plan->bytes;
        if (plan->pick) {
            plan->pick(table, plan->choices, plan->wrap, indices, count, to);
        } else {
            pick_rows(plan, table, indices, count, to);
        }
    }
}

static pick_fn pick_for(const builder *b, size_t bytes) {
    for (int dtype = MIAI_U8; dtype <= MIAI_U64; dtype++) {
        if (miai_dtype_size((miai_dtype)dtype) == bytes) {
            return b->integer[dtype]->pick;
        }
    }
    return NULL;
}

void plan_gather(builder *b, const miai_node *node) {
    const miai_node *indices = node->inputs[1];
    view data = value_view(b, node->inputs[0]);
    int axis = (int)node->attrs->axis;
    layout order = indices->rank == 1 && axis > 1 ? layout_like(b, node, &data) : ROW_MAJOR;
    int position = axis - (order.axes[axis] != axis);
    data = ensure_packed(b, data, order);
    value *table = &b->values[node->inputs[0]->index];
    if (node->inputs[0]->family == MIAI_FAMILY_MOVEMENT && table->output_number == 0) {
        table->stored = data; /* further Gathers from a view share this copy */
    }
    gather_plan plan = {
        .tables = view_extent(&data, order, 0, position),
        .choices = data.shape[axis],
        .bytes = view_extent(&data, order, position + 1, data.rank) * data.element_size,
        .index_count = miai_node_count(indices),
        .index_size = miai_dtype_size(indices->dtype),
        .wrap = miai_dtype_is_signed(indices->dtype) ? data.shape[axis] : 0,
        .widen = b->integer[indices->dtype]->casts[MIAI_U64],
    };
    plan.pick = pick_for(b, plan.bytes);
    plan.chunk = smaller(smaller(CHUNK, plan.index_count), divide_up(CHUNK_RESULT_BYTES, plan.bytes));
    plan.chunks_per_table = divide_up(plan.index_count, plan.chunk);
    size_t cycles = plan.chunk * (2 + plan.bytes / BYTES_PER_CYCLE);
    size_t tasks = task_count_for(b, plan.tables * plan.chunks_per_table, cycles);
    step *made = step_new(b, "gather", run_gather, tasks, &plan, sizeof plan);
    made->inputs[0] = data.at;
    made->inputs[1] = value_packed(b, indices, ROW_MAJOR).at;
    step_emit_node(b, made, node, order);
}
