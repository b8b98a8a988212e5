/* The OpenCL library is opened at run time, so that the plugin loads on a machine that has none. */
#ifndef MIAI_OPENCL_LOADER_H
#define MIAI_OPENCL_LOADER_H

#include <miai/backend.h>

#define CL_TARGET_OPENCL_VERSION 120
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif

#define OPENCL_FUNCTIONS(X)                                                                                            \
    X(clBuildProgram)                                                                                                  \
    X(clCreateBuffer)                                                                                                  \
    X(clCreateCommandQueue)                                                                                            \
    X(clCreateContext)                                                                                                 \
    X(clCreateKernel)                                                                                                  \
    X(clCreateProgramWithBinary)                                                                                       \
    X(clCreateProgramWithSource)                                                                                       \
    X(clEnqueueMapBuffer)                                                                                              \
    X(clEnqueueMarkerWithWaitList)                                                                                     \
    X(clEnqueueNDRangeKernel)                                                                                          \
    X(clEnqueueReadBuffer)                                                                                             \
    X(clEnqueueUnmapMemObject)                                                                                         \
    X(clEnqueueWriteBuffer)                                                                                            \
    X(clFlush)                                                                                                         \
    X(clGetDeviceIDs)                                                                                                  \
    X(clGetDeviceInfo)                                                                                                 \
    X(clGetEventInfo)                                                                                                  \
    X(clGetEventProfilingInfo)                                                                                         \
    X(clGetKernelWorkGroupInfo)                                                                                        \
    X(clGetPlatformIDs)                                                                                                \
    X(clGetProgramBuildInfo)                                                                                           \
    X(clGetProgramInfo)                                                                                                \
    X(clReleaseCommandQueue)                                                                                           \
    X(clReleaseContext)                                                                                                \
    X(clReleaseEvent)                                                                                                  \
    X(clReleaseKernel)                                                                                                 \
    X(clReleaseMemObject)                                                                                              \
    X(clReleaseProgram)                                                                                                \
    X(clSetKernelArg)                                                                                                  \
    X(clWaitForEvents)

typedef struct opencl_functions {
#define OPENCL_FIELD(name) __typeof__(&(name)) name; /* NOLINT(bugprone-macro-parentheses): it declares a field */
    OPENCL_FUNCTIONS(OPENCL_FIELD)
#undef OPENCL_FIELD
} opencl_functions;

/* Valid once opencl_load has succeeded. */
extern opencl_functions opencl;

/* Fills `opencl`, unless an earlier call did. Only one thread at a time may call it. */
miai_status opencl_load(const miai_host *host, miai_error *error);

#endif
