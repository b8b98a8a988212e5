/* What the dialect adds for a kernel that computes in float16. */
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define HALF_VECTOR_LOAD(width, pointer) vload##width(0, pointer)
#define HALF_VECTOR_WIDEN(width, x) convert_float##width(x)
