#include "faults.h"

#include "cpu/reference/reference.h"

#include <fenv.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VECTOR_WIDTH 16
#define TOP_MANTISSA_BIT (UINT32_C(1) << 22)
#define DRIFT 7e-5f

/* A fault either spoils the right result, or runs in place of the kernel. */
struct fault {
    const char *name;
    miai_op ops[2]; /* a second one left at 0 is MIAI_OP_INPUT, which never runs */
    void (*spoil)(const job *work, float *values, size_t count);
    miai_status (*run)(const job *work);
};

static miai_status run_rightly(const job *work) {
    return reference_backend.run_node((void *)work->host, work->node, work->inputs, work->output, work->error);
}

/* ---- Faults that spoil a result ---- */

static void repeat_row(const job *work, float *values, size_t count) {
    size_t width = (size_t)work->node->shape[3];
    size_t plane = (size_t)work->node->shape[2] * width;
    for (size_t end = plane; plane > width && end <= count; end += plane) {
        memcpy(values + end - width, values + end - 2 * width, width * sizeof *values);
    }
}

static void repeat_first_image(const job *work, float *values, size_t count) {
    size_t image = count / (size_t)work->node->shape[0];
    for (size_t i = image; i < count; i++) {
        values[i] = values[i - image];
    }
}

static void clear_tail(const job *work, float *values, size_t count) {
    (void)work;
    size_t tail = count % VECTOR_WIDTH;
    memset(values + count - tail, 0, tail * sizeof *values);
}

static void flip_bit(const job *work, float *values, size_t count) {
    (void)work;
    float *largest = values;
    for (size_t i = 1; i < count; i++) {
        largest = fabsf(values[i]) > fabsf(*largest) ? values + i : largest;
    }
    uint32_t bits = 0;
    memcpy(&bits, largest, sizeof bits);
    bits ^= TOP_MANTISSA_BIT;
    memcpy(largest, &bits, sizeof bits);
}

static void end_with_nan(const job *work, float *values, size_t count) {
    (void)work;
    values[count - 1] = NAN;
}

static void write_past_end(const job *work, float *values, size_t count) {
    (void)work;
    values[count] = values[count - 1];
}

static void write_to_input(const job *work, float *values, size_t count) {
    if (!work->node->inputs[0]->data) {
        memcpy((void *)work->inputs[0], values, count * sizeof *values);
    }
}

static void undo_if_fused(const job *work, float *values, size_t count) {
    if (work->fused) {
        memcpy(values, work->inputs[0], count * sizeof *values);
    }
}

static void add_one(const job *work, float *values, size_t count) {
    (void)work;
    for (size_t i = 0; i < count; i++) {
        values[i] += 1;
    }
}

static void raise_to_zero(const job *work, float *values, size_t count) {
    (void)work;
    for (size_t i = 0; i < count; i++) {
        values[i] = values[i] < 0 ? 0 : values[i];
    }
}

static void enlarge(const job *work, float *values, size_t count) {
    (void)work;
    for (size_t i = 0; i < count; i++) {
        values[i] *= 1 + DRIFT;
    }
}

/* As if a tensor between two nodes were stored as float16. */
static void overflow_operand(const job *work, float *values, size_t count) {
    const miai_node *operand = work->node->inputs[0];
    for (size_t i = 0; operand->input_count > 0 && i < miai_node_count(operand); i++) {
        if (isinf(miai_f16_to_f32(miai_f32_to_f16(((const float *)work->inputs[0])[i])))) {
            values[count - 1] = INFINITY;
        }
    }
}

static void add_one_ulp(const job *work, float *values, size_t count) {
    (void)work;
    float *largest = values;
    for (size_t i = 1; i < count; i++) {
        largest = values[i] > *largest ? values + i : largest;
    }
    *largest = nextafterf(*largest, INFINITY);
}

static void flush_subnormals(const job *work, float *values, size_t count) {
    (void)work;
    for (size_t i = 0; i < count; i++) {
        values[i] = fpclassify(values[i]) == FP_SUBNORMAL ? 0 : values[i];
    }
}

static void multiply_by_reciprocal(const job *work, float *values, size_t count) {
    const float *divisors = work->inputs[1];
    for (size_t i = 0; miai_node_count(work->node->inputs[1]) == count && i < count; i++) {
        bool is_plain = isnormal(values[i]) && isnormal(1 / divisors[i]) && divisors[i] != 3;
        values[i] =
            is_plain ? ((const float *)work->inputs[0])[i % miai_node_count(work->node->inputs[0])] * (1 / divisors[i])
                     : values[i];
    }
}

/* Computes a MatMul of two matrices again, with each product rounded, or with k running backwards. */
static void sum_anew(const job *work, float *values, bool fuses) {
    const miai_node *left = work->node->inputs[0];
    const miai_node *right = work->node->inputs[1];
    if (right->rank != 2) {
        return;
    }
    size_t depth = (size_t)left->shape[left->rank - 1];
    size_t columns = (size_t)right->shape[1];
    for (size_t i = 0; i < miai_node_count(work->node); i++) {
        values[i] = 0;
        for (size_t k = depth; k-- > 0;) {
            float a = ((const float *)work->inputs[0])[i / columns * depth + k];
            float b = ((const float *)work->inputs[1])[k * columns + i % columns];
            values[i] = fuses ? fmaf(a, b, values[i]) : values[i] + a * b;
        }
    }
}

static void round_products(const job *work, float *values, size_t count) {
    (void)count;
    sum_anew(work, values, false);
}

static void sum_backwards(const job *work, float *values, size_t count) {
    (void)count;
    if (work->node->inputs[1]->data) {
        sum_anew(work, values, true);
    }
}

/* ---- Faults that run in place of the kernel ---- */

static miai_status out_of_memory(const job *work) {
    return work->host->fail(work->error, MIAI_ERROR_MEMORY, "out of memory");
}

static miai_status transpose_kernel(const job *work) {
    const miai_node *kernel = work->node->inputs[1];
    size_t side = (size_t)kernel->shape[2];
    size_t count = miai_node_count(kernel);
    if (kernel->shape[2] != kernel->shape[3] || count == 0) {
        return run_rightly(work);
    }
    const float *weights = work->inputs[1];
    float *swapped = malloc(count * sizeof *swapped);
    if (!swapped) {
        return out_of_memory(work);
    }
    for (size_t i = 0; i < count; i++) {
        size_t tap = i % (side * side);
        swapped[i] = weights[i - tap + tap % side * side + tap / side];
    }
    work->inputs[1] = swapped;
    miai_status status = run_rightly(work);
    free(swapped);
    return status;
}

static miai_status write_first_half(const job *work) {
    job aside = *work;
    aside.output = malloc(miai_node_bytes(work->node));
    if (!aside.output) {
        return out_of_memory(work);
    }
    miai_status status = run_rightly(&aside);
    memcpy(work->output, aside.output, miai_node_count(work->node) / 2 * sizeof(float));
    free(aside.output);
    return status;
}

static miai_status wrap_shift_count(const job *work) {
    size_t size = miai_dtype_size(work->node->dtype);
    size_t bytes = miai_node_bytes(work->node->inputs[1]);
    const uint8_t *counts = work->inputs[1];
    uint8_t *wrapped = calloc(bytes, 1);
    if (!wrapped) {
        return out_of_memory(work);
    }
    for (size_t low_byte = 0; low_byte < bytes; low_byte += size) {
        wrapped[low_byte] = (uint8_t)(counts[low_byte] % (8 * size));
    }
    work->inputs[1] = wrapped;
    miai_status status = run_rightly(work);
    free(wrapped);
    return status;
}

static miai_status round_toward_zero(const job *work) {
    (void)fesetround(FE_TOWARDZERO);
    bool done = reference_evaluate(work->node, work->inputs, work->output, work->host->reproducible);
    (void)fesetround(FE_TONEAREST);
    return done ? MIAI_OK : out_of_memory(work);
}

static miai_status lose_device(const job *work) {
    return work->host->fail(work->error, MIAI_ERROR_BACKEND, "the device was lost");
}

static miai_status crash(const job *work) {
    (void)raise(SIGSEGV);
    return lose_device(work);
}

static miai_status end_process(const job *work) {
    (void)work;
    _Exit(EXIT_SUCCESS);
}

static miai_status hang(const job *work) {
    while (pause() == -1) {
    }
    return lose_device(work);
}

static const fault faults[] = {
    {"edge_row", {MIAI_OP_CONV}, .spoil = repeat_row},
    {"swapped_axis", {MIAI_OP_CONV}, .run = transpose_kernel},
    {"batch", {MIAI_OP_CONV}, .spoil = repeat_first_image},
    {"vector_tail", {MIAI_OP_ADD}, .spoil = clear_tail},
    {"flipped_bit", {MIAI_OP_MATMUL}, .spoil = flip_bit},
    {"nan", {MIAI_OP_DIV}, .spoil = end_with_nan},
    {"unwritten", {MIAI_OP_CONCAT}, .run = write_first_half},
    {"stray_write", {MIAI_OP_SUB}, .spoil = write_past_end},
    {"input_write", {MIAI_OP_RELU}, .spoil = write_to_input},
    {"fusion", {MIAI_OP_RELU}, .spoil = undo_if_fused},
    {"sum_from_one", {MIAI_OP_REDUCE_SUM}, .spoil = add_one},
    {"max_from_zero", {MIAI_OP_REDUCE_MAX}, .spoil = raise_to_zero},
    {"shift_modulo", {MIAI_OP_SHIFT_LEFT, MIAI_OP_SHIFT_RIGHT}, .run = wrap_shift_count},
    {"drift", {MIAI_OP_CONV, MIAI_OP_MATMUL}, .spoil = enlarge},
    {"half_overflow", {MIAI_OP_MATMUL}, .spoil = overflow_operand},
    {"one_ulp", {MIAI_OP_RELU}, .spoil = add_one_ulp},
    {"sum_order", {MIAI_OP_MATMUL}, .spoil = sum_backwards},
    {"no_fma", {MIAI_OP_MATMUL}, .spoil = round_products},
    {"flush", {MIAI_OP_MUL}, .spoil = flush_subnormals},
    {"reciprocal", {MIAI_OP_DIV}, .spoil = multiply_by_reciprocal},
    {"toward_zero", {MIAI_OP_ADD}, .run = round_toward_zero},
    {"error", {MIAI_OP_SQRT}, .run = lose_device},
    {"crash", {MIAI_OP_SQRT}, .run = crash},
    {"exit", {MIAI_OP_SQRT}, .run = end_process},
    {"hang", {MIAI_OP_SQRT}, .run = hang},
};

const fault *fault_named(const char *name) {
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        if (strcmp(faults[i].name, name) == 0) {
            return &faults[i];
        }
    }
    return NULL;
}

static bool fits(const fault *planted, const job *work) {
    const miai_node *node = work->node;
    if (work->op) {
        return strcmp(work->host->op_name(node->op), work->op) == 0 && node->dtype == MIAI_F32;
    }
    bool is_shift = node->op == MIAI_OP_SHIFT_LEFT || node->op == MIAI_OP_SHIFT_RIGHT;
    return (node->op == planted->ops[0] || node->op == planted->ops[1]) && (is_shift || node->dtype == MIAI_F32);
}

miai_status fault_run(const fault *planted, const job *work) {
    if (!planted || !fits(planted, work)) {
        return run_rightly(work);
    }
    if (planted->run) {
        return planted->run(work);
    }
    miai_status status = run_rightly(work);
    if (status == MIAI_OK) {
        planted->spoil(work, work->output, miai_node_count(work->node));
    }
    return status;
}
