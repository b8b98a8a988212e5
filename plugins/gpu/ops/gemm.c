#include "gpu/ops/gemm.h"

#include "gpu/epilogue.h"
#include "gpu/ops/operands.h"
#include "gpu/ops/vector_width.h"
#include "gpu/sources.h"

#define CHOICES(list) sizeof(list) / sizeof *(list), (list)
#define MAX_ACCUMULATOR_FLOATS 128 /* of one GPU thread; more would spill */
#define MAX_ACCUMULATOR_VECTORS 32
#define MATRIX_SUB_GROUP_SIZE 32
#define MATRIX_SIDE 8
#define WINDOW_WORDS 3 /* the size of `position` in gemm.cl */

static const int64_t row_counts[] = {1, 2, 4, 6, 8};
static const int64_t vector_counts[] = {1, 2, 3, 4};
static const int64_t group_sides[] = {1, 2, 4, 8, 16, 32};
static const int64_t k_tiles[] = {8, 16, 32};

/* On a GPU, a work-group of 128 threads computes a 64x64 tile, or a narrower tile if there are few columns. */
static void set_defaults(const gpu_builder *b, size_t columns, int64_t *values) {
    const gpu_limits *limits = &b->device->limits;
    bool local_tiled = !limits->is_cpu && limits->max_work_group_size >= 128;
    values[KNOB_ALGORITHM] = local_tiled ? GEMM_LOCAL_TILED : GEMM_REGISTER_TILED;
    values[KNOB_WIDTH] = gpu_default_width(b, 4);
    values[KNOB_ROWS] = local_tiled && columns > 32 ? 8 : 4;
    values[KNOB_VECTORS] = local_tiled || columns <= (size_t)values[KNOB_WIDTH] ? 1 : 2;
    values[KNOB_GROUP_X] = local_tiled ? (columns > 32 ? 16 : 8) : 1;
    values[KNOB_GROUP_Y] = local_tiled ? 128 / values[KNOB_GROUP_X] : (limits->max_work_group_size >= 8 ? 8 : 1);
    values[KNOB_TILE_K] = 16;
}

static miai_knob algorithm_knob(const gpu_device *device, gemm_knob_set *set) {
    /* Stored tunings refer to these labels, so they must not change. */
    const char *labels[GEMM_ALGORITHM_COUNT] = {
        [GEMM_REGISTER_TILED] = "registers",
        [GEMM_LOCAL_TILED] = "staged",
        [GEMM_LIBRARY] = device->precision == MIAI_PRECISION_FULL ? device->driver->library_name : NULL,
        [GEMM_MATRIX_UNIT] = device->limits.has_matrix_unit ? "matrix_unit" : NULL,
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

void gpu_gemm_knobs(const gpu_builder *b, size_t columns, gemm_knob_set *set) {
    set->knobs[KNOB_ALGORITHM] = algorithm_knob(b->device, set);
    set->knobs[KNOB_WIDTH] = gpu_width_knob(b, "vector_width");
    set->knobs[KNOB_ROWS] = (miai_knob){"rows_per_thread", CHOICES(row_counts), NULL};
    set->knobs[KNOB_VECTORS] = (miai_knob){"vectors_per_thread", CHOICES(vector_counts), NULL};
    set->knobs[KNOB_GROUP_X] = (miai_knob){"group_x", CHOICES(group_sides), NULL};
    set->knobs[KNOB_GROUP_Y] = (miai_knob){"group_y", CHOICES(group_sides), NULL};
    set->knobs[KNOB_TILE_K] = (miai_knob){"staged_depth", CHOICES(k_tiles), NULL};
    set_defaults(b, columns, set->values);
}

static bool is_local_tiled(const int64_t *knobs) {
    return knobs[KNOB_ALGORITHM] == GEMM_LOCAL_TILED || knobs[KNOB_ALGORITHM] == GEMM_MATRIX_UNIT;
}

static void check_fit(gpu_builder *b, const int64_t *knobs, size_t width, bool is_im2col) {
    const gpu_limits *limits = &b->device->limits;
    size_t sums = (size_t)(knobs[KNOB_ROWS] * knobs[KNOB_VECTORS]);
    size_t rows = (size_t)(knobs[KNOB_GROUP_Y] * knobs[KNOB_ROWS]);
    size_t columns = (size_t)(knobs[KNOB_GROUP_X] * knobs[KNOB_VECTORS]) * width;
    size_t local_floats = is_local_tiled(knobs) ? (rows + 4 + columns) * (size_t)knobs[KNOB_TILE_K] : 0;
    local_floats += is_local_tiled(knobs) && is_im2col ? WINDOW_WORDS * rows : 0;
    if (knobs[KNOB_ALGORITHM] == GEMM_MATRIX_UNIT) {
        size_t bands = (size_t)(knobs[KNOB_GROUP_X] * knobs[KNOB_GROUP_Y]) / MATRIX_SUB_GROUP_SIZE;
        if (bands == 0 || rows % (bands * MATRIX_SIDE) != 0 || columns % MATRIX_SIDE != 0) {
            gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the work-group's tile does not divide into 8x8 matrices");
        }
        local_floats += rows * columns;
    }
    if (sums > MAX_ACCUMULATOR_VECTORS || (!limits->is_cpu && sums * width > MAX_ACCUMULATOR_FLOATS)) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "a thread's tile does not fit its registers");
    }
    if (local_floats * sizeof(float) > limits->local_memory_bytes) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the work-group's tile does not fit in local memory");
    }
}

/* If the compiler rejects the matrix types, only this tuning candidate fails, not the backend. */
static void end_gemm_call(gpu_call *call, const int64_t *knobs, gpu_grid grid) {
    gpu_builder *b = call->builder;
    bool was_ok = b->status == MIAI_OK;
    gpu_call_end(call, gpu_source_gemm, grid);
    if (was_ok && b->status == MIAI_ERROR_BACKEND && knobs[KNOB_ALGORITHM] == GEMM_MATRIX_UNIT) {
        b->status = MIAI_OK;
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the device's compiler refused the matrix unit's kernel");
    }
}

static void pass_precision(gpu_call *call, const gpu_gemm *gemm, const int64_t *knobs) {
    bool half_products = gemm->has_half_products && knobs[KNOB_ALGORITHM] != GEMM_MATRIX_UNIT;
    gpu_define(call, "HALF_PRODUCTS", half_products);
    gpu_define(call, "SCALED", gemm->scales.storage != NULL);
    if (half_products) {
        text_add(&call->definitions, "%s", call->builder->device->driver->half_prelude);
    }
    if (gemm->scales.storage) {
        gpu_pass_input(call, "scales", gemm->scales);
        gpu_pass_uint(call, "scale_batch_stride", gemm->rhs_batch_stride ? (int64_t)gemm->rhs_row_stride : 0);
    }
}

static bool needs_compensation(const gpu_gemm *gemm) {
    return gemm->taps * gemm->channels > GPU_MAX_UNCOMPENSATED_TERMS;
}

static void check_k(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs) {
    if (needs_compensation(gemm) &&
        (knobs[KNOB_ALGORITHM] == GEMM_LIBRARY || knobs[KNOB_ALGORITHM] == GEMM_MATRIX_UNIT)) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "K is so large that it needs compensated sums, which this algorithm lacks");
    }
}

static void pass_order_of_sum(gpu_call *call, const gpu_gemm *gemm) {
    bool is_defined = call->builder->device->host->reproducible;
    size_t blocks = is_defined ? divide_up(gemm->taps * gemm->channels, MIAI_DOT_BLOCK) : 1;
    gpu_define(call, "COMPENSATED", !is_defined && needs_compensation(gemm));
    gpu_define(call, "DOT_BLOCK", blocks > 1 ? MIAI_DOT_BLOCK : 0);
    gpu_define(call, "DOT_GROUP", blocks > MIAI_DOT_GROUP ? MIAI_DOT_GROUP : 0);
}

/* Passes everything but the destination of the result. Returns the grid. */
static gpu_grid pass_operands(gpu_call *call, const gpu_gemm *gemm, const int64_t *knobs) {
    size_t width = gpu_width_dividing(knobs[KNOB_WIDTH], gemm->rhs_row_stride);
    size_t vectors = divide_up(gemm->columns, width);
    size_t k_size = gemm->taps * gemm->channels;
    bool local_tiled = is_local_tiled(knobs);
    check_fit(call->builder, knobs, width, gemm->im2col_of != NULL);
    pass_order_of_sum(call, gemm);
    gpu_define(call, "LOCAL_TILED", local_tiled);
    gpu_define(call, "MATRIX_UNIT", knobs[KNOB_ALGORITHM] == GEMM_MATRIX_UNIT);
    gpu_define(call, "TILE_K", local_tiled ? knobs[KNOB_TILE_K] : 0);
    gpu_define(call, "WIDTH", (int64_t)width);
    gpu_define(call, "ROWS", knobs[KNOB_ROWS]);
    gpu_define(call, "VECTORS", knobs[KNOB_VECTORS]);
    gpu_define(call, "IM2COL", gemm->im2col_of != NULL);
    gpu_pass_input(call, "lhs", gemm->lhs);
    gpu_pass_input(call, "rhs", gemm->rhs);
    pass_precision(call, gemm, knobs);
    gpu_pass_uint(call, "rows", (int64_t)gemm->rows);
    gpu_pass_uint(call, "columns", (int64_t)gemm->columns);
    gpu_pass_uint(call, "vectors", (int64_t)vectors);
    gpu_pass_uint(call, "k_size", (int64_t)k_size);
    gpu_pass_uint(call, "taps", k_size ? (int64_t)gemm->taps : 0);
    gpu_pass_divisor(call, "channels", (int64_t)gemm->channels);
    gpu_pass_uint(call, "lhs_row_stride", (int64_t)gemm->lhs_row_stride);
    gpu_pass_uint(call, "lhs_batch_stride", (int64_t)gemm->lhs_batch_stride);
    gpu_pass_uint(call, "rhs_row_stride", (int64_t)gemm->rhs_row_stride);
    gpu_pass_uint(call, "rhs_batch_stride", (int64_t)gemm->rhs_batch_stride);
    if (gemm->im2col_of) {
        gpu_pass_windows(call, gemm->im2col_of);
        gpu_pass_uint(call, "taps_contiguous", gemm->batch == 1 && gemm->im2col_of->attrs->dilations.items[1] == 1);
    }
    gpu_grid grid = {.group_x = (size_t)knobs[KNOB_GROUP_X], .group_y = (size_t)knobs[KNOB_GROUP_Y]};
    grid.groups[0] = divide_up(vectors, grid.group_x * (size_t)knobs[KNOB_VECTORS]);
    grid.groups[1] = divide_up(gemm->rows, grid.group_y * (size_t)knobs[KNOB_ROWS]);
    grid.groups[2] = gemm->batch;
    return grid;
}

gpu_view gpu_gemm_to_temporary(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs) {
    check_k(b, gemm, knobs);
    gpu_gemm padded = *gemm;
    padded.columns = gemm->rhs_row_stride;
    size_t matrix_size = padded.rows * padded.columns;
    gpu_view result = gpu_temporary(b, MIAI_F32, false, padded.batch * matrix_size);
    if (knobs[KNOB_ALGORITHM] == GEMM_LIBRARY) {
        gpu_gemm_shape shape = {padded.batch,
                                padded.rows,
                                padded.columns,
                                padded.channels,
                                {0},
                                {padded.lhs_row_stride, padded.rhs_row_stride, padded.columns},
                                {padded.lhs_batch_stride, padded.rhs_batch_stride, matrix_size}};
        gpu_library_gemm(b, shape, padded.lhs, padded.rhs, result);
        return result;
    }
    gpu_call call = gpu_call_begin(b, "gemm");
    gpu_grid grid = pass_operands(&call, &padded, knobs);
    gpu_define(&call, "HAS_EPILOGUE", false);
    gpu_pass_output(&call, "result", result);
    end_gemm_call(&call, knobs, grid);
    return result;
}

/* The library only multiplies, so a second kernel adds the bias and runs the epilogue. */
static void library_gemm_with_epilogue(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs,
                                       const miai_node *node) {
    if (gemm->im2col_of || gemm->channels == 0 || node->inputs[1]->rank == 1) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the library GEMM cannot do im2col, an empty K or a vector operand");
    }
    gpu_view sums = gpu_gemm_to_temporary(b, gemm, knobs);
    gpu_view bias = gpu_bias_view(b, gemm->bias);
    size_t count = miai_node_count(node);
    gpu_call call = gpu_call_begin(b, "gemm_epilogue");
    gpu_pass_input(&call, "sums", sums);
    gpu_pass_bias(&call, bias);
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
    check_k(b, gemm, knobs);
    gpu_view bias = gpu_bias_view(b, gemm->bias);
    gpu_call call = gpu_call_begin(b, "gemm");
    gpu_grid grid = pass_operands(&call, gemm, knobs);
    bool is_conv = node->op == MIAI_OP_CONV;
    bool is_vector = node->inputs[1]->rank == 1;
    gpu_define(&call, "HAS_EPILOGUE", true);
    gpu_define(&call, "IS_VECTOR", is_vector);
    if (is_vector) {
        gpu_pass_divisor(&call, "result_length", node->rank ? node->shape[node->rank - 1] : 1);
    }
    gpu_pass_bias(&call, bias);
    gpu_pass_uint(&call, "result_rows", is_conv ? 0 : (int64_t)gemm->rows);
    gpu_pass_uint(&call, "result_columns", is_conv ? (int64_t)gemm->columns : 0);
    gpu_pass_epilogue(&call, gemm->order);
    end_gemm_call(&call, knobs, grid);
}
