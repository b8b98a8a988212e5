#include "cpu/simd/direct/tile_epilogue.h"

#include <math.h>

#define WIDEST_VECTOR (MIAI_ALIGNMENT / sizeof(float))

/* Reads an epilogue's stages in order. The last one is a store, which nothing matches, so `next` stays in range. */
typedef struct stage_reader {
    const stage *stages;
    const place *places;
    size_t next;
} stage_reader;

size_t tile_scratch_points(size_t columns) {
    return larger(TILE_SCRATCH_FLOATS / round_up(columns, WIDEST_VECTOR), (size_t)3 * TILE_POINTS);
}

size_t tile_scratch_floats(size_t points, size_t columns) {
    return points * round_up(columns, WIDEST_VECTOR) + MAX_TOGETHER * WIDEST_VECTOR;
}

static bool is_scalar(const stage *each) {
    return each->splat && each->sample_stride == 0 && each->point_stride == 0;
}

/* Only constants count, since any other operand may be a scalar at one batch size and not at the next. */
static bool take_scalar(stage_reader *reader, stage_kind kind, float *number) {
    const stage *each = &reader->stages[reader->next];
    if (each->kind != kind || !is_scalar(each) || reader->places[reader->next].kind != PLACE_CONSTANT ||
        isnan(*each->data)) {
        return false;
    }
    *number = *each->data;
    reader->next++;
    return true;
}

static bool take_local(stage_reader *reader, stage_kind kind) {
    const stage *each = &reader->stages[reader->next];
    bool matches = each->kind == kind && each->is_local;
    reader->next += matches;
    return matches;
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

static bool take_affine(stage_reader *reader, tile_op *op) {
    op->scale = 1;
    op->shift = -0.0F; /* which changes no sum */
    bool scales = take_scalar(reader, STAGE_MUL, &op->scale);
    return take_scalar(reader, STAGE_ADD, &op->shift) || scales;
}

/* Any sequence of lower and upper bounds is one clamp. */
static bool take_bounds(stage_reader *reader, tile_op *op) {
    size_t first = reader->next;
    op->low = -INFINITY;
    op->high = INFINITY;
    for (;;) {
        float bound = 0;
        bool is_relu = reader->stages[reader->next].kind == STAGE_RELU;
        reader->next += is_relu;
        if (is_relu || take_scalar(reader, STAGE_MAX, &bound)) {
            op->low = bound > op->low ? bound : op->low;
            op->high = bound > op->high ? bound : op->high;
        } else if (take_scalar(reader, STAGE_MIN, &bound)) {
            op->low = bound < op->low ? bound : op->low;
            op->high = bound < op->high ? bound : op->high;
        } else {
            return reader->next > first;
        }
    }
}

/* Moves the constant factors and divisors that follow a gate into its line and its bounds. */
static void take_gate_factors(stage_reader *reader, tile_op *op) {
    const float most = 0x1p10F; /* keeps all four numbers in range */
    for (stage_reader ahead = *reader;; *reader = ahead) {
        float number = 0;
        bool divides = take_scalar(&ahead, STAGE_DIV, &number);
        if (!(divides || take_scalar(&ahead, STAGE_MUL, &number)) || number > most || number < 1 / most) {
            return;
        }
        float *scaled[] = {&op->scale, &op->shift, &op->low, &op->high};
        for (size_t i = 0; i < sizeof scaled / sizeof *scaled; i++) {
            *scaled[i] = divides ? *scaled[i] / number : *scaled[i] * number;
        }
    }
}

static bool is_local_read_again(const stage_reader *reader, size_t count) {
    for (size_t i = reader->next; i < count; i++) {
        if (reader->stages[i].is_local) {
            return reader->stages[i].kind != STAGE_STORE;
        }
    }
    return false;
}

/* The activations that use their input twice: the epilogue keeps it as a local value. */
static bool take_activation(stage_reader *reader, size_t count, tile_op *op) {
    stage_reader gate = *reader;
    if (!take_local(&gate, STAGE_STORE)) {
        return false;
    }
    stage_reader leaky = gate;
    bool has_columns = take_operand(&leaky, STAGE_MUL, false, op);
    if ((has_columns || take_scalar(&leaky, STAGE_MUL, &op->scale)) && take_local(&leaky, STAGE_MAX)) {
        op->kind = has_columns ? TILE_LEAKY_COLUMNS : TILE_LEAKY;
        gate = leaky;
    } else {
        op->kind = TILE_GATE;
        take_affine(&gate, op);
        if (!take_bounds(&gate, op) || !take_local(&gate, STAGE_MUL)) {
            return false;
        }
        take_gate_factors(&gate, op);
    }
    if (is_local_read_again(&gate, count)) {
        return false;
    }
    *reader = gate;
    return true;
}

static bool take_op(stage_reader *reader, size_t count, tile_op *op) {
    if (take_operand(reader, STAGE_ADD, false, op)) {
        op->kind = TILE_ADD_COLUMNS;
    } else if (take_operand(reader, STAGE_MUL, false, op)) {
        op->kind = TILE_MUL_COLUMNS;
    } else if (take_operand(reader, STAGE_ADD, true, op)) {
        op->kind = TILE_ADD_ROWS;
    } else if (take_affine(reader, op)) {
        op->kind = TILE_AFFINE;
    } else if (take_bounds(reader, op)) {
        op->kind = TILE_CLAMP;
    } else {
        return take_activation(reader, count, op);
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
    stage_reader reader = {run->stages, whole->places, 0};
    split->run = run;
    split->op_count = 0;
    while (split->op_count < MAX_TILE_OPS && take_op(&reader, whole->count, &split->ops[split->op_count])) {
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
