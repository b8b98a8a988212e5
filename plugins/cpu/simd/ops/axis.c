/* Ops that work on each line along one axis. Threads divide the lines between them, and never split a line. */
#include "cpu/scalar/definitions.h"
#include "cpu/scalar/sums.h"
#include "cpu/simd/copy.h"
#include "cpu/simd/ops/ops.h"

#define CHUNK 256

/* Fewer items are merged, since each pass of a radix sort has a fixed cost. */
#define FEWEST_FOR_RADIX 128

typedef struct axis_plan {
    const miai_node *node;
    size_t outer, length, inner;
    size_t wanted; /* how many results at the start of each line are read */
} axis_plan;

/* ---- CumSum and ArgSort move their axis innermost, so that each line is contiguous ---- */

/* TopK is a Slice of an ArgSort. So if only Slices read a node, the results past their ends need not be found. */
static size_t count_wanted(const miai_graph *graph, const miai_node *node) {
    int64_t axis = node->attrs->axis;
    int64_t end = 1;
    size_t slice_count = 0;
    for (size_t i = node->index + 1; i < graph->node_count && slice_count < node->use_count; i++) {
        const miai_node *reader = graph->nodes[i];
        if (reader->op == MIAI_OP_SLICE && reader->inputs[0] == node && reader->attrs->steps.items[axis] == 1) {
            int64_t own_end = reader->attrs->starts.items[axis] + reader->shape[axis];
            end = own_end > end ? own_end : end;
            slice_count++;
        }
    }
    return (size_t)(slice_count == node->use_count ? end : node->shape[axis]);
}

static void plan_lines(builder *b, const miai_node *node, const char *kernel, task_fn run, size_t wanted,
                       size_t element_cycles, size_t element_scratch_bytes) {
    int axis = (int)node->attrs->axis;
    layout order = ROW_MAJOR;
    for (int position = axis; position < node->rank; position++) {
        order.axes[position] = position + 1 < node->rank ? position + 1 : axis;
    }
    size_t length = (size_t)node->shape[axis];
    axis_plan plan = {node, miai_node_count(node) / length, length, 1, wanted};
    step *made = step_new(b, kernel, run, task_count_for(b, plan.outer, length * element_cycles), &plan, sizeof plan);
    made->scratch_floats = length * element_scratch_bytes / sizeof(float);
    made->inputs[0] = value_packed(b, node->inputs[0], order).at;
    step_emit_node(b, made, node, order);
}

static void sum_floats(const float *x, size_t count, float *sums) {
    double total = -0.0;
    for (size_t i = 0; i < count; i++) {
        total += x[i];
        sums[i] = (float)total;
    }
}

static void sum_doubles(const double *x, size_t count, double *sums) {
    double total = -0.0;
    for (size_t i = 0; i < count; i++) {
        sums[i] = total += x[i];
    }
}

static void sum_integers(scalar_source x, size_t first, size_t count, void *sums) {
    uint64_t values[CHUNK];
    uint64_t total = 0;
    for (size_t done = 0; done < count; done += CHUNK) {
        size_t size = smaller(CHUNK, count - done);
        scalar_load_integers(values, x, (int64_t)(first + done), 1, size);
        for (size_t i = 0; i < size; i++) {
            values[i] = total += values[i];
        }
        scalar_store_integers(sums, x.dtype, first + done, values, size);
    }
}

static void run_cumulative_sum(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const axis_plan *plan = run->plan;
    size_t end = part_start(plan->outer, task + 1, run->step->task_count);
    for (size_t line = part_start(plan->outer, task, run->step->task_count); line < end; line++) {
        size_t first = line * plan->length;
        if (plan->node->dtype == MIAI_F32) {
            sum_floats((const float *)run->inputs[0] + first, plan->length, (float *)run->output + first);
        } else if (plan->node->dtype == MIAI_F64) {
            sum_doubles((const double *)run->inputs[0] + first, plan->length, (double *)run->output + first);
        } else {
            sum_integers(scalar_input(plan->node, run->inputs, 0), first, plan->length, run->output);
        }
    }
}

static void run_reproducible_sum(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const axis_plan *plan = run->plan;
    size_t end = part_start(plan->outer, task + 1, run->step->task_count);
    for (size_t line = part_start(plan->outer, task, run->step->task_count); line < end; line++) {
        size_t first = line * plan->length;
        scalar_cumulative_sum((float_line){(const float *)run->inputs[0] + first, 1, plan->length},
                              (float *)run->output + first);
    }
}

void plan_cumulative_sum(builder *b, const miai_node *node) {
    task_fn run = b->device->host->reproducible && node->dtype == MIAI_F32 ? run_reproducible_sum : run_cumulative_sum;
    plan_lines(b, node, "cumulative_sum", run, (size_t)node->shape[node->attrs->axis], 4, 0);
}

typedef struct keyed {
    uint64_t key;
    uint64_t position;
} keyed;

/* An unsigned key that sorts as the element does, with NaN last. */
static inline uint64_t key_at(scalar_source x, size_t index) {
    if (!miai_dtype_is_float(x.dtype)) {
        return scalar_integer_at(x, (int64_t)index) - scalar_lowest(x.dtype);
    }
    double element = scalar_real_at(x, (int64_t)index);
    uint64_t bits;
    memcpy(&bits, &element, sizeof bits);
    uint64_t sign = (uint64_t)1 << 63;
    return isnan(element) ? UINT64_MAX : bits > sign ? sign - (bits - sign) : bits | sign;
}

/* One pass of a stable merge sort: merges each pair of neighbouring runs of `width` items. */
static void merge_runs(const keyed *from, size_t count, size_t width, keyed *to) {
    for (size_t start = 0; start < count; start += 2 * width) {
        size_t middle = smaller(start + width, count);
        size_t end = smaller(middle + width, count);
        size_t left = start;
        size_t right = middle;
        while (left < middle && right < end) {
            size_t takes_right = from[right].key < from[left].key;
            *to++ = from[takes_right ? right : left];
            right += takes_right;
            left += 1 - takes_right;
        }
        while (left < middle) {
            *to++ = from[left++];
        }
        while (right < end) {
            *to++ = from[right++];
        }
    }
}

/* One pass of a stable radix sort: orders the items by the byte of their keys at `shift`. */
static void distribute(const keyed *from, size_t count, int shift, keyed *to) {
    uint32_t starts[256] = {0};
    for (size_t i = 0; i < count; i++) {
        starts[from[i].key >> shift & 255]++;
    }
    for (uint32_t byte = 0, total = 0; byte < 256; byte++) {
        total += starts[byte];
        starts[byte] = total - starts[byte];
    }
    for (size_t i = 0; i < count; i++) {
        to[starts[from[i].key >> shift & 255]++] = from[i];
    }
}

/* Items, and as much room again to sort them in. */
typedef struct sorter {
    keyed *items;
    keyed *spare;
    size_t count;
} sorter;

static void take_spare(sorter *list) {
    *list = (sorter){list->spare, list->items, list->count};
}

static void sort_items(sorter *list) {
    if (list->count < FEWEST_FOR_RADIX) {
        for (size_t width = 1; width < list->count; width *= 2) {
            merge_runs(list->items, list->count, width, list->spare);
            take_spare(list);
        }
        return;
    }
    uint64_t differing = 0;
    for (size_t i = 1; i < list->count; i++) {
        differing |= list->items[i].key ^ list->items[0].key;
    }
    for (int shift = 0; shift < 64; shift += 8) {
        if (differing >> shift & 255) {
            distribute(list->items, list->count, shift, list->spare);
            take_spare(list);
        }
    }
}

/* The first position from `next` on whose float may sort before `bar`. NaN is left for the keys to decide. */
static size_t skip_losers(const float *x, size_t next, size_t count, float bar, bool descending) {
    float sign = descending ? 1 : -1;
    bar *= sign;
    while (next < count && x[next] * sign <= bar) {
        next++;
    }
    return next;
}

/* Whenever enough items have gathered, all but the wanted ones are dropped. Later ones must beat the last of those. */
static void sort_line(const axis_plan *plan, scalar_source x, size_t first, sorter *list) {
    bool descending = plan->node->attrs->descending;
    uint64_t flip = descending ? UINT64_MAX : 0;
    size_t room = 2 * plan->wanted + FEWEST_FOR_RADIX;
    size_t next = 0;
    for (list->count = 0; next < smaller(room, plan->length); next++) {
        list->items[list->count++] = (keyed){key_at(x, first + next) ^ flip, next};
    }
    sort_items(list);
    while (next < plan->length) {
        keyed bar = list->items[plan->wanted - 1];
        for (list->count = plan->wanted; next < plan->length && list->count < room; next++) {
            if (x.dtype == MIAI_F32) {
                const float *line = (const float *)x.data + first;
                next = skip_losers(line, next, plan->length - 1, line[bar.position], descending);
            }
            list->items[list->count] = (keyed){key_at(x, first + next) ^ flip, next};
            list->count += list->items[list->count].key < bar.key;
        }
        sort_items(list);
    }
}

static void run_arg_sort(const job *run, size_t task, void *scratch) {
    const axis_plan *plan = run->plan;
    sorter list = {scratch, (keyed *)scratch + plan->length, 0};
    size_t end = part_start(plan->outer, task + 1, run->step->task_count);
    for (size_t line = part_start(plan->outer, task, run->step->task_count); line < end; line++) {
        sort_line(plan, scalar_input(plan->node, run->inputs, 0), line * plan->length, &list);
        for (size_t i = 0; i < plan->wanted; i++) {
            ((int32_t *)run->output)[line * plan->length + i] = (int32_t)list.items[i].position;
        }
    }
}

void plan_arg_sort(builder *b, const miai_node *node) {
    plan_lines(b, node, "arg_sort", run_arg_sort, count_wanted(b->graph, node), 30, 2 * sizeof(keyed));
}

/* ---- ScatterElements sees its data as outer x length x inner ---- */

#define SCATTER_ERRORS 3 /* the step input that holds each result's rounding error, if many updates may add up */

static void clear_errors(const job *run, size_t first, size_t count) {
    float *errors = (float *)run->inputs[SCATTER_ERRORS];
    if (errors) {
        memset(errors + first, 0, count * sizeof *errors);
    }
}

static void update_element(const job *run, const miai_node *node, miai_op op, size_t from, size_t to) {
    float *errors = (float *)run->inputs[SCATTER_ERRORS];
    if (node->dtype == MIAI_F32) {
        float update = ((const float *)run->inputs[2])[from];
        float *target = (float *)run->output + to;
        if (errors) {
            compensated sum = add_compensated((compensated){*target, errors[to]}, update);
            *target = sum.total;
            errors[to] = sum.error;
            return;
        }
        *target = op == MIAI_OP_IDENTITY ? update : (float)scalar_real_op(op, node->attrs, *target, update);
        return;
    }
    if (node->dtype == MIAI_F64) {
        double update = ((const double *)run->inputs[2])[from];
        double *target = (double *)run->output + to;
        *target = op == MIAI_OP_IDENTITY ? update : scalar_real_op(op, node->attrs, *target, update);
        return;
    }
    uint64_t update = scalar_integer_at(scalar_input(node, run->inputs, 2), (int64_t)from);
    if (op != MIAI_OP_IDENTITY) {
        uint64_t old = scalar_integer_at((scalar_source){run->output, node->dtype}, (int64_t)to);
        update = scalar_integer_op(op, node->attrs, scalar_integer_type_of(node->dtype), old, update);
    }
    scalar_store_integer(run->output, node->dtype, to, update);
}

static void run_scatter(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const axis_plan *plan = run->plan;
    const miai_node *node = plan->node;
    miai_op op = miai_reduction_op(node->attrs->reduction);
    scalar_source indices = scalar_input(node, run->inputs, 1);
    uint64_t wrap = miai_dtype_is_signed(indices.dtype) ? plan->length : 0;
    size_t rows = (size_t)node->inputs[1]->shape[node->attrs->axis];
    size_t bytes = plan->length * plan->inner * miai_dtype_size(node->dtype);
    size_t end = part_start(plan->outer, task + 1, run->step->task_count);
    for (size_t outer = part_start(plan->outer, task, run->step->task_count); outer < end; outer++) {
        memcpy((char *)run->output + outer * bytes, (const char *)run->inputs[0] + outer * bytes, bytes);
        clear_errors(run, outer * plan->length * plan->inner, plan->length * plan->inner);
        for (size_t row = outer * rows; row < (outer + 1) * rows; row++) {
            for (size_t column = 0, from = row * plan->inner; column < plan->inner; column++, from++) {
                uint64_t target = scalar_integer_at(indices, (int64_t)from);
                target += target > INT64_MAX ? wrap : 0;
                if (target < plan->length) {
                    update_element(run, node, op, from, (outer * plan->length + target) * plan->inner + column);
                }
            }
        }
    }
}

void plan_scatter(builder *b, const miai_node *node) {
    int axis = (int)node->attrs->axis;
    view shape = view_of_shape(node);
    axis_plan plan = {node, view_extent(&shape, ROW_MAJOR, 0, axis), shape.shape[axis],
                      view_extent(&shape, ROW_MAJOR, axis + 1, shape.rank), shape.shape[axis]};
    size_t cycles = (miai_node_bytes(node) / BYTES_PER_CYCLE + 8 * miai_node_count(node->inputs[1])) / plan.outer;
    step *made = step_new(b, "scatter", run_scatter, task_count_for(b, plan.outer, cycles + 8), &plan, sizeof plan);
    for (size_t i = 0; i < node->input_count; i++) {
        made->inputs[i] = value_packed(b, node->inputs[i], ROW_MAJOR).at;
    }
    bool adds = node->dtype == MIAI_F32 && miai_reduction_op(node->attrs->reduction) == MIAI_OP_ADD;
    if (adds && node->inputs[1]->shape[axis] > PLAIN_UPDATES) {
        made->inputs[SCATTER_ERRORS] = view_in_workspace(b, shape, ROW_MAJOR).at;
    }
    step_emit_node(b, made, node, ROW_MAJOR);
}
