/* Direct convolution with packed filters that stay in L2. */
#include "cpu/simd/direct/band.h"
#include "cpu/simd/direct/layer.h"
#include "cpu/simd/direct/steps.h"

#define MOST_HALVED_VECTORS 3
#define LONGEST_SUM (2 * SUM_BLOCK)
#define FEW_PLANES 8      /* an NCHW input with more channels is transposed */
#define EPILOGUE_CYCLES 6 /* for each vector */
#define LEAST_PIECES 6    /* for each thread; with fewer, the threads share the columns instead */

typedef struct dense_plan {
    layer_plan layer;
    band_plan band;
    filter_panels panels;
    ptrdiff_t factor_stride; /* between samples, in inputs[2] */
    int32_t offsets[LONGEST_SUM];
} dense_plan;

static size_t first_column_of(const filter_panels *shape, size_t panel) {
    return panel / shape->count * shape->columns + filter_panel_start(shape, panel % shape->count);
}

static void run_dense_block(const block_work *part) {
    const job *run = part->run;
    const dense_plan *plan = run->plan;
    const filter_panels *shape = &plan->panels;
    size_t panel_count = plan->band.conv.shape.groups * shape->count;
    band_source source = {.image = part->image, .kernels = run->kernels, .direct = plan->layer.direct};
    if (run->inputs[2]) {
        source.factors = (const float *)run->inputs[2] + (ptrdiff_t)part->block.sample * plan->factor_stride;
    }
    dense_work work = {.weights = run->inputs[1], .panels = *shape, .end_panel = panel_count, .output = part->output};
    size_t first = 0;
    size_t end = plan->band.conv.shape.out_channels;
    if (plan->layer.column_blocks > 1) {
        work.first_panel = part_start(panel_count, part->column_block, plan->layer.column_blocks);
        work.end_panel = part_start(panel_count, part->column_block + 1, plan->layer.column_blocks);
        first = first_column_of(shape, work.first_panel);
        end = first_column_of(shape, work.end_panel);
    }
    work.has_cold_weights = part->is_first;
    work.windows = band_windows(&plan->band, &source, &part->block, part->band);
    work.windows.offsets = plan->offsets;
    plan->layer.direct->dense(&work);
    finish_epilogue_of(part->epilogue, &work.output, part->block.lines * part->block.width, first, end);
}

/* Where half a vector costs half as much, 24 or 40 columns need not pay for 32 or 48. */
static const direct_kernels *dense_kernels_for(const builder *b, size_t columns) {
    const direct_kernels *own = b->device->direct;
    bool ends_in_half = (columns - 1) % own->lanes < own->lanes / 2 && columns < MOST_HALVED_VECTORS * own->lanes;
    return b->device->splits_vectors && ends_in_half ? own->narrower : direct_kernels_for(b, columns);
}

static filter_panels filter_panels_of(size_t columns, size_t lanes) {
    size_t vectors = divide_up(columns, lanes);
    size_t count = divide_up(vectors, 3);
    return (filter_panels){lanes, columns, vectors * lanes, count, larger(vectors, 2) - 2 * count};
}

static void pack_panel(const float *filters, size_t count, size_t channels, size_t taps, size_t width, float *panel) {
    for (size_t tap = 0; tap < taps; tap++) {
        for (size_t c = 0; c < channels; c++, panel += width) {
            for (size_t i = 0; i < width; i++) {
                panel[i] = i < count ? filters[(i * channels + c) * taps + tap] : 0;
            }
        }
    }
}

static place pack_filters(builder *b, step *user, const dense_plan *plan, const miai_node *filters) {
    const conv_shape *conv = &plan->band.conv.shape;
    const filter_panels *shape = &plan->panels;
    size_t channels = conv->in_channels / conv->groups;
    size_t taps = conv->taps[0] * conv->taps[1];
    weights_key key = {.content_id = filters->content_id, .op = MIAI_OP_CONV, .groups = conv->groups};
    key.winograd_tile = 1; /* with a tile of one output, Winograd's method is direct convolution */
    user->weights =
        b->failed ? NULL : weights_acquire(b->device, key, conv->groups * shape->padded_columns * channels * taps);
    b->failed |= !user->weights;
    if (!user->weights) {
        return (place){0};
    }
    for (size_t i = 0; user->weights->entry.references == 1 && i < conv->groups * shape->count; i++) {
        size_t start = filter_panel_start(shape, i % shape->count);
        pack_panel((const float *)filters->data + first_column_of(shape, i) * channels * taps, shape->columns - start,
                   channels, taps, filter_panel_start(shape, i % shape->count + 1) - start,
                   user->weights->data + (i / shape->count * shape->padded_columns + start) * channels * taps);
    }
    return (place){PLACE_CONSTANT, 0, user->weights->data, 0};
}

/* The input of a convolution, as an image and, after a squeeze-and-excite block, a factor for each channel. */
typedef struct scaled_image {
    view image, factors;
    bool is_scaled;
} scaled_image;

/* A Mul by such factors needs no step, if it is all that its step does so far and only the convolution reads it. */
static scaled_image find_input(builder *b, const miai_node *input) {
    const value *known = &b->values[input->index];
    bool is_alone = input->op == MIAI_OP_MUL && known->is_open && known->tail == input->index &&
                    input->use_count == 1 && known->output_number == 0;
    for (size_t i = 0; is_alone && i < 2; i++) {
        view image = view_broadcast(value_view(b, input->inputs[i]), input->rank, input->shape);
        view factors = view_broadcast(value_view(b, input->inputs[1 - i]), input->rank, input->shape);
        bool is_flat =
            (factors.strides[2] == 0 || factors.shape[2] == 1) && (factors.strides[3] == 0 || factors.shape[3] == 1);
        if (is_flat && factors.strides[1] == 1 && image.strides[1] == 1) {
            return (scaled_image){image, factors, true};
        }
    }
    return (scaled_image){.image = value_view(b, input)};
}

static band_kind band_kind_for(const image_conv *conv, bool is_scaled) {
    bool is_interleaved = conv->strides.channel == 1;
    bool has_few_planes = conv->strides.point == 1 && conv->shape.in_channels <= FEW_PLANES;
    if (!is_scaled && (is_interleaved || has_few_planes) && can_read_in_place(conv)) {
        return BAND_IN_PLACE;
    }
    return has_few_planes && !is_interleaved ? BAND_PLANAR : BAND_INTERLEAVED;
}

static size_t split_into_tasks(const builder *b, dense_plan *plan, size_t k_size, cpu_knobs knobs) {
    const conv_shape *conv = &plan->band.conv.shape;
    size_t panel_count = conv->groups * plan->panels.count;
    size_t vectors = conv->groups * plan->panels.padded_columns / plan->panels.lanes;
    size_t cycles = plan->layer.blocks.pieces * TILE_POINTS * vectors * (k_size + EPILOGUE_CYCLES);
    size_t tasks = limit_band_tasks(b, &plan->band, block_task_count(b, &plan->layer.blocks, cycles));
    tasks = knobs.tasks_per_thread ? knobs.tasks_per_thread * b->threads : tasks;
    plan->layer.column_blocks = knobs.column_blocks ? smaller(knobs.column_blocks, panel_count) : 1;
    if (!knobs.column_blocks && tasks > 1 && plan->layer.blocks.pieces < LEAST_PIECES * b->threads) {
        size_t most = smaller(b->threads, panel_count);
        plan->layer.column_blocks = panel_count % most == 0 || plan->layer.blocks.pieces < b->threads ? most : 1;
    }
    return plan->layer.column_blocks * smaller(divide_up(tasks, plan->layer.column_blocks), plan->layer.blocks.pieces);
}

step *open_dense_conv(builder *b, const conv_shape *conv, cpu_knobs knobs, const miai_node *node) {
    size_t k_size = conv->in_channels / conv->groups * conv->taps[0] * conv->taps[1];
    if (k_size == 0 || k_size > (b->device->host->reproducible ? SUM_BLOCK : LONGEST_SUM)) {
        return NULL;
    }
    scaled_image input = find_input(b, node->inputs[0]);
    image_conv whole = image_conv_of(conv, &input.image);
    dense_plan plan;
    plan.layer =
        (layer_plan){.run_block = run_dense_block, .conv = whole, .weight_floats = k_size * conv->out_channels};
    plan.layer.direct = dense_kernels_for(b, conv->out_channels / conv->groups);
    plan.panels = filter_panels_of(conv->out_channels / conv->groups, plan.layer.direct->lanes);
    plan.factor_stride = input.factors.strides[0];
    plan.layer.blocks = block_plan_of(&whole.shape, TILE_POINTS);
    limit_block_points(&plan.layer.blocks,
                       larger(tile_scratch_points(conv->out_channels), whole.shape.taps[0] > 1 ? 384 : 96));
    if (!plan_band(&plan.band, band_kind_for(&whole, input.is_scaled), &whole, 1, &plan.layer.blocks)) {
        return NULL;
    }
    list_window_offsets(&plan.band, true, plan.offsets);
    size_t tasks = split_into_tasks(b, &plan, k_size, knobs);
    plan.layer.band_floats = plan.band.floats;
    size_t bytes = offsetof(dense_plan, offsets) + k_size * sizeof *plan.offsets;
    step *made = layer_step(b, "conv_direct", tasks, &plan.layer, bytes);
    made->inputs[0] = input.image.at;
    made->inputs[1] = pack_filters(b, made, &plan, node->inputs[1]);
    if (input.is_scaled) {
        value *product = &b->values[node->inputs[0]->index];
        product->is_open = false;
        product->owner = made;
        made->inputs[2] = input.factors.at;
    }
    open_layer(b, made, node, conv_is_pointwise(conv) && !input.is_scaled);
    return made;
}
