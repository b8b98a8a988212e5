/*
 * LSTM, GRU and RNN. A task runs one direction of some items of the batch through all steps. If that leaves threads
 * idle and the weights are large, tasks also share out the units, and each step is a phase.
 *
 * The state lives in the result. Its last rows start as a copy of the initial state, and a step reads the row that the
 * step before it wrote.
 */
#include "cpu/scalar/values.h"
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/gemm.h"
#include "cpu/simd/ops/ops.h"

#include <math.h>

#define MOST_ROWS 36                   /* of the batch, in one task */
#define SHARE_FLOATS ((size_t)1 << 15) /* multiply-adds that repay a barrier after each step */

typedef struct recurrent_plan {
    miai_op op;
    cell_rules rules;
    int64_t direction;
    miai_dtype length_type;
    size_t steps, batch, directions, gates;
    size_t extra_floats; /* of one direction */
    panels shape;        /* of one gate */
    size_t row_blocks, shares;
} recurrent_plan;

typedef struct recurrent_task {
    const job *run;
    const recurrent_plan *plan;
    size_t direction;
    bool is_reverse;
    size_t first_row, rows;
    size_t first_panel, end_panel;
    size_t first_unit, end_unit;
    size_t lengths[MOST_ROWS];
    size_t longest;
    size_t stride;   /* of the rows of these two */
    float *hidden;   /* the left operand: a row for each item */
    float *products; /* for each item, a row for each gate */
} recurrent_task;

static bool resets_first(const recurrent_plan *plan) {
    return plan->op == MIAI_OP_GRU && !plan->rules.linear_before_reset;
}

static recurrent_task start_task(const job *run, size_t index, float *scratch) {
    const recurrent_plan *plan = run->plan;
    size_t share = index % plan->shares;
    size_t block = index / plan->shares % plan->row_blocks;
    recurrent_task task = {.run = run, .plan = plan, .direction = index / plan->shares / plan->row_blocks};
    task.is_reverse = miai_direction_is_reverse(plan->direction, task.direction);
    task.first_row = part_start(plan->batch, block, plan->row_blocks);
    task.rows = part_start(plan->batch, block + 1, plan->row_blocks) - task.first_row;
    task.first_panel = part_start(plan->shape.count, share, plan->shares);
    task.end_panel = part_start(plan->shape.count, share + 1, plan->shares);
    task.first_unit = panel_start(&plan->shape, task.first_panel);
    task.end_unit = smaller(panel_start(&plan->shape, task.end_panel), plan->rules.units);
    for (size_t row = 0; row < task.rows; row++) {
        scalar_source lengths = {run->inputs[1], plan->length_type};
        task.lengths[row] = scalar_length_at(lengths, task.first_row + row, plan->steps);
        task.longest = larger(task.longest, task.lengths[row]);
    }
    task.stride = odd_cache_lines(plan->shape.padded_columns);
    task.hidden = scratch;
    task.products = scratch + task.rows * task.stride;
    return task;
}

static size_t position_of(const recurrent_task *task, size_t time, size_t row) {
    return (time * task->plan->batch + task->first_row + row) * task->plan->directions + task->direction;
}

static float *result_at(const recurrent_task *task, size_t time, size_t row) {
    return (float *)task->run->output + position_of(task, time, row) * task->plan->rules.units;
}

static size_t time_of(const recurrent_task *task, size_t turn, size_t row) {
    return task->is_reverse ? task->lengths[row] - 1 - turn : turn;
}

/* The hidden state after `turns` steps, or after all steps of a shorter sequence. */
static const float *state_after(const recurrent_task *task, size_t turns, size_t row) {
    turns = smaller(turns, task->lengths[row]);
    return result_at(task, turns == 0 ? task->plan->steps : time_of(task, turns - 1, row), row);
}

/* Odd turns read the weights backwards, so that they start with those that are still in the cache. */
static void multiply_gates(const recurrent_task *task, size_t turn, size_t first_gate, size_t end_gate) {
    const recurrent_plan *plan = task->plan;
    const panels *shape = &plan->shape;
    size_t panel_count = task->end_panel - task->first_panel;
    size_t count = (end_gate - first_gate) * panel_count;
    gemm_args work = {.left = task->hidden, .left_stride = task->stride, .rows = task->rows, .k_size = shape->k_size};
    work.result_stride = plan->gates * task->stride;
    for (size_t i = 0; i < count; i++) {
        size_t index = turn % 2 ? count - 1 - i : i;
        size_t gate = first_gate + index / panel_count;
        size_t panel = task->first_panel + index % panel_count;
        size_t start = panel_start(shape, panel);
        work.panel = (const float *)task->run->inputs[2] +
                     (task->direction * plan->gates + gate) * panels_floats(shape) + start * shape->k_size;
        work.vectors = (panel_start(shape, panel + 1) - start) / shape->lanes;
        work.result = task->products + gate * task->stride + start;
        gemm_in_blocks(task->run->kernels, &work);
    }
}

static void run_cells(const recurrent_task *task, size_t turn, cell_kind kind) {
    const recurrent_plan *plan = task->plan;
    const float *extra = task->run->inputs[3];
    cell_row cells = {.rules = &plan->rules, .first = task->first_unit, .end = task->end_unit};
    cells.product_stride = task->stride;
    cells.extra = extra ? extra + task->direction * plan->extra_floats : NULL;
    for (size_t row = 0; row < task->rows; row++) {
        if (turn >= task->lengths[row]) {
            continue;
        }
        size_t time = time_of(task, turn, row);
        cells.x = (const float *)task->run->inputs[0] + position_of(task, time, row) * plan->gates * plan->rules.units;
        cells.products = task->products + row * plan->gates * task->stride;
        cells.hidden = state_after(task, turn, row);
        cells.cell = kind == CELL_LSTM ? result_at(task, plan->steps + 1, row) : NULL;
        cells.result = kind == CELL_RESET ? task->hidden + row * task->stride : result_at(task, time, row);
        task->run->kernels->cells[kind](&cells);
    }
}

static void run_turn(const recurrent_task *task, size_t turn) {
    const recurrent_plan *plan = task->plan;
    for (size_t row = 0; row < task->rows; row++) {
        memcpy(task->hidden + row * task->stride, state_after(task, turn, row), plan->rules.units * sizeof(float));
    }
    if (resets_first(plan)) {
        multiply_gates(task, turn, 0, 2);
        run_cells(task, turn, CELL_RESET);
    }
    multiply_gates(task, turn, resets_first(plan) ? 2 : 0, plan->gates);
    run_cells(task, turn, plan->op == MIAI_OP_LSTM ? CELL_LSTM : plan->op == MIAI_OP_GRU ? CELL_GRU : CELL_RNN);
}

/* Stores the last hidden state, and zeros past the end of each sequence. */
static void finish_task(const recurrent_task *task) {
    size_t first = task->first_unit;
    size_t bytes = (task->end_unit - first) * sizeof(float);
    for (size_t row = 0; row < task->rows; row++) {
        memmove(result_at(task, task->plan->steps, row) + first, state_after(task, SIZE_MAX, row) + first, bytes);
        for (size_t time = task->lengths[row]; time < task->plan->steps; time++) {
            memset(result_at(task, time, row) + first, 0, bytes);
        }
    }
}

static void run_recurrent(const job *run, size_t index, void *scratch) {
    recurrent_task task = start_task(run, index, scratch);
    size_t end = task.plan->shares > 1 ? smaller(run->phase + 1, task.longest) : task.longest;
    for (size_t turn = run->phase; turn < end; turn++) {
        run_turn(&task, turn);
    }
    if (run->phase + 1 == run->step->phase_count) {
        finish_task(&task);
    }
}

static cell_rules rules_of(const miai_node *node) {
    const miai_attrs *attrs = node->attrs;
    cell_rules rules = {.units = (size_t)node->shape[3], .clip = attrs->clip > 0 ? (float)attrs->clip : INFINITY};
    rules.input_forget = attrs->input_forget;
    rules.linear_before_reset = attrs->linear_before_reset;
    for (size_t i = 0; i < sizeof rules.functions / sizeof *rules.functions; i++) {
        const miai_activation *given = &attrs->activations[i];
        rules.functions[i] = (cell_function){(int)given->kind, (float)given->alpha, (float)given->beta};
    }
    return rules;
}

/* Sharing out the units keeps each thread's weights in its own cache. A reset gate that comes first needs them all. */
static void split_work(const builder *b, recurrent_plan *plan) {
    size_t weights = plan->gates * panels_floats(&plan->shape);
    size_t threads = divide_up(b->threads, plan->directions);
    size_t full_strips = plan->batch / plan->shape.tile.rows;
    size_t shares = resets_first(plan) || full_strips >= threads ? 1 : smaller(threads, weights / SHARE_FLOATS);
    plan->shares = larger(smaller(shares, plan->shape.count), 1);
    size_t blocks = smaller(threads / plan->shares, plan->batch);
    plan->row_blocks = smaller(round_up(divide_up(plan->batch, MOST_ROWS), blocks), plan->batch);
}

/* Each gate of each direction is a right operand. */
static place pack_gates(builder *b, step *user, const recurrent_plan *plan, const miai_node *node) {
    size_t units = plan->rules.units;
    right_side right = {
        node->inputs[2], value_packed(b, node->inputs[2], ROW_MAJOR), 1, {NULL, (ptrdiff_t)units, 1, 1, 0}, node->op};
    right.source.shape[0] = plan->directions * plan->gates;
    right.source.strides[0] = (int64_t)(units * units);
    return pack_right(b, user, &(gemm_plan){.right = plan->shape, .groups = 1}, &right);
}

static void copy_initial_state(builder *b, const miai_node *node, view result) {
    view state = value_view(b, node->inputs[3]);
    result.at.offset += node->inputs[0]->shape[0] * result.strides[0] * (ptrdiff_t)sizeof(float);
    result.shape[0] = state.shape[0];
    emit_copy(b, state, result);
}

void plan_recurrent(builder *b, const miai_node *node) {
    recurrent_plan plan = {.op = node->op, .rules = rules_of(node), .direction = node->attrs->direction};
    plan.length_type = node->inputs[1]->dtype;
    plan.steps = (size_t)node->inputs[0]->shape[0];
    plan.batch = (size_t)node->shape[1];
    plan.directions = (size_t)node->shape[2];
    plan.gates = miai_recurrent_gates(node->op);
    plan.extra_floats = node->input_count > 4 ? (size_t)node->inputs[4]->shape[1] : 0;
    plan.shape = panels_of(b->kernels, plan.rules.units, plan.rules.units);
    split_work(b, &plan);

    const char *kernel = node->op == MIAI_OP_LSTM ? "lstm" : node->op == MIAI_OP_GRU ? "gru" : "rnn";
    step *made =
        step_new(b, kernel, run_recurrent, plan.directions * plan.row_blocks * plan.shares, &plan, sizeof plan);
    made->phase_count = plan.shares > 1 ? plan.steps + 1 : 1;
    made->scratch_floats =
        divide_up(plan.batch, plan.row_blocks) * (plan.gates + 1) * odd_cache_lines(plan.shape.padded_columns);
    made->inputs[0] = value_packed(b, node->inputs[0], ROW_MAJOR).at;
    made->inputs[1] = value_packed(b, node->inputs[1], ROW_MAJOR).at;
    made->inputs[2] = pack_gates(b, made, &plan, node);
    if (plan.extra_floats) {
        made->inputs[3] = value_packed(b, node->inputs[4], ROW_MAJOR).at;
    }
    view result = value_allocate(b, node, ROW_MAJOR);
    copy_initial_state(b, node, result);
    made->output = result.at;
    b->values[node->index].owner = made;
    step_emit(b, made);
}
