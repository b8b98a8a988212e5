/* The reductions. */
#include "gpu/expression.h"
#include "gpu/ops/op.h"
#include "gpu/ops/segmented_reduce.h"
#include "gpu/sources.h"

static miai_op combining_op(miai_op reduction) {
    switch (reduction) {
    case MIAI_OP_REDUCE_PROD:
        return MIAI_OP_MUL;
    case MIAI_OP_REDUCE_MIN:
        return MIAI_OP_MIN;
    case MIAI_OP_REDUCE_MAX:
        return MIAI_OP_MAX;
    case MIAI_OP_REDUCE_AND:
        return MIAI_OP_BITWISE_AND;
    case MIAI_OP_REDUCE_OR:
        return MIAI_OP_BITWISE_OR;
    case MIAI_OP_REDUCE_XOR:
        return MIAI_OP_BITWISE_XOR;
    default:
        return MIAI_OP_ADD;
    }
}

static uint64_t identity_bits(miai_op op, miai_dtype dtype) {
    uint64_t ones = dtype == MIAI_BOOL ? 1 : UINT64_MAX >> (64 - 8 * miai_dtype_size(dtype));
    uint64_t largest = miai_dtype_is_signed(dtype) ? ones >> 1 : ones;
    switch (op) {
    case MIAI_OP_MUL:
        return 1;
    case MIAI_OP_MIN:
        return largest;
    case MIAI_OP_MAX:
        return ones - largest;
    case MIAI_OP_BITWISE_AND:
        return ones;
    default:
        return 0;
    }
}

static void define_identity(gpu_call *call, const miai_node *node, miai_op op) {
    text *out = &call->definitions;
    text_add(out, "#define IDENTITY ");
    if (node->dtype != MIAI_F32) {
        text_add(out, "(x_type)%lluU%s\n", (unsigned long long)identity_bits(op, node->dtype),
                 miai_dtype_size(node->dtype) == sizeof(uint64_t) ? "L" : "");
    } else if (op == MIAI_OP_ADD || op == MIAI_OP_MUL) {
        text_add(out, "%d.0f\n", op == MIAI_OP_MUL);
    } else {
        text_add(out, "%sINFINITY\n", op == MIAI_OP_MAX ? "-" : "");
    }
}

/* The result's axes keep the order that they have in the input. */
static void order_result(const miai_node *node, unsigned axes, const int *input_order, int *order) {
    unsigned dropped = node->attrs->keepdims ? 0 : axes;
    for (int place = 0; place < node->inputs[0]->rank; place++) {
        int axis = input_order[place];
        int dropped_before = 0;
        for (int earlier = 0; earlier < axis; earlier++) {
            dropped_before += (int)(dropped >> earlier & 1U);
        }
        if (!(dropped >> axis & 1U)) {
            *order++ = axis - dropped_before;
        }
    }
}

static void build_reduction(gpu_builder *b, const miai_node *node) {
    unsigned axes = 0;
    for (size_t i = 0; i < node->attrs->axes.count; i++) {
        axes |= 1U << node->attrs->axes.items[i];
    }
    bool is_extreme = node->op == MIAI_OP_REDUCE_MIN || node->op == MIAI_OP_REDUCE_MAX;
    bool order_matters = b->device->host->reproducible && node->dtype == MIAI_F32 && !is_extreme;
    gpu_segments segments = gpu_segments_of(b, node->inputs[0], axes, order_matters);
    segments.is_serial = order_matters && node->op == MIAI_OP_REDUCE_PROD;
    int order[MIAI_MAX_RANK] = {0};
    order_result(node, axes, segments.order, order);
    gpu_call call = gpu_call_begin(b, "reduce");
    gpu_grid grid = gpu_pass_segments(&call, &segments);
    gpu_define(&call, "IS_MEAN", node->op == MIAI_OP_REDUCE_MEAN);
    gpu_define(&call, "ADDS_FLOATS", node->dtype == MIAI_F32 && combining_op(node->op) == MIAI_OP_ADD);
    gpu_define_combine(&call, node, combining_op(node->op));
    define_identity(&call, node, combining_op(node->op));
    gpu_pass_flat_epilogue(&call, node, order);
    gpu_call_end(&call, gpu_source_reduce, grid);
}

static bool supports_arithmetic(const gpu_device *device, const miai_node *node) {
    return gpu_is_f32(device, node) || miai_dtype_is_integer(node->dtype);
}

static bool supports_bitwise(const gpu_device *device, const miai_node *node) {
    (void)node;
    return device->limits.has_bitwise_reductions;
}

const gpu_op gpu_reduction_op = {.supports = supports_arithmetic, .build = build_reduction};
const gpu_op gpu_bitwise_reduction_op = {.supports = supports_bitwise, .build = build_reduction};
