#include "cpu/simd/ops/byte_passes.h"

#include "cpu/simd/copy.h"

#define PIECE 1024 /* elements that tasks do not split */
/* The tasks of a range do not follow the threads, since their order decides between +0 and -0. */
#define RANGE_TASK 16384 /* elements */
#define MOST_RANGE_TASKS 256

typedef struct pass_plan {
    const int8_kernels *with;
    size_t count;
} pass_plan;

static size_t task_start(const job *run, size_t task) {
    size_t count = ((const pass_plan *)run->plan)->count;
    return smaller(part_start(divide_up(count, PIECE), task, run->step->task_count) * PIECE, count);
}

static void run_lookup(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const pass_plan *plan = run->plan;
    size_t first = task_start(run, task);
    plan->with->look_up(run->inputs[0], (const uint8_t *)run->inputs[1] + first, task_start(run, task + 1) - first,
                        (uint8_t *)run->output + first);
}

void emit_lookup(builder *b, const miai_node *node) {
    view indices = value_view(b, node->inputs[1]);
    layout order = view_layout(&indices);
    pass_plan plan = {b->device->int8, miai_node_count(node)};
    step *made = step_new(b, "lookup_i8", run_lookup, task_count_for(b, divide_up(plan.count, PIECE), PIECE / 2), &plan,
                          sizeof plan);
    made->inputs[0] = value_packed(b, node->inputs[0], ROW_MAJOR).at;
    made->inputs[1] = ensure_packed(b, indices, order).at;
    step_emit_node(b, made, node, order);
}

static void run_range(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const pass_plan *plan = run->plan;
    size_t first = task_start(run, task);
    plan->with->find_range((const float *)run->inputs[0] + first, task_start(run, task + 1) - first,
                           (float *)run->output + 2 * task);
}

/* Each task writes two floats. The range of those is that of the tensor. */
static step *range_step(builder *b, place source, size_t count, size_t tasks) {
    pass_plan plan = {b->device->int8, count};
    step *made = step_new(b, "range", run_range, tasks, &plan, sizeof plan);
    made->inputs[0] = source;
    made->output =
        view_in_workspace(b, (view){.element_size = sizeof(float), .rank = 1, .shape = {2 * tasks}}, ROW_MAJOR).at;
    step_emit(b, made);
    return made;
}

void emit_range(builder *b, const miai_node *smallest, const miai_node *largest) {
    view source = value_view(b, smallest->inputs[0]);
    size_t count = view_count(&source);
    size_t tasks = smaller(divide_up(count, RANGE_TASK), MOST_RANGE_TASKS);
    step *made = range_step(b, ensure_packed(b, source, view_layout(&source)).at, count, tasks);
    made = tasks > 1 ? range_step(b, made->output, 2 * tasks, 1) : made;
    const miai_node *nodes[] = {smallest, largest};
    for (size_t i = 0; i < 2; i++) {
        value *known = &b->values[nodes[i]->index];
        known->owner = made;
        known->stored = view_of_shape(nodes[i]);
        known->stored.at = made->output;
        known->stored.at.offset += (ptrdiff_t)(i * sizeof(float));
    }
}
