/* A reduction sees its input as outer x reduced x inner elements. */
#include <math.h>

#include "cpu/simd/copy.h"
#include "cpu/simd/ops/ops.h"
#include "cpu/simd/ops/reduce_integer.h"

#define BLOCK 256   /* vectors of a row, or columns, that are reduced at a time */
#define SHORT_ROW 8 /* rows up to this long are transposed, so that each lane reduces one */
#define SLAB_ROWS (BLOCK / 4)
#define LEAST_SLABS 3 /* these two repay a second step */
#define LEAST_SHARED_FLOATS 32768

typedef struct reduce_plan {
    miai_op op;
    size_t outer, reduced, inner;
    size_t column_blocks;
} reduce_plan;

static reduce_kind reduce_kind_of(miai_op op) {
    return op == MIAI_OP_REDUCE_MIN ? REDUCE_MIN : op == MIAI_OP_REDUCE_MAX ? REDUCE_MAX : REDUCE_SUM;
}

static void start_totals(reduce_kind kind, float *totals, size_t count) {
    if (kind == REDUCE_SUM) {
        memset(totals, 0, count * sizeof *totals);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        totals[i] = kind == REDUCE_MIN ? INFINITY : -INFINITY;
    }
}

/* Sums are taken in blocks, and the blocks are added in double, so that long sums stay accurate. */
static void reduce_floats(const job *run, const float *first, size_t columns, float *totals) {
    const reduce_plan *plan = run->plan;
    reduce_kind kind = reduce_kind_of(plan->op);
    size_t block = kind != REDUCE_SUM ? larger(plan->reduced, 1)
                   : plan->inner == 1 ? BLOCK * run->kernels->lanes
                                      : BLOCK / 4;
    start_totals(kind, totals, columns);
    if (plan->inner > 1 && plan->reduced <= block && plan->op != MIAI_OP_REDUCE_MEAN) {
        run->kernels->reduce_columns(kind, first, plan->reduced, plan->inner, columns, totals);
        return;
    }
    double sums[BLOCK];
    memset(sums, 0, columns * sizeof *sums);
    for (size_t done = 0; done < plan->reduced; done += block) {
        size_t count = smaller(block, plan->reduced - done);
        if (plan->inner == 1) {
            totals[0] = run->kernels->reduce_row(kind, first + done, count);
        } else {
            run->kernels->reduce_columns(kind, first + done * plan->inner, count, plan->inner, columns, totals);
        }
        if (kind == REDUCE_SUM) {
            run->kernels->add_to_totals(totals, columns, sums);
            start_totals(kind, totals, columns);
        }
    }
    for (size_t i = 0; i < columns && kind == REDUCE_SUM; i++) {
        totals[i] = (float)(plan->op == MIAI_OP_REDUCE_MEAN ? sums[i] / (double)plan->reduced : sums[i]);
    }
}

/* Multiplies in double, so that intermediate results seldom overflow or underflow. */
static void reduce_product(const job *run, const float *first, size_t columns, float *totals) {
    const reduce_plan *plan = run->plan;
    for (size_t column = 0; column < columns; column++) {
        double total = 1;
        for (size_t row = 0; row < plan->reduced; row++) {
            total *= first[row * plan->inner + column];
        }
        totals[column] = (float)total;
    }
}

static void run_reduction(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const reduce_plan *plan = run->plan;
    size_t items = plan->outer * plan->column_blocks;
    size_t end = part_start(items, task + 1, run->step->task_count);
    for (size_t item = part_start(items, task, run->step->task_count); item < end; item++) {
        size_t outer = item / plan->column_blocks;
        size_t column = item % plan->column_blocks * BLOCK;
        size_t columns = smaller(BLOCK, plan->inner - column);
        size_t from = outer * plan->reduced * plan->inner + column;
        size_t to = outer * plan->inner + column;
        (plan->op == MIAI_OP_REDUCE_PROD ? reduce_product : reduce_floats)(run, (const float *)run->inputs[0] + from,
                                                                           columns, (float *)run->output + to);
    }
}

static void run_short_rows(const job *run, size_t task, void *scratch) {
    const reduce_plan *plan = run->plan;
    reduce_kind kind = reduce_kind_of(plan->op);
    float *columns = scratch;
    size_t end = part_start(plan->outer, task + 1, run->step->task_count);
    for (size_t row = part_start(plan->outer, task, run->step->task_count); row < end; row += BLOCK) {
        size_t count = smaller(BLOCK, end - row);
        const float *from = (const float *)run->inputs[0] + row * plan->reduced;
        float *totals = (float *)run->output + row;
        for (size_t k = 0; k < plan->reduced; k++) {
            for (size_t i = 0; i < count; i++) {
                columns[k * BLOCK + i] = from[i * plan->reduced + k];
            }
        }
        start_totals(kind, totals, count);
        run->kernels->reduce_columns(kind, columns, plan->reduced, BLOCK, count, totals);
        for (size_t i = 0; i < count && plan->op == MIAI_OP_REDUCE_MEAN; i++) {
            totals[i] /= (float)plan->reduced;
        }
    }
}

/* Reduces each slab of rows to one row. Threads then read the rows that they wrote, as in a global pool. */
static void run_slabs(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const reduce_plan *plan = run->plan;
    reduce_kind kind = reduce_kind_of(plan->op);
    size_t slabs = divide_up(plan->reduced, SLAB_ROWS);
    size_t end = part_start(plan->outer * slabs, task + 1, run->step->task_count);
    for (size_t item = part_start(plan->outer * slabs, task, run->step->task_count); item < end; item++) {
        size_t row = item % slabs * SLAB_ROWS;
        const float *from = (const float *)run->inputs[0] + (item / slabs * plan->reduced + row) * plan->inner;
        float *totals = (float *)run->output + item * plan->inner;
        start_totals(kind, totals, plan->inner);
        run->kernels->reduce_columns(kind, from, smaller(SLAB_ROWS, plan->reduced - row), plan->inner, plan->inner,
                                     totals);
    }
}

static void run_slab_totals(const job *run, size_t task, void *scratch) {
    const reduce_plan *plan = run->plan;
    reduce_kind kind = reduce_kind_of(plan->op);
    size_t slabs = divide_up(plan->reduced, SLAB_ROWS);
    size_t end = part_start(plan->outer, task + 1, run->step->task_count);
    for (size_t outer = part_start(plan->outer, task, run->step->task_count); outer < end; outer++) {
        const float *from = (const float *)run->inputs[0] + outer * slabs * plan->inner;
        float *totals = (float *)run->output + outer * plan->inner;
        if (kind != REDUCE_SUM) {
            start_totals(kind, totals, plan->inner);
            run->kernels->reduce_columns(kind, from, slabs, plan->inner, plan->inner, totals);
            continue;
        }
        double *sums = memset(scratch, 0, plan->inner * sizeof *sums);
        for (size_t i = 0; i < slabs; i++) {
            run->kernels->add_to_totals(from + i * plan->inner, plan->inner, sums);
        }
        for (size_t i = 0; i < plan->inner; i++) {
            totals[i] = (float)(plan->op == MIAI_OP_REDUCE_MEAN ? sums[i] / (double)plan->reduced : sums[i]);
        }
    }
}

/* Gives the bits of run_reduction, whose blocks are the same as these slabs. */
static step *slabs_step(builder *b, const reduce_plan *plan, place source) {
    size_t slabs = plan->outer * divide_up(plan->reduced, SLAB_ROWS);
    size_t tasks = larger(task_count_for(b, slabs, SLAB_ROWS * plan->inner / 4), smaller(b->threads, slabs));
    step *first = step_new(b, "reduce", run_slabs, tasks, plan, sizeof *plan);
    view partial = {.element_size = sizeof(float), .rank = 1, .shape = {slabs * plan->inner}};
    first->inputs[0] = source;
    first->output = view_in_workspace(b, partial, ROW_MAJOR).at;
    step_emit(b, first);
    tasks = task_count_for(b, plan->outer, slabs / plan->outer * plan->inner);
    step *second = step_new(b, "reduce", run_slab_totals, tasks, plan, sizeof *plan);
    second->scratch_floats = plan->inner * sizeof(double) / sizeof(float);
    second->inputs[0] = first->output;
    return second;
}

static step *float_reduction_step(builder *b, const miai_node *node, place source, reduction_sizes sizes) {
    reduce_plan plan = {node->op, sizes.outer, sizes.reduced, sizes.inner, divide_up(sizes.inner, BLOCK)};
    bool has_kernel = node->op != MIAI_OP_REDUCE_PROD;
    if (has_kernel && plan.inner == 1 && plan.reduced > 0 && plan.reduced <= SHORT_ROW) {
        size_t tasks = task_count_for(b, plan.outer, 2 * plan.reduced);
        step *made = step_new(b, "reduce", run_short_rows, tasks, &plan, sizeof plan);
        made->scratch_floats = (size_t)SHORT_ROW * BLOCK;
        made->inputs[0] = source;
        return made;
    }
    if (has_kernel && plan.inner > 1 && plan.outer < b->threads && plan.reduced >= (size_t)LEAST_SLABS * SLAB_ROWS &&
        plan.reduced * plan.inner >= LEAST_SHARED_FLOATS) {
        return slabs_step(b, &plan, source);
    }
    size_t tasks = task_count_for(b, plan.outer * plan.column_blocks, (plan.reduced + 8) * smaller(plan.inner, BLOCK));
    step *made = step_new(b, "reduce", run_reduction, tasks, &plan, sizeof plan);
    made->inputs[0] = source;
    return made;
}

/* The source's layout, with all reduced axes moved next to the innermost reduced one. */
static layout gather_reduced_axes(const view *source, const bool *is_reduced, int *first, int *end) {
    layout own = view_layout(source);
    layout order = own;
    int last = source->rank - 1;
    while (last >= 0 && !is_reduced[own.axes[last]]) {
        last--;
    }
    *end = 0;
    for (int pass = 0; pass < 2; pass++) {
        *first = *end;
        for (int position = 0; position <= last; position++) {
            if (is_reduced[own.axes[position]] == (pass == 1)) {
                order.axes[(*end)++] = own.axes[position];
            }
        }
    }
    return order;
}

static layout without_reduced_axes(layout order, int rank, const bool *is_reduced) {
    layout kept = ROW_MAJOR;
    for (int position = 0, count = 0; position < rank; position++) {
        int axis = order.axes[position];
        if (!is_reduced[axis]) {
            int renumbered = 0;
            for (int before = 0; before < axis; before++) {
                renumbered += !is_reduced[before];
            }
            kept.axes[count++] = renumbered;
        }
    }
    return kept;
}

void plan_reduction(builder *b, const miai_node *node) {
    view source = value_view(b, node->inputs[0]);
    bool is_reduced[MIAI_MAX_RANK] = {false};
    for (size_t i = 0; i < node->attrs->axes.count; i++) {
        is_reduced[node->attrs->axes.items[i]] = true;
    }
    int first;
    int end;
    layout order = gather_reduced_axes(&source, is_reduced, &first, &end);
    reduction_sizes sizes = {view_extent(&source, order, 0, first), view_extent(&source, order, first, end),
                             view_extent(&source, order, end, source.rank)};
    place packed = ensure_packed(b, source, order).at;
    step *made = (node->dtype == MIAI_F32 ? float_reduction_step : integer_reduction_step)(b, node, packed, sizes);
    step_emit_node(b, made, node, node->attrs->keepdims ? order : without_reduced_axes(order, source.rank, is_reduced));
}
