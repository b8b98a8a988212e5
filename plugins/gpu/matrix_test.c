/*
 * Each family runs one node through the ordinary host code. The sizes take several steps along K and several tiles,
 * and end inside one. The inputs are small multiples of 1/4, so a GEMM's result is exact in any order.
 */
#include "gpu/matrix_test.h"

#include "gpu/gpu.h"
#include "gpu/known_answer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_INPUTS = 3,
    MAX_ELEMENTS = 32768,
    ROWS = 70,
    COLUMNS = 40,
    TERMS = 456,
    SIDE = 7,
    CHANNELS = 24,
    QUERIES = 20,
    KEYS = 150,
    HEAD_SIZE = 32
};

#define ATTENTION_SCALE 0.5

typedef struct family_test {
    const char *name;
    miai_op op;
    miai_attrs attrs;
    int rank;
    size_t input_count;
    int64_t shapes[MAX_INPUTS + 1][4]; /* of the inputs, and then the result */
    double (*expected)(size_t element);
    double tolerance;
} family_test;

static float given(size_t input, size_t element) {
    uint64_t place = element;
    return (float)(gpu_hash(&place, sizeof place, input) % 9) / 4 - 1;
}

static double expected_of_matmul(size_t element) {
    double sum = 0;
    for (size_t k = 0; k < TERMS; k++) {
        sum += given(0, element / COLUMNS * TERMS + k) * given(1, k * COLUMNS + element % COLUMNS);
    }
    return sum;
}

static double expected_of_conv(size_t element) {
    size_t filter = element / SIDE / SIDE;
    double sum = 0;
    for (size_t k = 0; k < (size_t)CHANNELS * 9; k++) {
        size_t y = element / SIDE % SIDE + k / 3 % 3 - 1; /* the padding wraps to a huge index */
        size_t x = element % SIDE + k % 3 - 1;
        if (y < SIDE && x < SIDE) {
            sum += given(0, (k / 9 * SIDE + y) * SIDE + x) * given(1, filter * CHANNELS * 9 + k);
        }
    }
    return sum;
}

static double expected_of_attention(size_t element) {
    double sum = 0;
    double total = 0;
    for (size_t key = 0; key < KEYS; key++) {
        double score = 0;
        for (size_t d = 0; d < HEAD_SIZE; d++) {
            score += given(0, element / HEAD_SIZE * HEAD_SIZE + d) * given(1, key * HEAD_SIZE + d);
        }
        double weight = exp(score * ATTENTION_SCALE);
        sum += weight * given(2, key * HEAD_SIZE + element % HEAD_SIZE);
        total += weight;
    }
    return sum / total;
}

static const int64_t ones[] = {1, 1, 1, 1};
static const int64_t threes[] = {3, 3};

static const family_test tests[GPU_MATRIX_FAMILY_COUNT] = {
    [GPU_MATRIX_MATMUL] = {.name = "MatMul",
                           .op = MIAI_OP_MATMUL,
                           .rank = 2,
                           .input_count = 2,
                           .shapes = {{ROWS, TERMS}, {TERMS, COLUMNS}, {ROWS, COLUMNS}},
                           .expected = expected_of_matmul},
    [GPU_MATRIX_CONV] = {.name = "Conv",
                         .op = MIAI_OP_CONV,
                         .attrs = {.kernel_shape = {.items = threes, .count = 2},
                                   .strides = {.items = ones, .count = 2},
                                   .dilations = {.items = ones, .count = 2},
                                   .pads = {.items = ones, .count = 4},
                                   .group = 1},
                         .rank = 4,
                         .input_count = 2,
                         .shapes = {{1, CHANNELS, SIDE, SIDE}, {COLUMNS, CHANNELS, 3, 3}, {1, COLUMNS, SIDE, SIDE}},
                         .expected = expected_of_conv},
    [GPU_MATRIX_ATTENTION] =
        {.name = "Attention",
         .op = MIAI_OP_ATTENTION,
         .attrs = {.scale = ATTENTION_SCALE, .q_num_heads = 1, .kv_num_heads = 1},
         .rank = 3,
         .input_count = 3,
         .shapes = {{1, QUERIES, HEAD_SIZE}, {1, KEYS, HEAD_SIZE}, {1, KEYS, HEAD_SIZE}, {1, QUERIES, HEAD_SIZE}},
         .expected = expected_of_attention,
         .tolerance = 0x1p-10}, /* the weights are rounded to float16 */
};

typedef struct test_graph {
    miai_node nodes[MAX_INPUTS + 1];
    const miai_node *list[MAX_INPUTS + 1];
    miai_graph graph;
    float values[MAX_INPUTS + 1][MAX_ELEMENTS];
} test_graph;

static void make_graph(const family_test *test, test_graph *made) {
    size_t count = test->input_count;
    for (size_t i = 0; i <= count; i++) {
        miai_node *node = &made->nodes[i];
        *node = (miai_node){.op = MIAI_OP_INPUT, .rank = test->rank, .index = i, .use_count = 1, .name = ""};
        memcpy(node->shape, test->shapes[i], sizeof test->shapes[i]);
        for (size_t element = 0; element < miai_node_count(node); element++) {
            made->values[i][element] = given(i, element);
        }
        made->list[i] = node;
    }
    miai_node *result = &made->nodes[count];
    result->op = test->op;
    result->family = MIAI_FAMILY_NETWORK;
    result->input_count = count;
    result->inputs = made->list;
    result->attrs = &test->attrs;
    made->graph = (miai_graph){count + 1, made->list, count, made->list, 1, made->list + count};
}

/* A device that allows only small work-groups takes the plain kernel, so there is nothing to test. */
static miai_status run(gpu_device *device, test_graph *made, bool *was_tested, miai_error *error) {
    miai_compiled compiled = {0};
    miai_status status = gpu_compile(device, &made->graph, &compiled, error);
    if (status != MIAI_OK) {
        return status;
    }
    miai_step step;
    gpu_describe_step(compiled.program, 0, &step);
    *was_tested = strstr(step.kernel, "matrix_unit") != NULL;
    const void *inputs[] = {made->values[0], made->values[1], made->values[2]};
    status = gpu_run_once(device, compiled.program, inputs, made->values[made->graph.input_count], error);
    gpu_release(device, compiled.program);
    return status;
}

static bool passes(gpu_device *device, const family_test *test, test_graph *made) {
    miai_error cause = {0};
    bool was_tested = false;
    make_graph(test, made);
    miai_status status = run(device, made, &was_tested, &cause);
    const float *answer = made->values[test->input_count];
    for (size_t i = 0; status == MIAI_OK && i < miai_node_count(made->graph.outputs[0]); i++) {
        double expected = test->expected(i);
        if (!(fabs(answer[i] - expected) <= test->tolerance)) {
            status = device->host->fail(&cause, MIAI_ERROR_BACKEND, "%g where %g is right", answer[i], expected);
        }
    }
    if (status != MIAI_OK) {
        device->host->log(device->host, MIAI_LOG_WARNING,
                          "%s on the matrix unit failed its known-answer test, so a slower kernel will run: %s",
                          test->name, cause.message);
    }
    return status == MIAI_OK && was_tested;
}

/* Reproducible mode has another order of summation, and tensor cores have no true float32. */
static bool would_use_unit(const gpu_device *device) {
    return !device->host->reproducible &&
           (device->limits.matrix_unit == GPU_SIMD_MATRICES ||
            (device->limits.matrix_unit == GPU_TENSOR_CORES && device->precision == MIAI_PRECISION_HALF));
}

miai_status gpu_test_matrix_unit(gpu_device *device, miai_error *error) {
    if (!would_use_unit(device)) {
        return MIAI_OK;
    }
    test_graph *made = malloc(sizeof *made);
    if (!made) {
        return device->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    for (size_t family = 0; family < GPU_MATRIX_FAMILY_COUNT; family++) {
        device->has_matrix_family[family] = true;
        device->has_matrix_family[family] = passes(device, &tests[family], made);
    }
    free(made);
    return MIAI_OK;
}
