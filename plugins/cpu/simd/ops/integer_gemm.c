/*
 * The result is cut into blocks. A worker packs a block's rows once, and multiplies them by its columns, a chunk at a
 * time. A chunk's sums stay in the first cache until the epilogue has passed.
 */
#include "cpu/simd/ops/integer_gemm.h"

#define MOST_BLOCK_BYTES 196608 /* of packed rows, unless one register tile has more */
#define BLOCK_ROWS 96
#define SMALL_WEIGHTS 16384 /* bytes. Blocks then have more rows, to be worth their packing */
#define BLOCKS_PER_THREAD 4
#define LEAST_OWN_ROWS 32
#define CHUNK_SUMS 4608
#define WIDE_CHUNK 192  /* columns, which fill the vectors that an epilogue takes together */
#define NARROW_CHUNK 64 /* for a long K, whose wider chunk of weights would leave the second cache */
#define LONG_K 1024

/* A worker's scratch memory. */
typedef struct block_memory {
    uint32_t *sums;
    uint32_t *column_zeros;
    uint8_t *rows;
    size_t *row_offsets;
    uint32_t *row_zeros;
    uint32_t *row_sums;
} block_memory;

static size_t scratch_words(const integer_gemm *plan) {
    size_t row_bytes = sizeof(size_t) + 2 * sizeof(uint32_t);
    return CHUNK_SUMS + WIDE_CHUNK + (plan->block_bytes + plan->block_rows * row_bytes) / sizeof(uint32_t);
}

static block_memory block_memory_in(const integer_gemm *plan, uint32_t *scratch) {
    block_memory memory = {.sums = scratch, .column_zeros = scratch + CHUNK_SUMS};
    memory.rows = (uint8_t *)(memory.column_zeros + WIDE_CHUNK);
    memory.row_offsets = (void *)(memory.rows + plan->block_bytes);
    memory.row_zeros = (uint32_t *)(memory.row_offsets + plan->block_rows);
    memory.row_sums = memory.row_zeros + plan->block_rows;
    return memory;
}

/* ---- The rows of a matrix ---- */

/* Short rows lie close together, and long ones spread over all sets of the cache. */
static size_t packed_row_bytes(const integer_gemm *plan) {
    size_t words = divide_up(plan->run_elements, plan->with->word_elements);
    return (words < 64 ? words : odd_cache_lines(words)) * sizeof(uint32_t);
}

static size_t matrix_block_bytes(const integer_gemm *plan, size_t lines, size_t width) {
    return lines * width * packed_row_bytes(plan);
}

static size_t pack_matrix_block(const job *run, const row_block *block, uint8_t *to, size_t *row_offsets) {
    const integer_gemm *plan = run->plan;
    int row_axis = plan->left.rank - 2;
    size_t stride = packed_row_bytes(plan);
    int8_rows rows = {run->inputs[INPUT_LEFT], plan->left.strides[row_axis], block->width, plan->run_elements,
                      int8_flip(plan->left_type, plan->with->left_type)};
    if (rows.elements > 0) {
        rows.first += view_offset(&plan->left, row_axis, block->matrix) + (ptrdiff_t)block->x * rows.stride;
    }
    if (rows.stride == (ptrdiff_t)rows.elements && stride * plan->with->word_elements == rows.elements * 4) {
        rows.elements *= rows.count;
        rows.count = 1;
    }
    plan->with->pack_rows(&rows, to, stride);
    for (size_t row = 0; row < block->width; row++) {
        row_offsets[row] = row * stride;
    }
    return 0;
}

const row_packer matrix_rows = {matrix_block_bytes, pack_matrix_block};

/* ---- Running ---- */

/* Where part `index` starts when `total` items are split into `count` parts of whole units. */
static size_t unit_part_start(size_t total, size_t unit, size_t index, size_t count) {
    return smaller(part_start(divide_up(total, unit), index, count) * unit, total);
}

static row_block row_block_at(const integer_gemm *plan, size_t index) {
    size_t across = index % plan->width_parts;
    size_t down = index / plan->width_parts % plan->line_parts;
    size_t image = index / plan->width_parts / plan->line_parts;
    row_block block = {.matrix = image / plan->samples, .sample = image % plan->samples};
    block.line = part_start(plan->lines, down, plan->line_parts);
    block.lines = part_start(plan->lines, down + 1, plan->line_parts) - block.line;
    block.x = unit_part_start(plan->width, plan->width_unit, across, plan->width_parts);
    block.width = unit_part_start(plan->width, plan->width_unit, across + 1, plan->width_parts) - block.x;
    return block;
}

/* The block's first row, counted across the samples of `matrix` and of all matrices before it. */
static size_t first_row_of(const integer_gemm *plan, const row_block *block, size_t matrix) {
    return ((matrix * plan->samples + block->sample) * plan->lines + block->line) * plan->width + block->x;
}

/* Each row's sum of a - a_zero, and for a `left_zero` that varies, each row's zero point. */
static void sum_centred_rows(const job *run, const row_block *block, const int8_gemm_args *work,
                             const block_memory *memory) {
    const integer_gemm *plan = run->plan;
    const uint8_t *zeros = run->inputs[INPUT_LEFT_ZERO];
    const view *where = &plan->left_zero;
    size_t first = first_row_of(plan, block, block->matrix);
    plan->with->sum_rows(work, memory->row_sums);
    for (size_t i = 0; i < work->rows; i++) {
        uint8_t zero = zeros[where->rank ? view_offset(where, where->rank, first + i) : 0];
        memory->row_zeros[i] = (uint32_t)int8_value_as(zero, plan->left_type, plan->with->left_type);
        memory->row_sums[i] -= (uint32_t)(plan->runs * plan->run_elements) * memory->row_zeros[i];
    }
}

/* Returns the GEMM of all the block's rows, without its columns. */
static int8_gemm_args pack_block(const job *run, const row_block *block, const block_memory *memory) {
    const integer_gemm *plan = run->plan;
    int8_gemm_args work = {.rows = block->lines * block->width, .runs = plan->runs, .run_elements = plan->run_elements};
    work.left = memory->rows;
    work.row_offsets = memory->row_offsets;
    work.run_stride = plan->packer->pack(run, block, memory->rows, memory->row_offsets);
    if (plan->needs_row_sums) {
        sum_centred_rows(run, block, &work, memory);
    }
    if (plan->zeros_vary) {
        work.row_zeros = memory->row_zeros;
        work.row_sums = memory->row_sums;
        work.column_zeros = memory->column_zeros;
        return work;
    }
    const uint8_t *zeros[] = {run->inputs[INPUT_LEFT_ZERO], run->inputs[INPUT_RIGHT_ZERO]};
    work.zero = (uint32_t)int8_value_as(*zeros[0], plan->left_type, plan->with->left_type);
    uint32_t factor = 0U - (uint32_t)int8_value_as(*zeros[1], plan->right_type, MIAI_I8);
    for (size_t i = 0; plan->needs_row_sums && i < work.rows; i++) {
        memory->row_sums[i] *= factor;
    }
    work.row_terms = plan->needs_row_sums ? memory->row_sums : NULL;
    return work;
}

static void read_column_zeros(const job *run, size_t matrix, size_t first, size_t count, uint32_t *to) {
    const integer_gemm *plan = run->plan;
    int last = plan->right_zero.rank - 1;
    ptrdiff_t stride = plan->right_zero.strides[last];
    const uint8_t *zeros =
        (const uint8_t *)run->inputs[INPUT_RIGHT_ZERO] + view_offset(&plan->right_zero, last, matrix);
    const miai_dtype dtype = plan->right_type;
    for (size_t i = 0, padded = round_up(count, plan->with->lanes); i < padded; i++) {
        to[i] = i < count ? (uint32_t)int8_value_as(zeros[(ptrdiff_t)(first + i) * stride], dtype, MIAI_I8) : 0;
    }
}

/* `sums` gives the block's first point and the chunk's columns. */
static void multiply_chunks(const integer_epilogue *epilogue, int8_gemm_args all, int8_sums sums) {
    const integer_gemm *plan = epilogue->run->plan;
    size_t chunks = divide_up(all.rows, plan->chunk_rows);
    size_t first_point = sums.point;
    for (size_t chunk = 1, row = 0; chunk <= chunks; chunk++, row += sums.point_count) {
        int8_gemm_args work = all;
        work.rows = sums.point_count = unit_part_start(all.rows, plan->with->tile_rows, chunk, chunks) - row;
        work.row_offsets += row;
        work.row_terms = all.row_terms ? all.row_terms + row : NULL;
        if (plan->zeros_vary) {
            work.row_zeros += row;
            work.row_sums += row;
        }
        plan->with->gemm(&work);
        sums.point = first_point + row;
        integer_epilogue_run(epilogue, &sums);
    }
}

/* `column` counts across all matrices, with their padding. */
static void locate_panels(const job *run, size_t column, int8_gemm_args *work) {
    const integer_gemm *plan = run->plan;
    const uint8_t *panels = run->inputs[INPUT_RIGHT];
    work->panels = panels + column * int8_column_bytes(plan->with->word_elements, plan->runs, plan->run_elements);
    if (plan->with->split_vectors) {
        const size_t *starts = (const void *)(panels + plan->panel_bytes);
        work->rest_starts = starts + column / plan->with->lanes;
        work->rests = (const int8_rest *)(starts + plan->panel_vectors + 1);
    }
}

static void multiply_block(const integer_epilogue *epilogue, const row_block *block, int8_gemm_args work, size_t part,
                           const block_memory *memory) {
    const job *run = epilogue->run;
    const integer_gemm *plan = run->plan;
    const int8_kernels *with = plan->with;
    size_t panel_width = with->tile_vectors * with->lanes;
    size_t column = unit_part_start(plan->columns, panel_width, part, plan->column_parts);
    size_t end = unit_part_start(plan->columns, panel_width, part + 1, plan->column_parts);
    size_t right = (size_t)view_offset(&plan->right_of, plan->right_of.rank, block->matrix);
    int8_sums sums = {memory->sums, plan->chunk_columns,
                      .point = first_row_of(plan, block, plan->are_groups ? 0 : block->matrix)};
    work.sums = sums.first;
    work.sums_stride = sums.stride;
    for (; column < end; column += plan->chunk_columns) {
        work.columns = sums.column_count = smaller(plan->chunk_columns, end - column);
        locate_panels(run, right * round_up(plan->columns, with->lanes) + column, &work);
        sums.column = column + (plan->are_groups ? block->matrix * plan->columns : 0);
        if (plan->zeros_vary) {
            read_column_zeros(run, block->matrix, column, work.columns, memory->column_zeros);
        }
        multiply_chunks(epilogue, work, sums);
    }
}

static size_t count_row_blocks(const integer_gemm *plan) {
    return plan->matrices * plan->samples * plan->line_parts * plan->width_parts;
}

static void run_blocks(const job *run, size_t task, void *scratch) {
    const integer_gemm *plan = run->plan;
    block_memory memory = block_memory_in(plan, scratch);
    integer_epilogue epilogue = integer_epilogue_of(run, plan->with);
    size_t count = count_row_blocks(plan) * plan->column_parts;
    size_t end = part_start(count, task + 1, run->step->task_count);
    for (size_t index = part_start(count, task, run->step->task_count); index < end;) {
        row_block block = row_block_at(plan, index / plan->column_parts);
        int8_gemm_args work = pack_block(run, &block, &memory);
        for (size_t part = index % plan->column_parts; part < plan->column_parts && index < end; part++, index++) {
            multiply_block(&epilogue, &block, work, part, &memory);
        }
    }
}

/* ---- Planning ---- */

/* At least `least` parts. Where that leaves each thread a few, they all get as many, if there are `most`. */
static size_t even_parts(size_t least, size_t most, size_t others, size_t threads) {
    size_t even = round_up(least, threads);
    return larger(smaller(others % threads != 0 && least > threads ? even : least, most), 1);
}

/* A thread that has rows of its own reads what it wrote in the step before. It needs enough of them to repay the
 * weights. */
static size_t count_width_parts(const integer_gemm *plan, size_t rows, size_t threads) {
    size_t others = plan->matrices * plan->samples * plan->lines;
    size_t least = divide_up(plan->width, rows);
    least = others == 1 && plan->width >= threads * LEAST_OWN_ROWS ? larger(least, threads) : least;
    return even_parts(least, divide_up(plan->width, plan->with->tile_rows), others, threads);
}

static void choose_row_blocks(integer_gemm *plan, size_t threads) {
    const size_t tile = plan->with->tile_rows;
    size_t rows = plan->runs * plan->run_elements * plan->columns <= SMALL_WEIGHTS ? 4 * BLOCK_ROWS : BLOCK_ROWS;
    while (rows >= 4 * tile && plan->packer->bytes(plan, 1, smaller(rows, plan->width)) > MOST_BLOCK_BYTES) {
        rows /= 2;
    }
    plan->width_parts = count_width_parts(plan, rows, threads);
    plan->width_unit = plan->width_parts > threads ? tile : 2; /* no other block evens out a thread's only one */
    size_t lines = plan->width_parts > 1 ? 1 : divide_up(rows, plan->width);
    plan->line_parts = even_parts(divide_up(plan->lines, lines), plan->lines, plan->matrices * plan->samples, threads);
    lines = divide_up(plan->lines, plan->line_parts);
    size_t width = unit_part_start(plan->width, plan->width_unit, 1, plan->width_parts);
    plan->block_rows = lines * width;
    plan->block_bytes = round_up(plan->packer->bytes(plan, lines, width) + INT8_SLACK, MIAI_ALIGNMENT);
}

/* Columns are only split where there are too few rows to share out, since each part may pack its rows anew. */
static void choose_column_parts(integer_gemm *plan, size_t threads) {
    const int8_kernels *with = plan->with;
    size_t chunk = plan->runs * plan->run_elements >= LONG_K ? NARROW_CHUNK : WIDE_CHUNK;
    plan->chunk_columns = smaller(chunk, round_up(plan->columns, with->lanes));
    plan->chunk_rows = CHUNK_SUMS / plan->chunk_columns / with->tile_rows * with->tile_rows;
    size_t blocks = count_row_blocks(plan);
    size_t unit = blocks % threads == 0 || blocks >= BLOCKS_PER_THREAD * threads ? 1 : threads;
    size_t wanted =
        threads == 1 ? 1 : smaller(divide_up(BLOCKS_PER_THREAD * threads, blocks), plan->columns / WIDE_CHUNK);
    plan->column_parts =
        smaller(larger(wanted - wanted % unit, unit), divide_up(plan->columns, with->tile_vectors * with->lanes));
}

static bool is_uniform(const miai_node *zero) {
    size_t count = miai_node_count(zero);
    return count == 1 || (zero->data && memcmp(zero->data, (const uint8_t *)zero->data + 1, count - 1) == 0);
}

step *integer_gemm_step(builder *b, const miai_node *node, const char *kernel, integer_gemm plan,
                        const int8_matrices *right) {
    int8_panels panels = int8_pack_right(b, right, plan.are_groups ? INT8_CONV_PANELS : INT8_MATMUL_PANELS);
    const int8_kernels *with = plan.with = panels.with;
    plan.panel_bytes = panels.bytes;
    plan.panel_vectors = panels.vectors;
    plan.left_type = node->inputs[0]->dtype;
    plan.right_type = node->inputs[1]->dtype;
    plan.runs = right->columns.runs;
    plan.run_elements = right->columns.taps * right->columns.channels;
    plan.columns = right->columns.count;
    /* One zero point for all rows needs no arithmetic on their numbers. */
    plan.left_zero.rank = miai_node_count(node->inputs[2]) == 1 ? 0 : plan.left_zero.rank;
    plan.zeros_vary = plan.left_zero.rank > 0 || !is_uniform(node->inputs[3]);
    const uint8_t *zero = node->inputs[3]->data;
    plan.needs_row_sums = plan.zeros_vary || !zero || int8_value_as(*zero, plan.right_type, MIAI_I8) != 0;
    choose_row_blocks(&plan, b->threads);
    choose_column_parts(&plan, b->threads);

    size_t vectors = divide_up(plan.columns / plan.column_parts, with->lanes);
    size_t cycles =
        (plan.block_rows + with->tile_rows) * vectors * (plan.runs * plan.run_elements / with->word_elements + 16);
    size_t tasks = task_count_for(b, count_row_blocks(&plan) * plan.column_parts, cycles);
    step *made = step_new(b, kernel, run_blocks, tasks, &plan, sizeof plan);
    step_keep_weights(b, made, panels.weights);
    made->inputs[INPUT_LEFT] = plan.left.at;
    made->inputs[INPUT_RIGHT] = panels.at;
    made->inputs[INPUT_LEFT_ZERO] = plan.left_zero.at;
    made->inputs[INPUT_RIGHT_ZERO] = plan.right_zero.at;
    made->scratch_floats = scratch_words(&plan);
    return made;
}
