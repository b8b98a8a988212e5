/* A reduction sees its input as outer x reduced x inner elements. */
#include <math.h>

#include "cpu/simd/copy.h"
#include "cpu/simd/ops/ops.h"
#include "cpu/simd/ops/reduce_integer.h"

#define BLOCK 256 /* vectors of a row, or columns, that are reduced at a time */

typedef struct reduce_plan {
    miai_op op;
    size_t outer, reduced, inner;
    size_t column_blocks;
} reduce_plan;

static reduce_kind reduce_kind_of(miai_op op) {
    return op == MIAI_OP_REDUCE_MIN ? REDUCE_MIN : op == MIAI_OP_REDUCE_MAX ? REDUCE_MAX : REDUCE_SUM;
}

static void start_totals(reduce_kind kind, float *totals, size_t count) {
    for (size_t i = 0; i < count; i++) {
        totals[i] = kind == REDUCE_SUM ? 0.0F : kind == REDUCE_MIN ? INFINITY : -INFINITY;
    }
}

/* Sums are taken in blocks, and the blocks are added in double, so that long sums stay accurate. */
static void reduce_floats(const job *run, const float *first, size_t columns, float *totals) {
    const reduce_plan *plan = run->plan;
    reduce_kind kind = reduce_kind_of(plan->op);
    size_t block = kind != REDUCE_SUM ? larger(plan->reduced, 1)
                   : plan->inner == 1 ? BLOCK * run->kernels->lanes
                                      : BLOCK / 4;
    double sums[BLOCK];
    memset(sums, 0, columns * sizeof *sums);
    start_totals(kind, totals, columns);
    for (size_t done = 0; done < plan->reduced; done += block) {
        size_t count = smaller(block, plan->reduced - done);
        if (plan->inner == 1) {
            totals[0] = run->kernels->reduce_row(kind, first + done, count);
        } else {
            run->kernels->reduce_columns(kind, first + done * plan->inner, count, plan->inner, columns, totals);
        }
        for (size_t i = 0; i < columns && kind == REDUCE_SUM; i++) {
            sums[i] += totals[i];
            totals[i] = 0;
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

static step *float_reduction_step(builder *b, const miai_node *node, place source, reduction_sizes sizes) {
    reduce_plan plan = {node->op, sizes.outer, sizes.reduced, sizes.inner, divide_up(sizes.inner, BLOCK)};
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
