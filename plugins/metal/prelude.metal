/* The kernel dialect in the Metal Shading Language, version 2.3. */
#include <metal_stdlib>
using namespace metal;
#pragma METAL fp contract(off)

#define KERNEL [[max_total_threads_per_threadgroup(GROUP_X * GROUP_Y)]] kernel
#define BUFFER_ARGUMENT(type, name, index) device type *name [[buffer(index)]]
#define LAST_ARGUMENTS(index)                                                                                          \
    constant Parameters &p [[buffer(index)]], uint3 place_in_group [[thread_position_in_threadgroup]],                 \
        uint3 place_of_group [[threadgroup_position_in_grid]]
#define INLINE static inline
#define LOCAL threadgroup
#define PRIVATE thread
#define LOCAL_ARRAY threadgroup
#define LOCAL_BUFFER(name) threadgroup float4 name[LOCAL_BYTES / 16]

#define LOCAL_ID(axis) (place_in_group[axis])
#define GROUP_ID(axis) (place_of_group[axis])
#define BARRIER() threadgroup_barrier(mem_flags::mem_threadgroup)
#define SHUFFLE_XOR(x, mask) simd_shuffle_xor(x, (ushort)(mask))

#define AS_FLOAT(x) as_type<float>((uint)(x))
#define AS_UINT(x) as_type<uint>((float)(x))
#define MUL_HI(a, b) mulhi((uint)(a), (uint)(b))
#define QUICK_DIVIDE(a, b) ((a) / (b))
#define ERF(x) own_erf(x)
#define ERFC(x) own_erfc(x)
#define TANH(x) precise::tanh(x)

#define LOAD_HALF(pointer, i) float((pointer)[i])
#define STORE_HALF(pointer, i, x) ((pointer)[i] = half(x))

/* Only the packed types may lie at any multiple of their element's size. */
#define VECTOR_LOAD_PLAIN(width, pointer) float##width(*(device const packed_float##width *)(pointer))
#define VECTOR_LOAD_HALF(width, pointer) float##width(half##width(*(device const packed_half##width *)(pointer)))
#define VECTOR_STORE_PLAIN(width, pointer, x) (*(device packed_float##width *)(pointer) = (x))
#define VECTOR_STORE_HALF(width, pointer, x) (*(device packed_half##width *)(pointer) = half##width(x))
#define ALIGNED_LOAD_PLAIN(width, pointer) (*(device const float##width *)(pointer))
#define ALIGNED_LOAD_HALF(width, pointer) float##width(*(device const half##width *)(pointer))
#define ALIGNED_STORE_PLAIN(width, pointer, x) (*(device float##width *)(pointer) = (x))
#define ALIGNED_STORE_HALF(width, pointer, x) (*(device half##width *)(pointer) = half##width(x))

/* Metal has no error function. This is a least-squares fit of erf(x) / x as a polynomial in x^2, for x up to 1. */
INLINE float erf_near_zero(float x) {
    const float s = x * x;
    float sum = fma(7.88249734e-05f, s, -0.000801885506f);
    sum = fma(fma(sum, s, 0.00518931195f), s, -0.0268543288f);
    return x * fma(fma(fma(sum, s, 0.112835975f), s, -0.376126269f), s, 1.12837917f);
}

/* A least-squares fit of erfc(x) * exp(x^2) / t in t = 1 / (1 + x / 2), from 0.5 up to where erfc underflows. */
INLINE float erfc_of_tail(float x) {
    const float t = 1.0f / fma(x, 0.5f, 1.0f);
    const float u = t - 0.5f;
    float sum = fma(fma(-0.0645827443f, u, 0.0506237277f), u, 0.0968463149f);
    sum = fma(fma(fma(sum, u, -0.103416062f), u, -0.172000462f), u, 0.145761327f);
    sum = fma(fma(fma(sum, u, 0.558942966f), u, 0.687160746f), u, 0.510791355f);
    const float square = x * x;
    return x > 10.2f ? 0.0f : exp(-square) * ((1.0f - fma(x, x, -square)) * t * sum);
}

INLINE float own_erf(float x) {
    return fabs(x) < 1.0f ? erf_near_zero(x) : copysign(1.0f - erfc_of_tail(fabs(x)), x);
}

INLINE float own_erfc(float x) {
    return x < 0.5f ? 1.0f - own_erf(x) : erfc_of_tail(x);
}
