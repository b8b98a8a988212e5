/* Sharing a process with the host program: its floating-point modes, its signal handlers and its forks. */
#ifndef MIAI_BASE_OS_HOST_H
#define MIAI_BASE_OS_HOST_H

#include "core/base/os/thread.h"

#include <miai/types.h>

/* ---- Float modes ---- */

/*
 * The first statement of every API function that computes. Until the function returns, this thread rounds to nearest,
 * keeps subnormals and traps nothing. Then the caller has its own modes and exception flags back. Uses may nest.
 */
#define USE_DEFAULT_FLOAT_MODES()                                                                                      \
    __attribute__((cleanup(system_leave_float_modes), unused)) const bool is_outermost_call = system_enter_float_modes()

bool system_enter_float_modes(void);
void system_leave_float_modes(const bool *is_outermost);

/* Call these around a callback, so that it runs in the caller's own modes. Pass the result of pause to resume. */
bool system_pause_float_modes(void);
void system_resume_float_modes(bool was_entered);

/* ---- Signals ---- */

typedef struct system_signal_guard {
    system_thread thread;
    void *stack; /* the thread's alternate signal stack */
    size_t stack_bytes;
    int stack_flags;
} system_signal_guard;

/* Call these around calls into a driver. Restoring removes the signal handlers that the driver installed. Guards may
 * overlap. */
system_signal_guard system_guard_signals(void);
void system_restore_signals(const system_signal_guard *guard);

/* ---- Forks. A child has only the thread that forked, and any lock of another thread stays locked. ---- */

typedef struct system_fork_watch system_fork_watch;
struct system_fork_watch {
    /* NULL, or a mutex that fork takes first, so that the child finds the guarded data consistent. Hold it only
     * briefly: call no callback or backend, and do not start or end a watch. */
    system_mutex *lock;
    void (*in_child)(void *user); /* runs in the child before fork returns; may be NULL */
    void *user;
    system_fork_watch *next;
    system_fork_watch **link; /* NULL unless it is watching */
};

void system_watch_forks(system_fork_watch *watch);
void system_unwatch_forks(system_fork_watch *watch); /* accepts one that is not watching */

/* How many forks lie between this process and the one that loaded the library. */
unsigned system_fork_depth(void);

/* ---- Other programs ---- */

/* Runs a program without arguments, and returns what it prints up to an empty line. Its other streams are discarded. */
miai_status system_ask_program(const char *path, double seconds, char *text, size_t capacity, miai_error *error);

#endif
