/*
 * Unfused elementwise ops: integer, bool and float64 arithmetic, comparisons, Where and Cast. The result is computed
 * one chunk at a time, and strided operands are first copied into a contiguous chunk.
 */
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/ops.h"

#define CHUNK 1024 /* elements */
#define CHUNK_BYTES (CHUNK * sizeof(uint64_t))
#define MAX_OPERANDS 3

typedef struct operand {
    view rows; /* in the result's axis order, with axes merged where possible; at least two remain */
    bool is_packed;
    bool is_scalar;
    map_fn fill;
} operand;

typedef struct map_plan {
    map_fn widen; /* if set, turns the one operand into f32 first */
    map_fn kernel;
    operand operands[MAX_OPERANDS];
    size_t operand_count;
    size_t count;
    size_t result_size;
} map_plan;

/* Returns `count` contiguous elements from index `first`: in place if possible, or else copied to `spare`. */
static const void *read_chunk(const operand *from, const char *data, size_t first, size_t count, char *spare) {
    const view *rows = &from->rows;
    ptrdiff_t size = (ptrdiff_t)rows->element_size;
    if (from->is_packed) {
        return data + first * rows->element_size;
    }
    int last = rows->rank - 1;
    size_t row = first / rows->shape[last];
    size_t column = first % rows->shape[last];
    size_t rows_left = 0; /* before an outer axis advances */
    ptrdiff_t start = 0;
    for (size_t done = 0; done < count; row++, rows_left--, column = 0, start += rows->strides[last - 1]) {
        if (rows_left == 0) {
            rows_left = rows->shape[last - 1] - row % rows->shape[last - 1];
            start = view_offset(rows, last, row);
        }
        const char *source = data + (start + (ptrdiff_t)column * rows->strides[last]) * size;
        size_t length = smaller(count - done, rows->shape[last] - column);
        if (rows->strides[last] == 0) {
            from->fill(source, NULL, NULL, length, spare + done * rows->element_size);
        } else if (rows->strides[last] == 1 && length == count) {
            return source;
        } else {
            copy_line(source, rows->strides[last], spare + done * rows->element_size, 1, length, rows->element_size);
        }
        done += length;
    }
    return spare;
}

static void run_map(const job *run, size_t task, void *scratch) {
    const map_plan *plan = run->plan;
    const void *packed[MAX_OPERANDS] = {NULL};
    size_t chunks = divide_up(plan->count, CHUNK);
    size_t end = part_start(chunks, task + 1, run->step->task_count);
    for (size_t chunk = part_start(chunks, task, run->step->task_count); chunk < end; chunk++) {
        size_t first = chunk * CHUNK;
        size_t count = smaller(CHUNK, plan->count - first);
        for (size_t i = 0; i < plan->operand_count; i++) {
            if (!packed[i] || !plan->operands[i].is_scalar) {
                packed[i] =
                    read_chunk(&plan->operands[i], run->inputs[i], first, count, (char *)scratch + i * CHUNK_BYTES);
            }
        }
        const void *leading = packed[0];
        if (plan->widen) {
            leading = (char *)scratch + CHUNK_BYTES;
            plan->widen(packed[0], NULL, NULL, count, (char *)scratch + CHUNK_BYTES);
        }
        plan->kernel(leading, packed[1], packed[2], count, (char *)run->output + first * plan->result_size);
    }
}

static operand operand_of(builder *b, const miai_node *node, const miai_node *input, layout order) {
    view wide = view_broadcast(value_view(b, input), node->rank, node->shape);
    view target = view_packed(wide, order);
    operand made = {wide, view_is_packed(&wide, order), miai_node_count(input) == 1, b->integer[input->dtype]->fill};
    join_axes(&made.rows, &target);
    return made;
}

/* The layout of an operand that is not broadcast, so that images stay NHWC. */
static layout result_layout(builder *b, const miai_node *node) {
    for (size_t i = 0; i < node->input_count && b->values[node->index].output_number == 0; i++) {
        view source = value_view(b, node->inputs[i]);
        if (source.rank == node->rank && view_count(&source) == miai_node_count(node)) {
            return view_layout(&source);
        }
    }
    return ROW_MAJOR;
}

static map_fn kernel_for(const builder *b, const miai_node *node) {
    const miai_node *last = node->inputs[node->input_count - 1];
    const integer_kernels *own = b->integer[last->dtype];
    switch (node->op) {
    case MIAI_OP_CAST:
        return own->casts[node->dtype];
    case MIAI_OP_GREATER:
        return own->maps[MIAI_OP_LESS];
    case MIAI_OP_GREATER_OR_EQUAL:
        return own->maps[MIAI_OP_LESS_OR_EQUAL];
    case MIAI_OP_DIV: /* the float64 kernel tells -0 from +0 */
        return node->dtype == MIAI_F64 && b->device->host->reproducible ? NULL : own->maps[node->op];
    case MIAI_OP_MOD:
        return node->attrs->fmod ? own->fmod : own->maps[node->op];
    case MIAI_OP_SHIFT_LEFT:
        return miai_node_count(last) == 1 ? own->shift_all_left : own->maps[node->op];
    case MIAI_OP_SHIFT_RIGHT:
        return miai_node_count(last) == 1 ? own->shift_all_right : own->maps[node->op];
    default:
        return (size_t)node->op < OP_SLOTS ? own->maps[node->op] : NULL;
    }
}

static const char *kernel_name(const miai_node *node) {
    switch (node->family) {
    case MIAI_FAMILY_CAST:
        return "cast";
    case MIAI_FAMILY_SELECT:
        return "where";
    case MIAI_FAMILY_COMPARISON:
        return "compare";
    default:
        return node->dtype == MIAI_F64 ? "elementwise_f64" : "elementwise_integer";
    }
}

void plan_map(builder *b, const miai_node *node) {
    map_plan plan = {.kernel = kernel_for(b, node), .operand_count = node->input_count};
    miai_dtype source = node->inputs[0]->dtype;
    if (!plan.kernel && node->op == MIAI_OP_CAST && (source == MIAI_F16 || source == MIAI_BF16)) {
        plan.widen = b->integer[source]->casts[MIAI_F32];
        plan.kernel = b->integer[MIAI_F32]->casts[node->dtype];
    }
    if (!plan.kernel) {
        plan_scalar(b, node);
        return;
    }
    plan.count = miai_node_count(node);
    plan.result_size = miai_dtype_size(node->dtype);
    layout order = result_layout(b, node);
    bool mirrored = node->op == MIAI_OP_GREATER || node->op == MIAI_OP_GREATER_OR_EQUAL;
    size_t bytes = plan.result_size;
    for (size_t i = 0; i < plan.operand_count; i++) {
        plan.operands[i] = operand_of(b, node, node->inputs[mirrored ? 1 - i : i], order);
        bytes += plan.operands[i].rows.element_size;
    }
    size_t tasks = task_count_for(b, divide_up(plan.count, CHUNK), CHUNK * bytes / BYTES_PER_CYCLE);
    step *made = step_new(b, kernel_name(node), run_map, tasks, &plan, sizeof plan);
    for (size_t i = 0; i < plan.operand_count; i++) {
        made->inputs[i] = plan.operands[i].rows.at;
    }
    made->scratch_floats = (plan.operand_count + (plan.widen != NULL)) * CHUNK_BYTES / sizeof(float);
    step_emit_node(b, made, node, order);
}
