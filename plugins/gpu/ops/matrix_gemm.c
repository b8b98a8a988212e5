#include "gpu/ops/matrix_gemm.h"

#include "gpu/epilogue.h"
#include "gpu/ops/matrix_unit.h"
#include "gpu/sources.h"

#define SUB_GROUPS 4
#define THREADS ((size_t)SUB_GROUPS * MATRIX_SUB_GROUP)
#define DEPTH_BYTES 64 /* of a row that one slice takes in each step along K */
#define LEAST_STAGES 2
#define MOST_STAGES 4

/* The sums are not compensated, and tensor cores round them toward zero. Up to here that is below float16's error. */
#define MOST_HALF_TERMS 32768

/* The sub-groups form `down` by `across` grids, as many as they make, which split K between them. */
typedef struct tile_shape {
    const char *label; /* rows by columns */
    size_t down;
    size_t across;
    size_t blocks_down;
    size_t blocks_across;
} tile_shape;

static const tile_shape tensor_core_tiles[] = {
    {"16x64", 1, 1, 1, 4},  {"32x32", 1, 1, 2, 2},  {"64x32", 2, 1, 2, 2},   {"64x64", 2, 2, 2, 2},
    {"128x64", 2, 2, 4, 2}, {"128x96", 2, 2, 4, 3}, {"128x128", 2, 2, 4, 4}, {0},
};

/* These devices have fewer registers, and 32 KiB of local memory. */
static const tile_shape simd_tiles[] = {
    {"16x64", 1, 4, 1, 1}, {"32x32", 2, 2, 1, 1}, {"64x32", 2, 2, 2, 1}, {"64x64", 2, 2, 2, 2}, {0},
};

typedef struct tile_sizes {
    size_t rows;
    size_t columns;
    size_t slices;
    size_t depth;
    size_t stages;
    size_t local_bytes;
} tile_sizes;

static bool has_tensor_cores(const gpu_builder *b) {
    return b->device->limits.matrix_unit == GPU_TENSOR_CORES;
}

static const tile_shape *tiles_of(const gpu_builder *b) {
    return has_tensor_cores(b) ? tensor_core_tiles : simd_tiles;
}

/* Takes as many stages as leave room for a second work-group on the same core. */
static tile_sizes sizes_of(const gpu_builder *b, const tile_shape *tile) {
    tile_sizes sizes = {
        .rows = MATRIX_SIDE * tile->down * tile->blocks_down,
        .columns = MATRIX_SIDE * tile->across * tile->blocks_across,
        .slices = SUB_GROUPS / (tile->down * tile->across),
        .depth = DEPTH_BYTES / gpu_matrix_operand_bytes(b),
    };
    size_t k = sizes.slices * sizes.depth;
    size_t stage_bytes = gpu_matrix_tile_bytes(b, sizes.rows, k) + gpu_matrix_tile_bytes(b, k, sizes.columns);
    size_t room = has_tensor_cores(b) ? b->device->limits.local_buffer_bytes / 2 / stage_bytes : 0;
    sizes.stages = larger(smaller(room, MOST_STAGES), LEAST_STAGES);
    sizes.local_bytes = larger(sizes.stages * stage_bytes,
                               gpu_matrix_band_bytes(sizes.slices * tile->down * MATRIX_SIDE, sizes.columns));
    return sizes;
}

bool gpu_matrix_gemm_applies(const gpu_builder *b, const gpu_gemm *gemm) {
    bool is_conv = gpu_step_node(b)->op == MIAI_OP_CONV;
    size_t most_terms = b->device->precision == MIAI_PRECISION_HALF ? MOST_HALF_TERMS : GPU_MAX_UNCOMPENSATED_TERMS;
    return gpu_matrix_unit_applies(b, is_conv ? GPU_MATRIX_CONV : GPU_MATRIX_MATMUL, 2) &&
           b->max_group_size >= THREADS && gemm->columns >= MATRIX_SIDE && gpu_gemm_k(gemm) >= MATRIX_SIDE &&
           gpu_gemm_k(gemm) <= most_terms;
}

/*
 * The unit waits for its operands, so a tile costs what its busiest core moves for each k: from local memory to the
 * sub-groups, and at half that speed from the cache to local memory. Large tiles move least, but may leave cores idle.
 */
static size_t cost_of(const gpu_builder *b, const gpu_gemm *gemm, const tile_shape *tile) {
    tile_sizes sizes = sizes_of(b, tile);
    size_t groups = gemm->batch * divide_up(gemm->rows, sizes.rows) * divide_up(gemm->columns, sizes.columns);
    size_t moved = sizes.rows * (tile->across + 2) + sizes.columns * (tile->down + 2);
    size_t terms = round_up(gpu_gemm_k(gemm), sizes.slices * sizes.depth);
    return divide_up(groups, larger(b->device->limits.compute_units, 1)) * moved * terms;
}

void gpu_matrix_gemm_knob(const gpu_builder *b, const gpu_gemm *gemm, gemm_knob_set *set) {
    const tile_shape *tiles = tiles_of(b);
    miai_knob knob = {"matrix_tile", 0, set->matrix_tiles, set->matrix_tile_labels};
    size_t least = SIZE_MAX;
    for (int64_t i = 0; tiles[i].label; i++) {
        if (sizes_of(b, &tiles[i]).local_bytes > b->device->limits.local_buffer_bytes) {
            continue;
        }
        set->matrix_tiles[knob.choice_count] = i;
        set->matrix_tile_labels[knob.choice_count++] = tiles[i].label;
        if (cost_of(b, gemm, &tiles[i]) < least) {
            least = cost_of(b, gemm, &tiles[i]);
            set->values[KNOB_MATRIX_TILE] = i;
        }
    }
    set->knobs[KNOB_MATRIX_TILE] = knob;
}

static void define_tile(gpu_call *call, const tile_shape *tile, tile_sizes sizes) {
    gpu_define(call, "DOWN", (int64_t)tile->down);
    gpu_define(call, "ACROSS", (int64_t)tile->across);
    gpu_define(call, "BLOCKS_DOWN", (int64_t)tile->blocks_down);
    gpu_define(call, "BLOCKS_ACROSS", (int64_t)tile->blocks_across);
    gpu_define(call, "SLICES", (int64_t)sizes.slices);
    gpu_define(call, "DEPTH", (int64_t)sizes.depth);
    gpu_define(call, "STAGES", (int64_t)sizes.stages);
    gpu_pass_local_buffer(call, sizes.local_bytes);
}

/* A chunk of the right-hand side may end in a row's padding, but one of the left must not cross into another tap. */
static void define_copies(gpu_call *call, const gpu_gemm *gemm) {
    size_t lhs_starts = (size_t)gemm->lhs.offset | gemm->lhs_row_stride | gemm->lhs_batch_stride | gemm->channels;
    size_t rhs_starts = (size_t)gemm->rhs.offset | gemm->rhs_row_stride | gemm->rhs_batch_stride;
    gpu_define(call, "LHS_STEP", gpu_matrix_copy_step(call->builder, lhs_starts));
    gpu_define(call, "RHS_STEP", gpu_matrix_copy_step(call->builder, rhs_starts));
}

void gpu_matrix_gemm(gpu_builder *b, const gpu_gemm *gemm, const int64_t *knobs) {
    if (!gpu_matrix_gemm_applies(b, gemm)) {
        gpu_fail(b, MIAI_ERROR_UNSUPPORTED, "the matrix unit does not take a GEMM of these sizes");
    }
    const tile_shape *tile = &tiles_of(b)[knobs[KNOB_MATRIX_TILE]];
    tile_sizes sizes = sizes_of(b, tile);
    gpu_call call = gpu_matrix_call_begin(b, "matrix_gemm");
    define_tile(&call, tile, sizes);
    define_copies(&call, gemm);
    gpu_pass_gemm(&call, gemm);
    gpu_pass_gemm_result(&call, gemm);
    if (!gemm->result.storage) {
        gpu_pass_wide_epilogue(&call, gemm->order, gemm->columns);
    }
    gpu_grid grid = {
        {divide_up(gemm->columns, sizes.columns), divide_up(gemm->rows, sizes.rows), gemm->batch}, THREADS, 1};
    gpu_matrix_call_end(&call, gpu_source_matrix_gemm, grid);
}
