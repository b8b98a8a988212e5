/* NVIDIA's libraries, opened at run time. They stay open, since the driver leaves threads running. */
#ifndef MIAI_CUDA_LOADER_H
#define MIAI_CUDA_LOADER_H

#include "cuda/api_functions.h"
#include "cuda/api_types.h"

#include <miai/backend.h>

#define FUNCTION_FIELD(result, name, parameters) result(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */

typedef struct cuda_functions {
    CUDA_DRIVER_FUNCTIONS(FUNCTION_FIELD)
    int version; /* the newest CUDA that the driver runs, as 1000 * major + 10 * minor */
} cuda_functions;

typedef struct nvrtc_functions {
    NVRTC_FUNCTIONS(FUNCTION_FIELD)
    int major;
    int minor;
} nvrtc_functions;

typedef struct cublaslt_functions {
    CUBLASLT_FUNCTIONS(FUNCTION_FIELD)
} cublaslt_functions;

#undef FUNCTION_FIELD

/* The major versions of the toolkits whose libraries the plugin can use. */
#define CUDA_OLDEST_TOOLKIT 11
#define CUDA_NEWEST_TOOLKIT 13

extern cuda_functions cuda;

/* Fills `cuda`. Nothing else here may be used until this has succeeded. */
miai_status cuda_load_driver(const miai_host *host, miai_error *error);

/* NULL if the NVRTC of that toolkit is not installed, or is too new for the driver. */
const nvrtc_functions *cuda_load_nvrtc(int toolkit);

/* The newest that is installed and that the driver runs, or NULL. */
const cublaslt_functions *cuda_load_cublaslt(void);

#endif
