#include "cpu/simd/ops/register_epilogue.h"

#include <math.h>

/* Whether the stage's operand is a matrix: a value for each column, and one row stride across all samples. */
static bool has_rows(const step_epilogue *epilogue, const stage *each, strided_rows *rows) {
    *rows = (strided_rows){each->data, epilogue->points > 1 ? each->point_stride : each->sample_stride};
    return (stage_reads_operand(each->kind) || each->kind == STAGE_STORE) && !each->splat &&
           (epilogue->samples == 1 || each->sample_stride == rows->stride * (ptrdiff_t)epilogue->points);
}

static bool is_bound(const stage *each, stage_kind kind) {
    return each->kind == kind && each->splat && each->sample_stride == 0 && each->point_stride == 0 &&
           !isnan(*each->data);
}

/* Consumes a Relu or a lower bound, and then an upper bound. The final store is neither, so `next` stays in range. */
static const stage *take_bounds(const stage *next, bounds *clamp) {
    const stage *first = next;
    *clamp = (bounds){.low = -INFINITY, .high = INFINITY};
    if (next->kind == STAGE_RELU || is_bound(next, STAGE_MAX)) {
        clamp->low = next->kind == STAGE_RELU ? 0 : *next->data;
        next++;
    }
    if (is_bound(next, STAGE_MIN)) {
        clamp->high = *next++->data;
    }
    clamp->apply = next != first;
    return next;
}

register_epilogue register_epilogue_of(const job *run, bool fills_vectors) {
    const step_epilogue *epilogue = &run->step->epilogue;
    register_epilogue made = {0};
    gemm_extras *extras = &made.extras;
    strided_rows rows;
    const stage *next = run->stages;
    strided_rows factors = {0};
    if (next->kind == STAGE_MUL && has_rows(epilogue, next, &rows)) {
        factors = rows;
        next++;
    }
    size_t taken = 0;
    for (; taken < MAX_ADDENDS && next->kind == STAGE_ADD && has_rows(epilogue, next, &rows); next++) {
        extras->addends[taken++] = rows;
    }
    bounds clamp;
    const stage *store = take_bounds(next, &clamp);
    made.is_simple = fills_vectors && store + 1 == run->stages + epilogue->count && has_rows(epilogue, store, &rows);
    if (made.is_simple) {
        extras->factors = factors;
        extras->addend_count = taken;
        extras->clamp = clamp;
        made.result = store->data;
        made.result_stride = (size_t)rows.stride;
    }
    for (size_t i = 0; i < epilogue->count && extras->prefetch_count + 1 < MAX_ROW_PREFETCHES; i++) {
        if (has_rows(epilogue, &run->stages[i], &rows) && rows.stride != 0) {
            extras->prefetches[extras->prefetch_count++] = rows;
        }
    }
    return made;
}

static strided_rows rows_from(strided_rows whole, size_t row, size_t column) {
    return (strided_rows){row_of(whole, row) + column, whole.stride};
}

gemm_extras register_epilogue_at(const register_epilogue *fused, size_t point, size_t column, size_t columns) {
    gemm_extras extras = fused->extras;
    if (extras.factors.first) {
        extras.factors = rows_from(extras.factors, point, column);
    }
    for (size_t i = 0; i < extras.addend_count; i++) {
        extras.addends[i] = rows_from(extras.addends[i], point, column);
    }
    for (size_t i = 0; i < extras.prefetch_count; i++) {
        extras.prefetches[i] = rows_from(extras.prefetches[i], point, column);
        extras.prefetch_floats[i] = columns;
    }
    return extras;
}
