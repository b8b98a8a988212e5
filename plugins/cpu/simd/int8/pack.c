#include "cpu/simd/int8/pack.h"

typedef struct pack_plan {
    const int8_kernels *with;
    int8_matrices source;
    size_t panels; /* of one matrix */
    size_t count;  /* of all */
} pack_plan;

static void pack_panel(const pack_plan *plan, size_t index, const uint8_t *from, uint32_t *to) {
    const int8_matrices *source = &plan->source;
    const size_t lanes = plan->with->lanes;
    const size_t word_elements = plan->with->word_elements;
    const size_t panel_words = int8_panel_words(plan->with, source->k_size);
    const size_t first = index % plan->panels * lanes;
    const size_t used = smaller(lanes, source->columns - first);
    const size_t run = source->k_size / source->taps;
    const ptrdiff_t column_stride = source->column_stride;
    const miai_dtype dtype = source->node->dtype;
    uint32_t *panel = memset(to + index * panel_words, 0, panel_words * sizeof *to);
    uint32_t *sums = panel + panel_words - lanes;
    from += view_offset(&source->stack, source->batch_axes, index / plan->panels);
    for (size_t k = 0; k < source->k_size; k++) {
        ptrdiff_t start = (ptrdiff_t)first * column_stride + (ptrdiff_t)(k / run) * source->tap_stride +
                          (ptrdiff_t)(k % run) * source->k_stride;
        uint32_t *line = panel + k / word_elements * lanes;
        size_t width = 32 / word_elements;
        size_t shift = k % word_elements * width;
        uint32_t mask = (1U << width) - 1;
        for (size_t i = 0; i < used; i++) {
            uint32_t element = (uint32_t)int8_as_signed(from[start + (ptrdiff_t)i * column_stride], dtype);
            line[i] |= (element & mask) << shift;
            sums[i] += element;
        }
    }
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

place int8_pack_right(builder *b, const int8_matrices *source, packed_weights **weights) {
    const miai_host *host = b->device->host;
    size_t matrices = view_extent(&source->stack, ROW_MAJOR, 0, source->batch_axes);
    pack_plan plan = {b->device->int8, *source, divide_up(source->columns, b->device->int8->lanes), 0};
    plan.count = matrices * plan.panels;
    size_t words = plan.count * int8_panel_words(plan.with, source->k_size);
    if (source->node->data) {
        miai_op op = source->tap_stride ? MIAI_OP_CONV : MIAI_OP_MATMUL;
        *weights = weights_acquire(b->device, (weights_key){source->node->content_id, op, matrices, 0, false}, words);
        b->failed |= !*weights;
        if (*weights && (*weights)->entry.references == 1) {
            host->parallel_for(host, plan.count, pack_constant_panel, &(packing){&plan, (*weights)->data});
        }
        return (place){PLACE_CONSTANT, 0, *weights ? (*weights)->data : NULL, 0};
    }
    view packed =
        view_in_workspace(b, (view){.element_size = sizeof(uint32_t), .rank = 1, .shape = {words}}, ROW_MAJOR);
    size_t tasks = task_count_for(b, plan.count, 2 * source->k_size * plan.with->lanes);
    step *made = step_new(b, "pack_i8", run_pack, tasks, &plan, sizeof plan);
    made->inputs[0] = source->stack.at;
    made->output = packed.at;
    step_emit(b, made);
    return packed.at;
}
