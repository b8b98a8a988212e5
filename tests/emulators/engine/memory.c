#include "engine.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define PAGE_BYTES ((size_t)4096)
#define GUARD_BYTES ((size_t)1 << 20)
#define ALIGNMENT 16
#define CANARY 0xfe

void *allocate(size_t bytes) {
    void *memory = calloc(1, bytes);
    REQUIRE(memory, "out of memory");
    return memory;
}

static size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

/* How much of the first page lies before the memory. */
static size_t lead_of(size_t bytes) {
    return round_up(bytes, PAGE_BYTES) - round_up(bytes, ALIGNMENT);
}

unsigned char *guarded_new(size_t bytes) {
    size_t paged = round_up(bytes, PAGE_BYTES);
    unsigned char *all = mmap(NULL, paged + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(all != MAP_FAILED && mprotect(all + GUARD_BYTES, paged, PROT_READ | PROT_WRITE) == 0, "out of memory");
    unsigned char *memory = all + GUARD_BYTES + lead_of(bytes);
    memset(all + GUARD_BYTES, CANARY, lead_of(bytes));
    memset(memory, POISON, bytes);
    memset(memory + bytes, CANARY, round_up(bytes, ALIGNMENT) - bytes);
    return memory;
}

bool guarded_was_overrun(const unsigned char *memory, size_t bytes) {
    bool changed = lead_of(bytes) > 0 && memory[-1] != CANARY;
    for (size_t i = bytes; i % ALIGNMENT != 0; i++) {
        changed |= memory[i] != CANARY;
    }
    return changed;
}

void guarded_free(unsigned char *memory, size_t bytes) {
    munmap(memory - lead_of(bytes) - GUARD_BYTES, round_up(bytes, PAGE_BYTES) + 2 * GUARD_BYTES);
}
