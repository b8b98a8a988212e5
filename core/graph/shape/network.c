/* Shape rules of MatMul, Conv, pools, norms and attention. */
#include "core/graph/compressed.h"
#include "core/graph/shape/rules.h"

#include "core/base/limit.h"

#include <math.h>

/* Small enough that no sum or product of window parameters overflows. */
#define LARGEST_WINDOW_VALUE 65536

bool shape_matmul(shape_job *job) {
    const miai_node *left = job->inputs[0];
    const miai_node *right = job->inputs[1];
    miai_node *node = job->node;
    if (left->rank < 1 || right->rank < 1) {
        return shape_fail(job, "a scalar is no matrix");
    }
    int64_t depth = left->shape[left->rank - 1];
    node->rank = left->rank > 2 ? left->rank - 2 : 0;
    if (!shape_match(job, &depth, right->shape[right->rank > 1 ? right->rank - 2 : 0], "the inner sizes") ||
        !shape_broadcast(job, &node->rank, node->shape, right->rank > 2 ? right->rank - 2 : 0, right->shape)) {
        return false;
    }
    if (left->rank > 1) {
        node->shape[node->rank++] = left->shape[left->rank - 2];
    }
    if (right->rank > 1) {
        node->shape[node->rank++] = right->shape[right->rank - 1];
    }
    return true;
}

/* An absent list gets its least values, which are the defaults. */
static bool window_list(shape_job *job, miai_ints *list, const char *name, size_t count, int64_t least) {
    if (list->count == 0) {
        return shape_set_list(job, list, (const int64_t[]){least, least, least, least}, count);
    }
    bool valid = list->count == count;
    for (size_t i = 0; valid && i < count; i++) {
        valid = list->items[i] >= least && list->items[i] <= LARGEST_WINDOW_VALUE;
    }
    return valid || shape_fail(job, "%s must be %zu numbers from %lld to %d", name, count, (long long)least,
                               LARGEST_WINDOW_VALUE);
}

static bool slide_window(shape_job *job, int side, int64_t kernel) {
    const miai_attrs *attrs = job->attrs;
    int64_t *size = &job->node->shape[2 + side];
    if (!dim_is_number(kernel)) {
        *size = DIM_UNKNOWN;
        return true;
    }
    int64_t stride = attrs->strides.items[side];
    int64_t before = attrs->pads.items[side];
    int64_t growth = before + attrs->pads.items[2 + side] - (kernel - 1) * attrs->dilations.items[side];
    if (!dim_is_number(*size)) {
        *size = stride == 1 && growth == 0 ? *size : DIM_UNKNOWN;
        return true;
    }
    int64_t travel = *size + growth - 1 + (attrs->ceil_mode ? stride - 1 : 0);
    if (kernel < 1 || travel < 0) {
        return shape_fail(job, "the window is empty, or larger than the padded input");
    }
    int64_t last = travel / stride;
    /* Rounding up never adds a window that starts in the far padding. */
    last -= attrs->ceil_mode && last > 0 && last * stride >= *size + before;
    *size = last + 1;
    return true;
}

static bool slide_windows(shape_job *job, const int64_t *kernel) {
    miai_attrs *attrs = job->attrs;
    return window_list(job, &attrs->strides, "strides", 2, 1) &&
           window_list(job, &attrs->dilations, "dilations", 2, 1) && window_list(job, &attrs->pads, "pads", 4, 0) &&
           slide_window(job, 0, kernel[0]) && slide_window(job, 1, kernel[1]);
}

static bool need_multiple(shape_job *job, int64_t size, int64_t divisor, const char *what) {
    if (divisor < 1 || divisor > LIMIT_DIMENSION) {
        return shape_fail(job, "%s cannot be %lld", what, (long long)divisor);
    }
    return !dim_is_number(size) || size % divisor == 0 ||
           shape_fail(job, "%s, %lld, does not divide %lld", what, (long long)divisor, (long long)size);
}

static bool conv_kernel(shape_job *job, const int64_t *kernel) {
    miai_ints *stated = &job->attrs->kernel_shape;
    if (!dim_is_number(kernel[0]) || !dim_is_number(kernel[1])) {
        return true;
    }
    if (stated->count && (stated->count != 2 || stated->items[0] != kernel[0] || stated->items[1] != kernel[1])) {
        return shape_fail(job, "kernel_shape differs from the weights' shape");
    }
    return shape_set_list(job, stated, kernel, 2) && window_list(job, stated, "the kernel's sizes", 2, 1);
}

static bool convolve(shape_job *job) {
    const miai_node *weights = job->inputs[1];
    int64_t group = job->attrs->group;
    int64_t *channels = &job->node->shape[1];
    if (!shape_need_rank(job, 0, 4) || !shape_need_rank(job, 1, 4) ||
        !need_multiple(job, weights->shape[0], group, "group") ||
        !shape_match(job, channels, dim_multiply(job->dims, weights->shape[1], group),
                     "the channels of input and weights")) {
        return false;
    }
    *channels = weights->shape[0];
    return conv_kernel(job, weights->shape + 2) && slide_windows(job, weights->shape + 2);
}

bool shape_conv(shape_job *job) {
    return convolve(job) && (job->input_count < 3 || (shape_need_rank(job, 2, 1) &&
                                                      shape_match(job, &job->node->shape[1], job->inputs[2]->shape[0],
                                                                  "the channels of weights and bias")));
}

/* `size` must be 1 or `full`. */
static bool need_broadcast(shape_job *job, int64_t size, int64_t full, const char *what) {
    return size == 1 || !dim_is_number(size) || shape_match(job, &full, size, what);
}

/* A zero point broadcasts to its operand, and is the same all along K. */
static bool check_matmul_zero(shape_job *job, size_t side) {
    const miai_node *operand = job->inputs[side];
    const miai_node *zero = job->inputs[2 + side];
    int skipped = operand->rank - zero->rank;
    int k_axis = operand->rank - (side == 1 && operand->rank > 1 ? 2 : 1);
    bool fits = skipped >= 0;
    for (int axis = skipped; fits && axis < operand->rank; axis++) {
        int64_t size = zero->shape[axis - skipped];
        int64_t full = axis == k_axis ? 1 : operand->shape[axis];
        fits = size == 1 || size == full || !dim_is_number(size) || !dim_is_number(full);
    }
    return fits ||
           shape_fail(job, "a zero point is larger than what it applies to, has another size, or varies along K");
}

bool shape_matmul_integer(shape_job *job) {
    return shape_matmul(job) && check_matmul_zero(job, 0) && check_matmul_zero(job, 1);
}

static bool check_compression(shape_job *job) {
    const miai_attrs *attrs = job->attrs;
    bool may_pack = attrs->transposed && job->inputs[1]->dtype == MIAI_U8;
    if (attrs->bits != 0 && !(may_pack && (attrs->bits == 2 || attrs->bits == 4))) {
        return shape_fail(job, "bits must be 0, or else 2 or 4 with a transposed b of u8");
    }
    if (attrs->block_size < 0 || attrs->block_size > LIMIT_DIMENSION || attrs->block_size % BLOCK_SIZE_UNIT != 0) {
        return shape_fail(job, "block_size must be a multiple of %d, up to %lld", BLOCK_SIZE_UNIT,
                          (long long)LIMIT_DIMENSION);
    }
    return attrs->activation_bits == 0 || attrs->activation_bits == 8 || attrs->activation_bits == 16 ||
           shape_fail(job, "activation_bits must be 0, 8 or 16");
}

bool shape_matmul_compressed(shape_job *job) {
    const miai_attrs *attrs = job->attrs;
    miai_node *node = job->node;
    for (size_t i = 1; i < job->input_count; i++) {
        if (job->inputs[i]->rank != 2 || !node_is_sized(job->inputs[i])) {
            return shape_fail(job, "input %zu must be a matrix of fixed size", i);
        }
    }
    if (!check_compression(job)) {
        return false;
    }
    int64_t k_size = compressed_k_size(job->inputs[1], attrs);
    int64_t columns = job->inputs[1]->shape[!attrs->transposed];
    int64_t blocks = attrs->block_size ? (k_size + attrs->block_size - 1) / attrs->block_size : 1;
    for (size_t i = 2; i < job->input_count; i++) {
        const int64_t *shape = job->inputs[i]->shape;
        if (!need_broadcast(job, shape[attrs->transposed], blocks, "the counts of blocks and of their parameters") ||
            !need_broadcast(job, shape[!attrs->transposed], columns, "the counts of columns and of their parameters")) {
            return false;
        }
    }
    if (node->rank < 1) {
        return shape_fail(job, "a scalar is no matrix");
    }
    int64_t depth = node->shape[node->rank - 1];
    node->shape[node->rank - 1] = columns;
    return shape_match(job, &depth, k_size, "the inner sizes");
}

bool shape_conv_integer(shape_job *job) {
    const miai_node *zero = job->inputs[3];
    return convolve(job) && shape_need_rank(job, 2, 0) &&
           (zero->rank == 0 || (shape_need_rank(job, 3, 1) && need_broadcast(job, zero->shape[0], job->node->shape[1],
                                                                             "the counts of filters and zero points")));
}

bool shape_pool(shape_job *job) {
    miai_ints *kernel = &job->attrs->kernel_shape;
    if (kernel->count == 0) {
        return shape_fail(job, "kernel_shape is required");
    }
    return shape_need_rank(job, 0, 4) && window_list(job, kernel, "kernel_shape", 2, 1) &&
           slide_windows(job, kernel->items);
}

bool shape_softmax(shape_job *job) {
    return shape_normalise_axis(job, &job->attrs->axis, job->node->rank);
}

/* Each further input must have the shape of these axes of the first. */
static bool match_parameters(shape_job *job, int first_axis, int rank) {
    if (job->attrs->epsilon < 0) {
        return shape_fail(job, "epsilon must not be negative");
    }
    for (size_t i = 1; i < job->input_count; i++) {
        if (!shape_need_rank(job, i, rank)) {
            return false;
        }
        for (int axis = 0; axis < rank; axis++) {
            if (!shape_match(job, &job->node->shape[first_axis + axis], job->inputs[i]->shape[axis],
                             "the sizes of input and parameters")) {
                return false;
            }
        }
    }
    return true;
}

bool shape_batch_norm(shape_job *job) {
    return job->node->rank >= 2 ? match_parameters(job, 1, 1) : shape_fail(job, "the input has no channel axis");
}

bool shape_norm(shape_job *job) {
    return shape_normalise_axis(job, &job->attrs->axis, job->node->rank) &&
           match_parameters(job, (int)job->attrs->axis, job->node->rank - (int)job->attrs->axis);
}

static bool need_token_tensors(shape_job *job) {
    return shape_need_rank(job, 0, 3) && shape_need_rank(job, 1, 3) && shape_need_rank(job, 2, 3);
}

bool shape_rotary(shape_job *job) {
    int64_t *shape = job->node->shape;
    int64_t heads = job->attrs->num_heads;
    if (!need_token_tensors(job) || !need_multiple(job, shape[2], heads, "num_heads")) {
        return false;
    }
    int64_t table_batch = job->inputs[1]->shape[0];
    for (size_t i = 1; i < 3; i++) {
        const int64_t *table = job->inputs[i]->shape;
        if (!shape_match(job, &table_batch, table[0], "the batches of the two tables") ||
            !need_broadcast(job, table[0], shape[0], "the batches of input and table") ||
            !shape_match(job, &shape[1], table[1], "the tokens of input and table") ||
            !shape_match(job, &shape[2], dim_multiply(job->dims, table[2], 2 * heads),
                         "the input's width and what the table covers")) {
            return false;
        }
    }
    return true;
}

static bool check_mask(shape_job *job, int64_t keys) {
    int64_t scores[] = {job->node->shape[0], job->attrs->q_num_heads, job->node->shape[1], keys};
    bool valid = shape_need_rank(job, 3, 4);
    for (int axis = 0; valid && axis < 4; axis++) {
        valid = need_broadcast(job, job->inputs[3]->shape[axis], scores[axis], "the sizes of scores and mask");
    }
    return valid;
}

bool shape_attention(shape_job *job) {
    miai_attrs *attrs = job->attrs;
    dim_table *dims = job->dims;
    int64_t *shape = job->node->shape;
    const int64_t *key = job->inputs[1]->shape;
    const int64_t *value = job->inputs[2]->shape;
    if (!need_token_tensors(job) || !need_multiple(job, shape[2], attrs->q_num_heads, "q_num_heads") ||
        !need_multiple(job, attrs->q_num_heads, attrs->kv_num_heads, "kv_num_heads") ||
        !need_multiple(job, key[2], attrs->kv_num_heads, "kv_num_heads") ||
        !need_multiple(job, value[2], attrs->kv_num_heads, "kv_num_heads")) {
        return false;
    }
    int64_t depth = dim_divide(dims, shape[2], attrs->q_num_heads);
    int64_t keys = key[1];
    if (!shape_match(job, &shape[0], key[0], "the batches") || !shape_match(job, &shape[0], value[0], "the batches") ||
        !shape_match(job, &keys, value[1], "the counts of keys and values") ||
        !shape_match(job, &depth, dim_divide(dims, key[2], attrs->kv_num_heads),
                     "the head sizes of queries and keys")) {
        return false;
    }
    if (attrs->scale == 0 && dim_is_number(depth)) {
        attrs->scale = depth > 0 ? 1 / sqrt((double)depth) : 1;
    }
    shape[2] = dim_multiply(dims, value[2], attrs->q_num_heads / attrs->kv_num_heads);
    return job->input_count < 4 || check_mask(job, keys);
}
