/* The program defines the C library's functions itself, and passes each call on to the library or the sanitizer. */
#define _GNU_SOURCE /* NOLINT: for RTLD_NEXT */

#include "allocations.h"

#include <dlfcn.h>
#include <errno.h>
#include <miai/types.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static atomic_size_t count;
static atomic_size_t held;
static atomic_size_t first_failing;
static atomic_size_t failing_count;

size_t allocations_counted(void) {
    return count;
}

size_t allocations_held(void) {
    return held;
}

void allocations_fail(size_t spared, size_t failing) {
    failing_count = 0;
    first_failing = count + spared;
    failing_count = failing;
}

/* NOLINTBEGIN: these names belong to the sanitizers and the C library. */
#ifndef __has_feature
#define __has_feature(name) 0
#endif

#if !defined(__GLIBC__) || defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)

bool allocations_are_watched(void) {
    return false;
}

#else

bool allocations_are_watched(void) {
    return true;
}

/* The sanitizer calls these while it starts, before instrumented code can run. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define HEAP(name) __interceptor_##name
#define NEXT(name) __interceptor_##name
__typeof__(mmap) NEXT(mmap);
__typeof__(pthread_create) NEXT(pthread_create);
__typeof__(pthread_join) NEXT(pthread_join);
#else
#define HEAP(name) __libc_##name
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#endif

__typeof__(malloc) HEAP(malloc);
__typeof__(calloc) HEAP(calloc);
__typeof__(realloc) HEAP(realloc);
__typeof__(free) HEAP(free);
void *HEAP(memalign)(size_t alignment, size_t size);

/* Not while the sanitizer sets the thread up, which it cannot do without memory. */
static _Thread_local bool thread_has_started;

__attribute__((constructor)) static void start_main_thread(void) {
    thread_has_started = true;
}

UNCHECKED static bool must_fail(void) {
    if (!thread_has_started) {
        return false;
    }
    size_t number = count++;
    bool fails = number >= first_failing && number - first_failing < failing_count;
    if (fails) {
        errno = ENOMEM;
    }
    return fails;
}

UNCHECKED static void *now_held(void *memory) {
    held += memory != NULL;
    return memory;
}

MIAI_EXPORT UNCHECKED void *malloc(size_t size) {
    return must_fail() ? NULL : now_held(HEAP(malloc)(size));
}

MIAI_EXPORT UNCHECKED void *calloc(size_t number, size_t size) {
    return must_fail() ? NULL : now_held(HEAP(calloc)(number, size));
}

MIAI_EXPORT UNCHECKED void *realloc(void *memory, size_t size) {
    if (!memory) {
        return malloc(size);
    }
    return must_fail() ? NULL : HEAP(realloc)(memory, size);
}

MIAI_EXPORT UNCHECKED void free(void *memory) {
    held -= memory != NULL;
    HEAP(free)(memory);
}

MIAI_EXPORT int posix_memalign(void **memory, size_t alignment, size_t size) {
    void *block = must_fail() ? NULL : now_held(HEAP(memalign)(alignment, size));
    if (block) {
        *memory = block;
    }
    return block ? 0 : ENOMEM;
}

/* The sanitizer's own would not call malloc. */
MIAI_EXPORT char *strdup(const char *text) {
    char *copy = malloc(strlen(text) + 1);
    return copy ? strcpy(copy, text) : NULL;
}

MIAI_EXPORT void *mmap(void *address, size_t size, int access, int flags, int file, off_t offset) {
    void *pages = must_fail() ? MAP_FAILED : NEXT(mmap)(address, size, access, flags, file, offset);
    held += pages != MAP_FAILED && !(flags & MAP_FIXED);
    return pages;
}

MIAI_EXPORT int munmap(void *address, size_t size) {
    held--;
    return ((__typeof__(munmap) *)dlsym(RTLD_NEXT, "munmap"))(address, size);
}

MIAI_EXPORT int mprotect(void *address, size_t size, int access) {
    return must_fail() ? -1 : ((__typeof__(mprotect) *)dlsym(RTLD_NEXT, "mprotect"))(address, size, access);
}

typedef struct thread_work {
    void *(*run)(void *);
    void *user;
} thread_work;

static void *start_thread(void *given) {
    thread_work work = *(thread_work *)given;
    free(given);
    thread_has_started = true;
    return work.run(work.user);
}

MIAI_EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *options, void *(*run)(void *), void *user) {
    thread_work *work = malloc(sizeof *work);
    if (!work) {
        return EAGAIN;
    }
    *work = (thread_work){run, user};
    int cause = NEXT(pthread_create)(thread, options, start_thread, work);
    held += cause == 0;
    if (cause != 0) {
        free(work);
    }
    return cause;
}

MIAI_EXPORT int pthread_join(pthread_t thread, void **result) {
    held--;
    return NEXT(pthread_join)(thread, result);
}

#endif
/* NOLINTEND */
