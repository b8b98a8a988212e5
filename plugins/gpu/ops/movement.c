/* Ops that move elements. Most only change how the same memory is viewed. */
#include "gpu/epilogue.h"
#include "gpu/ops/op.h"
#include "gpu/ops/operands.h"
#include "gpu/sources.h"

static gpu_view moved_view(gpu_builder *b, const miai_node *node) {
    gpu_view source = gpu_view_of(b, node->inputs[0]);
    gpu_view view = source;
    if (!strides_of_view_op(node, source.strides, view.strides, &view.offset)) {
        view = gpu_dense(b, node->inputs[0], NULL);
        strides_dense(node->rank, node->shape, NULL, view.strides);
    } else if (node->op == MIAI_OP_RESHAPE && node->rank > 0 && node->shape[0] == 1) {
        /* A batch of one must stay the outermost axis, or it would get other kernels than larger batches. */
        view.strides[0] = (int64_t)miai_node_count(node);
    }
    return view;
}

static void build_view(gpu_builder *b, const miai_node *node) {
    gpu_view view = b->views[node->index] = moved_view(b, node);
    if (b->output_place[node->index]) {
        gpu_copy(b, node, view, gpu_place(b, node, NULL), NULL);
    }
}

/* The result takes the layout of the largest input. */
static void build_concat(gpu_builder *b, const miai_node *node) {
    int order[MIAI_MAX_RANK];
    gpu_order_of(b, largest_input(node), order);
    gpu_view target = gpu_place(b, node, order);
    for (size_t i = 0; i < node->input_count; i++) {
        const miai_node *part = node->inputs[i];
        gpu_copy(b, part, gpu_view_of(b, part), target, order);
        target.offset += part->shape[node->attrs->axis] * target.strides[node->attrs->axis];
    }
}

static void build_gather(gpu_builder *b, const miai_node *node) {
    const miai_node *data = node->inputs[0];
    const miai_node *indices = node->inputs[1];
    int axis = (int)node->attrs->axis;
    gpu_view table = gpu_dense(b, data, NULL);
    gpu_view index_view = gpu_dense(b, indices, NULL);
    gpu_call call = gpu_call_begin(b, "gather");
    gpu_define(&call, "SIGNED_INDICES", miai_dtype_is_signed(indices->dtype));
    gpu_pass_input(&call, "table", table);
    gpu_pass_input(&call, "indices", index_view);
    gpu_pass_uint(&call, "count", (int64_t)miai_node_count(node));
    gpu_pass_uint(&call, "axis_size", data->shape[axis]);
    gpu_pass_divisor(&call, "run", (int64_t)miai_shape_count(data->rank - axis - 1, data->shape + axis + 1));
    gpu_pass_divisor(&call, "index_count", (int64_t)miai_node_count(indices));
    gpu_pass_divisor(&call, "columns", node->rank ? node->shape[node->rank - 1] : 1);
    gpu_pass_epilogue(&call, NULL);
    gpu_call_end(&call, gpu_source_gather, gpu_grid_1d(b, miai_node_count(node)));
}

const gpu_op gpu_view_op = {.build = build_view, .has_no_epilogue = true};
const gpu_op gpu_concat_op = {.build = build_concat, .has_no_epilogue = true};
const gpu_op gpu_gather_op = {.build = build_gather};
