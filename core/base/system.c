/* The process's side of system.h: clock, processors, memory, modules and locale. */
#define _GNU_SOURCE /* NOLINT: for sched_getaffinity and MADV_HUGEPAGE */

#include "core/base/system.h"

#include "core/base/error.h"

#include <dlfcn.h>
#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#define CACHE_LINE_BYTES 64
#define HUGE_PAGE_BYTES ((size_t)2 << 20)

double system_seconds(void) {
    struct timespec now;
#ifdef __APPLE__
    clock_gettime(CLOCK_MONOTONIC_RAW, &now); /* CLOCK_MONOTONIC counts whole microseconds there */
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void system_yield(void) {
    sched_yield();
}

#ifdef __linux__
/* The first line of a file that starts with `prefix`, without the prefix. */
static bool read_line(const char *path, const char *prefix, char *line, size_t size) {
    FILE *stream = fopen(path, "re");
    bool found = false;
    while (stream && !found && fgets(line, (int)size, stream)) {
        found = strncmp(line, prefix, strlen(prefix)) == 0;
    }
    if (found) {
        memmove(line, line + strlen(prefix), strlen(line) - strlen(prefix) + 1);
        line[strcspn(line, "\n")] = '\0';
    }
    if (stream) {
        (void)fclose(stream);
    }
    return found;
}

/* No quota reads as 0 or -1. */
static size_t cap_by_quota(size_t cpus, long quota, long period) {
    size_t allowed = quota > 0 && period > 0 ? (size_t)((quota + period - 1) / period) : cpus;
    return allowed < cpus ? allowed : cpus;
}

static size_t cap_by_control_group(size_t cpus) {
    char quota[64];
    char period[64];
    if (read_line("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "", quota, sizeof quota) &&
        read_line("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "", period, sizeof period)) {
        return cap_by_quota(cpus, strtol(quota, NULL, 10), strtol(period, NULL, 10));
    }
    /* In version 2, each group up to the root has a say. */
    char group[1024];
    char *end = read_line("/proc/self/cgroup", "0::", group, sizeof group) ? group + strlen(group) : NULL;
    for (; end; end = strrchr(group, '/')) {
        *end = '\0';
        char path[sizeof group + 32];
        (void)snprintf(path, sizeof path, "/sys/fs/cgroup%s/cpu.max", group);
        if (read_line(path, "", quota, sizeof quota)) {
            char *rest = NULL;
            long microseconds = strtol(quota, &rest, 10);
            cpus = cap_by_quota(cpus, microseconds, strtol(rest, NULL, 10));
        }
    }
    return cpus;
}
#endif

size_t system_cpu_count(void) {
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    size_t cpus = online > 0 ? (size_t)online : 1;
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        cpus = (size_t)CPU_COUNT(&allowed);
    }
    cpus = cap_by_control_group(cpus);
#endif
    return cpus;
}

const char *system_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

void *system_allocate(size_t bytes) {
    bool huge = bytes >= HUGE_PAGE_BYTES;
    void *memory = NULL;
    if (posix_memalign(&memory, huge ? HUGE_PAGE_BYTES : CACHE_LINE_BYTES, bytes ? bytes : 1) != 0) {
        return NULL;
    }
#ifdef MADV_HUGEPAGE
    if (huge) {
        (void)madvise(memory, bytes - bytes % HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    }
#endif
    return memory;
}

void system_deallocate(void *memory) {
    free(memory);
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

static locale_t c_locale;

static void make_c_locale(void) {
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

void *system_use_c_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_c_locale);
    return uselocale(c_locale);
}

void system_restore_locale(void *previous) {
    uselocale(previous);
}
