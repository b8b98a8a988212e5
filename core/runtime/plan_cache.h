/* A session's plans. Any thread may ask for one; a thread that compiles does not hold up those that only run. */
#ifndef MIAI_RUNTIME_PLAN_CACHE_H
#define MIAI_RUNTIME_PLAN_CACHE_H

#include "core/runtime/plan.h"

#include <pthread.h>

typedef struct cached_plan cached_plan;
struct cached_plan {
    cached_plan *next; /* toward the least recently used */
    plan *plan;
    size_t holders;
    bool is_abandoned; /* with its device, after a fork: it still runs, but is never released */
    uint64_t hash;
    size_t key_size;
    uint8_t key[];
};

typedef struct plan_cache {
    pthread_mutex_t compile_lock; /* taken first; also guards the backends' compilers and the fold cache */
    pthread_mutex_t list_lock;
    cached_plan *plans;
    system_fork_watch forks;
} plan_cache;

void plan_cache_init(miai_session *session);
void plan_cache_free(plan_cache *cache);

/* The plan with this key, built for `target` if there is none. It is never evicted until it is dropped. */
cached_plan *plan_cache_hold(miai_session *session, const void *key, size_t key_size, const specialisation *target,
                             miai_error *error);
void plan_cache_drop(plan_cache *cache, cached_plan *held); /* accepts NULL */

/* Evicts what is past the config's bound. */
void plan_cache_trim(miai_session *session);

#endif
