/*
 * The int16 kernels for Arm's dot product. No 16-bit instruction with 32-bit sums beats f32 on all Arm cores, but SDOT
 * multiplies four times as many bytes. So an element is split into two signed bytes, 256 h + l, and a product takes
 * three of those: h h', h l' and l h'. The fourth, l l', is about as small as the error of rounding.
 *
 * A quad's first word holds its high bytes, and the second its low ones. The high products have a sum of their own, so
 * nothing can overflow up to MAX_INT16_K, and the largest element alone decides a scale.
 */
#include "cpu/simd/kernels/neon.h"

#include "cpu/simd/int16/int16.h"

#undef STRIP_ROWS
#define STRIP_ROWS 4 /* 24 registers of sums, 6 for a quad of the panel, and 2 for quads of the rows */

#include "cpu/simd/kernels/vector_math.h"

#define LARGEST_ELEMENT 32639.0F /* 256 * 127 + 127 */
#define LEAST_SIZE 0x1p-110F     /* a floor on the largest element, which keeps the scale normal */
#define STRETCH 16               /* elements of a row that are quantised together */

/* ---- Quantising ---- */

INLINE vec factor_for(vec largest) {
    return LARGEST_ELEMENT / vec_max(largest, vec_splat(LEAST_SIZE)) + largest * 0.0F; /* NaN unless finite */
}

INLINE void load_stretch(const float *row, size_t left, vec *x) {
    UNROLLED (v, STRETCH / LANES) {
        x[v] = v * LANES < left ? load_some(row + v * LANES, smaller(left - v * LANES, LANES), 0.0F) : vec_zero();
    }
}

INLINE vec largest_of_stretch(const float *row, size_t left) {
    vec x[STRETCH / LANES];
    load_stretch(row, left, x);
    return vec_max(vec_max(vabsq_f32(x[0]), vabsq_f32(x[1])), vec_max(vabsq_f32(x[2]), vabsq_f32(x[3])));
}

INLINE void quantise_stretch(const float *row, size_t left, vec factor, float *to) {
    vec x[STRETCH / LANES];
    load_stretch(row, left, x);
    int16x8_t whole[2];
    UNROLLED (i, 2) {
        whole[i] = vmovn_high_s32(vmovn_s32(vcvtnq_s32_f32(x[2 * i] * factor)), vcvtnq_s32_f32(x[2 * i + 1] * factor));
    }
    int8x16_t high = vrshrn_high_n_s16(vrshrn_n_s16(whole[0], 8), whole[1], 8);
    int8x16_t low = vmovn_high_s16(vmovn_s16(whole[0]), whole[1]);
    vec_store(to, vzip1q_f32((vec)high, (vec)low));
    vec_store(to + LANES, vzip2q_f32((vec)high, (vec)low));
}

static void quantise_rows(strided_rows from, size_t rows, size_t k_size, float *to, size_t to_stride) {
    const size_t rest = k_size % STRETCH;
    const size_t whole = k_size - rest;
    for (size_t i = 0; i < rows; i++, to += to_stride) {
        const float *row = row_of(from, i);
        vec largest = rest ? largest_of_stretch(row + whole, rest) : vec_zero();
        for (size_t k = 0; k < whole; k += STRETCH) {
            largest = vec_max(largest, largest_of_stretch(row + k, STRETCH));
        }
        vec factor = factor_for(vec_splat(vmaxvq_f32(largest)));
        for (size_t k = 0; k < whole; k += STRETCH) {
            quantise_stretch(row + k, STRETCH, factor, to + k / 2);
        }
        if (rest) {
            quantise_stretch(row + whole, rest, factor, to + whole / 2);
        }
        to[int16_quad_floats(k_size)] = 1.0F / factor[0];
    }
}

/* One vector of columns. Their scales include the 256 by which a sum is too small. */
static void quantise_columns(const float *from, size_t k_size, size_t width, float *to) {
    vec largest = vec_zero();
    for (size_t k = 0; k < k_size; k++) {
        largest = vec_max(largest, vabsq_f32(vec_load(from + k * width)));
    }
    vec factor = factor_for(largest);
    for (size_t k = 0; k < k_size; k += 4, to += 2 * width) {
        vec_bits high = {0};
        vec_bits low = {0};
        for (uint32_t i = 0; i < smaller(k_size - k, 4); i++) {
            vec_bits whole = (vec_bits)vcvtnq_s32_f32(vec_load(from + (k + i) * width) * factor);
            high |= ((whole + 128) >> 8 & 0xff) << 8 * i;
            low |= (whole & 0xff) << 8 * i;
        }
        vec_store(to, (vec)high);
        vec_store(to + width, (vec)low);
    }
    vec_store(to, 256.0F / factor);
    vec_store(to + width, vec_zero());
}

static void quantise_panel(const float *from, size_t k_size, size_t width, float *to) {
    for (size_t column = 0; column < width; column += LANES) {
        quantise_columns(from + column, k_size, width, to + column);
    }
}

/* ---- The GEMM. gemm.h says what each function must do. ---- */

#define SUM_PARTS 2
typedef vec quad_sums[STRIP_ROWS][SUM_PARTS * MOST_VECTORS]; /* the high products of each vector, then the mixed ones */

/* As in vec_fma_lane, GCC would waste a register on the intrinsic. */
INLINE void add_dots(vec *sums, factor_pair quad, size_t word, const vec *right, size_t vectors) {
    UNROLLED (v, vectors) {
        if (word == 0) {
            __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums[v]) : "w"(right[v]), "w"(quad));
        } else {
            __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[1]" : "+w"(sums[v]) : "w"(right[v]), "w"(quad));
        }
    }
}

INLINE void add_row_quads(quad_sums sums, const float *const *quads, const float *panel, size_t rows, size_t vectors) {
    vec right[2 * MOST_VECTORS];
    UNROLLED (v, 2 * vectors) {
        right[v] = vec_load(panel + v * LANES);
    }
    UNROLLED (row, rows) {
        factor_pair quad = load_factor_pair(quads[row]);
        add_dots(sums[row] + vectors, quad, 1, right, vectors);
        add_dots(sums[row], quad, 0, right, vectors);
        add_dots(sums[row] + vectors, quad, 0, right + vectors, vectors);
    }
}

INLINE vec scaled_sum(const vec *sums, const float *row, const float *columns, size_t v, size_t vectors) {
    vec sum = vec_axpy(256.0F, vcvtq_f32_s32((int32x4_t)sums[v]), vcvtq_f32_s32((int32x4_t)sums[vectors + v]));
    return sum * vec_load(columns + v * LANES) * *row;
}

#include "cpu/simd/int16/gemm.h"

/* The products save a quarter of the f32 instructions, and smaller matrices spend that on quantising and scaling. */
const int16_kernels int16_neondot = {
    .name = "neondot",
    .least_weights = 8192,
    .least_winograd_weights = 8192,
    .least_conv_size = 64,
    .quantise_rows = quantise_rows,
    .quantise_panel = quantise_panel,
    .gemm = gemm_int16,
};
