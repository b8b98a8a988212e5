#include "cpu/simd/int8/pack.h"

typedef struct pack_plan {
    const int8_kernels *with;
    int8_matrices source;
    size_t column_bytes;
    size_t panels; /* of one matrix */
    size_t count;  /* of all */
    size_t bytes;
} pack_plan;

packed_weights *int8_acquire(builder *b, const miai_node *weights, int8_form form, uint64_t variant, size_t bytes) {
    const uint64_t odd = 0x9e3779b97f4a7c15U;
    weights_key key = {.content_id = weights->content_id + (variant * odd + (uint64_t)form) * odd};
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
    plan.bytes = matrices * round_up(columns->count, with->lanes) * plan.column_bytes;
    return plan;
}

static bool has_7_bits(const miai_node *weights) {
    const size_t piece = 64; /* a fixed count, which the compiler vectorises */
    const uint8_t *bytes = weights->data;
    const uint8_t flip = int8_flip(weights->dtype, MIAI_I8);
    size_t count = miai_node_count(weights);
    uint8_t largest = 0;
    for (size_t at = 0; at < count && largest <= 2 * INT8_7_BITS; at += piece) {
        uint8_t last[64];
        const uint8_t *from =
            count - at < piece ? memcpy(memset(last, flip, piece), bytes + at, count - at) : bytes + at;
        for (size_t i = 0; i < piece; i++) {
            uint8_t shifted = (uint8_t)((from[i] ^ flip) + INT8_7_BITS);
            largest = shifted > largest ? shifted : largest;
        }
    }
    return largest <= 2 * INT8_7_BITS;
}

/* Without `weights` if these kernels cannot take the constant. One that an earlier plan packed has passed that test. */
static int8_panels pack_constant(builder *b, const int8_kernels *with, const int8_matrices *source, int8_form form) {
    const miai_host *host = b->device->host;
    pack_plan plan = plan_packing(with, source);
    bool needs_7_bits = with != b->device->int8;
    packed_weights *weights =
        int8_acquire(b, source->node, form, 2 * (plan.count / plan.panels) + needs_7_bits, plan.bytes);
    bool is_new = weights && weights->entry.references == 1;
    if (is_new && needs_7_bits && !has_7_bits(source->node)) {
        weights_release(b->device, weights);
        weights = NULL;
    } else if (is_new) {
        host->parallel_for(host, plan.count, pack_constant_panel, &(packing){&plan, weights->data});
    }
    return (int8_panels){{PLACE_CONSTANT, 0, weights ? weights->data : NULL, 0}, with, weights};
}

int8_panels int8_pack_right(builder *b, const int8_matrices *source, int8_form form) {
    const int8_kernels *with = b->device->int8;
    if (source->node->data) {
        int8_panels narrow = with->for_7_bits ? pack_constant(b, with->for_7_bits, source, form) : (int8_panels){0};
        return narrow.weights ? narrow : pack_constant(b, with, source, form);
    }
    pack_plan plan = plan_packing(with, source);
    view packed = view_in_workspace(b, (view){.element_size = 1, .rank = 1, .shape = {plan.bytes}}, ROW_MAJOR);
    size_t tasks = task_count_for(b, plan.count, plan.bytes / plan.count);
    step *made = step_new(b, "pack_i8", run_pack, tasks, &plan, sizeof plan);
    made->inputs[0] = source->stack.at;
    made->output = packed.at;
    step_emit(b, made);
    return (int8_panels){packed.at, with, NULL};
}
