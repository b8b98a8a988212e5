#include "cpu/simd/ops/reduce_integer.h"

#define BLOCK_BYTES 4096 /* of the totals that are worked on at a time */

/* Reduces outer x reduced x inner elements to outer x parts x inner. */
typedef struct integer_reduce_plan {
    reduce_fn kernel;
    reduction_sizes sizes;
    size_t parts;
    size_t element_size;
    size_t column_blocks;
    const char *name;
} integer_reduce_plan;

static void run_integer_reduction(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const integer_reduce_plan *plan = run->plan;
    size_t reduced = plan->sizes.reduced;
    size_t inner = plan->sizes.inner;
    size_t block = BLOCK_BYTES / plan->element_size;
    size_t items = plan->sizes.outer * plan->parts * plan->column_blocks;
    size_t end = part_start(items, task + 1, run->step->task_count);
    for (size_t item = part_start(items, task, run->step->task_count); item < end; item++) {
        size_t line = item / plan->column_blocks;
        size_t column = item % plan->column_blocks * block;
        size_t row = part_start(reduced, line % plan->parts, plan->parts);
        size_t rows = part_start(reduced, line % plan->parts + 1, plan->parts) - row;
        size_t from = rows > 0 ? (line / plan->parts * reduced + row) * inner + column : 0;
        plan->kernel((const char *)run->inputs[0] + from * plan->element_size, rows, inner,
                     smaller(block, inner - column),
                     (char *)run->output + (line * inner + column) * plan->element_size);
    }
}

static step *new_step(builder *b, const integer_reduce_plan *plan, place source) {
    size_t bytes = plan->sizes.reduced / plan->parts * smaller(plan->sizes.inner * plan->element_size, BLOCK_BYTES);
    size_t items = plan->sizes.outer * plan->parts * plan->column_blocks;
    size_t tasks = task_count_for(b, items, bytes / BYTES_PER_CYCLE + 30);
    step *made = step_new(b, plan->name, run_integer_reduction, tasks, plan, sizeof *plan);
    made->inputs[0] = source;
    return made;
}

step *integer_reduction_step(builder *b, const miai_node *node, place source, reduction_sizes sizes) {
    integer_reduce_plan plan = {b->integer[node->dtype]->reductions[node->op],
                                sizes,
                                1,
                                miai_dtype_size(node->dtype),
                                0,
                                node->dtype == MIAI_F64 ? "reduce_f64" : "reduce_integer"};
    size_t row_bytes = sizes.inner * plan.element_size;
    plan.column_blocks = divide_up(row_bytes, BLOCK_BYTES);
    size_t parts = task_count_for(b, sizes.reduced * sizes.outer * row_bytes / BYTES_PER_CYCLE, 1);
    bool may_split = node->dtype != MIAI_F64; /* whose bits would then depend on the number of threads */
    if (may_split && sizes.outer * plan.column_blocks < b->threads && parts > 1) {
        integer_reduce_plan split = plan;
        split.parts = plan.sizes.reduced = smaller(parts, sizes.reduced);
        view totals = {.element_size = plan.element_size, .rank = 3, .shape = {sizes.outer, split.parts, sizes.inner}};
        step *first = new_step(b, &split, source);
        source = first->output = view_in_workspace(b, totals, ROW_MAJOR).at;
        step_emit(b, first);
    }
    return new_step(b, &plan, source);
}
