#include "cpu/simd/direct/tile_epilogue.h"

#include "cpu/simd/stage_patterns.h"

#define WIDEST_VECTOR (MIAI_ALIGNMENT / sizeof(float))

size_t tile_scratch_points(size_t columns) {
    return larger(TILE_SCRATCH_FLOATS / round_up(columns, WIDEST_VECTOR), (size_t)3 * TILE_POINTS);
}

size_t tile_scratch_floats(size_t points, size_t columns) {
    return points * round_up(columns, WIDEST_VECTOR) + MAX_TOGETHER * WIDEST_VECTOR;
}

static bool take_operand(stage_reader *reader, stage_kind kind, bool has_rows, tile_op *op) {
    const stage *each = &reader->stages[reader->next];
    if (each->kind != kind || each->splat || each->is_local || (each->point_stride != 0) != has_rows) {
        return false;
    }
    op->data = each->data;
    op->sample_stride = each->sample_stride;
    op->point_stride = each->point_stride;
    reader->next++;
    return true;
}

/* A leaky ReLU with a slope for each column. */
static bool take_slopes(stage_reader *reader, tile_op *op) {
    stage_reader ahead = *reader;
    bool matches = take_local(&ahead, STAGE_STORE) && take_operand(&ahead, STAGE_MUL, false, op) &&
                   take_local(&ahead, STAGE_MAX) && !is_local_read_again(&ahead);
    *reader = matches ? ahead : *reader;
    return matches;
}

static bool take_op(const step_epilogue *whole, stage_reader *reader, tile_op *op) {
    const stage *each = &reader->stages[reader->next];
    if (each->kind == STAGE_GATE || each->kind == STAGE_UNFUSED_GATE || each->kind == STAGE_LEAKY) {
        *op = (tile_op){.scale = each->inner, .shift = each->outer, .low = each->low, .high = each->high};
        op->kind = each->kind == STAGE_GATE ? TILE_GATE : each->kind == STAGE_LEAKY ? TILE_LEAKY : TILE_UNFUSED_GATE;
        reader->next++;
    } else if (take_operand(reader, STAGE_ADD, false, op)) {
        op->kind = TILE_ADD_COLUMNS;
    } else if (take_operand(reader, STAGE_MUL, false, op)) {
        op->kind = TILE_MUL_COLUMNS;
    } else if (take_operand(reader, STAGE_ADD, true, op)) {
        op->kind = TILE_ADD_ROWS;
    } else if (take_affine(reader, &op->scale, &op->shift)) {
        op->kind = may_fuse_affine(whole, op->scale, op->shift) ? TILE_AFFINE : TILE_UNFUSED_AFFINE;
    } else if (take_scalar(reader, STAGE_DIV, &op->scale)) {
        op->kind = TILE_DIVIDE;
    } else if (take_bounds(reader, &op->low, &op->high)) {
        op->kind = TILE_CLAMP;
    } else if (take_slopes(reader, op)) {
        op->kind = TILE_LEAKY_COLUMNS;
    } else {
        return false;
    }
    return true;
}

static bool can_flatten(const stage *each, size_t columns) {
    if (stage_is_unary(each->kind) || each->is_local) {
        return true;
    }
    if (each->splat && stage_reads_operand(each->kind)) {
        return each->point_stride == 0;
    }
    return each->kind <= STAGE_STORE && each->point_stride == (ptrdiff_t)columns;
}

void split_epilogue(const job *run, bool has_all_columns, tile_epilogue *split) {
    const step_epilogue *whole = &run->step->epilogue;
    stage_reader reader = {run->stages, whole->places, whole->count, 0};
    split->run = run;
    split->op_count = 0;
    while (split->op_count < MAX_TILE_OPS && take_op(whole, &reader, &split->ops[split->op_count])) {
        split->op_count++;
    }
    const stage *rest = &run->stages[reader.next];
    split->taken = reader.next;
    split->stores = reader.next + 1 == whole->count && rest->kind == STAGE_STORE;
    split->is_flat = has_all_columns;
    for (size_t i = reader.next; i < whole->count; i++) {
        split->is_flat = split->is_flat && can_flatten(&run->stages[i], whole->columns);
    }
    split->stride = split->stores    ? (size_t)rest->point_stride
                    : split->is_flat ? whole->columns
                                     : round_up(whole->columns, WIDEST_VECTOR);
}

tile_output tile_output_at(const tile_epilogue *split, size_t sample, size_t point, float *scratch) {
    const stage *store = &split->run->stages[split->taken];
    float *result =
        split->stores ? store->data + (ptrdiff_t)sample * store->sample_stride + point * split->stride : scratch;
    return (tile_output){split->ops, split->op_count, sample, point, result, split->stride};
}

void finish_epilogue_of(const tile_epilogue *split, const tile_output *written, size_t points, size_t first,
                        size_t end) {
    if (split->stores) {
        return;
    }
    const job *run = split->run;
    patch rows = {.values = written->result + first, .stride = split->stride, .sample = written->sample};
    rows.point = written->point;
    rows.point_count = split->is_flat ? 1 : points;
    rows.column = first;
    rows.column_count = split->is_flat ? points * end : end - first;
    run->kernels->run_epilogue(run->stages + split->taken, run->step->epilogue.count - split->taken, &rows);
}
