#include "cpu/simd/copy.h"

#define TILE_ROWS 16 /* so that a transposition uses whole cache lines on both sides */
#define TILE_COLUMNS 256
#define SHORT_LINE 4     /* columns up to which a tile is copied column by column */
#define RUN_COLUMNS 4096 /* the tile's size where both sides are contiguous */

/* The last two axes are copied a tile at a time. */
typedef struct copy_plan {
    view from, to;
    bool transposes; /* four-byte elements, with the source contiguous down the tile's columns */
    size_t tile_rows, tile_columns;
    size_t tile_count;
} copy_plan;

static inline void copy_strided(const char *from, ptrdiff_t from_stride, char *to, ptrdiff_t to_stride, size_t count,
                                size_t size) {
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
        memcpy(to + i * to_stride * (ptrdiff_t)size, from + i * from_stride * (ptrdiff_t)size, size);
    }
}

void copy_line(const char *from, ptrdiff_t from_stride, char *to, ptrdiff_t to_stride, size_t count, size_t size) {
    if (from_stride == 1 && to_stride == 1) {
        memcpy(to, from, count * size);
    } else if (size == 4) {
        copy_strided(from, from_stride, to, to_stride, count, 4);
    } else if (size == 8) {
        copy_strided(from, from_stride, to, to_stride, count, 8);
    } else if (size == 2) {
        copy_strided(from, from_stride, to, to_stride, count, 2);
    } else {
        copy_strided(from, from_stride, to, to_stride, count, 1);
    }
}

/* Rows that are contiguous on both sides, and too short to repay a call of memcpy. False for any other length. */
static bool copy_short_rows(const char *from, ptrdiff_t from_bytes, char *to, ptrdiff_t to_bytes, size_t rows,
                            size_t bytes) {
#define COPY_ROWS_OF(size)                                                                                             \
    case size:                                                                                                         \
        for (ptrdiff_t i = 0; i < (ptrdiff_t)rows; i++) {                                                              \
            memcpy(to + i * to_bytes, from + i * from_bytes, size);                                                    \
        }                                                                                                              \
        return true
    switch (bytes) {
        COPY_ROWS_OF(8);
        COPY_ROWS_OF(12);
        COPY_ROWS_OF(16);
        COPY_ROWS_OF(32);
        COPY_ROWS_OF(64);
    default:
        return false;
    }
}

static void copy_tile(const job *run, const copy_plan *plan, size_t tile) {
    const view *from = &plan->from;
    const view *to = &plan->to;
    int outer = to->rank - 2;
    size_t across = divide_up(to->shape[outer + 1], plan->tile_columns);
    size_t down = divide_up(to->shape[outer], plan->tile_rows);
    size_t column = tile % across * plan->tile_columns;
    size_t row = tile / across % down * plan->tile_rows;
    size_t count = smaller(plan->tile_columns, to->shape[outer + 1] - column);
    ptrdiff_t size = (ptrdiff_t)to->element_size;
    ptrdiff_t source = view_offset(from, outer, tile / across / down) + (ptrdiff_t)column * from->strides[outer + 1];
    ptrdiff_t target = view_offset(to, outer, tile / across / down) + (ptrdiff_t)column * to->strides[outer + 1];
    size_t end = smaller(row + plan->tile_rows, to->shape[outer]);
    if (plan->transposes) {
        strided_rows lines = {(const float *)run->inputs[0] + source + row, from->strides[outer + 1]};
        run->kernels->transpose(lines, count, end - row,
                                (float *)run->output + target + (ptrdiff_t)row * to->strides[outer],
                                (size_t)to->strides[outer]);
        return;
    }
    const char *read = (const char *)run->inputs[0] + (source + (ptrdiff_t)row * from->strides[outer]) * size;
    char *written = (char *)run->output + (target + (ptrdiff_t)row * to->strides[outer]) * size;
    ptrdiff_t from_bytes = from->strides[outer] * size;
    ptrdiff_t to_bytes = to->strides[outer] * size;
    if (from->strides[outer + 1] == 1 && to->strides[outer + 1] == 1 &&
        copy_short_rows(read, from_bytes, written, to_bytes, end - row, count * to->element_size)) {
        return;
    }
    if (count <= SHORT_LINE && end - row > count) { /* as for the three channels of a picture */
        for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
            copy_line(read + i * from->strides[outer + 1] * size, from->strides[outer],
                      written + i * to->strides[outer + 1] * size, to->strides[outer], end - row, to->element_size);
        }
        return;
    }
    for (ptrdiff_t i = 0; i < (ptrdiff_t)(end - row); i++) {
        copy_line(read + i * from_bytes, from->strides[outer + 1], written + i * to_bytes, to->strides[outer + 1],
                  count, to->element_size);
    }
}

static void run_copy(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const copy_plan *plan = run->plan;
    size_t end = part_start(plan->tile_count, task + 1, run->step->task_count);
    for (size_t tile = part_start(plan->tile_count, task, run->step->task_count); tile < end; tile++) {
        copy_tile(run, plan, tile);
    }
}

void join_axes(view *from, view *to) {
    layout order = view_layout(to);
    int starts[MIAI_MAX_RANK + 1] = {0};
    int count = 1;
    int64_t unused;
    for (int end = 1; end <= to->rank; end++) {
        if (!view_merge(from, order, starts[count - 1], end, &unused) ||
            !view_merge(to, order, starts[count - 1], end, &unused)) {
            starts[count++] = end - 1;
        }
    }
    if (count == 1) {
        starts[count++] = 0;
    }
    starts[count] = to->rank;
    view old_from = *from;
    view old_to = *to;
    from->rank = to->rank = count;
    for (int axis = 0; axis < count; axis++) {
        from->shape[axis] = to->shape[axis] = view_extent(&old_to, order, starts[axis], starts[axis + 1]);
        view_merge(&old_from, order, starts[axis], starts[axis + 1], &from->strides[axis]);
        view_merge(&old_to, order, starts[axis], starts[axis + 1], &to->strides[axis]);
    }
}

step *emit_copy(builder *b, view from, view to) {
    copy_plan plan = {.from = from, .to = to};
    join_axes(&plan.from, &plan.to);
    int last = plan.to.rank - 1;
    bool is_contiguous = plan.from.strides[last] == 1;
    size_t width = larger(plan.to.shape[last], 1);
    plan.tile_columns = is_contiguous ? RUN_COLUMNS : TILE_COLUMNS;
    plan.tile_rows = is_contiguous ? larger(RUN_COLUMNS / width, 1) : TILE_ROWS * larger(TILE_COLUMNS / width, 1);
    plan.transposes = to.element_size == sizeof(float) && plan.from.strides[last - 1] == 1 &&
                      plan.from.strides[last] != 1 && plan.to.strides[last] == 1;
    plan.tile_count = view_extent(&plan.to, ROW_MAJOR, 0, last - 1) *
                      divide_up(plan.to.shape[last - 1], plan.tile_rows) *
                      divide_up(plan.to.shape[last], plan.tile_columns);
    size_t tasks = task_count_for(b, plan.tile_count, view_count(&to) / plan.tile_count);
    step *made = step_new(b, "copy", run_copy, tasks, &plan, sizeof plan);
    made->inputs[0] = from.at;
    made->output = to.at;
    step_emit(b, made);
    return made;
}

view ensure_packed(builder *b, view source, layout order) {
    if (view_is_packed(&source, order)) {
        return view_packed(source, order);
    }
    view copy = view_in_workspace(b, source, order);
    emit_copy(b, source, copy);
    return copy;
}

view ensure_fits(builder *b, view source, int rank, const int64_t *shape, const frame *cut, frame_strides *strides) {
    view wide = view_broadcast(source, rank, shape);
    if (view_fits(&wide, cut, strides)) {
        return wide;
    }
    /* Copying to another layout may be enough, without materialising the broadcast. */
    view narrow = wide;
    for (int axis = 0; axis < rank; axis++) {
        narrow.shape[axis] = wide.strides[axis] == 0 ? 1 : wide.shape[axis];
    }
    view candidate = view_broadcast(view_packed(narrow, cut->order), rank, shape);
    wide =
        view_broadcast(ensure_packed(b, view_fits(&candidate, cut, strides) ? narrow : wide, cut->order), rank, shape);
    view_fits(&wide, cut, strides);
    return wide;
}

view value_packed(builder *b, const miai_node *node, layout order) {
    return ensure_packed(b, value_view(b, node), order);
}
