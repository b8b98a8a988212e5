#include "gpu/ops/gemm.h"

#include "gpu/epilogue.h"
#include "gpu/half/precision.h"
#include "gpu/ops/matrix_gemm.h"
#include "gpu/ops/operands.h"
#include "gpu/ops/plain_gemm.h"
#include "gpu/sources.h"

/* A library sums in an order of its own, and has no float16 operand beside a float32 one. */
static bool library_applies(const gpu_builder *b) {
    const gpu_device *device = b->device;
    if (device->precision == MIAI_PRECISION_FULL) {
        return !device->host->reproducible;
    }
    return device->driver->library_takes_f16 && gpu_takes_half(b, gpu_step_node(b), 0) &&
           gpu_takes_half(b, gpu_step_node(b), 1);
}

static miai_knob algorithm_knob(const gpu_builder *b, const gpu_gemm *gemm, gemm_knob_set *set) {
    /* Stored tunings refer to these labels, so they must not change. */
    const char *labels[GEMM_ALGORITHM_COUNT] = {
        [GEMM_REGISTER_TILED] = "registers",
        [GEMM_LOCAL_TILED] = "staged",
        [GEMM_LIBRARY] = library_applies(b) ? b->device->driver->library_name : NULL,
        [GEMM_MATRIX_UNIT] = gpu_matrix_gemm_applies(b, gemm) ? "matrix_unit" : NULL,
    };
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

bool gpu_gemm_needs_half(const gpu_builder *b, const int64_t *knobs) {
    return b->device->precision == MIAI_PRECISION_HALF &&
           (knobs[KNOB_ALGORITHM] == GEMM_LIBRARY || knobs[KNOB_ALGORITHM] == GEMM_MATRIX_UNIT);
}

void gpu_gemm_knobs(const gpu_builder *b, const gpu_gemm *gemm, gemm_knob_set *set) {
    *set = (gemm_knob_set){0};
    set->knobs[KNOB_ALGORITHM] = algorithm_knob(b, gemm, set);
    gpu_plain_gemm_knobs(b, gemm, set);
    if (!gpu_matrix_gemm_applies(b, gemm)) {
        return;
    }
    set->values[KNOB_ALGORITHM] = GEMM_MATRIX_UNIT;
    gpu_matrix_gemm_knob(b, gemm, set);
    /* Tuning the plain kernel cannot bring it near tensor cores, so the tuner's time goes elsewhere. */
    for (size_t i = KNOB_ALGORITHM + 1; b->device->limits.matrix_unit == GPU_TENSOR_CORES && i < KNOB_MATRIX_TILE;
         i++) {
        set->knobs[i].name = NULL;
    }
}

/* Returns `gemm` with a temporary for its sums, which has the right-hand side's padding. */
static gpu_gemm with_temporary(gpu_builder *b, const gpu_gemm *gemm) {
    gpu_gemm padded = *gemm;
    padded.columns = gemm->rhs_row_stride;
    padded.result = gpu_temporary(b, MIAI_F32, false, padded.batch * padded.rows * padded.columns);
    return padded;
}

/* The library only multiplies. It leaves the scales of float16 weights to the caller. */
static void library_gemm(gpu_builder *b, const gpu_gemm *gemm) {
    if (!gemm->lhs.is_f16 && gpu_gemm_k(gemm) > GPU_MAX_UNCOMPENSATED_TERMS) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "K is so large that it needs compensated sums, which the library lacks");
    }
    gpu_gemm_shape shape = {
        .batch = gemm->batch,
        .m = gemm->rows,
        .n = gemm->columns,
        .k = gemm->channels,
        .row_stride = {gemm->lhs_row_stride, gemm->rhs_row_stride, gemm->columns},
        .batch_stride = {gemm->lhs_batch_stride, gemm->rhs_batch_stride, gemm->rows * gemm->columns},
    };
    gpu_library_gemm(b, shape, gemm->lhs, gemm->rhs, gemm->result);
}

/* A second kernel applies the scales, adds the bias and runs the epilogue. */
static void library_gemm_with_epilogue(gpu_builder *b, const gpu_gemm *gemm) {
    const miai_node *node = gpu_step_node(b);
    if (gemm->im2col_of || gemm->channels == 0 || node->inputs[1]->rank == 1) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the library GEMM cannot do im2col, an empty K or a vector operand");
    }
    gpu_gemm padded = with_temporary(b, gemm);
    library_gemm(b, &padded);
    size_t count = miai_node_count(node);
    gpu_call call = gpu_call_begin(b, "gemm_epilogue");
    gpu_pass_input(&call, "sums", padded.result);
    gpu_pass_gemm_scales(&call, gemm);
    gpu_pass_bias(&call, gpu_bias_view(b, gemm->bias));
    gpu_pass_uint(&call, "count", (int64_t)count);
    gpu_pass_uint(&call, "sum_row", (int64_t)gemm->rhs_row_stride);
    gpu_pass_divisor(&call, "rows", (int64_t)gemm->rows);
    gpu_pass_divisor(&call, "columns", (int64_t)gemm->columns);
    gpu_pass_epilogue(&call, gemm->order);
    gpu_call_end(&call, gpu_source_gemm_epilogue, gpu_grid_1d(b, count));
}

static void own_gemm(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs) {
    (knobs[KNOB_ALGORITHM] == GEMM_MATRIX_UNIT ? gpu_matrix_gemm : gpu_plain_gemm)(b, gemm, knobs);
}

gpu_view gpu_gemm_to_temporary(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs) {
    gpu_gemm padded = with_temporary(b, gemm);
    if (knobs[KNOB_ALGORITHM] != GEMM_LIBRARY) {
        own_gemm(b, &padded, knobs);
    } else if (gemm->scales.storage) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the library GEMM cannot scale its sums");
    } else {
        library_gemm(b, &padded);
    }
    return padded.result;
}

void gpu_gemm_with_epilogue(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs) {
    if (knobs[KNOB_ALGORITHM] == GEMM_LIBRARY) {
        library_gemm_with_epilogue(b, gemm);
    } else {
        own_gemm(b, gemm, knobs);
    }
}
