/*
 * Runs threadgroups one after another. In a kernel with barriers each thread is a fiber, and runs as far ahead of the
 * others as the language allows. A missing barrier then reads poison, or data that is already overwritten.
 */
#include "metal.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#define STACK_BYTES ((size_t)256 << 10)
#define STACK_GUARD_BYTES ((size_t)16 << 10)
#define SAVED_REGISTERS 6

typedef enum fiber_state {
    FINISHED,
    AT_SIMD_MEETING,
    AT_GROUP_MEETING
} fiber_state;

typedef struct fiber {
    char *stack;
    void *stack_pointer;
    thread_place place;
    fiber_state state;
    unsigned long site;
} fiber;

static struct {
    const kernel_info *kernel;
    void *const *arguments;
    size_t thread_count;
    fiber fibers[MAX_GROUP_THREADS];
    fiber *current;
    void *scheduler;
} gpu;

/* swapcontext would make a system call each time. */
void switch_stack(void **from, void *to);
__asm__(".pushsection .text\n"
        "switch_stack:\n"
        "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi)\n"
        "mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx\n"
        "pop %rax; jmp *%rax\n"
        ".popsection");

static void pause_fiber(fiber_state state, unsigned long site) {
    gpu.current->state = state;
    gpu.current->site = site;
    switch_stack(&gpu.current->stack_pointer, gpu.scheduler);
}

EXPORT int emulator_meet(int whole_group, unsigned long site) {
    pause_fiber(whole_group ? AT_GROUP_MEETING : AT_SIMD_MEETING, site);
    return (gpu.current - gpu.fibers) % SIMD_WIDTH == SIMD_WIDTH - 1;
}

EXPORT int emulator_lane(void) {
    return (int)((gpu.current - gpu.fibers) % SIMD_WIDTH);
}

static void fiber_main(void) {
    gpu.kernel->run_thread(gpu.arguments, &gpu.current->place);
    pause_fiber(FINISHED, 0);
}

static void start_fiber(fiber *self) {
    if (!self->stack) {
        self->stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        REQUIRE(self->stack != MAP_FAILED && mprotect(self->stack, STACK_GUARD_BYTES, PROT_NONE) == 0, "out of memory");
    }
    /* Staggered, or all the stacks would compete for the same cache lines. */
    uintptr_t *top = (uintptr_t *)(self->stack + STACK_BYTES - (self - gpu.fibers) % 64 * 64);
    top[-1] = 0;
    top[-2] = (uintptr_t)fiber_main;
    self->stack_pointer = top - 2 - SAVED_REGISTERS;
}

static fiber_state common_state(const fiber *first, size_t count) {
    for (const fiber *each = first; each < first + count; each++) {
        REQUIRE(each->state == first->state && each->site == first->site,
                "threads of kernel %s diverge at a barrier or a matrix operation", gpu.kernel->name);
    }
    return first->state;
}

static void run_simd_group(fiber *first, size_t count) {
    do {
        for (gpu.current = first; gpu.current < first + count; gpu.current++) {
            switch_stack(&gpu.scheduler, gpu.current->stack_pointer);
        }
    } while (common_state(first, count) == AT_SIMD_MEETING);
}

static void run_fibers(void) {
    for (size_t i = 0; i < gpu.thread_count; i++) {
        start_fiber(&gpu.fibers[i]);
    }
    do {
        for (size_t first = 0; first < gpu.thread_count; first += SIMD_WIDTH) {
            size_t left = gpu.thread_count - first;
            run_simd_group(&gpu.fibers[first], left < SIMD_WIDTH ? left : SIMD_WIDTH);
        }
    } while (common_state(gpu.fibers, gpu.thread_count) != FINISHED);
}

static void run_group(const unsigned *position) {
    const kernel_info *kernel = gpu.kernel;
    if (kernel->group_memory) {
        memset(kernel->group_memory, POISON, (size_t)(kernel->group_memory_end - kernel->group_memory));
    }
    for (fiber *each = gpu.fibers; each < gpu.fibers + gpu.thread_count; each++) {
        memcpy(each->place.of_group, position, sizeof each->place.of_group);
        if (!kernel->has_meetings) {
            kernel->run_thread(gpu.arguments, &each->place);
        }
    }
    if (kernel->has_meetings) {
        run_fibers();
    }
}

static void locate(unsigned *position, uint64_t index, MTLSize size) {
    position[0] = (unsigned)(index % size.width);
    position[1] = (unsigned)(index / size.width % size.height);
    position[2] = (unsigned)(index / size.width / size.height);
}

static void report_fault(int number) {
    refuse(number == SIGILL ? "kernel %s indexed past an array, or shifted by too much"
                            : "kernel %s reached outside its buffers, or made a misaligned access",
           gpu.kernel->name);
}

void run_threadgroups(const kernel_info *kernel, void *const *arguments, MTLSize groups, MTLSize threads) {
    gpu.kernel = kernel;
    gpu.arguments = arguments;
    gpu.thread_count = threads.width * threads.height * threads.depth;
    REQUIRE(!kernel->uses_matrices || gpu.thread_count % SIMD_WIDTH == 0,
            "kernel %s uses matrices in a SIMD group that is not full", kernel->name);
    for (size_t i = 0; i < gpu.thread_count; i++) {
        locate(gpu.fibers[i].place.in_group, i, threads);
    }
    struct sigaction report = {.sa_handler = report_fault};
    struct sigaction before[2];
    sigaction(SIGSEGV, &report, &before[0]);
    sigaction(SIGILL, &report, &before[1]);
    /* Run last to first, so that a stray write into the next threadgroup's output is not overwritten. */
    for (uint64_t i = groups.width * groups.height * groups.depth; i-- > 0;) {
        unsigned position[3];
        locate(position, i, groups);
        run_group(position);
    }
    sigaction(SIGSEGV, &before[0], NULL);
    sigaction(SIGILL, &before[1], NULL);
}
