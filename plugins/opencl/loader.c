#define _GNU_SOURCE /* NOLINT: for RTLD_DEFAULT */

#include "opencl/loader.h"

#include <dlfcn.h>
#include <string.h>

#ifdef __APPLE__
#define LIBRARY "/System/Library/Frameworks/OpenCL.framework/OpenCL"
#else
#define LIBRARY "libOpenCL.so.1"
#endif

opencl_functions opencl;

static const struct {
    const char *name;
    void *field;
} functions[] = {
#define ENTRY(name) {#name, (void *)&opencl.name},
    OPENCL_FUNCTIONS(ENTRY)
#undef ENTRY
};

/* The process's own definition comes first, as in linking: tracers and Oclgrind are preloaded over the library. */
static void *find_function(void *library, const char *name) {
    void *address = dlsym(RTLD_DEFAULT, name);
    return address ? address : dlsym(library, name);
}

miai_status opencl_load(const miai_host *host, miai_error *error) {
    static bool is_loaded;
    if (is_loaded) {
        return MIAI_OK;
    }
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL); /* never closed, since drivers leave threads running */
    if (!library) {
        return host->fail(error, MIAI_ERROR_BACKEND,
                          "OpenCL is not installed; install your GPU vendor's driver, and the ICD loader (Debian: "
                          "ocl-icd-libopencl1). %s",
                          dlerror());
    }
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        void *address = find_function(library, functions[i].name);
        if (!address) {
            return host->fail(error, MIAI_ERROR_BACKEND, LIBRARY " has no %s; OpenCL 1.2 or later is needed",
                              functions[i].name);
        }
        memcpy(functions[i].field, (const void *)&address, sizeof address);
    }
    is_loaded = true;
    return MIAI_OK;
}
