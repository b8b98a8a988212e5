/* An LRU cache of a session's plans. Any thread may use it, and a thread that compiles does not block those that run.
 */
#ifndef MIAI_RUNTIME_PLAN_CACHE_H
#define MIAI_RUNTIME_PLAN_CACHE_H

#include "core/base/os/thread.h"
#include "core/runtime/plan.h"

typedef struct cached_plan cached_plan;
struct cached_plan {
    cached_plan *next; /* toward the least recently used */
    plan *plan;
    size_t holders;
    size_t cost;       /* against plan_cache_mib; 0 until that is first needed */
    bool is_abandoned; /* its device was abandoned after a fork: it still runs, but is never released */
    uint64_t hash;
    size_t key_size;
    uint8_t key[];
};

typedef struct plan_cache {
    planner *planner;
    system_mutex compile_lock; /* guards the planner and the backends' compilers; take it before list_lock */
    system_mutex list_lock;
    cached_plan *plans;
    system_fork_watch forks;
} plan_cache;

/* `maker` must outlive the cache, and be filled in before the first plan is asked for. */
void plan_cache_init(plan_cache *cache, planner *maker);
void plan_cache_free(plan_cache *cache);

/* Returns the plan with this key, and builds it for `target` if there is none. A held plan is not evicted. */
cached_plan *plan_cache_hold(plan_cache *cache, const void *key, size_t key_size, const specialisation *target,
                             miai_error *error);
void plan_cache_drop(plan_cache *cache, cached_plan *held); /* accepts NULL */

/* Evicts the plans that nobody holds, down to max_cached_plans and plan_cache_mib. It does not wait for a thread that
 * compiles, but leaves the work to that thread or the next. */
void plan_cache_trim(plan_cache *cache);

#endif
