#include "cpu/simd/panels.h"

panels panels_of(const kernels *with, size_t k_size, size_t columns) {
    size_t vectors = divide_up(columns, with->lanes);
    panels shape = {
        .k_size = k_size, .columns = columns, .padded_columns = vectors * with->lanes, .lanes = with->lanes};
    bool is_wide = vectors % with->tile.vectors != 0 && vectors % with->wide_tile.vectors == 0;
    shape.tile = is_wide ? with->wide_tile : with->tile;
    shape.width = shape.tile.vectors * with->lanes;
    shape.count = divide_up(vectors, shape.tile.vectors);
    /*
     * An even number of panels splits well between threads. But narrow panels are bound by loads, so no panel may be
     * one vector wide, and not all may be narrow.
     */
    if (!is_wide && shape.count % 2 && shape.count > 3 && shape.tile.vectors > 2 &&
        vectors >= (shape.count + 1) * (shape.tile.vectors - 1)) {
        shape.count++;
    }
    size_t spare = shape.count * shape.tile.vectors - vectors;
    shape.narrow_first = spare / 2;
    shape.narrow_last = spare - spare / 2;
    return shape;
}

static void pack_k_range(const kernels *with, const matrix_source *source, const float *first, size_t k_count,
                         size_t columns, float *rows, size_t width) {
    if (source->column_stride == 1) {
        with->copy_rows((strided_rows){first, source->k_stride}, k_count, columns, rows, width);
    } else if (source->k_stride == 1) {
        with->transpose((strided_rows){first, source->column_stride}, columns, k_count, rows, width);
    } else {
        for (size_t k = 0; k < k_count; k++) {
            const float *from = first + (ptrdiff_t)k * source->k_stride;
            for (size_t i = 0; i < columns; i++) {
                rows[k * width + i] = from[(ptrdiff_t)i * source->column_stride];
            }
        }
    }
}

void panel_pack(const kernels *with, const panels *shape, size_t panel, const matrix_source *source, float *packed) {
    size_t start = panel_start(shape, panel);
    size_t width = panel_start(shape, panel + 1) - start;
    size_t used = smaller(width, shape->columns - start);
    size_t k_count = shape->k_size / source->taps;
    float *rows = packed + start * shape->k_size;
    for (size_t tap = 0; tap < source->taps; tap++) {
        const float *first =
            source->data + (ptrdiff_t)start * source->column_stride + (ptrdiff_t)tap * source->tap_stride;
        pack_k_range(with, source, first, k_count, used, rows + tap * k_count * width, width);
    }
    if (used < width) {
        with->copy_rows((strided_rows){NULL, 0}, shape->k_size, width - used, rows + used, width);
    }
}

void gemm_in_blocks(const kernels *with, const gemm_args *work) {
    const gemm_extras earlier = {.initial = {work->result, (ptrdiff_t)work->result_stride}};
    gemm_args block = *work;
    for (size_t k = 0; k < work->k_size; k += SUM_BLOCK) {
        block.left = work->left + k;
        block.panel = work->panel + k * work->vectors * with->lanes;
        block.k_size = smaller(SUM_BLOCK, work->k_size - k);
        with->gemm(&block);
        block.extras = &earlier;
    }
}
