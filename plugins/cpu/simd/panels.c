#include "cpu/simd/panels.h"

#include <string.h>

panels panels_of(const kernels *with, size_t depth, size_t columns) {
    panels shape = {.depth = depth, .columns = columns, .padded_columns = round_up(columns, with->lanes)};
    shape.width = with->panel_vectors * with->lanes;
    shape.count = divide_up(columns, shape.width);
    shape.last_start = shape.count > 0 ? (shape.count - 1) * shape.width : 0;
    /* A panel of one vector is bound by loads, so it takes a second from its neighbour. */
    if (shape.count > 1 && with->panel_vectors > 2 && shape.padded_columns - shape.last_start == with->lanes) {
        shape.last_start -= with->lanes;
    }
    return shape;
}

void panel_pack(const panels *shape, size_t panel, const matrix_source *source, float *packed) {
    size_t start = panel_start(shape, panel);
    size_t width = panel_start(shape, panel + 1) - start;
    size_t used = smaller(width, shape->columns - start);
    float *row = packed + start * shape->depth;
    for (size_t tap = 0; tap < source->taps; tap++) {
        const float *first =
            source->data + (ptrdiff_t)start * source->column_stride + (ptrdiff_t)tap * source->tap_stride;
        for (size_t level = 0, levels = shape->depth / source->taps; level < levels; level++, row += width) {
            const float *from = first + (ptrdiff_t)level * source->depth_stride;
            if (source->column_stride == 1) {
                memcpy(row, from, used * sizeof *row);
            } else {
                for (size_t i = 0; i < used; i++) {
                    row[i] = from[(ptrdiff_t)i * source->column_stride];
                }
            }
            memset(row + used, 0, (width - used) * sizeof *row);
        }
    }
}

void panels_multiply(const kernels *with, const panels *shape, const float *packed, size_t first, size_t end,
                     product work) {
    work.depth = shape->depth;
    for (size_t i = 0; i < 2; i++) {
        work.fetch[i].bytes = work.fetch[i].bytes ? work.fetch[i].bytes / (end - first) : 0;
    }
    for (size_t panel = first; panel < end; panel++) {
        size_t start = panel_start(shape, panel);
        size_t width = panel_start(shape, panel + 1) - start;
        work.panel = packed + start * shape->depth;
        work.vectors = (unsigned)width / (unsigned)with->lanes;
        with->multiply(&work);
        work.result += width;
        for (size_t i = 0; i < 2; i++) {
            work.fetch[i].start = work.fetch[i].bytes ? (const char *)work.fetch[i].start + work.fetch[i].bytes : NULL;
        }
    }
}
