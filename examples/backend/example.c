/*
 * Backend `example`: thirteen ops on f32, which is enough to run a convolutional network.
 *
 * miai lowers what a backend declines: Conv becomes Slice, Concat and MatMul; Relu becomes Max; Softmax becomes Exp and
 * two reductions. It also plans the memory, and calls `run_node` for one node at a time. See docs/backends.md.
 */
#include <miai/backend.h>

#include <math.h>
#include <string.h>

/* One node's work. Tensors are row-major. An input may be empty, but the output never is. */
typedef struct job {
    const miai_host *host;
    const miai_node *node;
    const void *const *inputs;
    float *output;
} job;

/* ---- Views: broadcasting, slicing and reducing are all ways to walk through a tensor ---- */

typedef struct view {
    int rank;
    int64_t shape[MIAI_MAX_RANK];
    int64_t strides[MIAI_MAX_RANK]; /* in elements */
} view;

static void add_axis(view *v, int64_t size, int64_t stride) {
    v->shape[v->rank] = size;
    v->strides[v->rank++] = stride;
}

static int64_t stride_of(const miai_node *tensor, int axis) {
    return (int64_t)miai_shape_count(tensor->rank - axis - 1, tensor->shape + axis + 1);
}

/* Broadcasts `tensor` to the shape of `result`, with a stride of 0 on each axis that is missing or has size 1. */
static view broadcast(const miai_node *tensor, const miai_node *result) {
    view v = {0};
    for (int axis = 0; axis < result->rank; axis++) {
        int own = axis - (result->rank - tensor->rank);
        add_axis(&v, result->shape[axis], own >= 0 && tensor->shape[own] > 1 ? stride_of(tensor, own) : 0);
    }
    return v;
}

/* The offset of the view's element number `index`. */
static int64_t offset_at(const view *v, int64_t index) {
    int64_t offset = 0;
    for (int axis = v->rank - 1; axis >= 0; axis--) {
        offset += index % v->shape[axis] * v->strides[axis];
        index /= v->shape[axis];
    }
    return offset;
}

/* Dividing is slow, so kernels call offset_at once a row. A scalar is one row. */
static int64_t row_length(const view *v) {
    return v->rank > 0 ? v->shape[v->rank - 1] : 1;
}

static int64_t row_stride(const view *v) {
    return v->rank > 0 ? v->strides[v->rank - 1] : 0;
}

static int64_t count_of(const view *v) {
    return (int64_t)miai_shape_count(v->rank, v->shape);
}

/* ---- Elementwise ops and reductions ---- */

/* Unlike fmaxf, miai's Max passes NaN on. */
static float larger(float a, float b) {
    return a > b || isnan(a) ? a : b;
}

static float combine(miai_op op, float a, float b) {
    switch (op) {
    case MIAI_OP_ADD:
        return a + b;
    case MIAI_OP_SUB:
        return a - b;
    case MIAI_OP_MUL:
        return a * b;
    case MIAI_OP_DIV:
        return a / b;
    default:
        return larger(a, b);
    }
}

static void unary(const job *work) {
    const float *x = work->inputs[0];
    size_t count = miai_node_count(work->node);
    for (size_t i = 0; i < count; i++) {
        work->output[i] = work->node->op == MIAI_OP_EXP ? expf(x[i]) : sqrtf(x[i]);
    }
}

static void binary(const job *work) {
    const miai_node *node = work->node;
    view left = broadcast(node->inputs[0], node);
    view right = broadcast(node->inputs[1], node);
    int64_t count = count_of(&left);
    int64_t length = row_length(&left);
    for (int64_t row = 0; row < count; row += length) {
        const float *a = (const float *)work->inputs[0] + offset_at(&left, row);
        const float *b = (const float *)work->inputs[1] + offset_at(&right, row);
        for (int64_t i = 0; i < length; i++) {
            work->output[row + i] = combine(node->op, a[i * row_stride(&left)], b[i * row_stride(&right)]);
        }
    }
}

/* Splits the input's axes into two views: `kept` selects a result, and `reduced` walks over that result's terms. */
static void reduce(const job *work) {
    const miai_node *input = work->node->inputs[0];
    miai_ints axes = work->node->attrs->axes; /* always ascending */
    view kept = {0};
    view reduced = {0};
    for (int axis = 0; axis < input->rank; axis++) {
        bool listed = (size_t)reduced.rank < axes.count && axes.items[reduced.rank] == axis;
        add_axis(listed ? &reduced : &kept, input->shape[axis], stride_of(input, axis));
    }
    const float *x = work->inputs[0];
    bool is_sum = work->node->op == MIAI_OP_REDUCE_SUM;
    int64_t results = count_of(&kept);
    int64_t terms = count_of(&reduced);
    for (int64_t i = 0; i < results; i++) {
        int64_t first = offset_at(&kept, i);
        double total = is_sum ? 0 : -INFINITY;
        for (int64_t k = 0; k < terms; k++) {
            float value = x[first + offset_at(&reduced, k)];
            total = is_sum ? total + value : larger((float)total, value);
        }
        work->output[i] = (float)total;
    }
}

/* ---- Movement ---- */

static void reshape(const job *work) {
    memcpy(work->output, work->inputs[0], miai_node_bytes(work->node));
}

/* The host has resolved the bounds: each axis has a start and a step, and the node's own shape says how far to go. */
static void slice(const job *work) {
    const miai_node *node = work->node;
    const float *first = work->inputs[0];
    view picked = {0};
    for (int axis = 0; axis < node->rank; axis++) {
        int64_t stride = stride_of(node->inputs[0], axis);
        first += node->attrs->starts.items[axis] * stride;
        add_axis(&picked, node->shape[axis], node->shape[axis] > 1 ? node->attrs->steps.items[axis] * stride : 0);
    }
    int64_t count = count_of(&picked);
    int64_t length = row_length(&picked);
    for (int64_t row = 0; row < count; row += length) {
        const float *x = first + offset_at(&picked, row);
        for (int64_t i = 0; i < length; i++) {
            work->output[row + i] = x[i * row_stride(&picked)];
        }
    }
}

/* The output interleaves the inputs: one block from each, for every index on the axes before `axis`. */
static void concat(const job *work) {
    const miai_node *node = work->node;
    size_t blocks = miai_shape_count((int)node->attrs->axis, node->shape);
    float *y = work->output;
    for (size_t block = 0; block < blocks; block++) {
        for (size_t i = 0; i < node->input_count; i++) {
            size_t length = miai_node_count(node->inputs[i]) / blocks;
            if (length > 0) {
                memcpy(y, (const float *)work->inputs[i] + block * length, length * sizeof *y);
                y += length;
            }
        }
    }
}

/* ---- MatMul, where a network spends its time ---- */

/* C[rows, columns] = A[rows, K] B[K, columns], for each matrix of a batch. */
typedef struct gemm {
    const job *work;
    view left; /* `left` and `right` give a matrix's offset from its index in the batch */
    view right;
    int64_t rows;
    int64_t k_size;
    int64_t columns;
} gemm;

/* Row `task` of the result is a weighted sum of b's rows. Compilers vectorise the inner loops; taking four rows at once
 * saves most loads and stores of y. */
static void multiply_row(void *user, size_t task, size_t worker) {
    (void)worker;
    const gemm *p = user;
    int64_t matrix = (int64_t)task / p->rows;
    int64_t row = (int64_t)task % p->rows;
    int64_t n = p->columns;
    const float *a = (const float *)p->work->inputs[0] + offset_at(&p->left, matrix) + row * p->k_size;
    const float *b = (const float *)p->work->inputs[1] + offset_at(&p->right, matrix);
    float *restrict y = p->work->output + (int64_t)task * n;
    memset(y, 0, (size_t)n * sizeof *y);
    int64_t k = 0;
    for (; k + 4 <= p->k_size; k += 4, b += 4 * n) {
        for (int64_t j = 0; j < n; j++) {
            y[j] += (a[k] * b[j] + a[k + 1] * b[n + j]) + (a[k + 2] * b[2 * n + j] + a[k + 3] * b[3 * n + j]);
        }
    }
    for (; k < p->k_size; k++, b += n) {
        for (int64_t j = 0; j < n; j++) {
            y[j] += a[k] * b[j];
        }
    }
}

/* A backend may decline by shape, too. This one leaves vectors and empty operands to others. */
static bool is_matrix(const miai_node *operand) {
    return operand->rank >= 2 && miai_node_count(operand) > 0;
}

static void matmul(const job *work) {
    const miai_node *node = work->node;
    const miai_node *a = node->inputs[0];
    gemm p = {.work = work,
              .left = broadcast(a, node),
              .right = broadcast(node->inputs[1], node),
              .rows = node->shape[node->rank - 2],
              .k_size = a->shape[a->rank - 1],
              .columns = node->shape[node->rank - 1]};
    p.left.rank = p.right.rank = node->rank - 2; /* only the batch axes broadcast */
    work->host->parallel_for(work->host, miai_node_count(node) / (size_t)p.columns, multiply_row, &p);
}

/* ---- The table ---- */

typedef void (*kernel_fn)(const job *work);

/* Returns NULL to decline the node, as a backend must for any op that it does not know. */
static kernel_fn kernel_for(const miai_node *node) {
    switch (node->op) {
    case MIAI_OP_SQRT:
    case MIAI_OP_EXP:
        return unary;
    case MIAI_OP_ADD:
    case MIAI_OP_SUB:
    case MIAI_OP_MUL:
    case MIAI_OP_DIV:
    case MIAI_OP_MAX:
        return binary;
    case MIAI_OP_REDUCE_SUM:
    case MIAI_OP_REDUCE_MAX:
        return reduce;
    case MIAI_OP_RESHAPE:
        return reshape;
    case MIAI_OP_SLICE:
        return slice;
    case MIAI_OP_CONCAT:
        return concat;
    case MIAI_OP_MATMUL:
        return is_matrix(node->inputs[0]) && is_matrix(node->inputs[1]) ? matmul : NULL;
    default:
        return NULL;
    }
}

/* In these ops the operands have the result's type. A comparison or a Cast would have to look at its inputs. */
static bool supports(void *device, const miai_node *node) {
    (void)device;
    return node->dtype == MIAI_F32 && kernel_for(node) != NULL;
}

/* A real backend would keep its driver's handles in the device. This one needs only the host, for its threads. */
static miai_status open_device(const miai_host *host, const miai_open_args *args, miai_opened *opened,
                               miai_error *error) {
    (void)args;
    (void)error;
    opened->device = (void *)host;
    return MIAI_OK;
}

/* Many threads may call this at once, so it keeps no state. */
static miai_status run_node(void *device, const miai_node *node, const void *const *inputs, void *output,
                            miai_error *error) {
    const miai_host *host = device;
    kernel_fn kernel = kernel_for(node);
    if (!kernel) {
        return host->fail(error, MIAI_ERROR_UNSUPPORTED, "there is no kernel for this %s", host->op_name(node->op));
    }
    kernel(&(job){host, node, inputs, output});
    return MIAI_OK;
}

const miai_backend *miai_backend_entry(void) {
    static const miai_backend table = {
        MIAI_BACKEND_HEADER, .name = "example",    .description = "a few f32 ops in plain C, to copy from",
        .open = open_device, .supports = supports, .run_node = run_node,
    };
    return &table;
}
