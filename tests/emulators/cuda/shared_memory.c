/* A block's shared memory, and cp.async. A copy lands as late as it may, and until then its target is poison. */
#include "driver.h"

#include <string.h>

/* Where the two kinds start among the addresses that instructions use. */
#define STATIC_START 0x400U
#define DYNAMIC_START 0x100000U
#define NO_ADDRESS 0xf0000000U

#define MAX_COPY_BYTES 16
#define MAX_PENDING_COPIES 256

typedef struct region {
    unsigned char *start;
    size_t bytes;
} region;

typedef struct pending_copy {
    unsigned char data[MAX_COPY_BYTES];
    void *to;
    unsigned bytes;
    unsigned group;
} pending_copy;

/* One thread's copies. The counts only grow, and `copies` is a ring. */
typedef struct copy_queue {
    unsigned started;
    unsigned landed;
    unsigned committed_groups;
    pending_copy copies[MAX_PENDING_COPIES];
} copy_queue;

static region static_shared;
static region dynamic_shared;
static copy_queue queues[MAX_GROUP_THREADS];
static size_t queues_in_use;

static void start_block(void) {
    memset(dynamic_shared.start, POISON, dynamic_shared.bytes);
    for (; queues_in_use > 0; queues_in_use--) {
        copy_queue *queue = &queues[queues_in_use - 1];
        queue->started = queue->landed = queue->committed_groups = 0;
    }
}

void run_blocks(grid_run *run, size_t dynamic_shared_bytes) {
    const kernel_code *kernel = run->kernel;
    static_shared.start = (unsigned char *)kernel->group_memory;
    static_shared.bytes = (size_t)(kernel->group_memory_end - kernel->group_memory);
    dynamic_shared = (region){guarded_new(dynamic_shared_bytes), dynamic_shared_bytes};
    run->before_group = start_block;
    run_grid(run);
    REQUIRE(!guarded_was_overrun(dynamic_shared.start, dynamic_shared.bytes),
            "kernel %s wrote outside its shared memory", kernel->name);
    guarded_free(dynamic_shared.start, dynamic_shared.bytes);
}

void *emulator_dynamic_shared(void) {
    return dynamic_shared.start;
}

unsigned emulator_shared_address(const void *pointer) {
    uintptr_t offset = (uintptr_t)pointer - (uintptr_t)dynamic_shared.start;
    if (offset < dynamic_shared.bytes) {
        return DYNAMIC_START + (unsigned)offset;
    }
    offset = (uintptr_t)pointer - (uintptr_t)static_shared.start;
    return offset < static_shared.bytes ? STATIC_START + (unsigned)offset : NO_ADDRESS;
}

void *shared_memory_at(unsigned address, unsigned bytes, const char *instruction) {
    const region *within = address >= DYNAMIC_START ? &dynamic_shared : &static_shared;
    size_t offset = address - (address >= DYNAMIC_START ? DYNAMIC_START : STATIC_START);
    REQUIRE(offset + bytes <= within->bytes, "%s in kernel %s reaches outside its shared memory", instruction,
            running_kernel());
    REQUIRE((((uintptr_t)within->start + offset) & (bytes - 1)) == 0, "%s in kernel %s has a misaligned shared address",
            instruction, running_kernel());
    return within->start + offset;
}

static copy_queue *own_queue(void) {
    size_t thread = running_thread();
    queues_in_use = thread < queues_in_use ? queues_in_use : thread + 1;
    return &queues[thread];
}

void emulator_copy_async(unsigned to, unsigned long from, unsigned bytes, unsigned source_bytes) {
    const void *source = (const void *)from; /* NOLINT(performance-no-int-to-ptr): it was in a register */
    REQUIRE(source_bytes <= bytes, "cp.async in kernel %s reads more than it writes", running_kernel());
    REQUIRE((from & (bytes - 1)) == 0, "cp.async in kernel %s has a misaligned global address", running_kernel());
    REQUIRE(emulator_shared_address(source) == NO_ADDRESS, "cp.async in kernel %s reads shared memory",
            running_kernel());
    copy_queue *queue = own_queue();
    REQUIRE(queue->started - queue->landed < MAX_PENDING_COPIES, "kernel %s never waits for its copies",
            running_kernel());
    pending_copy *copy = &queue->copies[queue->started++ % MAX_PENDING_COPIES];
    *copy = (pending_copy){.to = shared_memory_at(to, bytes, "cp.async"), bytes, queue->committed_groups};
    memcpy(copy->data, source, source_bytes);
    memset(copy->to, POISON, bytes);
}

void emulator_commit_group(void) {
    own_queue()->committed_groups++;
}

void emulator_wait_group(unsigned pending) {
    copy_queue *queue = own_queue();
    for (; queue->landed < queue->started; queue->landed++) {
        const pending_copy *copy = &queue->copies[queue->landed % MAX_PENDING_COPIES];
        if (copy->group + pending >= queue->committed_groups) {
            break;
        }
        memcpy(copy->to, copy->data, copy->bytes);
    }
}
