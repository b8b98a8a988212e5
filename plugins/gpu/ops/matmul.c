/* MatMul. */
#include "gpu/epilogue.h"
#include "gpu/ops/gemm.h"
#include "gpu/ops/op.h"
#include "gpu/ops/operands.h"

static int batch_rank(const miai_node *operand) {
    return operand->rank > 2 ? operand->rank - 2 : 0;
}

static size_t matrices_of(const miai_node *operand) {
    return miai_shape_count(batch_rank(operand), operand->shape);
}

static float matrix_element(const miai_node *weights, const product *work, size_t matrix, size_t term, size_t column) {
    return ((const float *)weights->data)[(matrix * work->channels + term) * work->columns + column];
}

/* An operand as one matrix for each of the product's `count`, or as one for all. Other broadcasts are copied out. */
static gpu_view stacked(gpu_builder *b, const miai_node *node, const miai_node *operand, size_t count) {
    if (matrices_of(operand) == 1 || matrices_of(operand) == count || miai_node_count(operand) == 0) {
        return gpu_dense(b, operand, NULL);
    }
    miai_node whole = *node;
    whole.shape[node->rank - 2] = operand->shape[operand->rank - 2];
    whole.shape[node->rank - 1] = operand->shape[operand->rank - 1];
    gpu_view spread = gpu_broadcast(gpu_view_of(b, operand), operand, whole.rank);
    gpu_view copy = gpu_temporary(b, MIAI_F32, spread.halved, miai_node_count(&whole));
    strides_dense(whole.rank, whole.shape, NULL, copy.strides);
    gpu_copy(b, &whole, spread, copy, NULL);
    return copy;
}

static void build_matmul(gpu_builder *b, const miai_node *node) {
    const miai_node *left = node->inputs[0];
    const miai_node *right = node->inputs[1];
    product work = {
        .rows = left->rank > 1 ? (size_t)left->shape[left->rank - 2] : 1,
        .columns = right->rank > 1 ? (size_t)right->shape[right->rank - 1] : 1,
        .taps = 1,
        .channels = (size_t)left->shape[left->rank - 1],
    };
    work.count = miai_node_count(node) / work.rows / work.columns;
    work.left = stacked(b, node, left, work.count);
    work.left_row = work.channels;
    work.left_matrix = matrices_of(left) > 1 ? work.rows * work.channels : 0;
    if (right->data && (matrices_of(right) == 1 || matrices_of(right) == work.count)) {
        gpu_product_pack(b, &work, matrices_of(right), right, matrix_element, "matmul");
    } else {
        work.right = stacked(b, node, right, work.count);
        work.right_row = work.columns;
        work.right_matrix = matrices_of(right) > 1 ? work.channels * work.columns : 0;
    }
    if (matrices_of(right) == 1) {
        work.rows *= work.count;
        work.count = 1;
    }
    knob_set set;
    gpu_product_knobs(b, work.columns, &set);
    b->device->host->choose(b->device->host, node, set.knobs, PRODUCT_KNOB_COUNT, set.values);
    gpu_name_step(b, "matmul_%s", gpu_algorithm_label(&set));
    gpu_product_finish(b, &work, set.values);
}

const gpu_op gpu_matmul_op = {.supports = gpu_is_f32, .build = build_matmul};
