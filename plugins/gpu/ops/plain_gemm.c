#include "gpu/ops/plain_gemm.h"

#include "gpu/epilogue.h"
#include "gpu/ops/vector_width.h"
#include "gpu/sources.h"

#define CHOICES(list) sizeof(list) / sizeof *(list), (list)
#define MAX_ACCUMULATOR_FLOATS 128 /* of one GPU thread; more would spill */
#define MAX_ACCUMULATOR_VECTORS 32
#define TILED_WIDTH 4 /* of the vectors of tiled_gemm.cl */
#define TILED_GROUP_X 8
#define TILED_THREADS 128
#define LEAST_TILED_THREADS 32

static const int64_t row_counts[] = {1, 2, 4, 6, 8};
static const int64_t vector_counts[] = {1, 2, 3, 4};
static const int64_t group_sides[] = {1, 2, 4, 8, 16, 32};
static const int64_t k_tiles[] = {8, 16, 32};

typedef struct thread_tile {
    size_t rows;
    size_t vectors;
    size_t depth;
    size_t groups_per_unit; /* the least that are worth launching */
} thread_tile;

/*
 * The defaults on a GPU, for work-groups' tiles of 128x64, 64x64, 32x32 and 16x32. A larger one loads less for each
 * product, and a smaller one gives more work-groups. All give the same bits, so the choice may follow the batch size.
 */
static const thread_tile default_tiles[] = {{8, 2, 16, 3}, {4, 2, 16, 1}, {2, 1, 32, 1}, {1, 1, 32, 0}};

static bool is_compensated(const gpu_builder *b, const gpu_gemm *gemm) {
    return !b->device->host->reproducible && gpu_gemm_k(gemm) > GPU_MAX_UNCOMPENSATED_TERMS;
}

static size_t dot_blocks(const gpu_builder *b, const gpu_gemm *gemm) {
    return b->device->host->reproducible ? divide_up(gpu_gemm_k(gemm), MIAI_DOT_BLOCK) : 1;
}

/* In vectors. Rows of 32 floats would all start in the same bank. */
static size_t lhs_padding(size_t depth) {
    return depth % 32 == 0;
}

static bool fits_local_memory(const gpu_builder *b, size_t rows, size_t columns, size_t depth) {
    size_t floats = rows * (depth + TILED_WIDTH * lhs_padding(depth)) + depth * columns;
    return 2 * floats * sizeof(float) <= b->device->limits.local_memory_bytes;
}

/* Whether the tile fits the device, fills it, and is not mostly outside the result. */
static bool suits(const gpu_builder *b, const gpu_gemm *gemm, thread_tile tile, size_t group_y) {
    const gpu_limits *limits = &b->device->limits;
    size_t blocks = dot_blocks(b, gemm);
    size_t levels = 1U + (is_compensated(b, gemm) || blocks > 1) + (blocks > MIAI_DOT_GROUP);
    size_t rows = tile.rows * group_y;
    size_t columns = tile.vectors * TILED_WIDTH * TILED_GROUP_X;
    size_t groups = gemm->batch * divide_up(gemm->rows, rows) * divide_up(gemm->columns, columns);
    return levels * tile.rows * tile.vectors * TILED_WIDTH <= (limits->has_many_registers ? 64 : 32) &&
           fits_local_memory(b, rows, columns, tile.depth) && groups >= tile.groups_per_unit * limits->compute_units &&
           gemm->rows > rows / 2 && (tile.vectors == 1 || gemm->columns > columns / 2);
}

static void set_tiled_defaults(const gpu_builder *b, const gpu_gemm *gemm, int64_t *values) {
    size_t threads = TILED_THREADS;
    while (threads > b->max_group_size) {
        threads /= 2;
    }
    const thread_tile *tile = default_tiles;
    while (tile->groups_per_unit > 0 && !suits(b, gemm, *tile, threads / TILED_GROUP_X)) {
        tile++;
    }
    values[KNOB_ALGORITHM] = GEMM_LOCAL_TILED;
    values[KNOB_WIDTH] = TILED_WIDTH;
    values[KNOB_ROWS] = (int64_t)tile->rows;
    values[KNOB_VECTORS] = (int64_t)tile->vectors;
    values[KNOB_GROUP_X] = TILED_GROUP_X;
    values[KNOB_GROUP_Y] = (int64_t)threads / TILED_GROUP_X;
    values[KNOB_TILE_K] = (int64_t)tile->depth;
}

static void set_register_defaults(const gpu_builder *b, const gpu_gemm *gemm, int64_t *values) {
    values[KNOB_ALGORITHM] = GEMM_REGISTER_TILED;
    values[KNOB_WIDTH] = gpu_default_width(b, 4);
    values[KNOB_ROWS] = 4;
    values[KNOB_VECTORS] = gemm->columns <= (size_t)values[KNOB_WIDTH] ? 1 : 2;
    values[KNOB_GROUP_X] = 1;
    values[KNOB_GROUP_Y] = b->max_group_size >= 8 ? 8 : 1;
    values[KNOB_TILE_K] = 16;
}

void gpu_plain_gemm_knobs(const gpu_builder *b, const gpu_gemm *gemm, gemm_knob_set *set) {
    set->knobs[KNOB_WIDTH] = gpu_width_knob(b, "vector_width");
    set->knobs[KNOB_ROWS] = (miai_knob){"rows_per_thread", CHOICES(row_counts), NULL};
    set->knobs[KNOB_VECTORS] = (miai_knob){"vectors_per_thread", CHOICES(vector_counts), NULL};
    set->knobs[KNOB_GROUP_X] = (miai_knob){"group_x", CHOICES(group_sides), NULL};
    set->knobs[KNOB_GROUP_Y] = (miai_knob){"group_y", CHOICES(group_sides), NULL};
    set->knobs[KNOB_TILE_K] = (miai_knob){"staged_depth", CHOICES(k_tiles), NULL};
    bool is_tiled = !b->device->limits.is_cpu && b->max_group_size >= LEAST_TILED_THREADS;
    (is_tiled ? set_tiled_defaults : set_register_defaults)(b, gemm, set->values);
}

/* Passes what both kernels take. A thread has `vectors` vectors of `width` columns in each of its rows. */
static gpu_grid pass_shared(gpu_call *call, const gpu_gemm *gemm, const int64_t *knobs, size_t vectors, size_t width) {
    gpu_builder *b = call->builder;
    size_t sums = (size_t)knobs[KNOB_ROWS] * vectors;
    if (sums > MAX_ACCUMULATOR_VECTORS || (!b->device->limits.is_cpu && sums * width > MAX_ACCUMULATOR_FLOATS)) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "a thread's tile does not fit its registers");
    }
    gpu_define(call, "COMPENSATED", is_compensated(b, gemm));
    gpu_define(call, "DOT_BLOCK", dot_blocks(b, gemm) > 1 ? MIAI_DOT_BLOCK : 0);
    gpu_define(call, "DOT_GROUP", dot_blocks(b, gemm) > MIAI_DOT_GROUP ? MIAI_DOT_GROUP : 0);
    gpu_define(call, "WIDTH", (int64_t)width);
    gpu_define(call, "ROWS", knobs[KNOB_ROWS]);
    gpu_define(call, "VECTORS", (int64_t)vectors);
    text_add(&call->definitions, "%s", gpu_source_gemm_sums);
    gpu_pass_gemm(call, gemm);
    gpu_pass_gemm_result(call, gemm);
    gpu_grid grid = {.group_x = (size_t)knobs[KNOB_GROUP_X], .group_y = (size_t)knobs[KNOB_GROUP_Y]};
    grid.groups[0] = divide_up(gemm->columns, grid.group_x * vectors * width);
    grid.groups[1] = divide_up(gemm->rows, grid.group_y * (size_t)knobs[KNOB_ROWS]);
    grid.groups[2] = gemm->batch;
    return grid;
}

static void register_gemm(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs) {
    size_t width = gpu_width_dividing(knobs[KNOB_WIDTH], gemm->rhs_row_stride);
    gpu_call call = gpu_call_begin(b, "gemm");
    gpu_grid grid = pass_shared(&call, gemm, knobs, (size_t)knobs[KNOB_VECTORS], width);
    gpu_pass_uint(&call, "vectors", (int64_t)divide_up(gemm->columns, width));
    if (gemm->im2col_of) {
        gpu_pass_uint(&call, "taps_contiguous", gemm->batch == 1 && gemm->im2col_of->attrs->dilations.items[1] == 1);
    }
    if (!gemm->result.storage && gpu_cpu_takes_runs(b)) {
        gpu_pass_wide_epilogue(&call, gemm->order, gpu_width_dividing((int64_t)width, gemm->columns));
    } else if (!gemm->result.storage) {
        gpu_pass_epilogue(&call, gemm->order);
    }
    gpu_call_end(&call, gpu_source_gemm, grid);
}

static bool is_in_vectors(gpu_view matrices, size_t row_stride, size_t batch_stride) {
    return gpu_is_aligned(matrices, row_stride, TILED_WIDTH) && batch_stride % TILED_WIDTH == 0;
}

static void tiled_gemm(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs) {
    size_t vectors = divide_up((size_t)(knobs[KNOB_VECTORS] * knobs[KNOB_WIDTH]), TILED_WIDTH);
    size_t tile_columns = (size_t)knobs[KNOB_GROUP_X] * vectors * TILED_WIDTH;
    size_t depth = (size_t)knobs[KNOB_TILE_K];
    if (!fits_local_memory(b, (size_t)(knobs[KNOB_GROUP_Y] * knobs[KNOB_ROWS]), tile_columns, depth)) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the work-group's tile does not fit in local memory");
    }
    gpu_call call = gpu_call_begin(b, "tiled_gemm");
    gpu_grid grid = pass_shared(&call, gemm, knobs, vectors, TILED_WIDTH);
    text_add(&call.definitions, "%s", gpu_source_registers);
    gpu_define(&call, "TILE_K", (int64_t)depth);
    gpu_define(&call, "WHOLE_DEPTH", gpu_gemm_k(gemm) % depth == 0);
    gpu_define(&call, "LHS_PADDING", (int64_t)lhs_padding(depth));
    gpu_define(&call, "LHS_IN_VECTORS",
               is_in_vectors(gemm->lhs, gemm->lhs_row_stride, gemm->lhs_batch_stride) &&
                   gemm->channels % TILED_WIDTH == 0);
    gpu_define(&call, "RHS_IN_VECTORS", is_in_vectors(gemm->rhs, gemm->rhs_row_stride, gemm->rhs_batch_stride));
    if (gemm->result.storage) {
        gpu_define(&call, "RESULT_IN_VECTORS", is_in_vectors(gemm->result, gemm->columns, 0));
    } else {
        gpu_define(&call, "WHOLE_TILES", gemm->columns % tile_columns == 0);
        gpu_pass_wide_epilogue(&call, gemm->order, gemm->columns);
    }
    gpu_call_end(&call, gpu_source_tiled_gemm, grid);
}

void gpu_plain_gemm(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs) {
    (knobs[KNOB_ALGORITHM] == GEMM_LOCAL_TILED ? tiled_gemm : register_gemm)(b, gemm, knobs);
}
