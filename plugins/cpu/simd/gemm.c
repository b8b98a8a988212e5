#include "cpu/simd/gemm.h"

#include <stdio.h>

#define BLOCK_FLOATS ((size_t)150 * 1024) /* of a right side, which stay in L2 while rows stream past them */

typedef struct pack_plan {
    panels shape;
    right_side right;
    size_t matrices;
} pack_plan;

static void pack_one(const pack_plan *plan, size_t index, const float *source, float *packed) {
    size_t matrix = index / plan->shape.count;
    matrix_source from = plan->right.strides;
    from.data = source + view_offset(&plan->right.source, plan->right.batch_axes, matrix);
    panel_pack(&plan->shape, index % plan->shape.count, &from, packed + matrix * panels_floats(&plan->shape));
}

static void run_pack(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const pack_plan *plan = run->plan;
    size_t count = plan->matrices * plan->shape.count;
    for (size_t i = share(count, task, run->step->task_count); i < share(count, task + 1, run->step->task_count); i++) {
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

static place pack_right(builder *b, step *user, const gemm_plan *gemm, const right_side *right) {
    pack_plan plan = {gemm->right, *right, view_extent(&right->source, ROW_MAJOR, 0, right->batch_axes)};
    size_t floats = plan.matrices * panels_floats(&plan.shape);
    size_t count = plan.matrices * plan.shape.count;
    if (right->node->data && !gemm->right_per_segment && !b->failed) {
        miai_op op = gemm->conv.groups ? MIAI_OP_CONV : MIAI_OP_MATMUL;
        user->weights = weights_acquire(b->device, (weights_key){right->node->content_id, op, gemm->groups, 0}, floats);
        b->failed |= !user->weights;
        if (user->weights && user->weights->references == 1) {
            b->device->host->parallel_for(b->device->host, count, pack_constant,
                                          &(constant_pack){&plan, user->weights->data});
        }
        return (place){PLACE_CONSTANT, 0, user->weights ? user->weights->data : NULL, 0};
    }
    step *made = step_new(b, "pack", run_pack, task_count_for(b, count, floats / count), &plan, sizeof plan);
    made->inputs[0] = right->source.at;
    made->output =
        view_in_workspace(b, (view){.element_size = sizeof(float), .rank = 1, .shape = {floats}}, ROW_MAJOR).at;
    step_emit(b, made);
    return made->output;
}

#define FETCH_LIMIT 4

/* Adds the rows of whole tensors that the epilogue reads or writes, such as a residual. Returns the new count. */
static size_t list_operand_rows(const job *run, const patch *rows, upcoming *fetches, size_t count) {
    const epilogue *finish = &run->step->finish;
    ptrdiff_t columns = (ptrdiff_t)finish->columns;
    for (size_t i = 0; i < finish->count && count < FETCH_LIMIT && rows->column_count == finish->columns; i++) {
        const stage *each = &run->stages[i];
        if (each->kind <= STAGE_STORE && each->point_stride == columns &&
            (finish->samples == 1 || each->sample_stride == columns * (ptrdiff_t)finish->points)) {
            fetches[count++] = (upcoming){each->data + rows->point * finish->columns,
                                          rows->point_count * finish->columns * sizeof(float)};
        }
    }
    return count;
}

static size_t result_stride(const gemm_plan *plan) {
    return (divide_up(plan->right.count, plan->column_blocks)) * plan->right.width;
}

/* What one task multiplies its rows by. */
typedef struct gemm_block {
    const float *left;
    const float *packed;
    size_t group;
    size_t first_panel, end_panel;
    float *results, *gathered;
} gemm_block;

/* The strip stays in L1 while the panels pass. Meanwhile the epilogue's rows and the next strip are fetched. */
static void run_strip(const job *run, const gemm_block *block, size_t row, const patch *rows) {
    const gemm_plan *plan = run->plan;
    size_t depth = plan->right.depth;
    product strip = {block->gathered, depth, rows->point_count, .result = block->results,
                     .result_stride = rows->stride};
    upcoming fetches[FETCH_LIMIT] = {0};
    size_t count = 0;
    if (plan->gather) {
        plan->gather(plan, block->left, block->group, row, strip.rows, block->gathered);
    } else {
        strip.left = block->left + row * plan->row_stride + block->group * depth;
        strip.left_stride = plan->row_stride;
        if (plan->row_stride == depth) {
            fetches[count++] = (upcoming){strip.left + strip.rows * depth, strip.rows * depth * sizeof(float)};
        }
    }
    count = list_operand_rows(run, rows, fetches, count);
    size_t middle = count > 2 ? (block->first_panel + block->end_panel + 1) / 2 : block->end_panel;
    memcpy(strip.fetch, fetches, sizeof strip.fetch);
    panels_multiply(run->kernels, &plan->right, block->packed, block->first_panel, middle, strip);
    if (middle < block->end_panel) {
        strip.result += panel_start(&plan->right, middle) - panel_start(&plan->right, block->first_panel);
        memcpy(strip.fetch, fetches + 2, sizeof strip.fetch);
        panels_multiply(run->kernels, &plan->right, block->packed, middle, block->end_panel, strip);
    }
    job_finish_rows(run, *rows);
}

static void run_gemm(const job *run, size_t task, void *scratch) {
    const gemm_plan *plan = run->plan;
    const panels *right = &plan->right;
    size_t row_block = task % plan->row_blocks;
    size_t column_block = task / plan->row_blocks % plan->column_blocks;
    size_t matrix = task / plan->row_blocks / plan->column_blocks;
    size_t segment = matrix / plan->groups;
    gemm_block block = {.group = matrix % plan->groups, .results = scratch};
    block.left = (const float *)run->inputs[0] + (ptrdiff_t)segment * plan->segment_stride;
    block.packed =
        (const float *)run->inputs[1] + (plan->right_per_segment ? segment : block.group) * panels_floats(right);
    block.first_panel = share(right->count, column_block, plan->column_blocks);
    block.end_panel = share(right->count, column_block + 1, plan->column_blocks);
    block.gathered = block.results + run->kernels->strip_rows * result_stride(plan);

    size_t column = panel_start(right, block.first_panel);
    patch rows = {.values = scratch, .stride = result_stride(plan), .column = block.group * right->columns + column};
    rows.column_count = smaller(panel_start(right, block.end_panel), right->columns) - column;
    rows.points_ahead = rows.column_count < run->step->finish.columns ? run->kernels->strip_rows : 0;
    size_t row = share(plan->segment_rows, row_block, plan->row_blocks);
    size_t end = share(plan->segment_rows, row_block + 1, plan->row_blocks);
    for (size_t strips = divide_up(end - row, run->kernels->strip_rows); strips > 0; strips--) {
        rows.point = segment * plan->segment_rows + row;
        rows.point_count = divide_up(end - row, strips);
        run_strip(run, &block, row, &rows);
        row += rows.point_count;
    }
}

static size_t split_into_tasks(const builder *b, gemm_plan *plan) {
    const panels *right = &plan->right;
    size_t matrices = plan->segments * plan->groups;
    size_t strips = divide_up(plan->segment_rows, b->kernels->strip_rows);
    size_t strip_cycles = b->kernels->strip_rows * (right->depth + 32) * b->kernels->panel_vectors / 2;
    size_t wanted = divide_up(task_count_for(b, matrices * strips * right->count, strip_cycles), matrices);
    if (plan->knobs.tasks_per_thread) {
        wanted = divide_up(plan->knobs.tasks_per_thread * b->threads, matrices);
    }
    size_t block_panels = larger(BLOCK_FLOATS / (larger(right->depth, 64) * right->width), 1);
    plan->column_blocks = divide_up(right->count, block_panels);
    /* With few rows, the time goes into reading weights, and threads should not read the same ones. */
    if (plan->segment_rows < right->columns / 2 || strips < wanted) {
        plan->column_blocks = smaller(round_up(plan->column_blocks, smaller(wanted, b->threads)), right->count);
    }
    if (plan->knobs.column_blocks) {
        plan->column_blocks = smaller(plan->knobs.column_blocks, right->count);
    }
    plan->row_blocks = smaller(divide_up(wanted, plan->column_blocks), divide_up(strips, 4));
    return matrices * plan->column_blocks * plan->row_blocks;
}

step *gemm_step(builder *b, const char *kernel, gemm_plan plan, place left, const right_side *right) {
    size_t tasks = split_into_tasks(b, &plan);
    step *made = step_new(b, kernel, run_gemm, tasks, &plan, sizeof plan);
    (void)snprintf(made->kernel, sizeof made->kernel, "%s_%zux%zu", kernel, b->kernels->strip_rows, plan.right.width);
    made->scratch_floats = b->kernels->strip_rows * (result_stride(&plan) + (plan.gather ? plan.right.depth : 0));
    made->inputs[0] = left;
    made->inputs[1] = pack_right(b, made, &plan, right);
    return made;
}
