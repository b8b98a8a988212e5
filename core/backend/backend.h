/* A loaded backend: its host table, its devices, and the one that is open. */
#ifndef MIAI_BACKEND_BACKEND_H
#define MIAI_BACKEND_BACKEND_H

#include "core/backend/plugin.h"
#include "core/backend/tunings.h"
#include "core/base/os/host.h"
#include "core/config/config.h"

#define MAX_DEVICES 32

/* Who answers miai_host.choose. With none, the backend's defaults stand. */
typedef struct knob_chooser {
    void (*choose)(void *user, const miai_node *node, const miai_knob *knobs, size_t knob_count, int64_t *values);
    void *user;
} knob_chooser;

typedef struct backend {
    miai_host host; /* first, so that a host function finds the rest */
    const miai_config *config;
    plugin plugin;
    miai_device_info devices[MAX_DEVICES];
    size_t device_count;
    bool has_driver; /* it fills `wait` or lists a GPU: it may take signal handlers, and does not survive a fork */

    /* Set by backend_open. */
    bool is_open;
    const miai_device_info *device;
    miai_opened opened;
    miai_pool *pool;
    knob_chooser chooser; /* the store, unless the config or the tuner says otherwise */
    tuning_store tunings;
    const char *kernel_folder; /* NULL if there is no cache */
    atomic_bool warned_of_cache;
    system_fork_watch forks;
    arena memory;
} backend;

/* `config` must outlive the result. */
backend *backend_load(const miai_config *config, const char *name, miai_error *error);
void backend_free(backend *loaded);

/* Fills `devices`. It fails if there is none. */
miai_status backend_list_devices(backend *loaded, miai_error *error);

/* The best device that `wanted` matches: an index, part of a name, or NULL for any. NULL if there is none. */
const miai_device_info *backend_find_device(const backend *loaded, const char *wanted);

/* `pool` must outlive the backend. */
miai_status backend_open(backend *loaded, const miai_device_info *device, miai_pool *pool, miai_error *error);

/* Opens another device in place of one that was abandoned, and otherwise does nothing. */
miai_status backend_reopen(backend *loaded, miai_error *error);

/* Around a call in which a driver may start or compile: the program keeps its signal handlers. */
system_signal_guard backend_guard_signals(const backend *loaded);
void backend_restore_signals(const backend *loaded, const system_signal_guard *guard);

/* Before a call into the backend, which may fail without giving a message. */
void backend_clear_cause(miai_error *cause);

/* After it: names the backend and its device in front of the cause. Passes MIAI_OK through. */
miai_status backend_explain(const backend *loaded, miai_status status, miai_error *cause, miai_error *error);

/* ---- backend_probe.c ---- */

bool backend_has_probe(const backend *loaded);

/* Fills the kinds and names of `devices`, which may be none, without starting a driver in this process. */
miai_status backend_probe_devices(backend *loaded, miai_error *error);

/* ---- backend_fork.c ---- */

/* Notes that its driver runs in this process. It fails if the driver started in a process that this is a fork of. */
miai_status backend_claim_driver(const backend *loaded, miai_error *error);

/* In a forked child: no call reaches the plugin any more, and each that needs it fails. */
void backend_cut_off(void *opened);

/* In a child that was forked during a compile: the device may be half changed, so it only runs the programs it has. */
void backend_abandon_device(backend *loaded);

/* ---- backend_choice.c ---- */

/* Opens the config's list, or what `auto` comes to. On failure `count` says how many are left to free. */
miai_status backends_open(const miai_config *config, miai_pool *pool, backend *opened[LIMIT_BACKENDS], size_t *count,
                          miai_error *error);

#endif
