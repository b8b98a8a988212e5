/* The clock, environment variables, memory and modules of system.h. */
#define _GNU_SOURCE /* NOLINT: for MADV_HUGEPAGE and dladdr */

#include "core/base/os/system.h"

#include "core/base/error.h"

#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#define CACHE_LINE_BYTES 64
#define LEAST_DISCARDED_BYTES ((size_t)128 << 10)

double system_seconds(void) {
    struct timespec now;
#ifdef __APPLE__
    clock_gettime(CLOCK_MONOTONIC_RAW, &now); /* CLOCK_MONOTONIC counts whole microseconds there */
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

miai_status system_entropy(uint32_t *bits, miai_error *error) {
    if (getentropy(bits, sizeof *bits) != 0) {
        return error_set(error, MIAI_ERROR_UNSUPPORTED, "the system gives no random bits, so set the config key seed");
    }
    return MIAI_OK;
}

void system_yield(void) {
    sched_yield();
}

const char *system_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

void *system_allocate(size_t bytes) {
    bool huge = bytes >= SYSTEM_HUGE_PAGE_BYTES;
    void *memory = NULL;
    if (posix_memalign(&memory, huge ? SYSTEM_HUGE_PAGE_BYTES : CACHE_LINE_BYTES, bytes ? bytes : 1) != 0) {
        return NULL;
    }
#ifdef MADV_HUGEPAGE
    if (huge) {
        (void)madvise(memory, bytes - bytes % SYSTEM_HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    }
#endif
    return memory;
}

void system_deallocate(void *memory) {
    free(memory);
}

void system_discard(void *memory, size_t bytes) {
    if (memory && bytes >= LEAST_DISCARDED_BYTES) {
        size_t page = (size_t)sysconf(_SC_PAGESIZE);
        size_t skipped = (page - (uintptr_t)memory % page) % page;
        (void)madvise((char *)memory + skipped, (bytes - skipped) / page * page, MADV_DONTNEED);
    }
}

const char *system_library_path(void) {
    static const char inside = 0;
    Dl_info found = {.dli_fname = ""};
    (void)dladdr(&inside, &found); /* fails only for an address that is in no module */
    return found.dli_fname;
}

system_function system_load_function(const char *path, const char *symbol, miai_error *error) {
    errno = 0;
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *address = module ? dlsym(module, symbol) : NULL;
    if (!address) {
        miai_status status = errno == ENOMEM ? MIAI_ERROR_MEMORY : MIAI_ERROR_BACKEND;
        const char *reason = dlerror();
        error_set(error, status, "%s", reason ? reason : "its entry point is NULL");
        if (module) {
            dlclose(module);
        }
    }
    system_function function = NULL;
    memcpy(&function, &address, sizeof function);
    return function;
}
