#include "cpu/simd/int8/pack.h"

#include <stdlib.h>

#define MOST_SPLIT_PERCENT 30 /* of the vectors of weights. With more, the usual kernels are as fast */

typedef struct pack_plan {
    const int8_kernels *with;
    int8_matrices source;
    size_t column_bytes;
    size_t panels;  /* of one matrix */
    size_t count;   /* of all */
    size_t vectors; /* of columns, in all matrices */
    size_t bytes;
} pack_plan;

weights_key int8_key(const miai_node *weights, int8_form form, uint64_t variant) {
    const uint64_t odd = 0x9e3779b97f4a7c15U;
    return (weights_key){.content_id = weights->content_id, .groups = (size_t)((variant * odd + (uint64_t)form) * odd)};
}

packed_weights *int8_acquire(builder *b, weights_key key, size_t bytes) {
    packed_weights *packed = weights_acquire(b->device, key, divide_up(bytes, sizeof(float)));
    b->failed |= !packed;
    return packed;
}

static void pack_panel(const pack_plan *plan, size_t index, const uint8_t *from, uint8_t *to) {
    const int8_matrices *source = &plan->source;
    size_t width = plan->with->tile_vectors * plan->with->lanes;
    size_t matrix = index / plan->panels;
    size_t first = index % plan->panels * width;
    int8_columns columns = source->columns;
    size_t position = matrix * round_up(columns.count, plan->with->lanes) + first;
    columns.first = from;
    if (columns.channels > 0) {
        columns.first +=
            view_offset(&source->stack, source->batch_axes, matrix) + (ptrdiff_t)first * columns.column_stride;
    }
    columns.count = smaller(width, columns.count - first);
    plan->with->pack_panel(&columns, to + position * plan->column_bytes);
}

static void run_pack(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const pack_plan *plan = run->plan;
    size_t end = part_start(plan->count, task + 1, run->step->task_count);
    for (size_t index = part_start(plan->count, task, run->step->task_count); index < end; index++) {
        pack_panel(plan, index, run->inputs[0], run->output);
    }
}

typedef struct packing {
    const pack_plan *plan;
    void *to;
} packing;

static void pack_constant_panel(void *user, size_t task, size_t worker) {
    (void)worker;
    const packing *work = user;
    pack_panel(work->plan, task, work->plan->source.node->data, work->to);
}

static pack_plan plan_packing(const int8_kernels *with, const int8_matrices *source) {
    const int8_columns *columns = &source->columns;
    size_t matrices = view_extent(&source->stack, ROW_MAJOR, 0, source->batch_axes);
    pack_plan plan = {.with = with, .source = *source};
    plan.source.columns.flip = int8_flip(source->node->dtype, MIAI_I8);
    plan.column_bytes = int8_column_bytes(with->word_elements, columns->runs, columns->taps * columns->channels);
    plan.panels = divide_up(columns->count, with->tile_vectors * with->lanes);
    plan.count = matrices * plan.panels;
    plan.vectors = matrices * divide_up(columns->count, with->lanes);
    plan.bytes = plan.vectors * with->lanes * plan.column_bytes;
    return plan;
}

static void pack_now(const builder *b, const pack_plan *plan, void *to) {
    b->device->host->parallel_for(b->device->host, plan->count, pack_constant_panel, &(packing){plan, to});
}

/* Counts the vectors that must be split. Unless `starts` is NULL, this splits them too. */
static size_t split_panels(const pack_plan *plan, uint8_t *panels, size_t *starts) {
    const int8_kernels *with = plan->with;
    const int8_columns *columns = &plan->source.columns;
    const size_t vector_bytes = with->lanes * sizeof(uint32_t);
    size_t run_words = divide_up(columns->taps * columns->channels, with->word_elements);
    int8_rest *rests = starts ? (int8_rest *)(starts + plan->vectors + 1) : NULL;
    size_t count = 0;
    for (size_t panel = 0; panel < plan->count; panel++) {
        size_t vectors = smaller(with->tile_vectors,
                                 divide_up(columns->count, with->lanes) - panel % plan->panels * with->tile_vectors);
        for (size_t v = 0; v < vectors; v++) {
            count += with->split_vectors(panels + (vectors + v) * vector_bytes, vectors * vector_bytes, columns->runs,
                                         run_words, rests ? rests + count : NULL);
            if (starts) {
                *++starts = count;
            }
        }
        panels += vectors * with->lanes * plan->column_bytes;
    }
    return count;
}

/* NULL if too many vectors would be split. */
static packed_weights *pack_and_split(builder *b, const pack_plan *plan, weights_key key) {
    uint8_t *whole = malloc(plan->bytes);
    if (!whole) {
        b->failed = true;
        return NULL;
    }
    pack_now(b, plan, whole);
    size_t count = split_panels(plan, whole, NULL);
    size_t bytes = plan->bytes + (plan->vectors + 1) * sizeof(size_t) + count * sizeof(int8_rest);
    bool gains = count * plan->with->lanes * sizeof(uint32_t) <= plan->bytes / 100 * MOST_SPLIT_PERCENT;
    packed_weights *weights = gains ? int8_acquire(b, key, bytes) : NULL;
    if (weights) {
        uint8_t *panels = memcpy(weights->data, whole, plan->bytes);
        split_panels(plan, panels, memset(panels + plan->bytes, 0, sizeof(size_t)));
    }
    free(whole);
    return weights;
}

static int8_panels panels_in(packed_weights *weights, const pack_plan *plan) {
    place at = {PLACE_CONSTANT, 0, weights ? weights->data : NULL, 0};
    return (int8_panels){at, plan->with, weights, plan->bytes, plan->vectors};
}

/* What an earlier plan has packed tells which kernels take the constant. */
static int8_panels pack_constant(builder *b, const int8_matrices *source, int8_form form) {
    const int8_kernels *with = b->device->int8;
    size_t matrices = view_extent(&source->stack, ROW_MAJOR, 0, source->batch_axes);
    weights_key key = int8_key(source->node, form, 2 * matrices);
    packed_weights *weights = weights_find(b->device, key);
    if (!weights && with->for_constants) {
        pack_plan split = plan_packing(with->for_constants, source);
        weights_key split_key = int8_key(source->node, form, 2 * matrices + 1);
        weights = weights_find(b->device, split_key);
        weights = weights ? weights : pack_and_split(b, &split, split_key);
        if (weights) {
            return panels_in(weights, &split);
        }
    }
    pack_plan plan = plan_packing(with, source);
    if (!weights && (weights = int8_acquire(b, key, plan.bytes))) {
        pack_now(b, &plan, weights->data);
    }
    return panels_in(weights, &plan);
}

int8_panels int8_pack_right(builder *b, const int8_matrices *source, int8_form form) {
    const int8_kernels *with = b->device->int8;
    if (source->node->data) {
        return pack_constant(b, source, form);
    }
    pack_plan plan = plan_packing(with, source);
    view packed = view_in_workspace(b, (view){.element_size = 1, .rank = 1, .shape = {plan.bytes}}, ROW_MAJOR);
    size_t tasks = task_count_for(b, plan.count, plan.bytes / plan.count);
    step *made = step_new(b, "pack_i8", run_pack, tasks, &plan, sizeof plan);
    made->inputs[0] = source->stack.at;
    made->output = packed.at;
    step_emit(b, made);
    return (int8_panels){.at = packed.at, .with = with};
}
