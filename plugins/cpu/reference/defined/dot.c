#include "cpu/reference/defined/dot.h"

#include "common/sizes.h"

#include <math.h>
#include <miai/backend.h>

#define COLUMNS 64
#define GROUP_TERMS ((size_t)MIAI_DOT_BLOCK * MIAI_DOT_GROUP)

/* `count` dot products that share their left operand. */
static inline __attribute__((always_inline)) void dots(const float *a, const float *b, size_t b_step, size_t terms,
                                                       size_t count, float *restrict totals) {
    for (size_t i = 0; i < count; i++) {
        totals[i] = 0;
    }
    for (size_t k = 0; k < terms;) {
        float group[COLUMNS] = {0};
        for (size_t group_end = smaller(k + GROUP_TERMS, terms); k < group_end;) {
            float block[COLUMNS] = {0};
            for (size_t block_end = smaller(k + MIAI_DOT_BLOCK, terms); k < block_end; k++) {
                for (size_t i = 0; i < count; i++) {
                    block[i] = fmaf(a[k], b[k * b_step + i], block[i]);
                }
            }
            for (size_t i = 0; i < count; i++) {
                group[i] += block[i];
            }
        }
        for (size_t i = 0; i < count; i++) {
            totals[i] += group[i];
        }
    }
}

static inline __attribute__((always_inline)) void multiply(const defined_product *p) {
    for (size_t column = 0; column < p->columns; column += COLUMNS) {
        for (size_t row = 0; row < p->rows; row++) {
            dots(p->left + row * p->left_stride, p->right + column, p->right_stride, p->terms,
                 smaller(COLUMNS, p->columns - column), p->result + row * p->result_stride + column);
        }
    }
}

#if defined(__x86_64__)
/* The same code, with an instruction in place of each call of fmaf. */
__attribute__((target("avx2,fma"))) static void multiply_with_fma(const defined_product *product) {
    multiply(product);
}
#endif

void defined_gemm(const defined_product *product) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        multiply_with_fma(product);
        return;
    }
#endif
    multiply(product);
}
