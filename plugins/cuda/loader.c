#define _GNU_SOURCE /* NOLINT: for dladdr and secure_getenv */

#include "cuda/loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DRIVER "libcuda.so.1"
#define OLDEST_DRIVER 11040

/* In a wheel the plugin is in miai/lib/backends, and NVIDIA's wheels are beside miai. Elsewhere this leads nowhere. */
#define NVIDIA_WHEELS "$ORIGIN/../backends/../../../nvidia"

typedef struct symbol {
    const char *name;
    size_t offset; /* of its field */
} symbol;

#define DRIVER_SYMBOL(result, name, parameters) {#name, offsetof(cuda_functions, name)},
#define NVRTC_SYMBOL(result, name, parameters) {#name, offsetof(nvrtc_functions, name)},
#define CUBLASLT_SYMBOL(result, name, parameters) {#name, offsetof(cublaslt_functions, name)},
static const symbol driver_symbols[] = {CUDA_DRIVER_FUNCTIONS(DRIVER_SYMBOL){0}};
static const symbol nvrtc_symbols[] = {NVRTC_FUNCTIONS(NVRTC_SYMBOL){0}};
static const symbol cublaslt_symbols[] = {CUBLASLT_FUNCTIONS(CUBLASLT_SYMBOL){0}};

cuda_functions cuda;

/* A forked child never waits on this lock, because the host disables the backend there once any call has begun. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Returns the name of a function that the library lacks, or NULL. */
static const char *find_functions(void *library, const symbol *symbols, void *table) {
    for (; symbols->name; symbols++) {
        void *address = dlsym(library, symbols->name);
        if (!address) {
            return symbols->name;
        }
        memcpy((char *)table + symbols->offset, (const void *)&address, sizeof address);
    }
    return NULL;
}

static miai_status load_driver(const miai_host *host, miai_error *error) {
    void *library = dlopen(DRIVER, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        host->log(host, MIAI_LOG_DEBUG, "%s", dlerror());
        return host->fail(error, MIAI_ERROR_BACKEND, "NVIDIA's driver is not installed, or " DRIVER " does not load");
    }
    const char *missing = find_functions(library, driver_symbols, &cuda);
    if (missing) {
        return host->fail(error, MIAI_ERROR_BACKEND, DRIVER " has no %s; update NVIDIA's driver to 470 or later",
                          missing);
    }
    int version = 0;
    if (cuda.cuDriverGetVersion(&version) == CUDA_ERROR_STUB_LIBRARY) {
        return host->fail(error, MIAI_ERROR_BACKEND, DRIVER " is the toolkit's stub, not NVIDIA's driver");
    }
    if (version < OLDEST_DRIVER) {
        return host->fail(error, MIAI_ERROR_BACKEND, "NVIDIA's driver is for CUDA %d.%d; update it to 470 or later",
                          version / 1000, version % 1000 / 10);
    }
    cuda.version = version;
    return MIAI_OK;
}

miai_status cuda_load_driver(const miai_host *host, miai_error *error) {
    pthread_mutex_lock(&lock);
    miai_status status = cuda.version ? MIAI_OK : load_driver(host, error);
    pthread_mutex_unlock(&lock);
    return status;
}

static void *open_in(const char *prefix, const char *folder, const char *file) {
    char path[PATH_MAX];
    bool fits = prefix && *prefix && snprintf(path, sizeof path, "%s/%s/%s", prefix, folder, file) < (int)sizeof path;
    return fits ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
}

/* Up to CUDA 12, each of NVIDIA's wheels has a folder of its own, `wheel_folder`. */
static void *open_toolkit_library(const char *file, int toolkit, const char *wheel_folder) {
    if (toolkit > cuda.version / 1000) {
        return NULL;
    }
    char shared_folder[32];
    (void)snprintf(shared_folder, sizeof shared_folder, "cu%d/lib", toolkit);
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    library = library ? library : open_in(NVIDIA_WHEELS, toolkit > 12 ? shared_folder : wheel_folder, file);
    library = library ? library : open_in(secure_getenv("CUDA_HOME"), "lib64", file);
    library = library ? library : open_in(secure_getenv("CUDA_HOME"), "lib", file);
    return library ? library : open_in("/usr/local/cuda", "lib64", file);
}

/* NVRTC opens this library by its bare name, which finds one that is off the loader's path only if it is open. */
static void open_builtins(void *library, const nvrtc_functions *nvrtc) {
    Dl_info found;
    const char *slash = dladdr(dlsym(library, "nvrtcVersion"), &found) ? strrchr(found.dli_fname, '/') : NULL;
    char path[PATH_MAX];
    if (slash && snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - found.dli_fname),
                          found.dli_fname, nvrtc->major, nvrtc->minor) < (int)sizeof path) {
        (void)dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
}

static void load_nvrtc(int toolkit, nvrtc_functions *nvrtc) {
    char file[32];
    (void)snprintf(file, sizeof file, "libnvrtc.so.%d%s", toolkit, toolkit == 11 ? ".2" : "");
    void *library = open_toolkit_library(file, toolkit, "cuda_nvrtc/lib");
    if (library && !find_functions(library, nvrtc_symbols, nvrtc) &&
        nvrtc->nvrtcVersion(&nvrtc->major, &nvrtc->minor) == NVRTC_SUCCESS) {
        open_builtins(library, nvrtc);
    }
}

const nvrtc_functions *cuda_load_nvrtc(int toolkit) {
    static nvrtc_functions loaded[CUDA_NEWEST_TOOLKIT - CUDA_OLDEST_TOOLKIT + 1];
    nvrtc_functions *nvrtc = &loaded[toolkit - CUDA_OLDEST_TOOLKIT];
    pthread_mutex_lock(&lock);
    if (!nvrtc->major) {
        load_nvrtc(toolkit, nvrtc);
    }
    bool is_loaded = nvrtc->major != 0;
    pthread_mutex_unlock(&lock);
    return is_loaded ? nvrtc : NULL;
}

const cublaslt_functions *cuda_load_cublaslt(void) {
    static cublaslt_functions cublaslt;
    static bool is_loaded;
    pthread_mutex_lock(&lock);
    for (int toolkit = CUDA_NEWEST_TOOLKIT; !is_loaded && toolkit >= CUDA_OLDEST_TOOLKIT; toolkit--) {
        char file[32];
        (void)snprintf(file, sizeof file, "libcublasLt.so.%d", toolkit);
        void *library = open_toolkit_library(file, toolkit, "cublas/lib");
        is_loaded = library && !find_functions(library, cublaslt_symbols, &cublaslt);
    }
    const cublaslt_functions *found = is_loaded ? &cublaslt : NULL;
    pthread_mutex_unlock(&lock);
    return found;
}
