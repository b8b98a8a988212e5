/* Threads, mutexes and condition variables. */
#ifndef MIAI_BASE_OS_THREAD_H
#define MIAI_BASE_OS_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* ---- Mutexes. The init functions cannot fail, and may also reset a mutex or a condition in a forked child. ---- */

typedef pthread_mutex_t system_mutex;
#define SYSTEM_MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER /* for a static one */

void system_mutex_init(system_mutex *mutex);
void system_mutex_destroy(system_mutex *mutex);
void system_mutex_lock(system_mutex *mutex);
bool system_mutex_try_lock(system_mutex *mutex);
void system_mutex_unlock(system_mutex *mutex);

/* ---- Condition variables ---- */

typedef pthread_cond_t system_condition;

void system_condition_init(system_condition *condition);
void system_condition_destroy(system_condition *condition);
void system_condition_wait(system_condition *condition, system_mutex *mutex); /* may wake spuriously */
void system_condition_signal(system_condition *condition);
void system_condition_broadcast(system_condition *condition);

/* ---- Threads ---- */

typedef pthread_t system_thread;

/* The new thread inherits the caller's signal mask. Use this for a thread that runs the program's callbacks. */
bool system_thread_start(system_thread *thread, void *(*run)(void *), void *user);

/* The new thread blocks every signal that is meant for the whole program. */
bool system_start_worker(system_thread *thread, void *(*run)(void *), void *user);

void system_thread_join(system_thread thread);
void system_thread_detach_self(void);

/* For a loop that polls: leaves the core's units to its other hardware thread for a moment. */
static inline void system_pause(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* `yield` takes no time on most cores */
#endif
}

#endif
