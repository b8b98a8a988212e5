/* The fork watches of host.h. */
#include "core/base/os/host.h"

static system_mutex watches_lock = SYSTEM_MUTEX_INITIALIZER;
static system_fork_watch *watches;
static unsigned depth; /* written only while there is one thread */

static void before_fork(void) {
    system_mutex_lock(&watches_lock);
    for (const system_fork_watch *watch = watches; watch; watch = watch->next) {
        if (watch->lock) {
            system_mutex_lock(watch->lock);
        }
    }
}

static void after_fork(void) {
    for (const system_fork_watch *watch = watches; watch; watch = watch->next) {
        if (watch->lock) {
            system_mutex_unlock(watch->lock);
        }
    }
    system_mutex_unlock(&watches_lock);
}

static void after_fork_in_child(void) {
    after_fork();
    depth++;
    for (const system_fork_watch *watch = watches; watch; watch = watch->next) {
        if (watch->in_child) {
            watch->in_child(watch->user);
        }
    }
}

/* Registers at load time: if a fork interrupted a lazy registration, the child could register twice. */
__attribute__((constructor)) static void register_handlers(void) {
    (void)pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

void system_watch_forks(system_fork_watch *watch) {
    system_mutex_lock(&watches_lock);
    watch->next = watches;
    watch->link = &watches;
    if (watches) {
        watches->link = &watch->next;
    }
    watches = watch;
    system_mutex_unlock(&watches_lock);
}

void system_unwatch_forks(system_fork_watch *watch) {
    system_mutex_lock(&watches_lock);
    if (watch->link) {
        *watch->link = watch->next;
        if (watch->next) {
            watch->next->link = watch->link;
        }
        watch->link = NULL;
    }
    system_mutex_unlock(&watches_lock);
}

unsigned system_fork_depth(void) {
    return depth;
}
