/* CumSum, ArgSort and ScatterElements. None uses atomics, so results do not depend on how threads are scheduled. */
#include "gpu/epilogue.h"
#include "gpu/expression.h"
#include "gpu/ops/op.h"
#include "gpu/ops/operands.h"
#include "gpu/sources.h"

/* Both are part of docs/arithmetic.md. */
#define SUM_BLOCK 32      /* elements that one thread adds up */
#define PLAIN_UPDATES 512 /* a ScatterElements with more along its axis compensates its sums */

/* A row-major tensor seen as [outer, length, inner]. */
typedef struct extents {
    int64_t outer;
    int64_t length;
    int64_t inner;
} extents;

static extents extents_of(const miai_node *tensor, int64_t axis) {
    return (extents){(int64_t)miai_shape_count((int)axis, tensor->shape), tensor->shape[axis],
                     (int64_t)miai_shape_count(tensor->rank - (int)axis - 1, tensor->shape + axis + 1)};
}

static size_t count_of(extents sizes) {
    return (size_t)(sizes.outer * sizes.length * sizes.inner);
}

/* Launches one thread for each element. BEGIN_ELEMENT in axis.cl gives the thread its coordinates. */
static void launch_each(gpu_call *call, const char *source, extents sizes) {
    bool has_int64 = call->builder->device->limits.has_int64;
    text_add(&call->definitions, "#define WIDE_INDEX %s\n%s", has_int64 ? "ulong" : "uint", gpu_source_axis);
    gpu_pass_uint(call, "count", (int64_t)count_of(sizes));
    gpu_pass_divisor(call, "length", sizes.length);
    gpu_pass_divisor(call, "inner", sizes.inner);
    gpu_call_end(call, source, gpu_grid_1d(call->builder, count_of(sizes)));
}

/* ---- CumSum: a blocked scan. Sum each block, scan the totals in the same way, then add them as carries ---- */

#define SUM_LEVELS 7 /* SUM_BLOCK to this power exceeds the longest axis */

static extents in_blocks(extents sizes) {
    return (extents){sizes.outer, (int64_t)divide_up((size_t)sizes.length, SUM_BLOCK), sizes.inner};
}

/* Without `carries`, only the total of each block is stored. */
static void sum_blocks(gpu_builder *b, const miai_node *node, extents sizes, gpu_view x, const gpu_view *carries,
                       gpu_view y) {
    gpu_call call = gpu_call_begin(b, "cumulative_sum");
    gpu_define(&call, "BLOCK", SUM_BLOCK);
    gpu_define_combine(&call, node, MIAI_OP_ADD);
    gpu_pass_input(&call, "x", x);
    gpu_pass_input(&call, "carries", carries ? *carries : x);
    gpu_pass_output(&call, "y", y);
    gpu_pass_uint(&call, "only_totals", !carries);
    gpu_pass_uint(&call, "terms", sizes.length);
    launch_each(&call, gpu_source_cumulative_sum, in_blocks(sizes));
}

static void build_cumulative_sum(gpu_builder *b, const miai_node *node) {
    gpu_view terms[SUM_LEVELS] = {gpu_dense(b, node->inputs[0], NULL)};
    extents sizes[SUM_LEVELS] = {extents_of(node, node->attrs->axis)};
    int level = 0;
    for (; sizes[level].length > SUM_BLOCK; level++) {
        sizes[level + 1] = in_blocks(sizes[level]);
        terms[level + 1] = gpu_temporary(b, node->dtype, false, count_of(sizes[level + 1]));
        sum_blocks(b, node, sizes[level], terms[level], NULL, terms[level + 1]);
    }
    gpu_view carries = terms[level]; /* never read, as this level has one block */
    for (; level >= 0; level--) {
        gpu_view sums = level ? gpu_temporary(b, node->dtype, false, count_of(sizes[level])) : gpu_place(b, node, NULL);
        sum_blocks(b, node, sizes[level], terms[level], &carries, sums);
        carries = sums;
    }
}

/* ---- ArgSort: a stable merge sort. Each launch doubles the length of the sorted runs ---- */

typedef struct sort_job {
    gpu_view x;
    extents sizes;
    bool descending;
    int64_t axis_size; /* if not 0, x holds indices into an axis of this size, sorted by target */
} sort_job;

static void merge_runs(gpu_builder *b, const sort_job *job, int64_t width, gpu_view from, gpu_view to) {
    gpu_call call = gpu_call_begin(b, "sort");
    gpu_define(&call, "BY_TARGET", job->axis_size > 0);
    gpu_define(&call, "IS_FLOAT", job->x.dtype == MIAI_F32);
    gpu_define(&call, "SIGNED_INDICES", miai_dtype_is_signed(job->x.dtype));
    gpu_pass_input(&call, "x", job->x);
    gpu_pass_input(&call, "from", from);
    gpu_pass_output(&call, "to", to);
    gpu_pass_uint(&call, "width", width);
    gpu_pass_uint(&call, "descending", job->descending);
    gpu_pass_uint(&call, "axis_size", job->axis_size);
    launch_each(&call, gpu_source_sort, job->sizes);
}

/* Writes the positions along the axis in stable sorted order, as i32. */
static void sort_along_axis(gpu_builder *b, const sort_job *job, gpu_view result) {
    gpu_view from = result; /* the first launch reads no positions */
    int64_t width = 1;
    for (; 2 * width < job->sizes.length; width *= 2) {
        gpu_view to = gpu_temporary(b, MIAI_I32, false, count_of(job->sizes));
        merge_runs(b, job, width, from, to);
        from = to;
    }
    merge_runs(b, job, width, from, result);
}

static void build_arg_sort(gpu_builder *b, const miai_node *node) {
    sort_job job = {gpu_dense(b, node->inputs[0], NULL), extents_of(node, node->attrs->axis),
                    node->attrs->descending != 0, 0};
    sort_along_axis(b, &job, gpu_place(b, node, NULL));
}

/* ---- ScatterElements: sort the updates by target, then let each output element search for its updates ---- */

static void build_scatter(gpu_builder *b, const miai_node *node) {
    const miai_node *indices = node->inputs[1];
    extents sizes = extents_of(node, node->attrs->axis);
    gpu_view data = gpu_dense(b, node->inputs[0], NULL);
    if (miai_node_count(indices) == 0) {
        gpu_copy(b, node, data, gpu_place(b, node, NULL), NULL);
        return;
    }
    gpu_view updates = gpu_dense(b, node->inputs[2], NULL);
    sort_job job = {gpu_dense(b, indices, NULL), extents_of(indices, node->attrs->axis), false, sizes.length};
    gpu_view order = gpu_temporary(b, MIAI_I32, false, count_of(job.sizes));
    sort_along_axis(b, &job, order);
    gpu_view result = gpu_place(b, node, NULL);
    gpu_call call = gpu_call_begin(b, "scatter");
    gpu_define(&call, "SIGNED_INDICES", miai_dtype_is_signed(indices->dtype));
    miai_op op = miai_reduction_op(node->attrs->reduction);
    gpu_define(&call, "COMPENSATED", node->dtype == MIAI_F32 && op == MIAI_OP_ADD && job.sizes.length > PLAIN_UPDATES);
    text_add(&call.definitions, "%s", gpu_source_sums);
    gpu_define_combine(&call, node, op);
    gpu_pass_input(&call, "data", data);
    gpu_pass_input(&call, "indices", job.x);
    gpu_pass_input(&call, "order", order);
    gpu_pass_input(&call, "updates", updates);
    gpu_pass_output(&call, "y", result);
    gpu_pass_uint(&call, "index_count", job.sizes.length);
    launch_each(&call, gpu_source_scatter, sizes);
}

/* Other float types are lowered through Cast. */
static bool supports(const gpu_device *device, const miai_node *node) {
    return gpu_is_f32(device, node->inputs[0]) || miai_dtype_is_integer(node->inputs[0]->dtype);
}

const gpu_op gpu_cumulative_sum_op = {.supports = supports, .build = build_cumulative_sum, .has_no_epilogue = true};
const gpu_op gpu_arg_sort_op = {.supports = supports, .build = build_arg_sort, .has_no_epilogue = true};
const gpu_op gpu_scatter_op = {.supports = supports, .build = build_scatter, .has_no_epilogue = true};
