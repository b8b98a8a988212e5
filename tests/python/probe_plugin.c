/*
 * A backend whose ops show what the Python package does around a run.
 *
 *   Transpose  gives the address of its input in its first 8 bytes
 *   Neg        on two file descriptors: writes a byte to the first, then waits for one from the second
 *   Abs        raises SIGINT if its input is not 0, then logs at each level
 *   Sqrt       is wrong: it gives its input
 *   Floor      crashes if its input is negative, ends the process with status 0 if it is 0, and otherwise hangs
 */
#include <miai/backend.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#ifndef NAME
#define NAME "probe"
#endif

static miai_status open_device(const miai_host *host, const miai_open_args *args, miai_opened *opened,
                               miai_error *error) {
    (void)args;
    (void)error;
    opened->device = (void *)host;
    return MIAI_OK;
}

static bool supports(void *device, const miai_node *node) {
    (void)device;
    return node->op == MIAI_OP_TRANSPOSE || node->op == MIAI_OP_NEG || node->op == MIAI_OP_ABS ||
           node->op == MIAI_OP_SQRT || node->op == MIAI_OP_FLOOR;
}

static miai_status run_node(void *device, const miai_node *node, const void *const *inputs, void *output,
                            miai_error *error) {
    const miai_host *host = device;
    const int32_t *numbers = inputs[0];
    char byte = 0;
    memcpy(output, inputs[0], miai_node_bytes(node));
    if (node->op == MIAI_OP_TRANSPOSE) {
        memcpy(output, (const void *)inputs, sizeof *inputs);
    }
    if (node->op == MIAI_OP_NEG && (write(numbers[0], &byte, 1) != 1 || read(numbers[1], &byte, 1) != 1)) {
        return host->fail(error, MIAI_ERROR_BACKEND, "the pipes failed");
    }
    while (node->op == MIAI_OP_FLOOR) {
        if (numbers[0] == 0) {
            _exit(0);
        }
        (void)(numbers[0] < 0 ? raise(SIGSEGV) : pause());
    }
    if (node->op == MIAI_OP_ABS) {
        if (numbers[0] != 0) {
            (void)raise(SIGINT);
        }
        host->log(host, MIAI_LOG_WARNING, "one 100%%s");
        host->log(host, MIAI_LOG_DEBUG, "two");
        host->log(host, MIAI_LOG_NOTICE, "three \xff");
        host->log(host, MIAI_LOG_WARNING, "four");
    }
    return MIAI_OK;
}

/* With GPU defined it lists a GPU, and so has a driver that a forked child cannot use. */
#ifdef GPU
static miai_status list_devices(const miai_host *host, miai_device_info *const *devices, size_t capacity, size_t *count,
                                miai_error *error) {
    (void)host, (void)capacity, (void)error;
    *devices[0] = (miai_device_info){MIAI_DEVICE_INTEGRATED_GPU, "gpu", "none"};
    *count = 1;
    return MIAI_OK;
}
#endif

const miai_backend *miai_backend_entry(void) {
    static const miai_backend backend = {
        MIAI_BACKEND_HEADER,          .name = NAME, .open = open_device, .supports = supports, .run_node = run_node,
#ifdef GPU
        .list_devices = list_devices,
#endif
    };
    return &backend;
}
