/* The kernel dialect in OpenCL C 1.2. */
#pragma OPENCL FP_CONTRACT OFF

#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_X, GROUP_Y, 1)))
#define BUFFER_ARGUMENT(type, name, index) __global type *name
#define LAST_ARGUMENTS(index) const Parameters p
#define INLINE static inline
#define LOCAL __local
#define PRIVATE __private
#define LOCAL_ARRAY __local
#define LOCAL_BUFFER(name) __local float4 name[LOCAL_BYTES / 16]

#define LOCAL_ID(axis) ((uint)get_local_id(axis))
#define GROUP_ID(axis) ((uint)get_group_id(axis))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)

#define AS_FLOAT(x) as_float(x)
#define AS_UINT(x) as_uint(x)
#define MUL_HI(a, b) mul_hi(a, b)
#define QUICK_DIVIDE(a, b) ((a) / (b))
#define ERF(x) erf(x)
#define ERFC(x) erfc(x)
#define TANH(x) tanh(x)

#define LOAD_HALF(pointer, i) vload_half(i, pointer)
#define STORE_HALF(pointer, i, x) vstore_half_rte(x, i, pointer)
#define VECTOR_LOAD_PLAIN(width, pointer) vload##width(0, pointer)
#define VECTOR_LOAD_HALF(width, pointer) vload_half##width(0, pointer)
#define VECTOR_STORE_PLAIN(width, pointer, x) vstore##width(x, 0, pointer)
#define VECTOR_STORE_HALF(width, pointer, x) vstore_half##width##_rte(x, 0, pointer)
#define ALIGNED_LOAD_PLAIN(width, pointer) (*(const __global float##width *)(pointer))
#define ALIGNED_LOAD_HALF(width, pointer) vloada_half##width(0, pointer)
#define ALIGNED_STORE_PLAIN(width, pointer, x) (*(__global float##width *)(pointer) = (x))
#define ALIGNED_STORE_HALF(width, pointer, x) vstorea_half##width##_rte(x, 0, pointer)
