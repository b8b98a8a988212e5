/*
 * Preloaded over PoCL, it gives the device a graphics card's limits, and saves what the driver is asked to compile.
 *
 *   RECORDER_FOLDER  gets N.source and N.options for the Nth program, and "recorded N" goes to standard error
 *   RECORDER_REAL    how many programs are compiled. The first stands in for the later ones, which must not run
 */
#define _GNU_SOURCE /* NOLINT: for RTLD_NEXT */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static long program_count;
static cl_program first_program;
static char first_kernel[64];

static bool is_real(void) {
    const char *count = getenv("RECORDER_REAL");
    return !count || program_count <= strtol(count, NULL, 10);
}

static void save(const char *suffix, const char *text) {
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/%ld.%s", getenv("RECORDER_FOLDER"), program_count, suffix);
    FILE *file = fopen(path, "w");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0) {
        abort();
    }
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): they differ between releases of the header */
cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts, const size_t *lengths,
                                     cl_int *code) {
    (void)fprintf(stderr, "recorded %ld\n", ++program_count);
    save("source", texts[0]);
    cl_program program = is_real() ? REAL(clCreateProgramWithSource)(context, count, texts, lengths, code) : NULL;
    first_program = first_program ? first_program : program;
    if (!program || program == first_program) {
        *code = clRetainProgram(first_program);
    }
    return program ? program : first_program;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void (*notify)(cl_program, void *), void *user) {
    save("options", options);
    return is_real() ? REAL(clBuildProgram)(program, count, devices, options, notify, user) : CL_SUCCESS;
}

/* Without binaries, miai's cache stays empty, and so hides no source. */
cl_int clGetProgramInfo(cl_program program, cl_program_info property, size_t room, void *out, size_t *size_out) {
    return property == CL_PROGRAM_BINARY_SIZES ? CL_INVALID_VALUE
                                               : REAL(clGetProgramInfo)(program, property, room, out, size_out);
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *code) {
    if (!first_kernel[0]) {
        (void)snprintf(first_kernel, sizeof first_kernel, "%s", name);
    }
    return REAL(clCreateKernel)(program, is_real() ? name : first_kernel, code);
}

/* The limits are those of a large AMD card. */
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info property, size_t room, void *out, size_t *size_out) {
    static const struct {
        cl_device_info property;
        cl_ulong value;
    } card[] = {
        {CL_DEVICE_TYPE, CL_DEVICE_TYPE_GPU},     {CL_DEVICE_HOST_UNIFIED_MEMORY, CL_FALSE},
        {CL_DEVICE_MAX_WORK_GROUP_SIZE, 256},     {CL_DEVICE_LOCAL_MEM_SIZE, 65536},
        {CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, 1}, {CL_DEVICE_MAX_COMPUTE_UNITS, 60},
    };
    size_t size = 0;
    cl_int code = REAL(clGetDeviceInfo)(device, property, room, out, &size);
    for (size_t i = 0; code == CL_SUCCESS && out && i < sizeof card / sizeof *card; i++) {
        if (card[i].property == property) {
            memcpy(out, &card[i].value, size); /* little-endian */
        }
    }
    if (size_out) {
        *size_out = size;
    }
    return code;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
