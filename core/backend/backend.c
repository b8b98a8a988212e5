#include "core/backend/backend.h"

#include "core/backend/fork.h"
#include "core/backend/kernel_cache.h"
#include "core/base/error.h"
#include "core/base/os/system.h"
#include "core/base/pool.h"
#include "core/config/paths.h"
#include "core/graph/node.h"
#include "core/passes/memory.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const backend *backend_of(const miai_host *host) {
    return (const backend *)host;
}

MIAI_PRINTF(3, 4) static void host_log(const miai_host *host, miai_log_level level, const char *format, ...) {
    miai_error text;
    va_list values;
    va_start(values, format);
    error_set_v(&text, MIAI_OK, format, values);
    va_end(values);
    log_with_cause(&backend_of(host)->config->log, level, &text, "%s: ", backend_of(host)->plugin.table.name);
}

static const char *host_option(const miai_host *host, const char *key) {
    char whole_key[256];
    (void)snprintf(whole_key, sizeof whole_key, "%s.%s", backend_of(host)->plugin.table.name, key);
    return config_option_value(backend_of(host)->config, whole_key);
}

static void host_parallel_for(const miai_host *host, size_t count, miai_task_fn task, void *user) {
    if (backend_of(host)->pool) {
        pool_run(backend_of(host)->pool, count, task, user);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        task(user, i, 0);
    }
}

static void host_parallel_workers(const miai_host *host, size_t count, miai_worker_fn work, void *user) {
    if (backend_of(host)->pool) {
        pool_run_workers(backend_of(host)->pool, count, work, user);
    } else {
        work(user, 0);
    }
}

static void host_choose(const miai_host *host, const miai_node *node, const miai_knob *knobs, size_t knob_count,
                        int64_t *values) {
    const backend *asking = backend_of(host);
    if (asking->chooser.choose) {
        asking->chooser.choose(asking->chooser.user, node, knobs, knob_count, values);
    }
}

static uint64_t cache_key(const backend *asking, const void *key, size_t key_size) {
    const miai_device_info *device = asking->device;
    uint64_t seed = hash_bytes(device->name, strlen(device->name), 0);
    return hash_bytes(key, key_size, hash_bytes(device->driver, strlen(device->driver), seed));
}

static _Thread_local late_guard *waiting; /* set while this thread is in a backend's `wait` */

void backend_begin_wait(late_guard *late) {
    *late = (late_guard){.outer = waiting};
    waiting = late;
}

void backend_end_wait(const late_guard *late) {
    waiting = late->outer;
    if (late->has_begun) {
        system_restore_signals(&late->guard);
    }
}

static void *host_cache_load(const miai_host *host, const void *key, size_t key_size, size_t *size) {
    const backend *asking = backend_of(host);
    if (waiting && !waiting->has_begun) {
        waiting->guard = system_guard_signals();
        waiting->has_begun = true;
    }
    const char *folder = asking->kernel_folder;
    bool damaged = false;
    void *data = folder ? kernel_cache_load(folder, cache_key(asking, key, key_size), size, &damaged) : NULL;
    if (damaged) {
        host_log(host, MIAI_LOG_DEBUG, "ignoring a damaged entry in %s", folder);
    }
    return data;
}

static void host_cache_store(const miai_host *host, const void *key, size_t key_size, const void *data, size_t size) {
    backend *asking = (backend *)host;
    miai_error cause;
    if (!asking->kernel_folder) {
        error_set(&cause, MIAI_ERROR_FILE, "there is no home folder");
    } else if (kernel_cache_store(asking->kernel_folder, cache_key(asking, key, key_size), data, size, &cause) ==
               MIAI_OK) {
        return;
    }
    if (!atomic_exchange(&asking->warned_of_cache, true)) {
        host_log(host, MIAI_LOG_WARNING,
                 "kernels will be compiled at every start: %s. Set cache_dir to a folder that can be written",
                 cause.message);
    }
}

/* Every constant is always readable. */
static bool host_read_constant(const miai_host *host, const miai_node *constant) {
    (void)host;
    (void)constant;
    return true;
}

static void host_constant_is_packed(const miai_host *host, const miai_node *constant) {
    backend *asking = (backend *)host;
    const char *reason = asking->pages_out ? node_page_out(constant) : NULL;
    if (reason) {
        asking->pages_out = false;
        host_log(host, MIAI_LOG_DEBUG, "the source of packed weights stays in memory: %s", reason);
    }
}

static const miai_host host_template = {
    .abi_major = MIAI_ABI_MAJOR,
    .abi_minor = MIAI_ABI_MINOR,
    .thread_count = 1,
    .fail = error_set,
    .log = host_log,
    .option = host_option,
    .op_name = op_name,
    .dtype_name = miai_dtype_name,
    .seconds = system_seconds,
    .parallel_for = host_parallel_for,
    .plan_memory = plan_memory,
    .allocate = system_allocate,
    .deallocate = system_deallocate,
    .choose = host_choose,
    .cache_load = host_cache_load,
    .cache_store = host_cache_store,
    .read_constant = host_read_constant,
    .parallel_workers = host_parallel_workers,
    .constant_is_packed = host_constant_is_packed,
};

backend *backend_load(const miai_config *config, const char *name, miai_error *error) {
    backend *loaded = calloc(1, sizeof *loaded);
    if (!loaded) {
        error_no_memory(error);
        return NULL;
    }
    loaded->host = host_template;
    loaded->config = config;
    if (plugin_load(config, name, &loaded->plugin, error) != MIAI_OK) {
        free(loaded);
        return NULL;
    }
    loaded->has_driver = loaded->plugin.table.wait != NULL;
    loaded->host.reproducible =
        config->reproducible && loaded->plugin.table.arithmetic_version == MIAI_ARITHMETIC_VERSION;
    return loaded;
}

void backend_close(backend *loaded) {
    system_unwatch_forks(&loaded->forks);
    if (loaded->is_open && loaded->plugin.table.close) {
        loaded->plugin.table.close(loaded->opened.device);
    }
    tunings_free(&loaded->tunings);
    loaded->is_open = false;
    loaded->device = NULL;
    loaded->opened = (miai_opened){0};
    loaded->chooser = (knob_chooser){0};
}

void backend_free(backend *loaded) {
    if (loaded) {
        backend_close(loaded);
        arena_free(&loaded->memory);
        free(loaded);
    }
}

system_signal_guard backend_guard_signals(const backend *loaded) {
    return loaded->has_driver ? system_guard_signals() : (system_signal_guard){0};
}

void backend_restore_signals(const backend *loaded, const system_signal_guard *guard) {
    if (loaded->has_driver) {
        system_restore_signals(guard);
    }
}

void backend_clear_cause(miai_error *cause) {
    cause->status = MIAI_OK;
    cause->message[0] = '\0';
}

miai_status backend_explain(const backend *loaded, miai_status status, miai_error *cause, miai_error *error) {
    if (status == MIAI_OK) {
        return status;
    }
    cause->message[sizeof cause->message - 1] = '\0';
    error_set(error, status, "backend '%s'", loaded->plugin.table.name);
    if (loaded->device) {
        error_append(error, " on %s", loaded->device->name);
    }
    if (loaded->device && loaded->device->driver[0] && status == MIAI_ERROR_BACKEND) {
        error_append(error, " (driver %s)", loaded->device->driver);
    }
    error_append(error, ": %s", cause->message[0] ? "" : "it failed without a reason");
    error_append_message(error, cause);
    return status;
}

static miai_status claim_driver(const backend *loaded, miai_error *error) {
    return loaded->has_driver ? fork_claim_driver(loaded->plugin.table.name, error) : MIAI_OK;
}

/* A plugin may fill a text field to its last byte. */
#define END_TEXT(array) ((array)[sizeof(array) - 1] = '\0')

miai_status backend_list_devices(backend *loaded, miai_error *error) {
    const miai_backend *table = &loaded->plugin.table;
    miai_device_info *slots[MAX_DEVICES];
    for (size_t i = 0; i < MAX_DEVICES; i++) {
        slots[i] = &loaded->devices[i];
        *slots[i] = (miai_device_info){0};
    }
    loaded->device_count = 0;
    size_t count = 1;
    miai_error cause;
    backend_clear_cause(&cause);
    miai_status status = claim_driver(loaded, &cause);
    if (status == MIAI_OK && table->list_devices) {
        system_signal_guard guard = backend_guard_signals(loaded);
        status = table->list_devices(&loaded->host, slots, MAX_DEVICES, &count, &cause);
        backend_restore_signals(loaded, &guard);
    } else {
        (void)snprintf(slots[0]->name, sizeof slots[0]->name, "default");
    }
    if (status == MIAI_OK && count == 0) {
        status = error_set(&cause, MIAI_ERROR_BACKEND, "it found no device");
    }
    for (size_t i = 0; status == MIAI_OK && i < count && i < MAX_DEVICES; i++) {
        END_TEXT(slots[i]->name);
        END_TEXT(slots[i]->driver);
        slots[i]->kind = (unsigned)slots[i]->kind > MIAI_DEVICE_DISCRETE_GPU ? MIAI_DEVICE_OTHER : slots[i]->kind;
        loaded->device_count = i + 1;
        loaded->has_driver |= slots[i]->kind >= MIAI_DEVICE_INTEGRATED_GPU;
    }
    status = status == MIAI_OK ? claim_driver(loaded, &cause) : status;
    return backend_explain(loaded, status, &cause, error);
}

static bool contains_ignoring_case(const char *text, const char *part) {
    for (; *text; text++) {
        if (strncasecmp(text, part, strlen(part)) == 0) {
            return true;
        }
    }
    return false;
}

static bool is_wanted(const backend *loaded, size_t index, const char *wanted) {
    /* A number too large to be an index, such as 4090, is part of a name. */
    if (*wanted && wanted[strspn(wanted, "0123456789")] == '\0' && strtoul(wanted, NULL, 10) < MAX_DEVICES) {
        return strtoul(wanted, NULL, 10) == index;
    }
    return contains_ignoring_case(loaded->devices[index].name, wanted);
}

device_set backend_match_devices(const backend *loaded, const char *wanted, miai_device_kind weakest) {
    device_set matches = 0;
    for (size_t i = 0; i < loaded->device_count; i++) {
        if (loaded->devices[i].kind >= weakest && (!wanted || is_wanted(loaded, i, wanted))) {
            matches |= DEVICE_BIT(i);
        }
    }
    return matches;
}

static miai_status call_open(backend *loaded, miai_opened *opened, miai_error *error) {
    miai_open_args args = {
        .device_index = (size_t)(loaded->device - loaded->devices),
        .precision = loaded->config->precision,
    };
    miai_error cause;
    backend_clear_cause(&cause);
    const miai_backend *table = &loaded->plugin.table;
    system_signal_guard guard = backend_guard_signals(loaded);
    miai_status status = table->open ? table->open(&loaded->host, &args, opened, &cause) : MIAI_OK;
    backend_restore_signals(loaded, &guard);
    loaded->is_open = status == MIAI_OK;
    return backend_explain(loaded, status, &cause, error);
}

static void disable_in_child(void *user) {
    backend *loaded = user;
    fork_disable_backend(&loaded->plugin.table);
}

miai_status backend_open(backend *loaded, const miai_device_info *device, miai_pool *pool, miai_error *error) {
    loaded->device = device;
    loaded->pool = pool;
    loaded->host.thread_count = pool_thread_count(pool);
    loaded->tunings.setup =
        (tuning_setup){loaded->plugin.table.name, device, &loaded->opened, loaded->config, &loaded->host};
    const char *cache_dir = config_cache_dir(loaded->config, &loaded->memory);
    const char *kernels = cache_dir ? path_join(&loaded->memory, cache_dir, "kernels") : NULL;
    loaded->kernel_folder = kernels ? path_join(&loaded->memory, kernels, loaded->plugin.table.name) : NULL;
    if (loaded->memory.ran_out) {
        return error_no_memory(error);
    }
    if (loaded->has_driver) {
        loaded->forks = (system_fork_watch){.in_child = disable_in_child, .user = loaded};
        system_watch_forks(&loaded->forks);
    }
    miai_status status = call_open(loaded, &loaded->opened, error);
    if (!loaded->config->ignores_tunings) {
        loaded->chooser = (knob_chooser){tunings_choose, &loaded->tunings};
    }
    END_TEXT(loaded->opened.arithmetic);
    END_TEXT(loaded->opened.variant);
    END_TEXT(loaded->opened.build);
    if (loaded->opened.arithmetic[0] == '\0') {
        memcpy(loaded->opened.arithmetic, "f32", sizeof "f32");
    }
    return status;
}

void backend_abandon_device(backend *loaded) {
    miai_backend *table = &loaded->plugin.table;
    loaded->tunings = (tuning_store){.setup = loaded->tunings.setup};
    if (loaded->has_driver || table->stream_new || table->buffer_new) {
        fork_disable_backend(table); /* contexts hold streams and buffers of the old device */
    } else {
        loaded->is_open = false;
    }
}

miai_status backend_reopen(backend *loaded, miai_error *error) {
    if (loaded->is_open) {
        return MIAI_OK;
    }
    miai_opened opened = {0};
    miai_status status = call_open(loaded, &opened, error);
    loaded->opened.device = opened.device;
    return status;
}
