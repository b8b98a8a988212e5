/* Ops that move elements. Most only change how the same memory is viewed. */
#include "gpu/epilogue.h"
#include "gpu/ops/op.h"
#include "gpu/ops/operands.h"
#include "gpu/sources.h"

/*
 * Strides that show `source` in the node's shape, if there are any. Walking from the fastest axis, each new axis is cut
 * from a run of old axes that lie in memory without gaps.
 */
static bool reshape_strides(const miai_node *node, gpu_view source, int64_t *strides) {
    const miai_node *x = node->inputs[0];
    int old = x->rank - 1;
    int64_t left = 1; /* of the current run */
    int64_t stride = 1;
    for (int axis = node->rank - 1; axis >= 0; axis--) {
        for (; left % node->shape[axis] != 0 && old >= 0; old--) {
            if (x->shape[old] > 1 && left > 1 && source.strides[old] != stride * left) {
                return false;
            }
            stride = left == 1 ? source.strides[old] : stride;
            left *= x->shape[old];
        }
        strides[axis] = stride;
        stride *= node->shape[axis];
        left /= node->shape[axis];
    }
    /* A batch of one must stay the slowest axis, or it would get other kernels than larger batches. */
    if (node->rank > 0 && node->shape[0] == 1) {
        strides[0] = (int64_t)miai_node_count(node);
    }
    return true;
}

static gpu_view moved_view(gpu_builder *b, const miai_node *node) {
    const miai_node *x = node->inputs[0];
    gpu_view source = gpu_view_of(b, x);
    gpu_view view = node->op == MIAI_OP_EXPAND ? gpu_broadcast(source, x, node->rank) : source;
    if (node->op == MIAI_OP_RESHAPE && !reshape_strides(node, source, view.strides)) {
        view = gpu_dense(b, x, NULL);
        gpu_set_dense_strides(&view, node, NULL);
    }
    for (int axis = 0; axis < node->rank; axis++) {
        if (node->op == MIAI_OP_TRANSPOSE) {
            view.strides[axis] = source.strides[node->attrs->perm.items[axis]];
        } else if (node->op == MIAI_OP_SLICE) {
            view.offset += node->attrs->starts.items[axis] * source.strides[axis];
            view.strides[axis] *= node->attrs->steps.items[axis];
        }
    }
    return view;
}

static void build_view(gpu_builder *b, const miai_node *node) {
    gpu_view view = b->views[node->index] = moved_view(b, node);
    if (b->output_place[node->index]) {
        gpu_copy(b, node, view, gpu_place(b, node, NULL), NULL);
    }
}

/* The result takes the layout of its largest part. */
static void build_concat(gpu_builder *b, const miai_node *node) {
    const miai_node *largest = node->inputs[0];
    for (size_t i = 1; i < node->input_count; i++) {
        largest = miai_node_count(node->inputs[i]) > miai_node_count(largest) ? node->inputs[i] : largest;
    }
    int order[MIAI_MAX_RANK];
    gpu_order_of(b, largest, order);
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
    gpu_view picks = gpu_dense(b, indices, NULL);
    gpu_call call = gpu_call_begin(b, "gather");
    gpu_define(&call, "SIGNED_INDICES", miai_dtype_is_signed(indices->dtype));
    gpu_pass_input(&call, "table", table);
    gpu_pass_input(&call, "picks", picks);
    gpu_pass_uint(&call, "count", (int64_t)miai_node_count(node));
    gpu_pass_uint(&call, "choices", data->shape[axis]);
    gpu_pass_divisor(&call, "run", (int64_t)miai_shape_count(data->rank - axis - 1, data->shape + axis + 1));
    gpu_pass_divisor(&call, "pick_count", (int64_t)miai_node_count(indices));
    gpu_pass_divisor(&call, "columns", node->rank ? node->shape[node->rank - 1] : 1);
    gpu_pass_epilogue(&call, NULL);
    gpu_call_end(&call, gpu_source_gather, gpu_line(b, miai_node_count(node)));
}

const gpu_op gpu_view_op = {.build = build_view, .has_no_epilogue = true};
const gpu_op gpu_concat_op = {.build = build_concat, .has_no_epilogue = true};
const gpu_op gpu_gather_op = {.build = build_gather};
