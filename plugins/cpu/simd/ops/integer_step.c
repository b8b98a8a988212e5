#include "cpu/simd/ops/integer_step.h"

#include <math.h>

/* Takes the next stage if it is of this kind, and its operand is the same for all rows. */
static const stage *take_by_column(const stage **next, stage_kind kind) {
    const stage *now = *next;
    if (now->kind != kind || now->is_local || now->sample_stride != 0 || now->point_stride != 0) {
        return NULL;
    }
    ++*next;
    return now;
}

/* With finite factors and addends, no sum becomes NaN. Accepts NULL. */
static bool is_finite(const job *run, const int8_kernels *with, const stage *operand) {
    float range[2] = {0};
    if (operand) {
        with->find_range(operand->data, operand->splat ? 1 : run->step->epilogue.columns, range);
    }
    return isfinite(range[0]) && isfinite(range[1]);
}

/* The last stage stores, and nothing takes it, so `next` stays in range. */
integer_epilogue integer_epilogue_of(const job *run, const int8_kernels *with) {
    const step_epilogue *epilogue = &run->step->epilogue;
    const stage *last = run->stages + epilogue->count - 1;
    const stage *next = run->stages;
    integer_epilogue made = {.run = run, .with = with};
    int8_rescaling *how = &made.rescaling;
    how->offsets = take_by_column(&next, STAGE_ADD_INTEGERS);
    if (next++->kind != STAGE_FROM_INTEGERS) {
        return made;
    }
    how->factors = take_by_column(&next, STAGE_MUL);
    how->addends = take_by_column(&next, STAGE_ADD);
    how->rectifies = next->kind == STAGE_RELU;
    next += how->rectifies;
    bool quantises = next->kind == STAGE_QUANTISE && next->outer == 1 && is_finite(run, with, how->factors) &&
                     is_finite(run, with, how->addends);
    if (quantises && next + 1 == last && last->kind == STAGE_STORE_BYTES) {
        how->quantise = next++;
    } else if (quantises && next[1].kind == STAGE_DEQUANTISE && next[1].inner == next->inner) {
        how->quantise = next++;
        how->dequantise = next++;
    }
    /* Floats may go into a part of a Concat, whose rows lie further apart. Bytes are always packed. */
    ptrdiff_t stride = epilogue->points > 1 ? last->point_stride : last->sample_stride;
    if (next == last && (epilogue->samples == 1 || last->sample_stride == stride * (ptrdiff_t)epilogue->points)) {
        how->store = next++;
        how->store_stride = (size_t)stride;
    }
    made.covered = (size_t)(next - run->stages);
    return made;
}

void integer_epilogue_run(const integer_epilogue *epilogue, const int8_sums *sums) {
    if (epilogue->covered > 0) {
        epilogue->with->rescale(&epilogue->rescaling, sums);
    }
    if (!epilogue->rescaling.store) {
        patch rows = {.values = (const float *)sums->first, .stride = sums->stride, .point = sums->point};
        rows.point_count = sums->point_count;
        rows.column = sums->column;
        rows.column_count = sums->column_count;
        job_run_stages(epilogue->run, epilogue->covered, rows);
    }
}

void step_keep_weights(builder *b, step *made, packed_weights *weights) {
    if (made == &b->spare) {
        weights_release(b->device, weights);
    } else {
        made->weights = weights;
    }
}
