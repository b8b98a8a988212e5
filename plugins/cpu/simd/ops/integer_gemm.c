/* The result is cut into blocks. A worker packs a block's rows once, and multiplies them by its columns. */
#include "cpu/simd/ops/integer_gemm.h"

#define BLOCK_BYTES 32768 /* of packed rows */
#define MOST_BLOCK_ROWS 96
#define MOST_BLOCK_COLUMNS 1024
#define BLOCKS_PER_THREAD 4

/* A worker's scratch memory. */
typedef struct block_memory {
    uint32_t *rows;
    uint32_t *column_zeros;
    uint32_t *row_zeros;
    uint32_t *row_sums;
    uint8_t *spare_row;
} block_memory;

static size_t scratch_words(const integer_gemm *plan) {
    return (plan->row_words + 2) * plan->block_rows + plan->block_columns + divide_up(plan->k_size, sizeof(uint32_t));
}

static block_memory block_memory_in(const integer_gemm *plan, uint32_t *scratch) {
    uint32_t *column_zeros = scratch + plan->row_words * plan->block_rows;
    uint32_t *row_zeros = column_zeros + plan->block_columns;
    uint32_t *row_sums = row_zeros + plan->block_rows;
    return (block_memory){scratch, column_zeros, row_zeros, row_sums, (uint8_t *)(row_sums + plan->block_rows)};
}

static void pack_rows(const job *run, size_t matrix, size_t first, size_t count, const block_memory *memory) {
    const integer_gemm *plan = run->plan;
    const uint8_t *zeros = run->inputs[INPUT_LEFT_ZERO];
    uint8_t flip = int8_flip(plan->left_type, MIAI_U8);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *row = plan->read_row(run, matrix, first + i, memory->spare_row);
        uint32_t sum = plan->with->pack_row(row, plan->k_size, flip, memory->rows + i * plan->row_words);
        ptrdiff_t at = view_offset(&plan->left_zero, plan->left_zero.rank, matrix * plan->rows + first + i);
        memory->row_zeros[i] = zeros[at] ^ flip;
        memory->row_sums[i] = sum - (uint32_t)plan->k_size * memory->row_zeros[i];
    }
}

static void read_column_zeros(const job *run, size_t matrix, size_t first, size_t count, uint32_t *to) {
    const integer_gemm *plan = run->plan;
    int last = plan->right_zero.rank - 1;
    ptrdiff_t stride = plan->right_zero.strides[last];
    const uint8_t *zeros =
        (const uint8_t *)run->inputs[INPUT_RIGHT_ZERO] + view_offset(&plan->right_zero, last, matrix);
    for (size_t i = 0, padded = round_up(count, plan->with->lanes); i < padded; i++) {
        to[i] = i < count ? (uint32_t)int8_as_signed(zeros[(ptrdiff_t)(first + i) * stride], plan->right_type) : 0;
    }
}

static void run_blocks(const job *run, size_t task, void *scratch) {
    const integer_gemm *plan = run->plan;
    block_memory memory = block_memory_in(plan, scratch);
    size_t lanes = plan->with->lanes;
    size_t count = plan->matrices * plan->row_blocks * plan->column_blocks;
    size_t first = part_start(count, task, run->step->task_count);
    for (size_t block = first, end = part_start(count, task + 1, run->step->task_count); block < end; block++) {
        size_t column = block % plan->column_blocks * plan->block_columns;
        size_t row = block / plan->column_blocks % plan->row_blocks * plan->block_rows;
        size_t matrix = block / plan->column_blocks / plan->row_blocks;
        size_t right = (size_t)view_offset(&plan->right_of, plan->right_of.rank, matrix);
        size_t panel = right * divide_up(plan->columns, lanes) + column / lanes;
        int8_gemm_args work = {
            .rows = smaller(plan->block_rows, plan->rows - row),
            .columns = smaller(plan->block_columns, plan->columns - column),
            .k_words = divide_up(plan->k_size, plan->with->word_elements),
            .left = memory.rows,
            .left_stride = plan->row_words,
            .row_zeros = memory.row_zeros,
            .row_sums = memory.row_sums,
            .panels = (const uint32_t *)run->inputs[INPUT_RIGHT] + panel * int8_panel_words(plan->with, plan->k_size),
            .column_zeros = memory.column_zeros,
            .result =
                (uint32_t *)run->output + matrix * plan->result_matrix_stride + row * plan->result_row_stride + column,
            .result_stride = plan->result_row_stride,
        };
        if (block == first || column == 0) {
            pack_rows(run, matrix, row, work.rows, &memory);
        }
        read_column_zeros(run, matrix, column, work.columns, memory.column_zeros);
        plan->with->gemm(&work);
    }
}

/* The size of each of at most `parts` equal parts, as a multiple of `unit`. */
static size_t even_part(size_t total, size_t parts, size_t unit) {
    return round_up(divide_up(total, parts), unit);
}

/* Columns are only split where there are too few rows to share out, since each part packs its rows anew. */
static void choose_blocks(integer_gemm *plan, size_t threads) {
    const int8_kernels *with = plan->with;
    size_t fitting_rows = BLOCK_BYTES / sizeof(uint32_t) / plan->row_words;
    size_t most_rows = smaller(larger(fitting_rows, 4 * with->tile_rows), MOST_BLOCK_ROWS);
    plan->block_rows = smaller(even_part(plan->rows, divide_up(plan->rows, most_rows), with->tile_rows), plan->rows);
    plan->row_blocks = divide_up(plan->rows, plan->block_rows);
    size_t row_parts = plan->matrices * plan->row_blocks;
    size_t for_threads = row_parts >= BLOCKS_PER_THREAD * threads ? 1 : threads;
    size_t parts = round_up(divide_up(plan->columns, MOST_BLOCK_COLUMNS), for_threads);
    plan->block_columns = even_part(plan->columns, parts, with->tile_vectors * with->lanes);
    plan->column_blocks = divide_up(plan->columns, plan->block_columns);
}

void integer_gemm_emit(builder *b, const miai_node *node, const char *kernel, integer_gemm plan,
                       const int8_matrices *right, layout order) {
    const int8_kernels *with = plan.with = b->device->int8;
    plan.left_type = node->inputs[0]->dtype;
    plan.right_type = node->inputs[1]->dtype;
    plan.k_size = right->k_size;
    plan.columns = right->columns;
    plan.row_words = odd_cache_lines(divide_up(plan.k_size, with->word_elements));
    choose_blocks(&plan, b->threads);
    /* One zero point for all rows needs no arithmetic on their numbers. */
    plan.left_zero.rank = miai_node_count(node->inputs[2]) == 1 ? 0 : plan.left_zero.rank;

    packed_weights *weights = NULL;
    place panels = int8_pack_right(b, right, &weights);
    size_t cycles = plan.block_rows * (plan.block_columns / with->lanes + 1) * plan.row_words;
    size_t tasks = task_count_for(b, plan.matrices * plan.row_blocks * plan.column_blocks, cycles);
    step *made = step_new(b, kernel, run_blocks, tasks, &plan, sizeof plan);
    if (made == &b->spare) {
        weights_release(b->device, weights);
        return;
    }
    made->weights = weights;
    made->inputs[INPUT_LEFT] = plan.left.at;
    made->inputs[INPUT_RIGHT] = panels;
    made->inputs[INPUT_LEFT_ZERO] = plan.left_zero.at;
    made->inputs[INPUT_RIGHT_ZERO] = plan.right_zero.at;
    made->scratch_floats = scratch_words(&plan);
    step_emit_node(b, made, node, order);
}
