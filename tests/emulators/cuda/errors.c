/* The names and descriptions of the errors that the emulator returns. */
#include "driver.h"

#define ERROR(code, description)                                                                                       \
    { code, #code, description }

static const struct known_error {
    CUresult code;
    const char *name;
    const char *description;
} errors[] = {
    ERROR(CUDA_SUCCESS, "no error"),
    ERROR(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    ERROR(CUDA_ERROR_DEVICE_UNAVAILABLE, "the device is busy or unavailable"),
    ERROR(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR(CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid"),
    ERROR(CUDA_ERROR_NO_BINARY_FOR_GPU, "no kernel image is available for the device"),
    ERROR(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX was compiled with an unsupported toolchain"),
    ERROR(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    ERROR(CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
};

static const struct known_error *find_error(CUresult code) {
    const struct known_error *each = errors;
    while (each->code != code) {
        each++;
        REQUIRE(each < errors + sizeof errors / sizeof *errors, "no call has returned the error %d", (int)code);
    }
    return each;
}

CUresult cuGetErrorName(CUresult error, const char **pStr) {
    *pStr = find_error(error)->name;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
    *pStr = find_error(error)->description;
    return CUDA_SUCCESS;
}
