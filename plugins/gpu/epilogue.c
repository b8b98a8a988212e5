#include "gpu/epilogue.h"

#include "gpu/expression.h"
#include "gpu/half/notes.h"
#include "gpu/sources.h"

#include <stdio.h>
#include <string.h>

#define WIDE_RUN 4
#define MAX_VALUES (EPILOGUE_MAX_NODES + EPILOGUE_MAX_TENSORS + EPILOGUE_MAX_SCALARS)

/* A tensor that the epilogue loads or stores, broadcast to the epilogue's shape. */
typedef struct operand {
    gpu_view view;
    bool stored;
    const miai_node *rounded; /* the tensor that this store rounds to float16, if any */
} operand;

/* Values are the variables e_0, e_1, ... of the macro; operands are its buffers t0, t1, ... */
typedef struct epilogue {
    gpu_call *call;
    const miai_node *shape;
    int order[MIAI_MAX_RANK];
    const miai_node *values[MAX_VALUES];
    size_t value_count;
    operand operands[EPILOGUE_MAX_TENSORS];
    size_t operand_count;
    bool has_value; /* the kernel gives it the value of `shape` */
    bool notes_sums;
    bool is_wide;
    size_t width; /* the columns in a run */
    text body;
} epilogue;

typedef struct name {
    char text[32];
} name;

static name numbered(const char *prefix, size_t number, const char *suffix) {
    name result;
    (void)snprintf(result.text, sizeof result.text, "%.8s%u%.8s", prefix, (unsigned)number, suffix);
    return result;
}

static epilogue begin(gpu_call *call, const miai_node *shape, gpu_order order) {
    epilogue e = {.call = call, .shape = shape, .width = 1};
    for (int place = 0; place < shape->rank; place++) {
        e.order[place] = order ? order[place] : place;
    }
    return e;
}

/* Starts the statement that defines a node's value. */
static size_t declare(epilogue *e, const miai_node *node) {
    text_add(&e->body, "    const %s e_%zu = ", gpu_type_name(node->dtype), e->value_count);
    e->values[e->value_count] = node;
    return e->value_count++;
}

static size_t add_operand(epilogue *e, const miai_node *node, gpu_view view, bool stored) {
    e->operands[e->operand_count] = (operand){gpu_broadcast(view, node, e->shape->rank), stored, NULL};
    return e->operand_count++;
}

static size_t load(epilogue *e, const miai_node *node, gpu_view view) {
    size_t value = declare(e, node);
    size_t tensor = add_operand(e, node, view, false);
    text_add(&e->body, "t%zu_values[e_run][e_lane]; \\\n", tensor);
    return value;
}

/* `source` is NULL for a value that was float16 before. */
static void store(epilogue *e, size_t value, gpu_view view, const miai_node *source) {
    size_t tensor = add_operand(e, e->shape, view, true);
    e->operands[tensor].rounded = view.is_f16 ? source : NULL;
    text_add(&e->body, "    t%zu_values[e_run][e_lane] = %s(e_%zu); \\\n", tensor,
             e->operands[tensor].rounded ? "NONZERO_HALF" : "", value);
}

static size_t pass_scalar(epilogue *e, const miai_node *node) {
    uint64_t bits = 0;
    memcpy(&bits, node->data, miai_dtype_size(node->dtype));
    size_t value = declare(e, node);
    gpu_pass_uint(e->call, numbered("scalar", value, "").text, (uint32_t)bits);
    if (miai_dtype_size(node->dtype) == sizeof bits) {
        gpu_pass_uint(e->call, numbered("scalar", value, "_high").text, (uint32_t)(bits >> 32));
        text_add(&e->body, "(%s)((ulong)p.scalar%zu_high << 32 | p.scalar%zu); \\\n", gpu_type_name(node->dtype), value,
                 value);
    } else if (node->dtype == MIAI_F32) {
        text_add(&e->body, "AS_FLOAT(p.scalar%zu); \\\n", value);
    } else {
        text_add(&e->body, "(%s)p.scalar%zu; \\\n", gpu_type_name(node->dtype), value);
    }
    return value;
}

static size_t value_of(epilogue *e, const miai_node *node) {
    for (size_t value = 0; value < e->value_count; value++) {
        if (e->values[value] == node) {
            return value;
        }
    }
    return gpu_is_scalar(node) ? pass_scalar(e, node) : load(e, node, gpu_view_of(e->call->builder, node));
}

/* Emits the step's nodes that have no value yet, and then the stores. */
static void add_step(epilogue *e) {
    gpu_builder *b = e->call->builder;
    const gpu_step *step = &b->program->steps[b->step];
    for (size_t i = e->value_count; i < step->node_count; i++) {
        const miai_node *node = step->nodes[i];
        name inputs[3];
        const char *input_names[3] = {NULL};
        for (size_t k = 0; k < node->input_count; k++) {
            inputs[k] = numbered("e_", value_of(e, node->inputs[k]), "");
            input_names[k] = inputs[k].text;
        }
        declare(e, node);
        gpu_add_expression(b, &e->body, node, input_names);
        text_add(&e->body, "; \\\n");
    }
    for (size_t i = 0; i < step->node_count; i++) {
        if (b->leaves_step[step->nodes[i]->index]) {
            store(e, value_of(e, step->nodes[i]), gpu_place(b, step->nodes[i], e->order), step->nodes[i]);
        }
    }
}

/*
 * The axes that make up the row, innermost first, merged wherever every operand's strides allow. The outermost axis is
 * never merged, so that a batch of one gets the same source as any other batch.
 */
typedef struct row_axes {
    size_t count;
    int64_t sizes[MIAI_MAX_RANK];
    int axes[MIAI_MAX_RANK]; /* the innermost of the merged axes; -1 for padding */
} row_axes;

static row_axes merge_row_axes(const epilogue *e) {
    row_axes rows = {0};
    for (int place = e->shape->rank - 2; place >= 0; place--) {
        int axis = e->order[place];
        bool merges = rows.count > 0 && place > 0;
        for (size_t i = 0; merges && i < e->operand_count; i++) {
            const int64_t *strides = e->operands[i].view.strides;
            merges = strides[axis] == strides[rows.axes[rows.count - 1]] * rows.sizes[rows.count - 1];
        }
        if (merges) {
            rows.sizes[rows.count - 1] *= e->shape->shape[axis];
        } else if (e->shape->shape[axis] > 1 || place == 0) {
            rows.sizes[rows.count] = e->shape->shape[axis];
            rows.axes[rows.count++] = axis;
        }
    }
    /* Pad to one of two counts, so that fewer distinct kernels are compiled. */
    for (size_t full = rows.count > 3 ? MIAI_MAX_RANK - 1 : 2; rows.count < full; rows.count++) {
        rows.sizes[rows.count] = 1;
        rows.axes[rows.count] = -1;
    }
    return rows;
}

static int64_t column_stride(const epilogue *e, gpu_view view) {
    return e->shape->rank ? view.strides[e->order[e->shape->rank - 1]] : 0;
}

static int64_t row_stride(const row_axes *rows, gpu_view view, size_t axis) {
    return rows->axes[axis] < 0 ? 0 : view.strides[rows->axes[axis]];
}

/* The offset is added to the unsigned index, not to the pointer, so that negative strides wrap correctly. */
static void pass_operand(const epilogue *e, size_t number, const row_axes *rows) {
    gpu_view view = e->operands[number].view;
    gpu_pass_uint(e->call, numbered("t", number, "_column").text, column_stride(e, view));
    for (size_t i = 0; i < rows->count; i++) {
        gpu_pass_uint(e->call, numbered("t", number, numbered("_row", i, "").text).text, row_stride(rows, view, i));
    }
    gpu_pass_indexed(e->call, numbered("t", number, "").text, view, e->operands[number].stored);
}

static bool varies_by_row(const row_axes *rows, gpu_view view) {
    bool varies = false;
    for (size_t i = 0; i < rows->count; i++) {
        varies |= row_stride(rows, view, i) != 0;
    }
    return varies;
}

static bool is_in_vectors(const epilogue *e, const row_axes *rows, gpu_view view) {
    bool in_vectors = e->width > 1 && view.dtype == MIAI_F32 && column_stride(e, view) == 1;
    for (size_t i = 0; i < rows->count; i++) {
        in_vectors = in_vectors && gpu_is_aligned(view, (size_t)row_stride(rows, view, i), e->width);
    }
    return in_vectors;
}

/*
 * Emits the loads or the stores of one run. A wide epilogue tells the compiler which strides are 0 or 1, so that it
 * can load a value once. A narrow one does not, so that fewer distinct kernels are compiled.
 */
static void add_transfers(const epilogue *e, const row_axes *rows, bool stored) {
    text *out = &e->call->definitions;
    for (size_t i = 0; i < e->operand_count; i++) {
        gpu_view view = e->operands[i].view;
        const char *verb = stored ? "STORE" : "LOAD";
        const char *start = e->is_wide && !varies_by_row(rows, view) ? "e_start" : "e_row_start";
        if (e->operands[i].stored != stored) {
            continue;
        }
        if (is_in_vectors(e, rows, view)) {
            text_add(out, "    %s_RUN_VECTOR(t%zu, %s(t%zu)) \\\n", verb, i, start, i);
        } else {
            text_add(out, "    %s_RUN(t%zu, %s(t%zu), %s) \\\n", verb, i, start, i,
                     e->is_wide && column_stride(e, view) == 0 ? "0" : numbered("p.t", i, "_column").text);
        }
    }
}

/* Defines e_locate, which splits a row into its axes, and e_row_start, which gives an operand's index for them. */
static void define_indices(const epilogue *e, const row_axes *rows) {
    text *out = &e->call->definitions;
    text_add(out, "#define e_start(t) p.t##_start\n#define e_row_start(t) (p.t##_start");
    for (size_t i = 0; i < rows->count; i++) {
        text_add(out, " + e_row%zu * p.t##_row%zu", i, i);
    }
    text_add(out, ")\n#define e_locate(row, column) const uint e_column = (column); uint e_row0 = (row);");
    for (size_t i = 0; i + 1 < rows->count; i++) {
        gpu_pass_divisor(e->call, numbered("row_size", i, "").text, rows->sizes[i]);
        text_add(out, " uint e_row%zu = DIVIDE(e_row%zu, row_size%zu); e_row%zu -= e_row%zu * p.row_size%zu;", i + 1, i,
                 i, i, i + 1, i);
    }
    text_add(out, "\n");
}

static size_t column_count(const epilogue *e) {
    return e->shape->rank ? (size_t)e->shape->shape[e->order[e->shape->rank - 1]] : 1;
}

/* Watches what half precision could get wrong, and writes the statements that take a run's notes. */
static void add_notes(epilogue *e, text *notes) {
    size_t columns = column_count(e);
    size_t rows = columns ? miai_node_count(e->shape) / columns : 0;
    size_t watches = 0;
    if (e->has_value && gpu_watch_sums(e->call, e->shape, rows, columns)) {
        text_add(&e->body, "    e_largest_sum = fmax(e_largest_sum, fabs(e_0)); \\\n");
        text_add(notes, "    NOTE_SUMS(%zu, row) \\\n", watches++);
        e->notes_sums = true;
    }
    for (size_t i = 0; i < e->operand_count; i++) {
        if (e->operands[i].rounded) {
            gpu_watch_store(e->call->builder, e->operands[i].rounded, rows);
            text_add(notes, "    NOTE_STORED(%zu, row, t%zu) \\\n", watches++, i);
        }
    }
    gpu_pass_notes(e->call, watches);
}

/* All loads come first, so that a GPU waits for memory only once. */
static void end(epilogue *e) {
    text *out = &e->call->definitions;
    row_axes rows = merge_row_axes(e);
    int64_t row_loads = 0;
    for (size_t i = 0; i < e->operand_count; i++) {
        pass_operand(e, i, &rows);
        row_loads += !e->operands[i].stored && varies_by_row(&rows, e->operands[i].view);
    }
    define_indices(e, &rows);
    text notes = {0};
    add_notes(e, &notes);
    gpu_define(e->call, "EPILOGUE_WIDTH", (int64_t)e->width);
    if (e->is_wide) {
        gpu_define(e->call, "EPILOGUE_ROW_LOADS", row_loads);
    }
    text_add(out, "#define EPILOGUE_RUNS(runs, row, column, value) do { \\\n");
    for (size_t i = 0; i < e->operand_count; i++) {
        text_add(out, "    t%zu_type t%zu_values[runs][EPILOGUE_WIDTH]; \\\n", i, i);
    }
    text_add(out, "    e_each(e_run, runs) { e_locate(row, column) \\\n");
    add_transfers(e, &rows, false);
    text_add(out, "    } e_each(e_run, runs) { %se_each(e_lane, EPILOGUE_WIDTH) { \\\n%s",
             e->notes_sums ? "float e_largest_sum = 0.0f; " : "", text_of(&e->body));
    text_add(out, "    } e_locate(row, column) \\\n");
    add_transfers(e, &rows, true);
    text_add(out, "%s} } while (0)\n", text_of(&notes));
    out->failed |= e->body.failed || notes.failed;
    text_free(&notes);
    text_free(&e->body);
}

static void widen(epilogue *e, size_t columns) {
    e->is_wide = true;
    e->width = columns % WIDE_RUN == 0 ? WIDE_RUN : 1;
}

static void pass_step(epilogue *e) {
    e->has_value = true;
    declare(e, e->shape);
    text_add(&e->body, "(value); \\\n");
    add_step(e);
    end(e);
}

void gpu_pass_epilogue(gpu_call *call, gpu_order order) {
    epilogue e = begin(call, gpu_step_node(call->builder), order);
    pass_step(&e);
}

void gpu_pass_wide_epilogue(gpu_call *call, gpu_order order, size_t columns) {
    epilogue e = begin(call, gpu_step_node(call->builder), order);
    widen(&e, columns);
    pass_step(&e);
}

/* Launches the epilogue as a kernel of its own, with one thread for each run. */
static void launch_alone(epilogue *e) {
    size_t columns = column_count(e);
    const gpu_builder *b = e->call->builder;
    if ((!b->device->limits.is_cpu || gpu_cpu_takes_runs(b)) && columns % WIDE_RUN == 0) {
        widen(e, columns);
    }
    size_t count = miai_node_count(e->shape) / e->width;
    end(e);
    gpu_pass_uint(e->call, "count", (int64_t)count);
    gpu_pass_divisor(e->call, "runs", (int64_t)(columns / e->width));
    gpu_call_end(e->call, gpu_source_elementwise, gpu_grid_1d(e->call->builder, count));
}

/* The result takes the layout of the first operand that has its shape. */
void gpu_build_elementwise(gpu_builder *b, const miai_node *first) {
    gpu_call call = gpu_call_begin(b, "elementwise");
    epilogue e = begin(&call, first, NULL);
    for (size_t i = first->input_count; i-- > 0;) {
        const miai_node *input = first->inputs[i];
        if (!input->data && input->rank == first->rank && miai_node_count(input) == miai_node_count(first)) {
            gpu_order_of(b, input, e.order);
        }
    }
    gpu_name_step(b, "elementwise");
    add_step(&e);
    launch_alone(&e);
}

void gpu_copy(gpu_builder *b, const miai_node *node, gpu_view from, gpu_view to, gpu_order order) {
    gpu_call call = gpu_call_begin(b, "elementwise");
    epilogue e = begin(&call, node, order);
    const miai_node *source = gpu_step_node(b)->op == MIAI_OP_CONCAT ? gpu_step_node(b) : node;
    store(&e, load(&e, node, from), to, from.is_f16 ? NULL : source);
    launch_alone(&e);
}
