/* Checks a launch, copies its arguments, and later runs it. */
#include "driver.h"

#include <string.h>

#define MAX_GRID_X 2147483647U
#define MAX_GRID_Y_AND_Z 65535U
#define MAX_BLOCK_Z 64U

typedef struct queued_launch {
    work base;
    launch given; /* in which the pointers are to the storage */
    void *arguments[MAX_PARAMETERS];
} queued_launch;

static size_t room_for(const kernel_parameter *parameter) {
    return ((size_t)parameter->bytes + 15) / 16 * 16;
}

static void check_sizes(const launch *self) {
    const kernel_info *kernel = self->function->kernel;
    const char *name = kernel->code.name;
    uint64_t threads = (uint64_t)self->block[0] * self->block[1] * self->block[2];
    REQUIRE(threads && self->grid[0] && self->grid[1] && self->grid[2], "kernel %s has no threads", name);
    REQUIRE(self->grid[0] <= MAX_GRID_X && self->grid[1] <= MAX_GRID_Y_AND_Z && self->grid[2] <= MAX_GRID_Y_AND_Z,
            "kernel %s has too large a grid: %u by %u by %u", name, self->grid[0], self->grid[1], self->grid[2]);
    REQUIRE(threads <= MAX_GROUP_THREADS && self->block[2] <= MAX_BLOCK_Z, "kernel %s has too large a block", name);
    REQUIRE(threads <= kernel->max_threads, "kernel %s has blocks of %zu threads, above its launch bounds", name,
            (size_t)threads);
    REQUIRE(self->shared_bytes <= (unsigned)self->function->dynamic_shared_limit,
            "kernel %s asks for %u bytes of dynamic shared memory, but has opted in to %d", name, self->shared_bytes,
            self->function->dynamic_shared_limit);
}

void describe_launch(launch *made, const CUDA_KERNEL_NODE_PARAMS_v1 *given, const char *function) {
    emulator_expect(given->func, "function", function);
    REQUIRE(given->kernelParams && !given->extra, "%s takes arguments only through kernelParams here", function);
    *made = (launch){.function = given->func,
                     .grid = {given->gridDimX, given->gridDimY, given->gridDimZ},
                     .block = {given->blockDimX, given->blockDimY, given->blockDimZ},
                     .shared_bytes = given->sharedMemBytes};
    check_sizes(made);
    const kernel_info *kernel = given->func->kernel;
    size_t offset = 0;
    for (size_t i = 0; i < kernel->parameter_count; offset += room_for(&kernel->parameters[i++])) {
        REQUIRE(given->kernelParams[i], "argument %zu of kernel %s is missing", i, kernel->code.name);
        REQUIRE(offset + kernel->parameters[i].bytes <= MAX_PARAMETER_BYTES, "kernel %s has over 4 KiB of arguments",
                kernel->code.name);
        memcpy(made->arguments + offset, given->kernelParams[i], kernel->parameters[i].bytes);
    }
}

static void run_launch(work *item, CUcontext context) {
    const queued_launch *self = (const queued_launch *)item;
    const launch *given = &self->given;
    const kernel_code *code = &given->function->kernel->code;
    if (emulator_has_fault("crash", code->name)) {
        context->sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
        return;
    }
    plant_instruction_faults(code->name);
    run_blocks(&(grid_run){.kernel = code,
                           .arguments = self->arguments,
                           .groups = {given->grid[0], given->grid[1], given->grid[2]},
                           .threads = {given->block[0], given->block[1], given->block[2]}},
               given->shared_bytes);
    require_no_overrun(item, code->name);
}

void enqueue_launch(CUstream stream, const launch *given, const char *event) {
    emulator_expect(given->function, "function", event);
    const kernel_info *kernel = given->function->kernel;
    queued_launch *self = allocate(sizeof *self);
    self->base.run = run_launch;
    self->given = *given;
    hold(&self->base, &given->function->module->held);
    unsigned char *argument = self->given.arguments;
    for (size_t i = 0; i < kernel->parameter_count; argument += room_for(&kernel->parameters[i++])) {
        self->arguments[i] = argument;
        if (kernel->parameters[i].is_pointer) {
            CUdeviceptr address = 0;
            memcpy(&address, argument, sizeof address);
            void *storage = hold_device_memory(&self->base, address, 1, kernel->code.name);
            memcpy(argument, (const void *)&storage, sizeof storage);
        }
    }
    enqueue(stream, &self->base, event);
    emulator_log("%s %s%s %u %u %u", event, kernel->code.name, kernel->uses_mma ? "+mma" : "", given->grid[0],
                 given->grid[1], given->grid[2]);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ, unsigned blockDimX,
                        unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes, CUstream hStream,
                        void **kernelParams, void **extra) {
    ENTER_HEALTHY();
    const CUDA_KERNEL_NODE_PARAMS_v1 given = {f,         gridDimX,  gridDimY,       gridDimZ,     blockDimX,
                                              blockDimY, blockDimZ, sharedMemBytes, kernelParams, extra};
    launch described;
    describe_launch(&described, &given, __func__);
    enqueue_launch(hStream, &described, "launch");
    return CUDA_SUCCESS;
}
