/* A loaded backend: its host table, its devices, and the one that is open. */
#ifndef MIAI_BACKEND_BACKEND_H
#define MIAI_BACKEND_BACKEND_H

#include "core/backend/plugin.h"
#include "core/backend/tunings.h"
#include "core/base/os/host.h"
#include "core/config/config.h"

#define MAX_DEVICES 32

/* A bit for each device of a backend. */
typedef uint32_t device_set;
#define DEVICE_BIT(index) ((device_set)1 << (index))

/* Answers miai_host.choose. Without one, the backend keeps its defaults. */
typedef struct knob_chooser {
    void (*choose)(void *user, const miai_node *node, const miai_knob *knobs, size_t knob_count, int64_t *values);
    void *user;
} knob_chooser;

typedef struct backend {
    miai_host host; /* must be first: the host's functions cast it back to the backend */
    const miai_config *config;
    plugin plugin;
    miai_device_info devices[MAX_DEVICES];
    size_t device_count;
    bool has_driver; /* it has `wait` or lists a GPU. Drivers install signal handlers and do not survive a fork */

    /* Set by backend_open. */
    bool is_open;
    const miai_device_info *device;
    miai_opened opened;
    miai_pool *pool;
    knob_chooser chooser; /* the tuning store, unless tunings are off or the tuner is at work */
    tuning_store tunings;
    const char *kernel_folder; /* NULL if there is no cache */
    atomic_bool warned_of_cache;
    bool pages_out; /* set by a session: the constants that this backend has packed leave memory */
    system_fork_watch forks;
    arena memory;
} backend;

/* `config` must outlive the result. */
backend *backend_load(const miai_config *config, const char *name, miai_error *error);
void backend_free(backend *loaded);

/* Fills `devices`. Fails if there is none. */
miai_status backend_list_devices(backend *loaded, miai_error *error);

/* The devices of kind `weakest` or stronger that `wanted` matches: an index, part of a name, or NULL for any. */
device_set backend_match_devices(const backend *loaded, const char *wanted, miai_device_kind weakest);

/* `pool` must outlive the backend. */
miai_status backend_open(backend *loaded, const miai_device_info *device, miai_pool *pool, miai_error *error);

/* Undoes backend_open, even one that failed, so that another device can be opened. */
void backend_close(backend *loaded);

/* For a child that was forked during a compile, which may have left the device inconsistent. The device still runs the
 * programs that it has, but compiles no more, and is never closed. */
void backend_abandon_device(backend *loaded);

/* Opens a new device if the last one was abandoned, and otherwise does nothing. */
miai_status backend_reopen(backend *loaded, miai_error *error);

/* Put these around any call in which a driver may start or compile, so that the program keeps its signal handlers. */
system_signal_guard backend_guard_signals(const backend *loaded);
void backend_restore_signals(const backend *loaded, const system_signal_guard *guard);

/* A `wait` may compile, to repeat its run. That is rare, so signals are guarded only once it looks for a kernel in the
 * cache. Put these two around the slot. */
typedef struct late_guard late_guard;
struct late_guard {
    late_guard *outer;
    bool has_begun;
    system_signal_guard guard;
};
void backend_begin_wait(late_guard *late);
void backend_end_wait(const late_guard *late);

/* Call this before a backend's slot, which may fail without writing a message. */
void backend_clear_cause(miai_error *cause);

/* Call this after the slot: it puts the backend and its device in front of the cause. Returns `status`. */
miai_status backend_explain(const backend *loaded, miai_status status, miai_error *cause, miai_error *error);

#endif
