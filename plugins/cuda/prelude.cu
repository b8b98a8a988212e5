/* The kernel dialect in CUDA C++. It includes no header, so that NVRTC needs no toolkit beside it. */
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#define char signed char /* on an Arm host it would be unsigned */
#define INFINITY __uint_as_float(0x7f800000U)
#define NAN __uint_as_float(0x7fc00000U)

/* A grid has at most 65,535 groups along y and z. The driver launches more in pieces, and passes their start. */
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP_X * GROUP_Y)
#define BUFFER_ARGUMENT(type, name, index) type *__restrict__ name
#define LAST_ARGUMENTS(index) const Parameters p, const uint first_group_y, const uint first_group_z
#define INLINE static __device__ __forceinline__
#define LOCAL
#define PRIVATE
#define LOCAL_ARRAY __shared__
#define LOCAL_BUFFER(name) extern __shared__ float4 name[]

#define LOCAL_ID(axis) ((axis) == 0 ? threadIdx.x : threadIdx.y)
#define GROUP_ID(axis) \
    ((axis) == 0 ? blockIdx.x : (axis) == 1 ? first_group_y + blockIdx.y : first_group_z + blockIdx.z)
#define BARRIER() __syncthreads()
#define SHUFFLE_XOR(x, mask) __shfl_xor_sync(0xffffffffU, x, mask)

#define AS_FLOAT(x) __uint_as_float(x)
#define AS_UINT(x) __float_as_uint(x)
#define MUL_HI(a, b) __umulhi(a, b)
#define ERF(x) erff(x)
#define ERFC(x) erfcf(x)
#define TANH(x) tanhf(x)

/* A true division has a branch, which keeps a thread from overlapping its elements. */
INLINE float quick_reciprocal(float x) {
    float reciprocal;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(x));
    return reciprocal;
}
#define QUICK_DIVIDE(a, b) ((a) * quick_reciprocal(b))

template <class T> INLINE T popcount(T x) {
    return (T)(sizeof x == 8 ? __popcll(x) : __popc((uint)x << (32 - 8 * sizeof x) % 32));
}

template <class T> INLINE T clz(T x) {
    const int spare = sizeof x < 4 ? 32 - 8 * (int)sizeof x : 0;
    return (T)(sizeof x == 8 ? __clzll(x) : __clz((uint)x << spare >> spare) - spare);
}

/* CUDA's own vectors have no operators. */
template <int N> struct alignas(4 * N) floats {
    float lane[N];
    floats() = default;
    __device__ floats(float all) {
#pragma unroll
        for (int i = 0; i < N; i++) {
            lane[i] = all;
        }
    }
#define BY_LANE(expression) \
    floats result; \
    _Pragma("unroll") for (int i = 0; i < N; i++) result.lane[i] = expression; \
    return result;
#define OPERATOR(sign) \
    friend __device__ floats operator sign(floats a, floats b) { BY_LANE(a.lane[i] sign b.lane[i]) } \
    friend __device__ void operator sign##=(floats &a, floats b) { a = a sign b; }
    OPERATOR(+) OPERATOR(-) OPERATOR(*) OPERATOR(/)
    friend __device__ floats operator-(floats a) { BY_LANE(-a.lane[i]) }
    friend __device__ floats fma(floats a, floats b, floats c) { BY_LANE(fmaf(a.lane[i], b.lane[i], c.lane[i])) }
    friend __device__ floats fmin(floats a, floats b) { BY_LANE(fminf(a.lane[i], b.lane[i])) }
    friend __device__ floats fmax(floats a, floats b) { BY_LANE(fmaxf(a.lane[i], b.lane[i])) }
    friend __device__ floats fabs(floats a) { BY_LANE(fabsf(a.lane[i])) }
    friend __device__ floats exp(floats a) { BY_LANE(expf(a.lane[i])) }
#undef OPERATOR
#undef BY_LANE
};
#define float2 floats<2>
#define float4 floats<4>

struct half {
    ushort bits;
};

INLINE float widened(half x) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

INLINE float widened(float x) {
    return x;
}

INLINE void set(half &to, float x) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"(x));
}

INLINE void set(float &to, float x) {
    to = x;
}

INLINE half narrowed(float x) {
    half narrow;
    set(narrow, x);
    return narrow;
}

/* N elements in memory. If they are aligned as a whole, one instruction moves them. */
template <class T, int N, bool IS_ALIGNED> struct alignas(sizeof(T) * (IS_ALIGNED ? N : 1)) elements {
    T lane[N];
};

template <int N, bool IS_ALIGNED, class T> INLINE floats<N> load_vector(const T *from) {
    const elements<T, N, IS_ALIGNED> stored = *(const elements<T, N, IS_ALIGNED> *)from;
    floats<N> x;
#pragma unroll
    for (int i = 0; i < N; i++) {
        x.lane[i] = widened(stored.lane[i]);
    }
    return x;
}

template <int N, bool IS_ALIGNED, class T> INLINE void store_vector(T *to, floats<N> x) {
    elements<T, N, IS_ALIGNED> stored;
#pragma unroll
    for (int i = 0; i < N; i++) {
        set(stored.lane[i], x.lane[i]);
    }
    *(elements<T, N, IS_ALIGNED> *)to = stored;
}

#define LOAD_HALF(pointer, i) widened((pointer)[i])
#define STORE_HALF(pointer, i, x) ((pointer)[i] = narrowed(x))
#define VECTOR_LOAD_PLAIN(width, pointer) (load_vector<width, false>(pointer))
#define VECTOR_STORE_PLAIN(width, pointer, x) (store_vector<width, false>(pointer, x))
#define ALIGNED_LOAD_PLAIN(width, pointer) (load_vector<width, true>(pointer))
#define ALIGNED_STORE_PLAIN(width, pointer, x) (store_vector<width, true>(pointer, x))
#define VECTOR_LOAD_HALF VECTOR_LOAD_PLAIN
#define VECTOR_STORE_HALF VECTOR_STORE_PLAIN
#define ALIGNED_LOAD_HALF ALIGNED_LOAD_PLAIN
#define ALIGNED_STORE_HALF ALIGNED_STORE_PLAIN
