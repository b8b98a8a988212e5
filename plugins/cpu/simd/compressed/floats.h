/*
 * Template: the kernels that widen weights to f32. Besides a vector layer, they need FLOAT_ROWS, and vec_from_f16 and
 * vec_from_bf16, which load one vector's worth of 16-bit floats.
 */
#include "cpu/simd/compressed/compressed.h"
#include "cpu/simd/kernels/vector_math.h"

#define GROUP_COLUMNS (GROUP_VECTORS * (size_t)LANES)
#define WIDENED_VECTORS (MOST_VECTORS == GROUP_VECTORS ? GROUP_VECTORS : GROUP_VECTORS / 2)

typedef int32_t vec_ints __attribute__((vector_size(sizeof(vec))));

INLINE vec group_vector(const char *line, size_t v) {
    return vec_load((const float *)line + v * LANES);
}

INLINE void prefetch_ahead_of(const char *weights, size_t bytes) {
    UNROLLED (line, divide_up(bytes, 64)) {
        prefetch_into_l2((uintptr_t)weights + PREFETCHED_BYTES + line * 64);
    }
}

typedef struct block_header {
    vec scales[GROUP_VECTORS];
    vec zeros[GROUP_VECTORS];
} block_header;

INLINE void read_header(const weight_format *format, const char *block, block_header *header) {
    prefetch_ahead_of(block, 2 * GROUP_COLUMNS * sizeof(float));
    UNROLLED (v, GROUP_VECTORS) {
        header->scales[v] = group_vector(block, v);
        header->zeros[v] = format->has_zeros ? group_vector(block, GROUP_VECTORS + v) : vec_splat(format->zero);
    }
}

INLINE vec weights_at(weight_type type, const block_header *header, const char *step, size_t index, size_t v) {
    if (!weight_is_integer(type)) {
        const uint16_t *halves = (const uint16_t *)step + v * LANES;
        return type == WEIGHT_F16 ? vec_from_f16(halves) : vec_from_bf16(halves);
    }
    vec_bits values = (vec_bits)group_vector(step, v) >> weight_shift(type, index) & (type == WEIGHT_U4 ? 0xfU : 0xffU);
    return (__builtin_convertvector((vec_ints)values, vec) - header->zeros[v]) * header->scales[v];
}

/* The state of a pass over a group. With 0 rows, the pass stores the weights instead of multiplying by them. */
typedef struct float_pass {
    vec sums[FLOAT_ROWS][GROUP_VECTORS];
    block_header header;
    const float *left;
    size_t left_stride;
    float *panels;
    size_t panel_floats;
} float_pass;

INLINE void take_one_k(float_pass *pass, weight_type type, size_t rows, const char *step, size_t index) {
    vec weights[GROUP_VECTORS];
    UNROLLED (v, GROUP_VECTORS) {
        weights[v] = weights_at(type, &pass->header, step, index, v);
        if (rows == 0) {
            vec_store(pass->panels + v / WIDENED_VECTORS * pass->panel_floats + v % WIDENED_VECTORS * LANES,
                      weights[v]);
        }
    }
    UNROLLED (row, rows) {
        vec factor = vec_splat(pass->left[row * pass->left_stride]);
        UNROLLED (v, GROUP_VECTORS) {
            pass->sums[row][v] = vec_fma(factor, weights[v], pass->sums[row][v]);
            KEEP_IN_REGISTER(pass->sums[row][v]);
        }
    }
    if (rows == 0) {
        pass->panels += WIDENED_VECTORS * (size_t)LANES;
    } else {
        pass->left++;
    }
}

INLINE void take_steps(float_pass *pass, weight_type type, size_t rows, const char *step, size_t k_count) {
    for (; k_count >= weight_step_k(type); k_count -= weight_step_k(type), step += weight_step_bytes(type, LANES)) {
        prefetch_ahead_of(step, weight_step_bytes(type, LANES));
        UNROLLED (index, weight_step_k(type)) {
            take_one_k(pass, type, rows, step, index);
        }
    }
    for (size_t index = 0; index < k_count; index++) {
        take_one_k(pass, type, rows, step, index);
    }
}

INLINE void pass_over_group(const group_work *work, weight_type type, size_t rows) {
    const weight_format *format = work->format;
    float_pass pass;
    pass.left = work->left;
    pass.left_stride = work->left_stride;
    pass.panels = work->result;
    pass.panel_floats = work->k_count * WIDENED_VECTORS * LANES;
    UNROLLED (row, rows) {
        UNROLLED (v, GROUP_VECTORS) {
            pass.sums[row][v] = vec_zero();
        }
    }
    const char *block = work->weights + work->k / format->block_k * format->block_bytes;
    for (size_t left = work->k_count, skipped = work->k % format->block_k; left > 0; skipped = 0) {
        if (weight_is_integer(type)) {
            read_header(format, block, &pass.header);
        }
        size_t count = smaller(left, format->block_k - skipped);
        size_t offset = format->header_bytes + skipped / weight_step_k(type) * weight_step_bytes(type, LANES);
        take_steps(&pass, type, rows, block + offset, count);
        left -= count;
        block += format->block_bytes;
    }
    UNROLLED (row, rows) {
        UNROLLED (v, GROUP_VECTORS) {
            float *result = work->result + row * GROUP_COLUMNS + v * LANES;
            vec_store(result, work->k > 0 ? pass.sums[row][v] + vec_load(result) : pass.sums[row][v]);
        }
    }
}

/* Tiles that exceed this ISA's registers are never called, and compile to nothing. */
#define DEFINE_PASS(type, rows)                                                                                        \
    static void pass_##type##_##rows(const group_work *work) {                                                         \
        if ((rows) <= FLOAT_ROWS) {                                                                                    \
            pass_over_group(work, WEIGHT_##type, rows);                                                                \
        }                                                                                                              \
    }
/* clang-format off */
#define DEFINE_PASSES(type) \
    DEFINE_PASS(type, 0) DEFINE_PASS(type, 1) DEFINE_PASS(type, 2) DEFINE_PASS(type, 3) DEFINE_PASS(type, 4) \
    DEFINE_PASS(type, 5) DEFINE_PASS(type, 6)
#define LIST_PASSES(type) \
    .widen[WEIGHT_##type] = pass_##type##_0, \
    .multiply[WEIGHT_##type] = {pass_##type##_1, pass_##type##_2, pass_##type##_3, pass_##type##_4, pass_##type##_5, \
                                pass_##type##_6}
#define FLOAT_KERNELS \
    .float_rows = FLOAT_ROWS, .panel_vectors = WIDENED_VECTORS, \
    LIST_PASSES(U4), LIST_PASSES(U8), LIST_PASSES(F16), LIST_PASSES(BF16)

DEFINE_PASSES(U4)
DEFINE_PASSES(U8)
DEFINE_PASSES(F16)
DEFINE_PASSES(BF16)
/* clang-format on */
