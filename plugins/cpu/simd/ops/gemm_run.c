#include "cpu/simd/ops/gemm_run.h"

#include "cpu/simd/ops/register_epilogue.h"

#define STREAMING_ROWS 4 /* so few rows read f32 weights fastest with no prefetch but the processor's own */

typedef struct pass {
    left_part part;
    size_t point;      /* of the first row, counted across all samples */
    const float *left; /* NULL if im2col produces the rows */
    const float *packed;
    size_t first_panel, end_panel;
} pass;

static pass pass_at(const job *run, size_t index) {
    const gemm_plan *plan = run->plan;
    size_t block = index / plan->chunks;
    size_t row_block = block % plan->row_blocks;
    size_t column_block = block / plan->row_blocks % plan->column_blocks;
    size_t matrix = block / plan->row_blocks / plan->column_blocks;
    size_t segment = matrix / plan->groups;
    left_part part = {.group = matrix % plan->groups, .k = index % plan->chunks * plan->chunk_k};
    part.k_count = smaller(plan->chunk_k, plan->right.k_size - part.k);
    part.row = part_start(plan->segment_rows, row_block, plan->row_blocks);
    part.rows = part_start(plan->segment_rows, row_block + 1, plan->row_blocks) - part.row;
    pass made = {.part = part, .point = segment * plan->segment_rows + part.row};
    if (!plan->im2col) {
        made.left = (const float *)run->inputs[0] + (ptrdiff_t)segment * plan->segment_stride +
                    part.row * plan->row_stride + part.group * plan->right.k_size + part.k;
    }
    made.packed = (const float *)run->inputs[1] +
                  (plan->right_per_segment ? segment : part.group) * stored_floats(&plan->int16, &plan->right);
    made.first_panel = part_start(plan->right.count, column_block, plan->column_blocks);
    made.end_panel = part_start(plan->right.count, column_block + 1, plan->column_blocks);
    return made;
}

static prefetch_range piece_of(const gemm_plan *plan, const pass *at, size_t panel) {
    const panels *right = &plan->right;
    size_t start = panel_start(right, panel);
    size_t width = panel_start(right, panel + 1) - start;
    size_t before = start * stored_k(&plan->int16, right->k_size) + width * stored_k(&plan->int16, at->part.k);
    return (prefetch_range){at->packed + before, stored_k(&plan->int16, at->part.k_count) * width * sizeof(float)};
}

static prefetch_range piece_after(const gemm_plan *plan, const pass *now, const pass *next, size_t panel) {
    if (now->part.rows <= STREAMING_ROWS && !plan->int16.kernels) {
        return (prefetch_range){0};
    }
    return panel + 1 < now->end_panel ? piece_of(plan, now, panel + 1)
           : next                     ? piece_of(plan, next, next->first_panel)
                                      : (prefetch_range){0};
}

/* Each panel of a pass prefetches its own range of K from the next pass's rows. */
static void prefetch_next_rows(const gemm_plan *plan, const pass *now, const pass *next, size_t panel,
                               gemm_extras *extras) {
    const size_t line = MIAI_ALIGNMENT / sizeof(float);
    if (!next || !next->left || next->left == now->left || next->part.rows + 1 < now->part.rows) {
        return;
    }
    size_t each = round_up(divide_up(next->part.k_count, now->end_panel - now->first_panel), line);
    size_t done = (panel - now->first_panel) * each;
    if (done < next->part.k_count) {
        extras->prefetches[extras->prefetch_count] = (strided_rows){next->left + done, (ptrdiff_t)plan->row_stride};
        extras->prefetch_floats[extras->prefetch_count++] = smaller(each, next->part.k_count - done);
    }
}

/* Starts the GEMM's arguments with the left operand: in place if possible, or else copied to `spare`. */
static gemm_args find_left(const job *run, const pass *now, float *spare) {
    const gemm_plan *plan = run->plan;
    const left_part *part = &now->part;
    if (plan->im2col) {
        plan->im2col(run, part, spare);
    } else if (plan->copy_stride && !plan->int16.kernels && !plan->drops_zeros && !plan->paired.kernels) {
        run->kernels->copy_rows((strided_rows){now->left, (ptrdiff_t)plan->row_stride}, part->rows, part->k_count,
                                spare, plan->copy_stride);
    } else {
        return (gemm_args){
            .left = now->left, .left_stride = plan->row_stride, .rows = part->rows, .k_size = part->k_count};
    }
    return (gemm_args){.left = spare, .left_stride = plan->copy_stride, .rows = part->rows, .k_size = part->k_count};
}

static paired_terms terms_of(const gemm_plan *plan, const pass *now) {
    return paired_terms_at(&plan->paired, now->part.group, now->part.k / plan->chunk_k);
}

static gemm_args prepare_left(const job *run, const pass *now, float *spare) {
    const gemm_plan *plan = run->plan;
    gemm_args work = find_left(run, now, spare);
    float *after_copy = spare + now->part.rows * plan->copy_stride;
    quantise_left(&plan->int16, &work, after_copy);
    if (plan->drops_zeros) {
        work.vectors = plan->right.tile.vectors;
        run->kernels->drop_zeros(&work, spare, plan->copy_stride, (uint32_t *)after_copy);
    }
    if (plan->paired.kernels) {
        paired_terms terms = terms_of(plan, now);
        plan->paired.kernels->prepare_rows(&work, &terms, spare, plan->copy_stride, (paired_row *)after_copy);
    }
    return work;
}

static void run_pass(const job *run, const register_epilogue *fused, const pass *now, const pass *next, float *sums) {
    const gemm_plan *plan = run->plan;
    const panels *right = &plan->right;
    bool finishes = now->part.k + now->part.k_count == right->k_size && !plan->total_floats;
    size_t group_column = now->part.group * right->columns;
    size_t first_column = panel_start(right, now->first_panel); /* the column of sums[0] */
    size_t finished = first_column;
    gemm_args work = prepare_left(run, now, sums + now->part.rows * plan->sum_stride);
    const float *crosses = plan->paired.kernels ? terms_of(plan, now).crosses : NULL;
    for (size_t panel = now->first_panel, waiting = 1; panel < now->end_panel; panel++, waiting++) {
        size_t start = panel_start(right, panel);
        size_t stop = smaller(panel_start(right, panel + 1), right->columns);
        bool is_last = panel + 1 == now->end_panel;
        float *own_sums = sums + start - first_column;
        gemm_extras extras =
            finishes ? register_epilogue_at(fused, now->point, group_column + start, stop - start) : (gemm_extras){0};
        extras.initial = (strided_rows){now->part.k > 0 ? own_sums : NULL, (ptrdiff_t)plan->sum_stride};
        prefetch_next_rows(plan, now, next, panel, &extras);
        work.extras = &extras;
        work.panel = piece_of(plan, now, panel).start;
        work.vectors = (unsigned)(stop - start + run->kernels->lanes - 1) / (unsigned)run->kernels->lanes;
        work.prefetch[0] = piece_after(plan, now, next, panel);
        bool direct = finishes && fused->is_simple;
        work.result = direct ? fused->result + now->point * fused->result_stride + group_column + start : own_sums;
        work.result_stride = direct ? fused->result_stride : plan->sum_stride;
        if (crosses) {
            const paired_row *rows = (const paired_row *)(work.left + work.rows * work.left_stride);
            plan->paired.kernels->gemm(&work, rows, crosses + start);
        } else {
            gemm_in_format(&plan->int16, run->kernels, &work);
        }
        if (finishes && !direct && (is_last || waiting == plan->panels_together)) {
            job_run_epilogue(run, (patch){.values = sums + finished - first_column,
                                          .stride = plan->sum_stride,
                                          .point = now->point,
                                          .point_count = work.rows,
                                          .column = group_column + finished,
                                          .column_count = stop - finished});
            finished = stop;
            waiting = 0;
        }
        if (plan->chunks == 1 && (direct || waiting == 0)) {
            first_column = stop;
        }
    }
}

/* Moves the sums of a group of chunks into the totals. After the last group, the totals go through the epilogue. */
static void carry_sums(const job *run, const pass *now, size_t chunk, float *sums, float *totals) {
    const gemm_plan *plan = run->plan;
    const panels *right = &plan->right;
    size_t first = panel_start(right, now->first_panel);
    size_t columns = panel_start(right, now->end_panel) - first;
    for (size_t row = 0; row < now->part.rows; row++) {
        for (size_t i = row * plan->sum_stride; i < row * plan->sum_stride + columns; i++) {
            totals[i] = chunk < MIAI_DOT_GROUP ? sums[i] : totals[i] + sums[i];
            sums[i] = 0;
        }
    }
    if (chunk + 1 == plan->chunks) {
        job_run_epilogue(run, (patch){.values = totals,
                                      .stride = plan->sum_stride,
                                      .point = now->point,
                                      .point_count = now->part.rows,
                                      .column = now->part.group * right->columns + first,
                                      .column_count = smaller(columns, right->columns - first)});
    }
}

void gemm_run(const job *run, size_t task, void *scratch) {
    const gemm_plan *plan = run->plan;
    size_t blocks = plan->segments * plan->groups * plan->column_blocks * plan->row_blocks;
    size_t index = part_start(blocks, task, run->step->task_count) * plan->chunks;
    size_t stop = part_start(blocks, task + 1, run->step->task_count) * plan->chunks;
    size_t after =
        run->next_task == NO_TASK ? 0 : part_start(blocks, run->next_task, run->step->task_count) * plan->chunks;
    register_epilogue fused = register_epilogue_of(run, plan->right.columns == plan->right.padded_columns);
    float *sums = (float *)scratch + plan->total_floats;
    for (pass next = pass_at(run, index); index < stop; index++) {
        pass now = next;
        bool goes_on = index + 1 < stop || run->next_task != NO_TASK;
        next = goes_on ? pass_at(run, index + 1 < stop ? index + 1 : after) : now;
        run_pass(run, &fused, &now, goes_on ? &next : NULL, sums);
        size_t done = plan->total_floats ? index % plan->chunks + 1 : 0;
        if (done > 0 && (done % MIAI_DOT_GROUP == 0 || done == plan->chunks)) {
            carry_sums(run, &now, done - 1, sums, scratch);
        }
    }
}
