/* The instructions that a whole warp runs together, and the faults that can be planted in them. */
#include "driver.h"
#include "fragments.h"

#include <immintrin.h>
#include <string.h>

#define M 16
#define N 8
#define MAX_K 16
#define ROW_BYTES 16
#define HALVES_IN_WARP_REGISTER (2 * SIMD_WIDTH)

warp_registers emulator_warp;

static struct {
    bool mma;
    bool transposed_load;
    bool pair_conversion;
} faults;

/* fragments.h as tables: where each element lies in an operand's registers, and what each half of ldmatrix takes. */
static uint8_t a_places[M][MAX_K];
static uint8_t b_places[MAX_K][N];
static uint8_t c_places[M][N];
static uint8_t loaded_elements[2][MAX_RESULT_REGISTERS * HALVES_IN_WARP_REGISTER];

__attribute__((constructor)) static void fill_tables(void) {
    for (int lane = 0; lane < SIMD_WIDTH; lane++) {
        for (int value = 0; value < 8; value++) {
            uint8_t place = (uint8_t)(value / 2 * HALVES_IN_WARP_REGISTER + lane * 2 + value % 2);
            a_places[element_of_a(lane, value).row][element_of_a(lane, value).column] = place;
            if (value < 4) {
                b_places[element_of_b(lane, value).row][element_of_b(lane, value).column] = place;
                c_places[element_of_c(lane, value).row][element_of_c(lane, value).column] =
                    (uint8_t)(value * SIMD_WIDTH + lane);
            }
            for (int is_transposed = 0; is_transposed < 2; is_transposed++) {
                element loaded = element_loaded(lane, value, is_transposed);
                loaded_elements[is_transposed][place] = (uint8_t)(loaded.row * ROW_BYTES / 2 + loaded.column);
            }
        }
    }
}

void plant_instruction_faults(const char *kernel) {
    faults.mma = emulator_has_fault("mma", kernel);
    faults.transposed_load = emulator_has_fault("ldmatrix_trans", kernel);
    faults.pair_conversion = emulator_has_fault("cvt_f16x2", kernel);
}

static inline void widen_operands(float *to, int first, int count) {
    for (int i = 0; i < count * HALVES_IN_WARP_REGISTER; i += 8) {
        const unsigned *from = &emulator_warp.operands[first + i / HALVES_IN_WARP_REGISTER][i / 2 % SIMD_WIDTH];
        _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from)));
    }
}

/* PTX leaves the rounding of mma open, and tensor cores are reported to truncate. That is also the worse case. */
static inline __m256 add_toward_zero(__m256 a, __m256 b) {
    __m256 sum = a + b;
    __m256 b_part = sum - a;
    __m256 error = (a - (sum - b_part)) + (b - b_part);
    __m256 outward_error = _mm256_xor_ps(error, _mm256_and_ps(sum, _mm256_set1_ps(-0.0F)));
    __m256 is_too_large = _mm256_cmp_ps(outward_error, _mm256_setzero_ps(), _CMP_LT_OQ);
    return _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(sum), _mm256_castps_si256(is_too_large)));
}

static inline __m256 gather(const float *values, const uint8_t *places) {
    return (__m256){values[places[0]], values[places[1]], values[places[2]], values[places[3]],
                    values[places[4]], values[places[5]], values[places[6]], values[places[7]]};
}

__attribute__((always_inline)) static inline void multiply(int depth) {
    const int a_registers = depth / 4;
    const int b_registers = depth / 8;
    float a[M * MAX_K];
    float b[MAX_K * N];
    float sums[M * N];
    widen_operands(a, 0, a_registers);
    widen_operands(b, a_registers, b_registers);
    memcpy(sums, &emulator_warp.operands[a_registers + b_registers], sizeof sums);
    __m256 b_rows[MAX_K];
    for (int k = 0; k < depth; k++) {
        b_rows[k] = gather(b, b_places[k]);
    }
    for (int row = 0; row < M; row++) {
        __m256 products = _mm256_setzero_ps();
#pragma GCC unroll 16
        for (int k = 0; k < depth; k++) {
            products = _mm256_fmadd_ps(_mm256_set1_ps(a[a_places[row][k]]), b_rows[k], products);
        }
        if (faults.mma && row == M - 1) {
            products[N - 1] -= a[a_places[row][depth - 1]] * b_rows[depth - 1][N - 1];
        }
        __m256 result = add_toward_zero(gather(sums, c_places[row]), products);
#pragma GCC unroll 8
        for (int column = 0; column < N; column++) {
            sums[c_places[row][column]] = result[column];
        }
    }
    memcpy(emulator_warp.results, sums, sizeof sums);
}

void emulator_mma_m16n8k16(void) {
    multiply(16);
}

void emulator_mma_m16n8k8(void) {
    multiply(8);
}

/* On sm_75 even the lanes whose rows are not loaded must give a valid address. */
void emulator_ldmatrix(void) {
    const size_t halves = (size_t)emulator_warp.operands[1][0] * HALVES_IN_WARP_REGISTER;
    const uint8_t *elements = loaded_elements[emulator_warp.operands[2][0] && !faults.transposed_load];
    uint16_t rows[SIMD_WIDTH * ROW_BYTES / 2];
    uint16_t loaded[SIMD_WIDTH * ROW_BYTES / 2];
    for (size_t lane = 0; lane < SIMD_WIDTH; lane++) {
        const void *row = shared_memory_at(emulator_warp.operands[0][lane], ROW_BYTES, "ldmatrix");
        memcpy(rows + lane * ROW_BYTES / 2, row, ROW_BYTES);
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < halves; i++) {
        loaded[i] = rows[elements[i]];
    }
    memcpy(emulator_warp.results, loaded, halves * sizeof *loaded);
}

void emulator_shuffle(void) {
    for (int lane = 0; lane < SIMD_WIDTH; lane++) {
        unsigned source = emulator_warp.operands[0][lane];
        REQUIRE(source < SIMD_WIDTH, "a shuffle in kernel %s reaches outside its warp", running_kernel());
        emulator_warp.results[0][lane] = emulator_warp.operands[1][source];
        emulator_warp.results[1][lane] = emulator_warp.operands[2][source];
    }
}

static unsigned narrowed(float x) {
    return __builtin_isnan(x) ? 0x7fffU : _cvtss_sh(x, _MM_FROUND_TO_NEAREST_INT);
}

unsigned emulator_pair_of_halves(float high, float low) {
    return faults.pair_conversion ? narrowed(low) << 16 | narrowed(high) : narrowed(high) << 16 | narrowed(low);
}
