/* Builds every integer kernel. The including file defines VECTOR_BYTES, and KERNEL_TABLES as the name of the result. */
#include <math.h>
#include <miai/half.h>

#include "cpu/scalar/threefry.h"
#include "cpu/simd/integer/loops.h"

/* NOLINTBEGIN(readability-duplicate-include) */
#define BITS 8
#include "cpu/simd/integer/width.h"
#define BITS 16
#include "cpu/simd/integer/width.h"
#define BITS 32
#include "cpu/simd/integer/width.h"
#define BITS 64
#include "cpu/simd/integer/width.h"
/* NOLINTEND(readability-duplicate-include) */

/* ---- Bools: any byte but 0 is true ---- */

MAP(bool_and, uint8_t, uint8_t, (x[i] != 0) & (y[i] != 0))
MAP(bool_or, uint8_t, uint8_t, (x[i] | y[i]) != 0)
MAP(bool_xor, uint8_t, uint8_t, (x[i] != 0) ^ (y[i] != 0))
MAP(bool_not, uint8_t, uint8_t, x[i] == 0)
MAP(bool_equal, uint8_t, uint8_t, (x[i] != 0) ^ (y[i] == 0))
MAP(bool_where, uint8_t, uint8_t, ((x[i] != 0) & (y[i] != 0)) | ((x[i] == 0) & (z[i] != 0)))
CASTS(truth, uint8_t, x[i] < 1 ? x[i] : 1)
REDUCTION(reduce_all, uint8_t, 1, x < total ? x : total)
REDUCTION(reduce_any, uint8_t, 0, total | (x != 0))
REDUCTION(reduce_odd, uint8_t, 0, total ^ (x != 0))

static const integer_kernels bool_kernels = {
    .maps[MIAI_OP_EQUAL] = bool_equal,
    .maps[MIAI_OP_WHERE] = bool_where,
    .maps[MIAI_OP_BITWISE_AND] = bool_and,
    .maps[MIAI_OP_BITWISE_OR] = bool_or,
    .maps[MIAI_OP_BITWISE_XOR] = bool_xor,
    .maps[MIAI_OP_BITWISE_NOT] = bool_not,
    .fill = fill_8,
    .casts = CAST_TABLE(truth, to_bool_8),
    .reductions[MIAI_OP_REDUCE_AND] = reduce_all,
    .reductions[MIAI_OP_REDUCE_OR] = reduce_any,
    .reductions[MIAI_OP_REDUCE_XOR] = reduce_odd,
};

/* ---- Floats ---- */

INLINE float kept_if(bool condition, float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits &= 0 - (uint32_t)condition;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* `beyond` is the power of two above `highest`. Only what fits is converted, since C leaves the rest undefined. */
#define SATURATING_CAST(name, T, lowest, highest, beyond)                                                              \
    MAP(name, float, T,                                                                                                \
        (T)kept_if((x[i] > (float)(lowest)) & (x[i] < (beyond)), x[i]) | (T)((T)(x[i] >= (beyond)) * (highest)) |      \
            (T)((T)(x[i] <= (float)(lowest)) * (lowest)))

SATURATING_CAST(f32_to_i8, int8_t, INT8_MIN, INT8_MAX, 0x1p7F)
SATURATING_CAST(f32_to_i16, int16_t, INT16_MIN, INT16_MAX, 0x1p15F)
SATURATING_CAST(f32_to_i32, int32_t, INT32_MIN, INT32_MAX, 0x1p31F)
SATURATING_CAST(f32_to_i64, int64_t, INT64_MIN, INT64_MAX, 0x1p63F)
SATURATING_CAST(f32_to_u8, uint8_t, 0, UINT8_MAX, 0x1p8F)
SATURATING_CAST(f32_to_u16, uint16_t, 0, UINT16_MAX, 0x1p16F)
SATURATING_CAST(f32_to_u32, uint32_t, 0, UINT32_MAX, 0x1p32F)
SATURATING_CAST(f32_to_u64, uint64_t, 0, UINT64_MAX, 0x1p64F)
MAP(f32_to_bool, float, uint8_t, x[i] != 0)
MAP(f32_to_f16, float, uint16_t, rounded_to_f16(x[i]))
MAP(f32_to_bf16, float, uint16_t, miai_f32_to_bf16(x[i]))
MAP(f16_to_f32, uint16_t, float, widened_f16(x[i]))
MAP(bf16_to_f32, uint16_t, float, miai_bf16_to_f32(x[i]))
MAP(f32_to_f64, float, double, x[i])
MAP(f32_equal, float, uint8_t, x[i] == y[i])
MAP(f32_less, float, uint8_t, x[i] < y[i])
MAP(f32_at_most, float, uint8_t, x[i] <= y[i])

static const integer_kernels f32_kernels = {
    .maps[MIAI_OP_EQUAL] = f32_equal,
    .maps[MIAI_OP_LESS] = f32_less,
    .maps[MIAI_OP_LESS_OR_EQUAL] = f32_at_most,
    .maps[MIAI_OP_WHERE] = where_32,
    .fill = fill_32,
    .casts = {[MIAI_F16] = f32_to_f16,
              [MIAI_BF16] = f32_to_bf16,
              [MIAI_F64] = f32_to_f64,
              [MIAI_I8] = f32_to_i8,
              [MIAI_I16] = f32_to_i16,
              [MIAI_I32] = f32_to_i32,
              [MIAI_I64] = f32_to_i64,
              [MIAI_U8] = f32_to_u8,
              [MIAI_U16] = f32_to_u16,
              [MIAI_U32] = f32_to_u32,
              [MIAI_U64] = f32_to_u64,
              [MIAI_BOOL] = f32_to_bool},
};

static const integer_kernels f16_kernels = {
    .maps[MIAI_OP_WHERE] = where_16, .fill = fill_16, .casts[MIAI_F32] = f16_to_f32};
static const integer_kernels bf16_kernels = {
    .maps[MIAI_OP_WHERE] = where_16, .fill = fill_16, .casts[MIAI_F32] = bf16_to_f32};

/* ---- float64: other ops run from their scalar definitions ---- */

MAP(f64_abs, double, double, fabs(x[i]))
MAP(f64_neg, double, double, -x[i])
MAP(f64_relu, double, double, x[i] < 0 ? 0 : x[i])
MAP(f64_add, double, double, x[i] + y[i])
MAP(f64_sub, double, double, x[i] - y[i])
MAP(f64_mul, double, double, x[i] * y[i])
MAP(f64_div, double, double, x[i] / y[i])
MAP(f64_min, double, double, ((x[i] < y[i]) | (x[i] != x[i])) ? x[i] : y[i])
MAP(f64_max, double, double, ((x[i] > y[i]) | (x[i] != x[i])) ? x[i] : y[i])
MAP(f64_equal, double, uint8_t, x[i] == y[i])
MAP(f64_less, double, uint8_t, x[i] < y[i])
MAP(f64_at_most, double, uint8_t, x[i] <= y[i])
MAP(f64_to_f32, double, float, x[i])
REDUCTION(f64_reduce_sum, double, 0, total + x)
REDUCTION(f64_reduce_min, double, INFINITY, ((x < total) | (x != x)) ? x : total)
REDUCTION(f64_reduce_max, double, -INFINITY, ((x > total) | (x != x)) ? x : total)

static const integer_kernels f64_kernels = {
    .maps[MIAI_OP_ABS] = f64_abs,
    .maps[MIAI_OP_NEG] = f64_neg,
    .maps[MIAI_OP_RELU] = f64_relu,
    .maps[MIAI_OP_ADD] = f64_add,
    .maps[MIAI_OP_SUB] = f64_sub,
    .maps[MIAI_OP_MUL] = f64_mul,
    .maps[MIAI_OP_DIV] = f64_div,
    .maps[MIAI_OP_MIN] = f64_min,
    .maps[MIAI_OP_MAX] = f64_max,
    .maps[MIAI_OP_EQUAL] = f64_equal,
    .maps[MIAI_OP_LESS] = f64_less,
    .maps[MIAI_OP_LESS_OR_EQUAL] = f64_at_most,
    .maps[MIAI_OP_WHERE] = where_64,
    .fill = fill_64,
    .casts[MIAI_F32] = f64_to_f32,
    .reductions[MIAI_OP_REDUCE_SUM] = f64_reduce_sum,
    .reductions[MIAI_OP_REDUCE_MIN] = f64_reduce_min,
    .reductions[MIAI_OP_REDUCE_MAX] = f64_reduce_max,
};

const integer_kernels *const KERNEL_TABLES[DTYPE_COUNT] = {
    [MIAI_F32] = &f32_kernels,         [MIAI_F16] = &f16_kernels,         [MIAI_BF16] = &bf16_kernels,
    [MIAI_I8] = &signed_kernels_8,     [MIAI_I16] = &signed_kernels_16,   [MIAI_I32] = &signed_kernels_32,
    [MIAI_I64] = &signed_kernels_64,   [MIAI_U8] = &unsigned_kernels_8,   [MIAI_U16] = &unsigned_kernels_16,
    [MIAI_U32] = &unsigned_kernels_32, [MIAI_U64] = &unsigned_kernels_64, [MIAI_BOOL] = &bool_kernels,
    [MIAI_F64] = &f64_kernels,
};
