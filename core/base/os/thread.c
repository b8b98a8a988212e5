#include "core/base/os/thread.h"

#include <signal.h>

void system_mutex_init(system_mutex *mutex) {
    *mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

void system_mutex_destroy(system_mutex *mutex) {
    pthread_mutex_destroy(mutex);
}

void system_mutex_lock(system_mutex *mutex) {
    pthread_mutex_lock(mutex);
}

bool system_mutex_try_lock(system_mutex *mutex) {
    return pthread_mutex_trylock(mutex) == 0;
}

void system_mutex_unlock(system_mutex *mutex) {
    pthread_mutex_unlock(mutex);
}

void system_condition_init(system_condition *condition) {
    *condition = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

void system_condition_destroy(system_condition *condition) {
    pthread_cond_destroy(condition);
}

void system_condition_wait(system_condition *condition, system_mutex *mutex) {
    pthread_cond_wait(condition, mutex);
}

void system_condition_signal(system_condition *condition) {
    pthread_cond_signal(condition);
}

void system_condition_broadcast(system_condition *condition) {
    pthread_cond_broadcast(condition);
}

bool system_thread_start(system_thread *thread, void *(*run)(void *), void *user) {
    return pthread_create(thread, NULL, run, user) == 0;
}

bool system_start_worker(system_thread *thread, void *(*run)(void *), void *user) {
    /* These stay unblocked, since they concern the thread itself: its faults, and a profiler's samples. */
    static const int own[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGPROF};
    sigset_t blocked;
    sigset_t callers;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof own / sizeof *own; i++) {
        sigdelset(&blocked, own[i]);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    bool started = system_thread_start(thread, run, user);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return started;
}

void system_thread_join(system_thread thread) {
    pthread_join(thread, NULL);
}

void system_thread_detach_self(void) {
    pthread_detach(pthread_self());
}
