#include "cpu/simd/direct/layer.h"

#define LONGEST_CHAIN 8
#define LEAST_CHAINED_FLOATS 150000 /* of an image, for each thread; a smaller one stays in L2 anyway */
#define MOST_CHAIN_FLOATS 131072    /* of a chain's lines */
#define MOST_CHAIN_WEIGHTS 16384    /* with more, the products hide the memory traffic anyway */
#define LINES_FOR_EACH_REPEATED 20  /* of a task, for each line that it computes again for its first windows */
#define MOST_TASKS_PER_THREAD 8

const direct_kernels *direct_kernels_for(const builder *b, size_t channels) {
    const direct_kernels *own = b->device->direct;
    return own->narrower && channels <= own->narrower->lanes ? own->narrower : own;
}

static const float *sample_of(const job *run, size_t sample) {
    const layer_plan *plan = run->plan;
    return (const float *)run->inputs[0] + (ptrdiff_t)sample * plan->conv.strides.sample;
}

static void run_layer(const job *run, size_t task, void *scratch) {
    const layer_plan *plan = run->plan;
    size_t row_tasks = run->step->task_count / plan->column_blocks;
    tile_epilogue epilogue;
    split_epilogue(run, plan->column_blocks == 1, &epilogue);
    block_work work = {.run = run, .column_block = task / row_tasks, .epilogue = &epilogue, .band = scratch};
    block_cursor cursor = blocks_of_task(&plan->blocks, task % row_tasks, row_tasks);
    for (work.is_first = true; next_block(&plan->blocks, &cursor, &work.block); work.is_first = false) {
        work.image = sample_of(run, work.block.sample);
        work.output = tile_output_at(&epilogue, work.block.sample, work.block.y * plan->blocks.width + work.block.x,
                                     work.band + plan->band_floats);
        plan->run_block(&work);
    }
}

/* A layer of a chain, while a task runs. */
typedef struct chain_link {
    job run;
    tile_epilogue epilogue;
    size_t next_line; /* the first that it has not computed */
} chain_link;

/* The feeders' operands and weights are all constants. */
static void start_links(const job *run, chain_link *links) {
    for (const step *layer = run->step; layer; layer = ((const layer_plan *)layer->plan)->feeder, links++) {
        links->run = *run;
        links->run.step = layer;
        links->run.plan = layer->plan;
        links->run.inputs[2] = layer->inputs[2].kind == PLACE_NONE ? NULL : run->inputs[3];
        if (layer != run->step) {
            links->run.inputs[1] = layer->inputs[1].data;
            for (size_t i = 0; i < layer->epilogue.count; i++) {
                place at = layer->epilogue.places[i];
                links->run.stages[i] = layer->epilogue.stages[i];
                links->run.stages[i].data = at.data ? (float *)((const char *)at.data + at.offset) : NULL;
            }
        }
        split_epilogue(&links->run, true, &links->epilogue);
    }
}

/* Computes one line: into `ring_line`, or through the step's own store if that is NULL. */
static void run_line(chain_link *link, size_t sample, size_t y, float *ring_line, float *scratch) {
    const layer_plan *plan = link->run.plan;
    block_work work = {.run = &link->run, .epilogue = &link->epilogue, .band = scratch};
    bool is_merged = plan->blocks.lines != plan->lines;
    size_t start = is_merged && !plan->feeder ? y * plan->width : 0;
    work.image = plan->feeder ? scratch + plan->ring_offset : sample_of(&link->run, sample);
    if (ring_line) {
        link->run.stages[link->run.step->epilogue.count - 1].data = ring_line;
    }
    for (size_t x = 0; x < plan->width; x += work.block.width) {
        size_t width = smaller(plan->blocks.most_width, plan->width - x);
        work.block = (image_block){sample, is_merged ? 0 : y, 1, start + x, width};
        work.output = tile_output_at(&link->epilogue, ring_line ? 0 : sample, ring_line ? x : y * plan->width + x,
                                     scratch + plan->band_floats);
        plan->run_block(&work);
    }
}

static void feed_line(chain_link *link, size_t sample, size_t y, float *scratch) { // NOLINT(misc-no-recursion)
    const layer_plan *plan = link->run.plan;
    if (!plan->feeder) {
        return;
    }
    const conv_shape *conv = &plan->conv.shape;
    const layer_plan *before = plan->feeder->plan;
    chain_link *feeder = link + 1;
    size_t top = y * conv->strides[0];
    size_t end = smaller(larger(top + plan->ring_lines, conv->pads[0]) - conv->pads[0], before->lines);
    feeder->next_line = larger(feeder->next_line, larger(top, conv->pads[0]) - conv->pads[0]);
    for (; feeder->next_line < end; feeder->next_line++) {
        size_t slot = feeder->next_line % plan->ring_lines;
        feed_line(feeder, sample, feeder->next_line, scratch);
        run_line(feeder, sample, feeder->next_line,
                 scratch + plan->ring_offset + slot * before->width * conv->in_channels, scratch);
    }
}

static void run_chain(const job *run, size_t task, void *scratch) {
    const layer_plan *plan = run->plan;
    size_t lines = plan->conv.shape.samples * plan->lines;
    size_t first = lines * task / run->step->task_count;
    chain_link links[LONGEST_CHAIN];
    start_links(run, links);
    for (size_t line = first; line < lines * (task + 1) / run->step->task_count; line++) {
        for (size_t i = 0; i < LONGEST_CHAIN && (line == first || line % plan->lines == 0); i++) {
            links[i].next_line = 0;
        }
        feed_line(links, line / plan->lines, line % plan->lines, scratch);
        run_line(links, line / plan->lines, line % plan->lines, NULL, scratch);
    }
}

static size_t block_scratch(const layer_plan *plan) {
    size_t points = plan->blocks.most_lines * plan->blocks.most_width;
    return round_up(plan->band_floats + tile_scratch_floats(points, plan->conv.shape.out_channels), MIAI_ALIGNMENT);
}

step *layer_step(builder *b, const char *kernel, size_t tasks, const layer_plan *plan, size_t plan_bytes) {
    step *made = step_new(b, kernel, run_layer, tasks, plan, plan_bytes);
    made->scratch_floats = block_scratch(plan);
    return made;
}

static bool is_layer(const step *any) {
    return any && (any->run == run_layer || any->run == run_chain);
}

bool follows_light_layer(builder *b, const miai_node *image) {
    value_view(b, image);
    const step *before = b->values[image->index].owner;
    return is_layer(before) && ((const layer_plan *)before->plan)->weight_floats <= MOST_CHAIN_WEIGHTS;
}

/* Whether the step is a layer whose only result is `image`, and whose epilogue is the same for every point. */
static bool can_feed(const step *feeder, const miai_node *image) {
    if (!is_layer(feeder)) {
        return false;
    }
    const layer_plan *plan = feeder->plan;
    const step_epilogue *epilogue = &feeder->epilogue;
    bool can = feeder->inputs[1].kind <= PLACE_CONSTANT && plan->column_blocks == 1 && plan->lines > 1 &&
               plan->width > 1 && (int64_t)plan->lines == image->shape[2] && (int64_t)plan->width == image->shape[3] &&
               (int64_t)plan->conv.shape.out_channels == image->shape[1] &&
               (int64_t)plan->conv.shape.samples == image->shape[0] &&
               epilogue->stages[epilogue->count - 1].kind == STAGE_STORE;
    for (size_t i = 0; can && i + 1 < epilogue->count; i++) {
        const stage *each = &epilogue->stages[i];
        can = epilogue->places[i].kind <= PLACE_CONSTANT && each->point_stride == 0 && each->sample_stride == 0;
    }
    return can;
}

static size_t ring_floats(const layer_plan *plan) {
    const layer_plan *before = plan->feeder->plan;
    return round_up(plan->ring_lines * before->width * plan->conv.shape.in_channels, MIAI_ALIGNMENT);
}

/* The most tasks that repeat only a small part of the work, or 0 if the chain does not pay. */
static size_t count_chain_tasks(const builder *b, const layer_plan *last) {
    size_t samples = last->conv.shape.samples;
    size_t tasks = smaller(samples * last->lines, b->threads == 1 ? 1 : b->threads * MOST_TASKS_PER_THREAD);
    size_t weights = last->weight_floats;
    size_t floats = 0;
    size_t length = 1;
    size_t repeated = 0;
    for (const layer_plan *plan = last; plan->feeder; plan = plan->feeder->plan, length++) {
        const layer_plan *before = plan->feeder->plan;
        size_t stride = plan->conv.shape.strides[0];
        repeated = repeated * stride + larger(plan->ring_lines, stride) - stride;
        size_t cuts = repeated ? before->lines / (LINES_FOR_EACH_REPEATED * repeated) : before->lines;
        tasks = smaller(tasks, samples * (cuts + 1));
        floats += ring_floats(plan);
        weights += before->weight_floats;
    }
    bool fits = length <= LONGEST_CHAIN && floats <= MOST_CHAIN_FLOATS && weights <= MOST_CHAIN_WEIGHTS;
    return fits ? tasks - tasks % b->threads : 0;
}

static void lay_out_chain(step *last) {
    size_t floats = 0;
    for (const step *layer = last; layer; layer = ((const layer_plan *)layer->plan)->feeder) {
        floats = larger(floats, block_scratch(layer->plan));
    }
    for (layer_plan *plan = last->plan; plan->feeder; plan = plan->feeder->plan) {
        plan->ring_offset = floats;
        floats += ring_floats(plan);
    }
    last->scratch_floats = floats;
}

/* The feeder was emitted a moment ago, when the layer asked for its image. This takes it out of the program again. */
static void take_in_feeder(builder *b, step *made, const miai_node *image) {
    layer_plan *plan = made->plan;
    const conv_shape *conv = &plan->conv.shape;
    const value *known = &b->values[image->index];
    step *feeder = known->owner;
    if (image->use_count > 1 || known->output_number > 0 || made->inputs[0].kind != PLACE_WORKSPACE ||
        feeder != b->code->steps[b->code->step_count - 1] || !can_feed(feeder, image) ||
        miai_node_count(image) < LEAST_CHAINED_FLOATS * b->threads) {
        return;
    }
    plan->feeder = feeder;
    plan->ring_lines = (conv->taps[0] - 1) * conv->dilations[0] + 1;
    size_t tasks = count_chain_tasks(b, plan);
    if (tasks == 0) {
        plan->feeder = NULL;
        plan->ring_lines = 0;
        return;
    }
    b->code->step_count--;
    b->code->buffers[made->inputs[0].index].bytes = 0;
    for (size_t i = 0; i <= image->index; i++) {
        b->values[i].owner = b->values[i].owner == feeder ? made : b->values[i].owner;
    }
    made->run = run_chain;
    made->task_count = tasks;
    made->inputs[0] = feeder->inputs[0];
    made->inputs[3] = feeder->inputs[feeder->run == run_chain ? 3 : 2];
    memset(made->kernel, 0, sizeof made->kernel);
    step_name_add(made, "conv_chain");
    lay_out_chain(made);
}

void open_layer(builder *b, step *made, const miai_node *node, bool can_follow) {
    if (!b->failed) {
        layer_plan *plan = made->plan;
        plan->lines = (size_t)node->shape[2];
        plan->width = (size_t)node->shape[3];
        if (can_follow && plan->column_blocks == 1 && plan->lines > 1 && plan->width > 1) {
            take_in_feeder(b, made, node->inputs[0]);
        }
    }
    step_open(b, made, node, (frame){NHWC, 1, 3});
}
