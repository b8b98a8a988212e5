#include "cpu/simd/ops/gemm.h"

#include <math.h>

/* The blocking keeps a pass's left rows, its sums and two pieces of the weights in L2. */
#define BLOCK_COLUMNS 512
#define LONG_BLOCK_ROWS 144             /* enough rows to hide the time to fetch large weights */
#define SHORT_BLOCK_ROWS 36             /* for weights that stay in L2: keeps the results close together */
#define SMALL_WEIGHTS ((size_t)3 << 15) /* floats */
#define LEAST_TASKS 4                   /* for each thread, so that a fast core can take work from a slow one */
#define TASKS_PER_THREAD 16
#define LEAST_TO_DROP 64 /* columns and K; a smaller GEMM does not repay the search for zeros */

typedef struct pack_plan {
    const kernels *kernels;
    panels shape;
    right_side right;
    size_t matrices;
} pack_plan;

static void pack_one(const pack_plan *plan, size_t index, const float *source, float *packed) {
    size_t matrix = index / plan->shape.count;
    matrix_source from = plan->right.strides;
    from.data = source + view_offset(&plan->right.source, plan->right.batch_axes, matrix);
    panel_pack(plan->kernels, &plan->shape, index % plan->shape.count, &from,
               packed + matrix * panels_floats(&plan->shape));
}

static void run_pack(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const pack_plan *plan = run->plan;
    size_t count = plan->matrices * plan->shape.count;
    for (size_t i = part_start(count, task, run->step->task_count);
         i < part_start(count, task + 1, run->step->task_count); i++) {
        pack_one(plan, i, run->inputs[0], run->output);
    }
}

typedef struct constant_pack {
    const pack_plan *plan;
    float *packed;
} constant_pack;

static void pack_constant(void *user, size_t task, size_t worker) {
    (void)worker;
    const constant_pack *work = user;
    pack_one(work->plan, task, work->plan->right.node->data, work->packed);
}

place pack_right(builder *b, step *user, const gemm_plan *gemm, const right_side *right) {
    pack_plan plan = {b->kernels, gemm->right, *right, view_extent(&right->source, ROW_MAJOR, 0, right->batch_axes)};
    size_t floats = plan.matrices * panels_floats(&plan.shape);
    size_t count = plan.matrices * plan.shape.count;
    if (right->node->data && !gemm->right_per_segment && !b->failed) {
        weights_key key = {right->node->content_id, right->reader, gemm->groups, 0, gemm->int16.kernels != NULL};
        user->weights = weights_acquire(b->device, key, plan.matrices * stored_floats(&gemm->int16, &plan.shape));
        b->failed |= !user->weights;
        if (user->weights && user->weights->entry.references == 1) {
            float *packed = packing_begin(b, &gemm->int16, floats, user->weights);
            b->device->host->parallel_for(b->device->host, packed ? count : 0, pack_constant,
                                          &(constant_pack){&plan, packed});
            packing_end(b, &gemm->int16, &plan.shape, plan.matrices, packed, user->weights);
        }
        return (place){PLACE_CONSTANT, 0, user->weights ? user->weights->data : NULL, 0};
    }
    step *made = step_new(b, "gemm_pack", run_pack, task_count_for(b, count, floats / count), &plan, sizeof plan);
    made->inputs[0] = right->source.at;
    made->output =
        view_in_workspace(b, (view){.element_size = sizeof(float), .rank = 1, .shape = {floats}}, ROW_MAJOR).at;
    step_emit(b, made);
    return made->output;
}

/* Every block of columns repeats the im2col, zero removal, scaling or quantisation of the rows. */
static bool repays_more_column_blocks(const gemm_plan *plan) {
    bool prepares_rows = plan->im2col || plan->drops_zeros || plan->may_pair || plan->int16.kernels;
    return !prepares_rows || plan->knobs.tasks_per_thread ||
           plan->right.columns / (plan->column_blocks + 1) >= BLOCK_COLUMNS / 2;
}

/* Splits by rows rather than columns, as long as a block keeps enough rows to hide the fetching of the weights. */
static void split_further(const builder *b, gemm_plan *plan, size_t least) {
    size_t matrices = plan->segments * plan->groups;
    size_t strips = divide_up(plan->segment_rows, plan->right.tile.rows);
    for (;;) {
        size_t blocks = matrices * plan->row_blocks * plan->column_blocks;
        if (blocks >= least && (blocks % b->threads == 0 || blocks >= 8 * b->threads)) {
            return;
        }
        size_t rows = plan->segment_rows / (plan->row_blocks + 1);
        bool by_rows = rows >= smaller(LONG_BLOCK_ROWS / 2, plan->right.columns / 2);
        bool by_columns = plan->column_blocks < plan->right.count && !plan->knobs.column_blocks;
        if (plan->row_blocks < strips && (by_rows || !by_columns)) {
            plan->row_blocks++;
        } else if (by_columns && (blocks % b->threads != 0 || repays_more_column_blocks(plan))) {
            plan->column_blocks++;
        } else {
            return;
        }
    }
}

static size_t split_into_tasks(const builder *b, gemm_plan *plan) {
    const panels *right = &plan->right;
    size_t matrices = plan->segments * plan->groups;
    size_t strips = divide_up(plan->segment_rows, right->tile.rows);
    size_t strip_cycles = right->tile.rows * (right->k_size + 32) * right->tile.vectors / 2;
    /* A single strip waits for its weights, and gains from a second core's cache too. */
    strip_cycles *= strips == 1 ? 2 : 1;
    size_t wanted = task_count_for(b, matrices * strips * right->count, strip_cycles);
    size_t columns = plan->knobs.column_blocks ? plan->knobs.column_blocks : divide_up(right->columns, BLOCK_COLUMNS);
    plan->column_blocks = smaller(columns, right->count);
    bool small = panels_floats(right) / plan->column_blocks <= SMALL_WEIGHTS;
    plan->row_blocks = divide_up(plan->segment_rows, small ? SHORT_BLOCK_ROWS : LONG_BLOCK_ROWS);
    wanted = plan->knobs.tasks_per_thread ? plan->knobs.tasks_per_thread * b->threads
                                          : smaller(wanted, TASKS_PER_THREAD * b->threads);
    if (wanted > 1) {
        split_further(b, plan, plan->knobs.tasks_per_thread ? wanted : smaller(wanted, LEAST_TASKS * b->threads));
    }
    size_t blocks = matrices * plan->column_blocks * plan->row_blocks;
    return divide_up(blocks, divide_up(blocks, wanted)); /* so that the tasks are nearly equal */
}

size_t gemm_chunk_k(const builder *b, size_t k_size, size_t multiple) {
    size_t chunks = larger(divide_up(k_size, SUM_BLOCK), 1);
    bool is_defined = chunks > 1 && b->device->host->reproducible;
    return is_defined ? SUM_BLOCK : larger(round_up(divide_up(k_size, chunks), multiple), 1);
}

static size_t lay_out_scratch(const builder *b, gemm_plan *plan) {
    const size_t page = 4096 / sizeof(float);
    const panels *right = &plan->right;
    plan->chunk_k = plan->int16.kernels ? plan->int16.chunk_k : gemm_chunk_k(b, right->k_size, b->kernels->lanes);
    plan->chunks = larger(divide_up(right->k_size, plan->chunk_k), 1);
    /* Rows that lie whole pages apart would all fall into one set of L1. */
    bool copies = plan->im2col || plan->drops_zeros || plan->may_pair ||
                  (plan->row_stride % page == 0 && plan->segment_rows >= right->tile.rows);
    plan->copy_stride = copies ? odd_cache_lines(plan->chunk_k) : 0;
    plan->panels_together = MAX_TOGETHER / right->tile.vectors;
    size_t kept_panels = plan->chunks > 1 ? divide_up(right->count, plan->column_blocks) : plan->panels_together;
    plan->sum_stride = odd_cache_lines(kept_panels * right->width);
    size_t rows = divide_up(plan->segment_rows, plan->row_blocks);
    size_t lists = plan->drops_zeros ? divide_up(rows, right->tile.rows) * (plan->chunk_k + 1) + right->lanes : 0;
    lists += plan->may_pair ? paired_row_floats(rows) : 0;
    plan->total_floats = plan->chunks > MIAI_DOT_GROUP ? rows * plan->sum_stride : 0;
    return plan->total_floats + rows * (plan->sum_stride + plan->copy_stride + plan->int16.row_stride) + lists;
}

/*
 * Zero times an infinite weight is NaN, so zeros may be skipped only if all weights are finite. The test sums the
 * weights; if that sum overflows, the GEMM merely stays dense.
 */
static bool has_finite_weights(const builder *b, const gemm_plan *plan, packed_weights *weights) {
    if (!weights->are_finite) {
        size_t floats = plan->groups * panels_floats(&plan->right);
        weights->are_finite = isfinite(b->kernels->reduce_row(REDUCE_SUM, weights->data, floats));
    }
    return weights->are_finite;
}

/*
 * The GEMM is sparse if the ISA has such kernels, the left operand is expected to hold many zeros, the weights are
 * finite constants, and both K and the columns reach LEAST_TO_DROP. Unless most of the operand is zero, int16 wins.
 */
step *gemm_step(builder *b, const miai_node *node, const char *kernel, gemm_plan plan, place left,
                const right_side *right) {
    bool can_drop = b->kernels->drop_zeros && smaller(plan.right.columns, plan.right.k_size) >= LEAST_TO_DROP;
    if (right->node->data && !plan.right_per_segment && !(can_drop && plan.zeros == ZEROS_MOST)) {
        plan.int16 = int16_format_for_gemm(b, node, &plan.right);
    }
    plan.drops_zeros = can_drop && plan.zeros != ZEROS_FEW && !plan.int16.kernels;
    plan.may_pair = right->node->data && !plan.right_per_segment && !plan.int16.kernels && !plan.drops_zeros &&
                    may_pair(b, node, &plan.right);
    size_t tasks = split_into_tasks(b, &plan);
    size_t scratch_floats = lay_out_scratch(b, &plan);
    step *made = step_new(b, kernel, gemm_run, tasks, &plan, sizeof plan);
    made->scratch_floats = scratch_floats;
    made->inputs[0] = left;
    made->inputs[1] = pack_right(b, made, &plan, right);
    if (plan.drops_zeros && !b->failed && !(made->weights && has_finite_weights(b, &plan, made->weights))) {
        plan.drops_zeros = ((gemm_plan *)made->plan)->drops_zeros = false;
    }
    if (plan.may_pair && !b->failed) {
        plan.paired = paired_format_of(b, &plan.right, plan.groups, plan.chunk_k, made->weights);
        ((gemm_plan *)made->plan)->paired = plan.paired;
    }
    if (plan.paired.kernels) {
        step_name_add(made, paired_suffix(&plan.paired));
        return made;
    }
    step_name_add_number(made, "_", plan.right.tile.rows);
    step_name_add_number(made, "x", plan.right.width);
    step_name_add(made, plan.drops_zeros ? "_sparse" : int16_suffix(&plan.int16));
    return made;
}
