/*
 * Runs groups of threads one after another. In a kernel with barriers each thread is a fiber, and runs as far ahead of
 * the others as the language allows. A missing barrier then reads poison, or data that is already overwritten.
 */
#include "engine.h"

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
    unsigned long site;
    thread_place place;
    fiber_state state;
    int lane;
} fiber;

static struct {
    const grid_run *run;
    size_t thread_count;
    fiber fibers[MAX_GROUP_THREADS];
    fiber *current;
    fiber *last; /* of the SIMD group that is running */
    void (*action)(void);
    void *scheduler;
} gpu;

/* The call that left the other stack returns `result`. swapcontext would make a system call each time. */
int switch_stack(void **from, void *to, int result);
__asm__(".pushsection .text\n"
        "switch_stack:\n"
        "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi)\n"
        "mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx\n"
        "mov %edx, %eax\n"
        "pop %rcx; jmp *%rcx\n"
        ".popsection");

/* Each thread of a SIMD group hands over to the next, and the last to the scheduler. */
static inline int pause_fiber(fiber_state state, unsigned long site) {
    fiber *self = gpu.current;
    self->state = state;
    self->site = site;
    if (self == gpu.last) {
        return switch_stack(&self->stack_pointer, gpu.scheduler, 0);
    }
    gpu.current = self + 1;
    return switch_stack(&self->stack_pointer, self[1].stack_pointer, self[1].lane == SIMD_WIDTH - 1);
}

EXPORT int emulator_meet(int whole_group, unsigned long site) {
    return pause_fiber(whole_group ? AT_GROUP_MEETING : AT_SIMD_MEETING, site);
}

EXPORT void emulator_meet_for(void (*action)(void), unsigned long site) {
    gpu.action = action;
    pause_fiber(AT_SIMD_MEETING, site);
}

EXPORT int emulator_lane(void) {
    return gpu.current->lane;
}

EXPORT const thread_place *emulator_place(void) {
    return &gpu.current->place;
}

const char *running_kernel(void) {
    return gpu.run->kernel->name;
}

size_t running_thread(void) {
    return (size_t)(gpu.current - gpu.fibers);
}

static void fiber_main(void) {
    gpu.run->kernel->run_thread(gpu.run->arguments, &gpu.current->place);
    pause_fiber(FINISHED, 0);
}

static void start_fiber(fiber *self) {
    if (!self->stack) {
        self->stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        REQUIRE(self->stack != MAP_FAILED && mprotect(self->stack, STACK_GUARD_BYTES, PROT_NONE) == 0, "out of memory");
    }
    /* Staggered, or all the stacks would compete for the same cache lines. */
    uintptr_t *top = (uintptr_t *)(self->stack + STACK_BYTES - (self - gpu.fibers) * 17 % 512 * 64);
    top[-1] = 0;
    top[-2] = (uintptr_t)fiber_main;
    self->stack_pointer = top - 2 - SAVED_REGISTERS;
}

static fiber_state common_state(const fiber *first, size_t count) {
    for (const fiber *each = first; each < first + count; each++) {
        REQUIRE(each->state == first->state && each->site == first->site,
                "threads of kernel %s diverge at a barrier or a matrix operation", running_kernel());
    }
    return first->state;
}

static void run_simd_group(fiber *first, size_t count) {
    gpu.last = first + count - 1;
    for (;;) {
        gpu.current = first;
        gpu.action = NULL;
        switch_stack(&gpu.scheduler, first->stack_pointer, 0);
        if (common_state(first, count) != AT_SIMD_MEETING) {
            return;
        }
        if (gpu.action) {
            REQUIRE(count == SIMD_WIDTH, "kernel %s needs a full SIMD group, and has %zu threads in one",
                    running_kernel(), count);
            gpu.action();
        }
    }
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
    const kernel_code *kernel = gpu.run->kernel;
    if (kernel->group_memory) {
        memset(kernel->group_memory, POISON, (size_t)(kernel->group_memory_end - kernel->group_memory));
    }
    if (gpu.run->before_group) {
        gpu.run->before_group();
    }
    for (gpu.current = gpu.fibers; gpu.current < gpu.fibers + gpu.thread_count; gpu.current++) {
        memcpy(gpu.current->place.of_group, position, sizeof gpu.current->place.of_group);
        if (!kernel->has_meetings) {
            kernel->run_thread(gpu.run->arguments, &gpu.current->place);
        }
    }
    if (kernel->has_meetings) {
        run_fibers();
    }
}

static void locate(unsigned *position, uint64_t index, const uint64_t *size) {
    position[0] = (unsigned)(index % size[0]);
    position[1] = (unsigned)(index / size[0] % size[1]);
    position[2] = (unsigned)(index / size[0] / size[1]);
}

static void report_fault(int number) {
    refuse(number == SIGILL ? "kernel %s indexed past an array, shifted by too much, or made a misaligned access"
                            : "kernel %s reached outside its buffers, or made a misaligned access",
           running_kernel());
}

void run_grid(const grid_run *run) {
    gpu.run = run;
    gpu.thread_count = run->threads[0] * run->threads[1] * run->threads[2];
    for (size_t i = 0; i < gpu.thread_count; i++) {
        locate(gpu.fibers[i].place.in_group, i, run->threads);
        gpu.fibers[i].lane = (int)(i % SIMD_WIDTH);
    }
    struct sigaction report = {.sa_handler = report_fault};
    struct sigaction before[2];
    sigaction(SIGSEGV, &report, &before[0]);
    sigaction(SIGILL, &report, &before[1]);
    /* Run last to first, so that a stray write into the next group's output is not overwritten. */
    for (uint64_t i = run->groups[0] * run->groups[1] * run->groups[2]; i-- > 0;) {
        unsigned position[3];
        locate(position, i, run->groups);
        run_group(position);
    }
    sigaction(SIGSEGV, &before[0], NULL);
    sigaction(SIGILL, &before[1], NULL);
    gpu.run = NULL;
}
