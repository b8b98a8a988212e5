/* What every kernel may use, on top of the driver's prelude. */

#define GLOBAL_X (GROUP_ID(0) * GROUP_X + LOCAL_ID(0))
#define GLOBAL_Y (GROUP_ID(1) * GROUP_Y + LOCAL_ID(1))

/* x / p.name for x below 2^31, where the host passed `name` as a divisor. */
#define DIVIDE(x, name) ((MUL_HI((uint)(x), p.name##_magic) + (uint)(x)) >> p.name##_shift)

#define LOAD_PLAIN(pointer, i) ((pointer)[i])
#define STORE_PLAIN(pointer, i, value) ((pointer)[i] = (value))

/* A kernel that is given a WIDTH of 1, 2, 4, 8 or 16 has vectors of that many floats. See gpu_define_width. */
#ifdef WIDTH
#if WIDTH == 1
typedef float floatv;
#define LOADV_PLAIN(pointer) LOAD_PLAIN(pointer, 0)
#define LOADV_HALF(pointer) LOAD_HALF(pointer, 0)
#define STOREV_PLAIN(pointer, value) STORE_PLAIN(pointer, 0, value)
#define STOREV_HALF(pointer, value) STORE_HALF(pointer, 0, value)
#else
#define CALL(macro, a, b) macro(a, b)
#define CALL3(macro, a, b, c) macro(a, b, c)
#define JOIN(a, b) a##b
typedef CALL(JOIN, float, WIDTH) floatv;
#if ALIGNED_VECTORS
#define LOADV_PLAIN(pointer) CALL(ALIGNED_LOAD_PLAIN, WIDTH, pointer)
#define LOADV_HALF(pointer) CALL(ALIGNED_LOAD_HALF, WIDTH, pointer)
#define STOREV_PLAIN(pointer, value) CALL3(ALIGNED_STORE_PLAIN, WIDTH, pointer, value)
#define STOREV_HALF(pointer, value) CALL3(ALIGNED_STORE_HALF, WIDTH, pointer, value)
#else
#define LOADV_PLAIN(pointer) CALL(VECTOR_LOAD_PLAIN, WIDTH, pointer)
#define LOADV_HALF(pointer) CALL(VECTOR_LOAD_HALF, WIDTH, pointer)
#define STOREV_PLAIN(pointer, value) CALL3(VECTOR_STORE_PLAIN, WIDTH, pointer, value)
#define STOREV_HALF(pointer, value) CALL3(VECTOR_STORE_HALF, WIDTH, pointer, value)
#endif
#endif

typedef union {
    floatv vector;
    float lanes[WIDTH];
} vector_lanes;
#endif

/* Put this before a loop over a register array, whose indices must become constants. */
#define UNROLL _Pragma("unroll")

typedef union {
    float4 vector;
    float lanes[4];
} four_lanes;

/* The parts of the macro EPILOGUE_RUNS, which epilogue.c writes. Only a wide epilogue needs loops. */
#ifdef EPILOGUE_ROW_LOADS
#define e_each(index, count) UNROLL for (uint index = 0; index < (count); index++)
#else
#define e_each(index, count)
#define e_run 0
#define e_lane 0
#endif
#define LOAD_RUN(t, start, stride) \
    e_each(e_lane, EPILOGUE_WIDTH) t##_values[e_run][e_lane] = load_##t(start + (e_column + e_lane) * stride);
#define STORE_RUN(t, start, stride) \
    e_each(e_lane, EPILOGUE_WIDTH) store_##t(start + (e_column + e_lane) * stride, t##_values[e_run][e_lane]);
#define LOAD_RUN_VECTOR(t, start) { \
    four_lanes e_four; \
    e_four.vector = load4_##t(start + e_column); \
    e_each(e_lane, 4) t##_values[e_run][e_lane] = e_four.lanes[e_lane]; \
}
#define STORE_RUN_VECTOR(t, start) { \
    four_lanes e_four; \
    e_each(e_lane, 4) e_four.lanes[e_lane] = t##_values[e_run][e_lane]; \
    store4_##t(start + e_column, e_four.vector); \
}
#define EPILOGUE(row, column, value) EPILOGUE_RUNS(1, row, column, value)

/* Where share `i` of a sub-group's thread lies in a 16x16 matrix. */
#define MATRIX_ROW(thread_index, i) ((thread_index) / 4 + (i) / 2 % 2 * 8)
#define MATRIX_COLUMN(thread_index, i) ((thread_index) % 4 * 2 + (i) % 2 + (i) / 4 * 8)

/*
 * Compensated summation. A long sum is added up in blocks of SUM_BLOCK terms. KAHAN_ADD adds a block's `part` to
 * `total`, and leaves the rounding error in `part` for the next block. A real error is below 2^104, so the clamp only
 * removes the NaN that an infinite total causes.
 */
#define SUM_BLOCK 256
#define KAHAN_ADD(type, total, part) do { \
    const type carried = (total) + (part); \
    (part) = fmin(fmax((total) - carried + (part), (type)(-0x1p104f)), (type)(0x1p104f)); \
    (total) = carried; \
} while (0)

/* Unlike fmin and fmax, these propagate NaN. */
INLINE float smaller(float a, float b) {
    return a < b || a != a ? a : b;
}

INLINE float larger(float a, float b) {
    return a > b || a != a ? a : b;
}

INLINE float floored_mod(float a, float b) {
    const float rest = fmod(a, b);
    return rest != 0.0f && (rest < 0.0f) != (b < 0.0f) ? rest + b : rest;
}

INLINE float sigmoid(float x) {
    const float tail = exp(-fabs(x));
    return QUICK_DIVIDE(x < 0.0f ? tail : 1.0f, 1.0f + tail);
}

INLINE float softplus(float x) {
    const float tail = exp(-fabs(x));
    const float sum = 1.0f + tail;
    /* log(1 + tail), corrected for the rounding of the sum. */
    return larger(x, 0.0f) + (sum == 1.0f ? tail : log(sum) * (tail / (sum - 1.0f)));
}

/* x * gate, except that a gate of 0 gives zero even if x is -inf. */
INLINE float gated(float x, float gate) {
    return gate == 0.0f ? -0.0f : x * gate;
}

INLINE float mish(float x) {
    const float grown = exp(smaller(x, 20.0f));
    const float n = grown * (grown + 2.0f);
    return gated(x, fmin(QUICK_DIVIDE(n, n + 2.0f), 1.0f)); /* above 1, the largest float would overflow */
}

INLINE float gelu(float x) {
    return gated(x, 0.5f * ERFC(x * -0.70710678f));
}

/* (1 + tanh(u)) / 2 is sigmoid(2u). */
INLINE float gelu_by_tanh(float x) {
    return gated(x, sigmoid(1.59576912f * (x + 0.044715f * x * x * x)));
}

INLINE uint reversed_uint(uint x) {
    x = (x >> 1 & 0x55555555U) | (x & 0x55555555U) << 1;
    x = (x >> 2 & 0x33333333U) | (x & 0x33333333U) << 2;
    x = (x >> 4 & 0x0f0f0f0fU) | (x & 0x0f0f0f0fU) << 4;
    x = (x >> 8 & 0x00ff00ffU) | (x & 0x00ff00ffU) << 8;
    return x >> 16 | x << 16;
}

#if HAS_INT64
INLINE ulong reversed_ulong(ulong x) {
    return (ulong)reversed_uint((uint)x) << 32 | reversed_uint((uint)(x >> 32));
}

INLINE ulong threefry(ulong key, ulong counter) {
    const uint keys[3] = {(uint)key, (uint)(key >> 32), (uint)(key ^ key >> 32) ^ 0x1bd11bdaU};
    const uint rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    uint low = (uint)counter + keys[0];
    uint high = (uint)(counter >> 32) + keys[1];
    for (uint group = 1; group <= 5; group++) {
        for (uint i = 4 * group - 4; i < 4 * group; i++) {
            low += high;
            high = (high << rotations[i % 8] | high >> (32 - rotations[i % 8])) ^ low;
        }
        low += keys[group % 3];
        high += keys[(group + 1) % 3] + group;
    }
    return (ulong)high << 32 | low;
}
#endif

/* Tensors of type f16 and bf16 are held as bits, and converted as in miai/half.h, so every device gives the same. */
INLINE float bf16_to_float(ushort bits) {
    return AS_FLOAT((uint)bits << 16);
}

INLINE ushort float_to_bf16(float x) {
    const uint bits = AS_UINT(x);
    return (ushort)(x != x ? bits >> 16 | 0x40U : (bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}

/* Rounding twice, through float, could give the wrong bf16. So the conversion to float rounds to odd. */
#define INTEGER_TO_BF16(type, x) float_to_bf16((x) < 0 ? -odd_float_of_##type(0 - (type)(x)) : odd_float_of_##type(x))
#define DEFINE_ODD_FLOAT(type, spare_bits) \
    INLINE float odd_float_of_##type(type x) { \
        const type last = (type)1 << (x >> 24 == 0 ? 0 : spare_bits - clz(x)); \
        return (float)((x & (last - 1)) == 0 ? x : (x & ~(last - 1)) | last); \
    }
DEFINE_ODD_FLOAT(uint, 8)
#if HAS_INT64
DEFINE_ODD_FLOAT(ulong, 40)
#endif

INLINE float f16_to_float(ushort bits) {
    const uint rest = (uint)bits & 0x7fffU;
    const uint normal = (rest << 13) + ((rest >= 0x7c00U ? 224U : 112U) << 23);
    return AS_FLOAT(((uint)bits & 0x8000U) << 16 | (rest < 0x400U ? AS_UINT((float)rest * 0x1p-24f) : normal));
}

INLINE ushort float_to_f16(float x) {
    const uint size = AS_UINT(x) & 0x7fffffffU;
    uint rest = (size - (112U << 23) + 0xfffU + (size >> 13 & 1U)) >> 13;
    rest = size < 0x38800000U ? (uint)rint(AS_FLOAT(size) * 0x1p24f) : rest;
    rest = size >= 0x477ff000U ? 0x7c00U : rest;
    return (ushort)((AS_UINT(x) >> 16 & 0x8000U) | (size > 0x7f800000U ? 0x7e00U : rest));
}
