/* What the files of libcuda share. A misuse aborts. Only what a correct program can meet is returned as an error. */
#ifndef MIAI_TESTS_EMULATORS_CUDA_DRIVER_H
#define MIAI_TESTS_EMULATORS_CUDA_DRIVER_H

#include "emulator.h"

/* What a block may have without opting in, and all that it may declare statically. */
#define DEFAULT_SHARED_BYTES (48 << 10)

/* A card that can be emulated. */
typedef struct profile {
    const char *name;
    int architecture;
    int multiprocessors;
    int shared_bytes; /* for a block that opts in */
    size_t memory_bytes;
    bool is_integrated;
} profile;

/* A device and its primary context. */
struct CUctx_st {
    const profile *card;
    int references;
    size_t allocated_bytes;
    CUresult sticky_error;
};

int driver_version(void);

/* Refuses if an object of this context is alive, or with NULL, any object. */
void require_nothing_alive(CUcontext context, const char *when);

/* Calls run one at a time. This starts each that needs a context, and declares that `context`. */
#define ENTER() CUcontext context __attribute__((cleanup(leave_driver))) = enter_driver(__func__)
CUcontext enter_driver(const char *function);
void leave_driver(const CUcontext *context);

/* Returns the error of a kernel that failed earlier, as every call then does. */
#define ENTER_HEALTHY()                                                                                                \
    ENTER();                                                                                                           \
    if (context->sticky_error) {                                                                                       \
        return context->sticky_error;                                                                                  \
    }

/* An object that must outlive the work that uses it. */
typedef struct resource {
    object base;
    size_t uses;
} resource;

/* Device memory, or pinned host memory. */
typedef struct allocation {
    resource held;
    uintptr_t address; /* as the program knows it. The host cannot read a device's */
    size_t bytes;
    unsigned char *storage;
    size_t storage_bytes;
    struct allocation *next;
} allocation;

/* The first field of an item in a stream. The stream frees the item. */
typedef struct work {
    void (*run)(struct work *self, CUcontext context);
    resource *held[MAX_PARAMETERS + 1];
    size_t held_count;
    struct work *next;
} work;

void hold(work *item, resource *used);
void enqueue(CUstream stream, work *item, const char *function);

/* The storage of a range that must lie in one allocation of the current context. `item` holds that allocation. */
void *hold_device_memory(work *item, CUdeviceptr address, size_t bytes, const char *user);
void require_no_overrun(const work *item, const char *user);

struct CUfunc_st {
    object base;
    struct CUmod_st *module;
    const kernel_info *kernel;
    int dynamic_shared_limit;
};

struct CUmod_st {
    resource held;
    struct CUfunc_st function;
};

size_t static_shared_bytes(const kernel_info *kernel);

#define MAX_PARAMETER_BYTES 4096

/* A kernel with a copy of its arguments, each at a multiple of 16 bytes. */
typedef struct launch {
    CUfunction function;
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    _Alignas(16) unsigned char arguments[MAX_PARAMETER_BYTES];
} launch;

void describe_launch(launch *made, const CUDA_KERNEL_NODE_PARAMS_v1 *given, const char *function);

/* `event` is the word for it in the log. */
void enqueue_launch(CUstream stream, const launch *given, const char *event);

/* Runs a grid, with this much dynamic shared memory for each block. */
void run_blocks(grid_run *run, size_t dynamic_shared_bytes);

/* The running block's shared memory at an instruction's address, which must be in bounds and aligned to `bytes`. */
void *shared_memory_at(unsigned address, unsigned bytes, const char *instruction);

/* Looks up the faults that are planted in this kernel's instructions. */
void plant_instruction_faults(const char *kernel);

#endif
