/* The processor's float32 peak: independent multiply-adds on the widest vectors, with nothing loaded or stored. */
#if defined(__x86_64__)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

/* Does `steps` rounds, and returns the number of operations. A multiply-add counts as two. */
double multiply_add(int steps);

/* There are enough sums to hide the latency. The empty assembly keeps the compiler from merging or dropping them. */
/* NOLINTBEGIN(bugprone-macro-parentheses): this takes a type and a constraint. */
#define DEFINE_PROBE(name, vec, count, fma, constraint)                                                                \
    static double name(int steps) {                                                                                    \
        vec factor = {0};                                                                                              \
        vec sums[count] = {0};                                                                                         \
        __asm__("" : constraint(factor));                                                                              \
        for (int step = 0; step < steps; step++) {                                                                     \
            _Pragma("GCC unroll 32") for (int i = 0; i < (count); i++) {                                               \
                sums[i] = fma(sums[i], factor, factor);                                                                \
                __asm__ volatile("" : constraint(sums[i]));                                                            \
            }                                                                                                          \
        }                                                                                                              \
        return 2.0 * steps * (count) * sizeof(vec) / sizeof(float);                                                    \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#if defined(__x86_64__)
__attribute__((target("avx512f"))) DEFINE_PROBE(probe_avx512, __m512, 24, _mm512_fmadd_ps, "+v");
__attribute__((target("avx2,fma"))) DEFINE_PROBE(probe_avx2, __m256, 12, _mm256_fmadd_ps, "+x");

double multiply_add(int steps) {
    return __builtin_cpu_supports("avx512f") ? probe_avx512(steps) : probe_avx2(steps);
}
#else
DEFINE_PROBE(probe_neon, float32x4_t, 24, vfmaq_f32, "+w");

double multiply_add(int steps) {
    return probe_neon(steps);
}
#endif
