#include "gpu/ops/gemm.h"

#include "gpu/epilogue.h"
#include "gpu/ops/operands.h"
#include "gpu/ops/vector_width.h"
#include "gpu/sources.h"

#define CHOICES(list) sizeof(list) / sizeof *(list), (list)
#define MOST_SUMS_ON_A_GPU 128 /* floats in a thread; more would only spill */
#define MOST_SUM_VECTORS 32
#define MATRIX_THREADS 32
#define MATRIX_SIDE 8
#define WINDOW_WORDS 3 /* the size of the kernel's `place` */

static const int64_t row_counts[] = {1, 2, 4, 6, 8};
static const int64_t vector_counts[] = {1, 2, 3, 4};
static const int64_t group_sides[] = {1, 2, 4, 8, 16, 32};
static const int64_t depths[] = {8, 16, 32};

/* On a GPU a group of 128 threads sums a tile of 64 by 64, or a narrower one for few columns. */
static void set_defaults(const gpu_builder *b, size_t columns, int64_t *values) {
    const gpu_limits *limits = &b->device->limits;
    bool staged = !limits->is_cpu && limits->group_size >= 128;
    values[KNOB_ALGORITHM] = staged ? PRODUCT_STAGED : PRODUCT_REGISTERS;
    values[KNOB_WIDTH] = gpu_default_width(b, 4);
    values[KNOB_ROWS] = staged && columns > 32 ? 8 : 4;
    values[KNOB_VECTORS] = staged || columns <= (size_t)values[KNOB_WIDTH] ? 1 : 2;
    values[KNOB_GROUP_X] = staged ? (columns > 32 ? 16 : 8) : 1;
    values[KNOB_GROUP_Y] = staged ? 128 / values[KNOB_GROUP_X] : (limits->group_size >= 8 ? 8 : 1);
    values[KNOB_DEPTH] = 16;
}

static miai_knob algorithm_knob(const gpu_device *device, knob_set *set) {
    const char *labels[PRODUCT_ALGORITHM_COUNT] = {
        [PRODUCT_REGISTERS] = "registers",
        [PRODUCT_STAGED] = "staged",
        [PRODUCT_LIBRARY] = device->precision == MIAI_PRECISION_FULL ? device->driver->library_name : NULL,
        [PRODUCT_MATRIX_UNIT] = device->limits.has_matrix_unit ? "matrix_unit" : NULL,
    };
    miai_knob knob = {"algorithm", 0, set->algorithms, set->algorithm_labels};
    for (int64_t algorithm = 0; algorithm < PRODUCT_ALGORITHM_COUNT; algorithm++) {
        if (labels[algorithm]) {
            set->algorithms[knob.choice_count] = algorithm;
            set->algorithm_labels[knob.choice_count++] = labels[algorithm];
        }
    }
    return knob;
}

const char *gpu_algorithm_label(const knob_set *set) {
    size_t choice = 0;
    while (set->algorithms[choice] != set->values[KNOB_ALGORITHM]) {
        choice++;
    }
    return set->algorithm_labels[choice];
}

void gpu_product_knobs(const gpu_builder *b, size_t columns, knob_set *set) {
    set->knobs[KNOB_ALGORITHM] = algorithm_knob(b->device, set);
    set->knobs[KNOB_WIDTH] = gpu_width_knob(b, "vector_width");
    set->knobs[KNOB_ROWS] = (miai_knob){"rows_per_thread", CHOICES(row_counts), NULL};
    set->knobs[KNOB_VECTORS] = (miai_knob){"vectors_per_thread", CHOICES(vector_counts), NULL};
    set->knobs[KNOB_GROUP_X] = (miai_knob){"group_x", CHOICES(group_sides), NULL};
    set->knobs[KNOB_GROUP_Y] = (miai_knob){"group_y", CHOICES(group_sides), NULL};
    set->knobs[KNOB_DEPTH] = (miai_knob){"staged_depth", CHOICES(depths), NULL};
    set_defaults(b, columns, set->values);
}

static bool is_staged(const int64_t *knobs) {
    return knobs[KNOB_ALGORITHM] == PRODUCT_STAGED || knobs[KNOB_ALGORITHM] == PRODUCT_MATRIX_UNIT;
}

static void check_fit(gpu_builder *b, const int64_t *knobs, size_t width, bool has_windows) {
    const gpu_limits *limits = &b->device->limits;
    size_t sums = (size_t)(knobs[KNOB_ROWS] * knobs[KNOB_VECTORS]);
    size_t rows = (size_t)(knobs[KNOB_GROUP_Y] * knobs[KNOB_ROWS]);
    size_t columns = (size_t)(knobs[KNOB_GROUP_X] * knobs[KNOB_VECTORS]) * width;
    size_t shared_floats = is_staged(knobs) ? (rows + 4 + columns) * (size_t)knobs[KNOB_DEPTH] : 0;
    shared_floats += is_staged(knobs) && has_windows ? WINDOW_WORDS * rows : 0;
    if (knobs[KNOB_ALGORITHM] == PRODUCT_MATRIX_UNIT) {
        size_t bands = (size_t)(knobs[KNOB_GROUP_X] * knobs[KNOB_GROUP_Y]) / MATRIX_THREADS;
        if (bands == 0 || rows % (bands * MATRIX_SIDE) != 0 || columns % MATRIX_SIDE != 0) {
            gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "a group's tile is not made of whole matrices");
        }
        shared_floats += rows * columns;
    }
    if (sums > MOST_SUM_VECTORS || (!limits->is_cpu && sums * width > MOST_SUMS_ON_A_GPU)) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "a thread's tile does not fit its registers");
    }
    if (shared_floats * sizeof(float) > limits->shared_bytes) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "a group's tile does not fit its shared memory");
    }
}

/* A compiler that refuses the matrix types only costs that candidate. */
static void end_product(gpu_call *call, const int64_t *knobs, gpu_grid grid) {
    gpu_builder *b = call->builder;
    bool was_sound = b->status == MIAI_OK;
    gpu_call_end(call, gpu_source_gemm, grid);
    if (was_sound && b->status == MIAI_ERROR_BACKEND && knobs[KNOB_ALGORITHM] == PRODUCT_MATRIX_UNIT) {
        b->status = MIAI_OK;
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the device's compiler refused the matrix unit's kernel");
    }
}

static void pass_precision(gpu_call *call, const product *work, const int64_t *knobs) {
    bool half_products = work->has_half_products && knobs[KNOB_ALGORITHM] != PRODUCT_MATRIX_UNIT;
    gpu_define(call, "HALF_PRODUCTS", half_products);
    gpu_define(call, "SCALED", work->scales.storage != NULL);
    if (half_products) {
        text_add(&call->definitions, "%s", call->builder->device->driver->half_prelude);
    }
    if (work->scales.storage) {
        gpu_pass_input(call, "scales", work->scales);
        gpu_pass_uint(call, "scale_matrix", work->right_matrix ? (int64_t)work->right_row : 0);
    }
}

static bool is_long(const product *work) {
    return work->taps * work->channels > GPU_SHORT_SUM;
}

static void check_depth(gpu_builder *b, const product *work, const int64_t *knobs) {
    if (is_long(work) && (knobs[KNOB_ALGORITHM] == PRODUCT_LIBRARY || knobs[KNOB_ALGORITHM] == PRODUCT_MATRIX_UNIT)) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "this algorithm cannot take a long sum in blocks");
    }
}

/* Everything but where the result goes. Returns the grid. */
static gpu_grid pass_operands(gpu_call *call, const product *work, const int64_t *knobs) {
    size_t width = gpu_width_dividing(knobs[KNOB_WIDTH], work->right_row);
    size_t vectors = divide_up(work->columns, width);
    size_t depth = work->taps * work->channels;
    bool staged = is_staged(knobs);
    check_fit(call->builder, knobs, width, work->windows_of != NULL);
    gpu_define(call, "LONG_SUM", is_long(work));
    gpu_define(call, "STAGED", staged);
    gpu_define(call, "MATRIX_UNIT", knobs[KNOB_ALGORITHM] == PRODUCT_MATRIX_UNIT);
    gpu_define(call, "DEPTH", staged ? knobs[KNOB_DEPTH] : 0);
    gpu_define(call, "WIDTH", (int64_t)width);
    gpu_define(call, "ROWS", knobs[KNOB_ROWS]);
    gpu_define(call, "VECTORS", knobs[KNOB_VECTORS]);
    gpu_define(call, "WINDOWS", work->windows_of != NULL);
    gpu_pass_input(call, "left", work->left);
    gpu_pass_input(call, "right", work->right);
    pass_precision(call, work, knobs);
    gpu_pass_uint(call, "rows", (int64_t)work->rows);
    gpu_pass_uint(call, "columns", (int64_t)work->columns);
    gpu_pass_uint(call, "vectors", (int64_t)vectors);
    gpu_pass_uint(call, "depth", (int64_t)depth);
    gpu_pass_uint(call, "taps", depth ? (int64_t)work->taps : 0);
    gpu_pass_divisor(call, "channels", (int64_t)work->channels);
    gpu_pass_uint(call, "left_row", (int64_t)work->left_row);
    gpu_pass_uint(call, "left_matrix", (int64_t)work->left_matrix);
    gpu_pass_uint(call, "right_row", (int64_t)work->right_row);
    gpu_pass_uint(call, "right_matrix", (int64_t)work->right_matrix);
    if (work->windows_of) {
        gpu_pass_windows(call, work->windows_of);
        gpu_pass_uint(call, "taps_abut", work->count == 1 && work->windows_of->attrs->dilations.items[1] == 1);
    }
    gpu_grid grid = {.group_x = (size_t)knobs[KNOB_GROUP_X], .group_y = (size_t)knobs[KNOB_GROUP_Y]};
    grid.groups[0] = divide_up(vectors, grid.group_x * (size_t)knobs[KNOB_VECTORS]);
    grid.groups[1] = divide_up(work->rows, grid.group_y * (size_t)knobs[KNOB_ROWS]);
    grid.groups[2] = work->count;
    return grid;
}

gpu_view gpu_product_store(gpu_builder *b, const product *work, const int64_t *knobs) {
    check_depth(b, work, knobs);
    product padded = *work;
    padded.columns = work->right_row;
    size_t matrix_size = padded.rows * padded.columns;
    gpu_view result = gpu_temporary(b, MIAI_F32, false, padded.count * matrix_size);
    if (knobs[KNOB_ALGORITHM] == PRODUCT_LIBRARY) {
        gpu_gemm_shape shape = {padded.count,
                                padded.rows,
                                padded.columns,
                                padded.channels,
                                {0},
                                {padded.left_row, padded.right_row, padded.columns},
                                {padded.left_matrix, padded.right_matrix, matrix_size}};
        gpu_library_gemm(b, shape, padded.left, padded.right, result);
        return result;
    }
    gpu_call call = gpu_call_begin(b, "gemm");
    gpu_grid grid = pass_operands(&call, &padded, knobs);
    gpu_define(&call, "FINISHES", false);
    gpu_pass_output(&call, "result", result);
    end_product(&call, knobs, grid);
    return result;
}

/* The library writes plain sums, so bias and epilogue are a kernel of their own. */
static void finish_with_library(gpu_builder *b, const product *work, const int64_t *knobs, const miai_node *node) {
    if (work->windows_of || work->channels == 0 || node->inputs[1]->rank == 1) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the library multiplies only whole matrices");
    }
    gpu_view sums = gpu_product_store(b, work, knobs);
    gpu_view bias = gpu_bias_view(b, work->bias);
    size_t count = miai_node_count(node);
    gpu_call call = gpu_call_begin(b, "gemm_epilogue");
    gpu_pass_input(&call, "sums", sums);
    gpu_pass_bias(&call, bias);
    gpu_pass_uint(&call, "count", (int64_t)count);
    gpu_pass_uint(&call, "sum_row", (int64_t)work->right_row);
    gpu_pass_divisor(&call, "columns", (int64_t)work->columns);
    gpu_pass_epilogue(&call, work->order);
    gpu_call_end(&call, gpu_source_gemm_epilogue, gpu_line(b, count));
}

void gpu_product_finish(gpu_builder *b, const product *work, const int64_t *knobs) {
    const miai_node *node = b->program->steps[b->step].nodes[0];
    if (knobs[KNOB_ALGORITHM] == PRODUCT_LIBRARY) {
        finish_with_library(b, work, knobs, node);
        return;
    }
    check_depth(b, work, knobs);
    gpu_view bias = gpu_bias_view(b, work->bias);
    gpu_call call = gpu_call_begin(b, "gemm");
    gpu_grid grid = pass_operands(&call, work, knobs);
    bool is_conv = node->op == MIAI_OP_CONV;
    bool is_vector = node->inputs[1]->rank == 1;
    gpu_define(&call, "FINISHES", true);
    gpu_define(&call, "IS_VECTOR", is_vector);
    if (is_vector) {
        gpu_pass_divisor(&call, "result_length", node->rank ? node->shape[node->rank - 1] : 1);
    }
    gpu_pass_bias(&call, bias);
    gpu_pass_uint(&call, "result_rows", is_conv ? 0 : (int64_t)work->rows);
    gpu_pass_uint(&call, "result_columns", is_conv ? (int64_t)work->columns : 0);
    gpu_pass_epilogue(&call, work->order);
    end_product(&call, knobs, grid);
}
