/* A reduction sees its input as outer x reduced x inner elements. */
#include "cpu/scalar/sums.h"
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/ops.h"
#include "cpu/simd/ops/reduce_integer.h"

#define BLOCK 256   /* columns, or short rows, that are reduced at a time */
#define SHORT_ROW 8 /* rows up to this long are transposed, so that each lane reduces one */
#define EXTREME_SLAB_ROWS 64
#define LEAST_MORE_ROWS 100 /* than in one slab; these two repay a second step */
#define LEAST_SHARED_FLOATS 32768

typedef struct reduce_plan {
    miai_op op;
    size_t outer, reduced, inner;
    size_t column_blocks;
    size_t slab_rows;
    bool is_reproducible;
} reduce_plan;

static reduce_kind reduce_kind_of(miai_op op) {
    return op == MIAI_OP_REDUCE_MIN ? REDUCE_MIN : op == MIAI_OP_REDUCE_MAX ? REDUCE_MAX : REDUCE_SUM;
}

static void finish_means(const reduce_plan *plan, float *totals, size_t count) {
    for (size_t i = 0; i < count && plan->op == MIAI_OP_REDUCE_MEAN; i++) {
        totals[i] /= (float)plan->reduced;
    }
}

static block_of_rows rows_from(const reduce_plan *plan, const float *first, size_t rows, size_t columns) {
    return (block_of_rows){{first, (ptrdiff_t)plan->inner}, rows, columns};
}

static void sum_long_columns(const job *run, const float *first, size_t columns, float *totals) {
    const reduce_plan *plan = run->plan;
    float sums[BLOCK];
    float errors[BLOCK] = {0};
    memset(totals, 0, columns * sizeof *totals);
    for (size_t row = 0; row < plan->reduced; row += REDUCED_BLOCK) {
        block_of_rows block =
            rows_from(plan, first + row * plan->inner, smaller(REDUCED_BLOCK, plan->reduced - row), columns);
        run->kernels->reduce_columns(REDUCE_SUM, &block, sums);
        run->kernels->add_to_compensated(sums, columns, totals, errors);
    }
}

static void reduce_floats(const job *run, const float *first, size_t columns, float *totals) {
    const reduce_plan *plan = run->plan;
    reduce_kind kind = reduce_kind_of(plan->op);
    if (plan->inner == 1) {
        *totals = run->kernels->reduce_row(kind, first, plan->reduced);
    } else if (kind == REDUCE_SUM && plan->reduced > REDUCED_BLOCK) {
        sum_long_columns(run, first, columns, totals);
    } else {
        block_of_rows all = rows_from(plan, first, plan->reduced, columns);
        run->kernels->reduce_columns(kind, &all, totals);
    }
    finish_means(plan, totals, columns);
}

static float product_of(float_line line) {
    float product = 1;
    for (size_t i = 0; i < line.count; i++) {
        product *= line.first[i * line.step];
    }
    return product;
}

/* In double, intermediate results seldom overflow or underflow. */
static float wide_product_of(float_line line) {
    double product = 1;
    for (size_t i = 0; i < line.count; i++) {
        product *= line.first[i * line.step];
    }
    return (float)product;
}

static void reduce_product(const job *run, const float *first, size_t columns, float *totals) {
    const reduce_plan *plan = run->plan;
    for (size_t column = 0; column < columns; column++) {
        float_line line = {first + column, plan->inner, plan->reduced};
        totals[column] = plan->is_reproducible ? product_of(line) : wide_product_of(line);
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
        run->kernels->reduce_columns(kind, &(block_of_rows){{columns, BLOCK}, plan->reduced, count}, totals);
        finish_means(plan, totals, count);
    }
}

/* Reduces each slab of rows to one row. Threads then read the rows that they wrote, as in a global pool. */
static void run_slabs(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const reduce_plan *plan = run->plan;
    size_t slabs = divide_up(plan->reduced, plan->slab_rows);
    size_t end = part_start(plan->outer * slabs, task + 1, run->step->task_count);
    for (size_t item = part_start(plan->outer * slabs, task, run->step->task_count); item < end; item++) {
        size_t row = item % slabs * plan->slab_rows;
        const float *from = (const float *)run->inputs[0] + (item / slabs * plan->reduced + row) * plan->inner;
        block_of_rows rows = rows_from(plan, from, smaller(plan->slab_rows, plan->reduced - row), plan->inner);
        run->kernels->reduce_columns(reduce_kind_of(plan->op), &rows, (float *)run->output + item * plan->inner);
    }
}

static void run_slab_totals(const job *run, size_t task, void *scratch) {
    const reduce_plan *plan = run->plan;
    reduce_kind kind = reduce_kind_of(plan->op);
    size_t slabs = divide_up(plan->reduced, plan->slab_rows);
    size_t end = part_start(plan->outer, task + 1, run->step->task_count);
    for (size_t outer = part_start(plan->outer, task, run->step->task_count); outer < end; outer++) {
        const float *from = (const float *)run->inputs[0] + outer * slabs * plan->inner;
        float *totals = (float *)run->output + outer * plan->inner;
        if (kind != REDUCE_SUM) {
            block_of_rows all = rows_from(plan, from, slabs, plan->inner);
            run->kernels->reduce_columns(kind, &all, totals);
            continue;
        }
        float *errors = memset(scratch, 0, plan->inner * sizeof *errors);
        memset(totals, 0, plan->inner * sizeof *totals);
        for (size_t i = 0; i < slabs; i++) {
            run->kernels->add_to_compensated(from + i * plan->inner, plan->inner, totals, errors);
        }
        finish_means(plan, totals, plan->inner);
    }
}

/* Gives the bits of run_reduction, since the slabs of a sum are its blocks. */
static step *slabs_step(builder *b, const reduce_plan *plan, place source) {
    size_t slabs = plan->outer * divide_up(plan->reduced, plan->slab_rows);
    size_t tasks = larger(task_count_for(b, slabs, plan->slab_rows * plan->inner / 4), smaller(b->threads, slabs));
    step *first = step_new(b, "reduce", run_slabs, tasks, plan, sizeof *plan);
    view partial = {.element_size = sizeof(float), .rank = 1, .shape = {slabs * plan->inner}};
    first->inputs[0] = source;
    first->output = view_in_workspace(b, partial, ROW_MAJOR).at;
    step_emit(b, first);
    tasks = task_count_for(b, plan->outer, slabs / plan->outer * plan->inner);
    step *second = step_new(b, "reduce", run_slab_totals, tasks, plan, sizeof *plan);
    second->scratch_floats = plan->inner;
    second->inputs[0] = first->output;
    return second;
}

static step *float_reduction_step(builder *b, const miai_node *node, place source, reduction_sizes sizes) {
    reduce_plan plan = {.op = node->op, .outer = sizes.outer, .reduced = sizes.reduced, .inner = sizes.inner};
    plan.column_blocks = divide_up(sizes.inner, BLOCK);
    plan.slab_rows = reduce_kind_of(node->op) == REDUCE_SUM ? REDUCED_BLOCK : EXTREME_SLAB_ROWS;
    plan.is_reproducible = b->device->host->reproducible;
    bool has_kernel = node->op != MIAI_OP_REDUCE_PROD;
    if (has_kernel && plan.inner == 1 && plan.reduced > 0 && plan.reduced <= SHORT_ROW) {
        size_t tasks = task_count_for(b, plan.outer, 2 * plan.reduced);
        step *made = step_new(b, "reduce", run_short_rows, tasks, &plan, sizeof plan);
        made->scratch_floats = (size_t)SHORT_ROW * BLOCK;
        made->inputs[0] = source;
        return made;
    }
    if (has_kernel && plan.inner > 1 && plan.outer < b->threads && plan.reduced >= plan.slab_rows + LEAST_MORE_ROWS &&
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

/* A reproducible sum or product must not take its terms in the order that they happen to have in memory. */
static void order_row_major(const bool *is_reduced, int *axes, int count) {
    for (int axis = 0, position = 0; position < count; axis++) {
        if (is_reduced[axis]) {
            axes[position++] = axis;
        }
    }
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
    if (b->device->host->reproducible && node->dtype == MIAI_F32 && reduce_kind_of(node->op) == REDUCE_SUM) {
        order_row_major(is_reduced, order.axes + first, end - first);
    }
    reduction_sizes sizes = {view_extent(&source, order, 0, first), view_extent(&source, order, first, end),
                             view_extent(&source, order, end, source.rank)};
    place packed = ensure_packed(b, source, order).at;
    step *made = (node->dtype == MIAI_F32 ? float_reduction_step : integer_reduction_step)(b, node, packed, sizes);
    step_emit_node(b, made, node, node->attrs->keepdims ? order : without_reduced_axes(order, source.rank, is_reduced));
}
