/* libnvrtc. It is built for two major versions, which differ in the architectures that they know. */
#include "emulator.h"

#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef NVRTC_VERSION
#define NVRTC_VERSION 13000
#endif

#define PROGRAM "program of NVRTC"
#define EMPTY_KERNEL "extern \"C\" __global__ __launch_bounds__(1024) void %s(int unused) {}"
#define COUNT(array) (sizeof(array) / sizeof *(array))

struct _nvrtcProgram { /* NOLINT(bugprone-reserved-identifier): the name in nvrtc.h */
    object base;
    char *source;
    char *ptx;
    bool has_cubin;
    char log[MESSAGE_BYTES];
};

#if NVRTC_VERSION >= 13000
static const int architectures[] = {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};
#else
static const int architectures[] = {50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90};
#endif

nvrtcResult nvrtcVersion(int *major, int *minor) {
    *major = NVRTC_VERSION / 1000;
    *minor = NVRTC_VERSION % 1000 / 10;
    return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
    return result == NVRTC_SUCCESS             ? "NVRTC_SUCCESS"
           : result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION"
                                               : "NVRTC_ERROR_INVALID_OPTION";
}

nvrtcResult nvrtcGetNumSupportedArchs(int *numArchs) {
    *numArchs = COUNT(architectures);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int *supportedArchs) {
    memcpy(supportedArchs, architectures, sizeof architectures);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name, int numHeaders,
                               const char *const *headers, const char *const *includeNames) {
    REQUIRE(src && numHeaders == 0, "%s takes a source and no headers here", __func__);
    *prog = emulator_object_new(PROGRAM, sizeof **prog, NULL);
    (*prog)->source = memcpy(allocate(strlen(src) + 1), src, strlen(src));
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *prog) {
    DESTROY(*prog, PROGRAM);
    free((*prog)->source);
    free((*prog)->ptx);
    *prog = NULL;
    return NVRTC_SUCCESS;
}

/* Returns the architecture that an option chooses, or 0. */
static int architecture_in(const char *option, bool *is_real) {
    for (size_t i = 0; i < 2 * COUNT(architectures); i++) {
        char wanted[64];
        snprintf(wanted, sizeof wanted, "--gpu-architecture=%s_%d", i % 2 ? "sm" : "compute", architectures[i / 2]);
        if (strcmp(option, wanted) == 0) {
            *is_real = i % 2;
            return architectures[i / 2];
        }
    }
    return 0;
}

/* Kernels are compiled in one way only, so an option that asks for another is refused. Contraction is NVRTC's default.
 */
static void check_options(int count, const char *const *options) {
    static const char *const known[] = {"--fmad=false", "--std=c++17", "--ftz=false", "--prec-div=true",
                                        "--prec-sqrt=true"};
    bool is_unfused = false;
    for (int i = 0; i < count; i++) {
        bool is_known = strncmp(options[i], "--gpu-architecture=", strlen("--gpu-architecture=")) == 0;
        for (size_t j = 0; j < COUNT(known); j++) {
            is_known |= strcmp(options[i], known[j]) == 0;
        }
        REQUIRE(is_known, "NVRTC's option %s is not honoured here", options[i]);
        is_unfused |= strcmp(options[i], known[0]) == 0;
    }
    REQUIRE(is_unfused, "without --fmad=false, NVRTC fuses multiplications and additions");
}

static void record_lines(long number, const char *suffix, int count, const char *const *lines) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%ld.%s", getenv("RECORDER_FOLDER"), number, suffix);
    FILE *file = fopen(path, "w");
    for (int i = 0; file && i < count; i++) {
        fprintf(file, "%s\n", lines[i]);
    }
    REQUIRE(file && fclose(file) == 0, "cannot write %s", path);
}

/* The counterpart of tests/programs/opencl_recorder.c. An empty kernel stands in for one that is not to be compiled. */
static void record(nvrtcProgram program, int option_count, const char *const *options) {
    static long count;
    fprintf(stderr, "recorded %ld\n", ++count);
    record_lines(count, "source", 1, (const char *[]){program->source});
    record_lines(count, "options", option_count, options);
    const char *real = getenv("RECORDER_REAL");
    if (real && count > strtol(real, NULL, 10)) {
        const char *head = strstr(program->source, "KERNEL void ");
        char name[64];
        REQUIRE(head && sscanf(head, "KERNEL void %63[^(]", name) == 1, "a recorded source has no kernel");
        free(program->source);
        REQUIRE(asprintf(&program->source, EMPTY_KERNEL, name) > 0, "out of memory");
    }
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options) {
    EXPECT(prog, PROGRAM);
    REQUIRE(!prog->ptx, "a program is compiled twice");
    check_options(numOptions, options);
    int architecture = 0;
    for (int i = 0; i < numOptions && !architecture; i++) {
        architecture = architecture_in(options[i], &prog->has_cubin);
    }
    if (!architecture) {
        snprintf(prog->log, sizeof prog->log, "nvrtc: error: invalid value for --gpu-architecture (-arch)");
        return NVRTC_ERROR_INVALID_OPTION;
    }
    if (getenv("RECORDER_FOLDER")) {
        record(prog, numOptions, options);
    }
    const kernel_info *kernel = emulator_compile(prog->source, architecture, prog->log);
    if (!kernel) {
        return NVRTC_ERROR_COMPILATION;
    }
    if (emulator_has_fault("compile", kernel->code.name)) {
        snprintf(prog->log, sizeof prog->log, "error: a fault is planted in the compiler");
        return NVRTC_ERROR_COMPILATION;
    }
    prog->log[0] = '\0';
    REQUIRE(asprintf(&prog->ptx, IMAGE_LINE "%s", architecture, NVRTC_VERSION, prog->source) > 0, "out of memory");
    emulator_log("compile %s %s_%d", kernel->code.name, prog->has_cubin ? "sm" : "compute", architecture);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t *logSizeRet) {
    EXPECT(prog, PROGRAM);
    *logSizeRet = strlen(prog->log) + 1;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char *log) {
    EXPECT(prog, PROGRAM);
    memcpy(log, prog->log, strlen(prog->log) + 1);
    return NVRTC_SUCCESS;
}

static size_t ptx_bytes(nvrtcProgram program, const char *function) {
    emulator_expect(program, PROGRAM, function);
    REQUIRE(program->ptx, "%s comes before a compilation that succeeds", function);
    return strlen(program->ptx) + 1;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram prog, size_t *ptxSizeRet) {
    *ptxSizeRet = ptx_bytes(prog, __func__);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram prog, char *ptx) {
    size_t bytes = ptx_bytes(prog, __func__);
    memcpy(ptx, prog->ptx, bytes);
    return NVRTC_SUCCESS;
}

/* A virtual architecture has no cubin. */
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t *cubinSizeRet) {
    size_t bytes = ptx_bytes(prog, __func__);
    *cubinSizeRet = prog->has_cubin ? sizeof CUBIN_START + bytes : 0;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char *cubin) {
    size_t bytes = ptx_bytes(prog, __func__);
    if (prog->has_cubin) {
        memcpy(cubin, CUBIN_START, sizeof CUBIN_START);
        memcpy(cubin + sizeof CUBIN_START, prog->ptx, bytes);
    }
    return NVRTC_SUCCESS;
}
