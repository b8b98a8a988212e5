#include "gpu/ops/gemm.h"

#include "gpu/epilogue.h"
#include "gpu/ops/operands.h"
#include "gpu/ops/plain_gemm.h"
#include "gpu/sources.h"

static miai_knob algorithm_knob(const gpu_device *device, gemm_knob_set *set) {
    /* Stored tunings refer to these labels, so they must not change. */
    const char *labels[GEMM_ALGORITHM_COUNT] = {
        [GEMM_REGISTER_TILED] = "registers",
        [GEMM_LOCAL_TILED] = "staged",
        [GEMM_LIBRARY] = device->precision == MIAI_PRECISION_FULL ? device->driver->library_name : NULL,
        [GEMM_MATRIX_UNIT] = NULL,
    };
    if (device->host->reproducible) { /* these two sum in an order of their own */
        labels[GEMM_LIBRARY] = labels[GEMM_MATRIX_UNIT] = NULL;
    }
    miai_knob knob = {"algorithm", 0, set->algorithms, set->algorithm_labels};
    for (int64_t algorithm = 0; algorithm < GEMM_ALGORITHM_COUNT; algorithm++) {
        if (labels[algorithm]) {
            set->algorithms[knob.choice_count] = algorithm;
            set->algorithm_labels[knob.choice_count++] = labels[algorithm];
        }
    }
    return knob;
}

const char *gpu_gemm_algorithm_name(const gpu_builder *b, const int64_t *knobs) {
    const char *names[GEMM_ALGORITHM_COUNT] = {
        [GEMM_REGISTER_TILED] = "register_tiled",
        [GEMM_LOCAL_TILED] = "local_memory_tiled",
        [GEMM_LIBRARY] = b->device->driver->library_name,
        [GEMM_MATRIX_UNIT] = "matrix_unit",
    };
    return names[knobs[KNOB_ALGORITHM]];
}

void gpu_gemm_knobs(const gpu_builder *b, const gpu_gemm *gemm, gemm_knob_set *set) {
    set->knobs[KNOB_ALGORITHM] = algorithm_knob(b->device, set);
    gpu_plain_gemm_knobs(b, gemm, set);
}

void gpu_pass_gemm(gpu_call *call, const gpu_gemm *gemm) {
    gpu_pass_input(call, "lhs", gemm->lhs);
    gpu_pass_input(call, "rhs", gemm->rhs);
    gpu_define(call, "SCALED", gemm->scales.storage != NULL);
    if (gemm->scales.storage) {
        gpu_pass_input(call, "scales", gemm->scales);
        gpu_pass_uint(call, "scale_batch_stride", gemm->rhs_batch_stride ? (int64_t)gemm->rhs_row_stride : 0);
    }
    gpu_pass_uint(call, "rows", (int64_t)gemm->rows);
    gpu_pass_uint(call, "columns", (int64_t)gemm->columns);
    gpu_pass_uint(call, "k_size", (int64_t)gpu_gemm_k(gemm));
    gpu_pass_uint(call, "taps", gpu_gemm_k(gemm) ? (int64_t)gemm->taps : 0);
    gpu_pass_divisor(call, "channels", (int64_t)gemm->channels);
    gpu_pass_uint(call, "lhs_row_stride", (int64_t)gemm->lhs_row_stride);
    gpu_pass_uint(call, "lhs_batch_stride", (int64_t)gemm->lhs_batch_stride);
    gpu_pass_uint(call, "rhs_row_stride", (int64_t)gemm->rhs_row_stride);
    gpu_pass_uint(call, "rhs_batch_stride", (int64_t)gemm->rhs_batch_stride);
    gpu_define(call, "IM2COL", gemm->im2col_of != NULL);
    if (gemm->im2col_of) {
        text_add(&call->definitions, "%s", gpu_source_im2col);
        gpu_pass_windows(call, gemm->im2col_of);
    }
}

void gpu_pass_gemm_result(gpu_call *call, const gpu_gemm *gemm) {
    gpu_builder *b = call->builder;
    const miai_node *node = b->program->steps[b->step].nodes[0];
    gpu_define(call, "HAS_EPILOGUE", !gemm->result.storage);
    if (gemm->result.storage) {
        gpu_pass_output(call, "result", gemm->result);
        return;
    }
    bool is_conv = node->op == MIAI_OP_CONV;
    bool is_vector = node->inputs[1]->rank == 1;
    gpu_define(call, "IS_VECTOR", is_vector);
    if (is_vector) {
        gpu_pass_divisor(call, "result_length", node->rank ? node->shape[node->rank - 1] : 1);
    }
    gpu_pass_bias(call, gpu_bias_view(b, gemm->bias));
    gpu_pass_uint(call, "result_rows", is_conv ? 0 : (int64_t)gemm->rows);
    gpu_pass_uint(call, "result_columns", is_conv ? (int64_t)gemm->columns : 0);
}

gpu_view gpu_gemm_to_temporary(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs) {
    gpu_gemm padded = *gemm;
    padded.columns = gemm->rhs_row_stride;
    size_t matrix_size = padded.rows * padded.columns;
    gpu_view result = padded.result = gpu_temporary(b, MIAI_F32, false, padded.batch * matrix_size);
    if (knobs[KNOB_ALGORITHM] == GEMM_LIBRARY) {
        if (gpu_gemm_k(gemm) > GPU_MAX_UNCOMPENSATED_TERMS) {
            gpu_fail(b, MIAI_ERROR_UNSUPPORTED,
                     "K is so large that it needs compensated sums, which the library lacks");
        }
        gpu_gemm_shape shape = {padded.batch,
                                padded.rows,
                                padded.columns,
                                padded.channels,
                                {0},
                                {padded.lhs_row_stride, padded.rhs_row_stride, padded.columns},
                                {padded.lhs_batch_stride, padded.rhs_batch_stride, matrix_size},
                                false};
        gpu_library_gemm(b, shape, padded.lhs, padded.rhs, result);
        return result;
    }
    gpu_plain_gemm(b, &padded, knobs);
    return result;
}

/* The library only multiplies, so a second kernel adds the bias and runs the epilogue. */
static void library_gemm_with_epilogue(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs,
                                       const miai_node *node) {
    if (gemm->im2col_of || gemm->channels == 0 || node->inputs[1]->rank == 1) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the library GEMM cannot do im2col, an empty K or a vector operand");
    }
    gpu_view sums = gpu_gemm_to_temporary(b, gemm, knobs);
    size_t count = miai_node_count(node);
    gpu_call call = gpu_call_begin(b, "gemm_epilogue");
    gpu_pass_input(&call, "sums", sums);
    gpu_pass_bias(&call, gpu_bias_view(b, gemm->bias));
    gpu_pass_uint(&call, "count", (int64_t)count);
    gpu_pass_uint(&call, "sum_row", (int64_t)gemm->rhs_row_stride);
    gpu_pass_divisor(&call, "columns", (int64_t)gemm->columns);
    gpu_pass_epilogue(&call, gemm->order);
    gpu_call_end(&call, gpu_source_gemm_epilogue, gpu_grid_1d(b, count));
}

void gpu_gemm_with_epilogue(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs) {
    const miai_node *node = b->program->steps[b->step].nodes[0];
    if (knobs[KNOB_ALGORITHM] == GEMM_LIBRARY) {
        library_gemm_with_epilogue(b, gemm, knobs, node);
        return;
    }
    gpu_plain_gemm(b, gemm, knobs);
}
