#include "allocations.h"

#include <miai/types.h>
#include <stdatomic.h>
#include <stdlib.h>

static atomic_size_t count;

size_t allocations_counted(void) {
    return count;
}

/* NOLINTBEGIN: these names belong to the sanitizers and the C library. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZER_OWNS_HEAP
#endif
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(SANITIZER_OWNS_HEAP)

int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t), void (*)(const volatile void *));

static void on_allocation(const volatile void *memory, size_t size) {
    (void)memory;
    (void)size;
    count++;
}

static void on_free(const volatile void *memory) {
    (void)memory;
}

bool allocations_start_counting(void) {
    return __sanitizer_install_malloc_and_free_hooks(on_allocation, on_free) != 0;
}

#elif defined(__GLIBC__)

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t number, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

MIAI_EXPORT void *malloc(size_t size) {
    count++;
    return __libc_malloc(size);
}

MIAI_EXPORT void *calloc(size_t number, size_t size) {
    count++;
    return __libc_calloc(number, size);
}

MIAI_EXPORT void *realloc(void *memory, size_t size) {
    count++;
    return __libc_realloc(memory, size);
}

MIAI_EXPORT int posix_memalign(void **memory, size_t alignment, size_t size) {
    count++;
    *memory = __libc_memalign(alignment, size);
    return *memory == NULL;
}

bool allocations_start_counting(void) {
    return true;
}

#else

bool allocations_start_counting(void) {
    return false;
}

#endif
/* NOLINTEND */
