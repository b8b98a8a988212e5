#include "gpu/ops/plain_gemm.h"

#include "gpu/epilogue.h"
#include "gpu/ops/vector_width.h"
#include "gpu/sources.h"

#define CHOICES(list) sizeof(list) / sizeof *(list), (list)
#define MAX_ACCUMULATOR_FLOATS 128 /* of one GPU thread; more would spill */
#define MAX_ACCUMULATOR_VECTORS 32
#define WINDOW_WORDS 3 /* the size of `position` in im2col.cl */

static const int64_t row_counts[] = {1, 2, 4, 6, 8};
static const int64_t vector_counts[] = {1, 2, 3, 4};
static const int64_t group_sides[] = {1, 2, 4, 8, 16, 32};
static const int64_t k_tiles[] = {8, 16, 32};

/* On a GPU, a work-group of 128 threads computes a 64x64 tile, or a narrower tile if there are few columns. */
static void set_defaults(const gpu_builder *b, size_t columns, int64_t *values) {
    const gpu_limits *limits = &b->device->limits;
    bool local_tiled = !limits->is_cpu && b->max_group_size >= 128;
    values[KNOB_ALGORITHM] = local_tiled ? GEMM_LOCAL_TILED : GEMM_REGISTER_TILED;
    values[KNOB_WIDTH] = gpu_default_width(b, 4);
    values[KNOB_ROWS] = local_tiled && columns > 32 ? 8 : 4;
    values[KNOB_VECTORS] = local_tiled || columns <= (size_t)values[KNOB_WIDTH] ? 1 : 2;
    values[KNOB_GROUP_X] = local_tiled ? (columns > 32 ? 16 : 8) : 1;
    values[KNOB_GROUP_Y] = local_tiled ? 128 / values[KNOB_GROUP_X] : (b->max_group_size >= 8 ? 8 : 1);
    values[KNOB_TILE_K] = 16;
}

void gpu_plain_gemm_knobs(const gpu_builder *b, const gpu_gemm *gemm, gemm_knob_set *set) {
    set->knobs[KNOB_WIDTH] = gpu_width_knob(b, "vector_width");
    set->knobs[KNOB_ROWS] = (miai_knob){"rows_per_thread", CHOICES(row_counts), NULL};
    set->knobs[KNOB_VECTORS] = (miai_knob){"vectors_per_thread", CHOICES(vector_counts), NULL};
    set->knobs[KNOB_GROUP_X] = (miai_knob){"group_x", CHOICES(group_sides), NULL};
    set->knobs[KNOB_GROUP_Y] = (miai_knob){"group_y", CHOICES(group_sides), NULL};
    set->knobs[KNOB_TILE_K] = (miai_knob){"staged_depth", CHOICES(k_tiles), NULL};
    set_defaults(b, gemm->columns, set->values);
}

static bool is_local_tiled(const int64_t *knobs) {
    return knobs[KNOB_ALGORITHM] == GEMM_LOCAL_TILED;
}

static void check_fit(gpu_builder *b, const int64_t *knobs, size_t width, bool is_im2col) {
    const gpu_limits *limits = &b->device->limits;
    size_t sums = (size_t)(knobs[KNOB_ROWS] * knobs[KNOB_VECTORS]);
    size_t rows = (size_t)(knobs[KNOB_GROUP_Y] * knobs[KNOB_ROWS]);
    size_t columns = (size_t)(knobs[KNOB_GROUP_X] * knobs[KNOB_VECTORS]) * width;
    size_t local_floats = is_local_tiled(knobs) ? (rows + 4 + columns) * (size_t)knobs[KNOB_TILE_K] : 0;
    local_floats += is_local_tiled(knobs) && is_im2col ? WINDOW_WORDS * rows : 0;
    if (sums > MAX_ACCUMULATOR_VECTORS || (!limits->is_cpu && sums * width > MAX_ACCUMULATOR_FLOATS)) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "a thread's tile does not fit its registers");
    }
    if (local_floats * sizeof(float) > limits->local_memory_bytes) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the work-group's tile does not fit in local memory");
    }
}

static void pass_order_of_sum(gpu_call *call, const gpu_gemm *gemm) {
    bool is_defined = call->builder->device->host->reproducible;
    size_t blocks = is_defined ? divide_up(gpu_gemm_k(gemm), MIAI_DOT_BLOCK) : 1;
    gpu_define(call, "COMPENSATED", !is_defined && gpu_gemm_k(gemm) > GPU_MAX_UNCOMPENSATED_TERMS);
    gpu_define(call, "DOT_BLOCK", blocks > 1 ? MIAI_DOT_BLOCK : 0);
    gpu_define(call, "DOT_GROUP", blocks > MIAI_DOT_GROUP ? MIAI_DOT_GROUP : 0);
}

void gpu_plain_gemm(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs) {
    size_t width = gpu_width_dividing(knobs[KNOB_WIDTH], gemm->rhs_row_stride);
    size_t vectors = divide_up(gemm->columns, width);
    bool local_tiled = is_local_tiled(knobs);
    check_fit(b, knobs, width, gemm->im2col_of != NULL);
    gpu_call call = gpu_call_begin(b, "gemm");
    pass_order_of_sum(&call, gemm);
    gpu_define(&call, "LOCAL_TILED", local_tiled);
    gpu_define(&call, "TILE_K", local_tiled ? knobs[KNOB_TILE_K] : 0);
    gpu_define(&call, "WIDTH", (int64_t)width);
    gpu_define(&call, "ROWS", knobs[KNOB_ROWS]);
    gpu_define(&call, "VECTORS", knobs[KNOB_VECTORS]);
    gpu_pass_uint(&call, "vectors", (int64_t)vectors);
    gpu_pass_gemm(&call, gemm);
    if (gemm->im2col_of) {
        gpu_pass_uint(&call, "taps_contiguous", gemm->batch == 1 && gemm->im2col_of->attrs->dilations.items[1] == 1);
    }
    gpu_pass_gemm_result(&call, gemm);
    if (!gemm->result.storage) {
        gpu_pass_epilogue(&call, gemm->order);
    }
    gpu_grid grid = {.group_x = (size_t)knobs[KNOB_GROUP_X], .group_y = (size_t)knobs[KNOB_GROUP_Y]};
    grid.groups[0] = divide_up(vectors, grid.group_x * (size_t)knobs[KNOB_VECTORS]);
    grid.groups[1] = divide_up(gemm->rows, grid.group_y * (size_t)knobs[KNOB_ROWS]);
    grid.groups[2] = gemm->batch;
    gpu_call_end(&call, gpu_source_gemm, grid);
}
