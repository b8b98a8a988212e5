#include "core/backend/fork.h"

#include "core/base/error.h"
#include "core/base/map.h"
#include "core/base/os/host.h"

#include <stdatomic.h>
#include <string.h>

#define MOST_DRIVERS 64
#define DEPTH_MASK ((uint64_t)0xffff)

/* Each entry is a hash of a backend's name. Its low bits hold the fork depth at which the driver started. */
static _Atomic uint64_t started_drivers[MOST_DRIVERS];

static miai_status refuse(miai_error *error) {
    return error_set(error, MIAI_ERROR_BACKEND,
                     "it was opened before this process was forked, and cannot be used here. Fork before opening it, "
                     "spawn a new process, or name another backend");
}

miai_status fork_claim_driver(const char *backend_name, miai_error *error) {
    uint64_t id = (hash_bytes(backend_name, strlen(backend_name), 0) | (DEPTH_MASK + 1)) & ~DEPTH_MASK;
    uint64_t claim = id | (system_fork_depth() & DEPTH_MASK);
    for (size_t i = 0; i < MOST_DRIVERS; i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&started_drivers[i], &found, claim) || found == claim) {
            break;
        }
        if ((found & ~DEPTH_MASK) == id) {
            return refuse(error);
        }
    }
    return MIAI_OK;
}

/* ---- The slots of a disabled backend ---- */

static bool take_any_node(void *device, const miai_node *node) {
    (void)device;
    (void)node;
    return true;
}

static miai_status refuse_node(void *device, const miai_node *node, const void *const *inputs, void *output,
                               miai_error *error) {
    (void)device;
    (void)node;
    (void)inputs;
    (void)output;
    return refuse(error);
}

static miai_status refuse_graph(void *device, const miai_graph *g, miai_compiled *compiled, miai_error *error) {
    (void)device;
    (void)g;
    (void)compiled;
    return refuse(error);
}

static miai_status refuse_run(void *device, const void *program, const miai_run_args *args, miai_error *error) {
    (void)device;
    (void)program;
    (void)args;
    return refuse(error);
}

static miai_status refuse_stream(void *device, void **stream, miai_error *error) {
    (void)device;
    (void)stream;
    return refuse(error);
}

static void *refuse_buffer(void *device, size_t bytes) {
    (void)device;
    (void)bytes;
    return NULL;
}

static miai_status refuse_read(void *device, void *tensor, size_t bytes, void *to, miai_error *error) {
    (void)device;
    (void)tensor;
    (void)bytes;
    (void)to;
    return refuse(error);
}

static void leave_alone(void *device, void *object) {
    (void)device;
    (void)object;
}

void fork_disable_backend(miai_backend *table) {
    table->close = NULL;
    table->supports = take_any_node;
    table->run_node = refuse_node;
    table->compile = table->compile ? refuse_graph : NULL;
    table->release = leave_alone;
    table->submit = refuse_run;
    table->wait = refuse_run;
    table->stream_new = refuse_stream;
    table->stream_reserve = NULL;
    table->stream_free = NULL;
    table->buffer_new = table->buffer_new ? refuse_buffer : NULL;
    table->buffer_free = table->buffer_free ? leave_alone : NULL;
    table->tensor_new = NULL;
    table->tensor_read = refuse_read;
    table->tensor_free = leave_alone;
}

miai_status fork_check_buffers(const miai_backend *table, miai_error *error) {
    return table->buffer_new == refuse_buffer ? refuse(error) : MIAI_OK;
}
